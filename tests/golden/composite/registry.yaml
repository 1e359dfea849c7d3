- op: cube
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: like_first, spmd_rule: {dims: "... -> ..."}}
  kernel: {func: cubed}
  backward: cube_grad

- backward_op: cube_grad
  forward: cube (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  kernel: {func: cubed_grad}
  composite: cubed_by_ops(x, out_grad, x_grad)
