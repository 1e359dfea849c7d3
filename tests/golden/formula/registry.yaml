- op: center
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: like_first, spmd_rule: {dims: "...k -> ...k", whole: k, linear: [x]}}
  kernel: {func: centered}
  formula: out = x - mean(x, [-1], True)
  backward: center_grad

- backward_op: center_grad
  forward: center
  formula: x_grad = out_grad - sum(out_grad, [-1], keepdim=True) / x.shape[-1]
