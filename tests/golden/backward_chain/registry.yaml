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
  backward: cube_double_grad

- backward_op: cube_double_grad
  forward: cube_grad (Tensor x, Tensor grad_out) -> Tensor(grad_x)
  args: (Tensor x, Tensor grad_out, Tensor grad_x_grad)
  output: Tensor(x_grad), Tensor(grad_out_grad)
  kernel: {func: cubed_double_grad}
  backward: cube_triple_grad

- backward_op: cube_triple_grad
  forward: cube_double_grad (Tensor x, Tensor g, Tensor h) -> Tensor(dx), Tensor(dg)
  args: (Tensor x, Tensor g, Tensor h, Tensor dx_grad, Tensor dg_grad)
  output: Tensor(x_grad), Tensor(g_grad), Tensor(h_grad)
  kernel: {func: cubed_triple_grad}
