- op: shifted
  args: (Tensor x, Tensor bias)
  output: Tensor(out)
  optional: bias
  infer_meta: {func: like_first, spmd_rule: {dims: "...k, k -> ...k"}}
  kernel: {func: shifted}
  backward: shifted_grad

- backward_op: shifted_grad
  forward: shifted
  formula: |
    x_grad = out_grad * x * 2
    bias_grad = reduce_as(out_grad, bias)
