- op: scale_each
  args: (Tensor[] xs, Tensor factor)
  output: Tensor[](out){xs.size()}
  infer_meta: {func: like_each, spmd_rule: {dims: "n..., -> n..."}}
  kernel: {func: each_times}
  backward: scale_each_grad

- backward_op: scale_each_grad
  forward: scale_each
  formula: |
    xs_grad = scale_each(out_grad, factor)
    factor_grad = add_n([sum(grad * x) for grad, x in zip(out_grad, xs)])
