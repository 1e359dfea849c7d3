- op: halve
  args: (Tensor x)
  output: Tensor(out)
  invoke: scale(x, 0.5f, 0.0f, true)

- op: cube_by_hand
  args: (Tensor x)
  output: Tensor(out)
  invoke: cubed_impl(x)
  backward: cube_by_hand_grad

- backward_op: cube_by_hand_grad
  forward: cube_by_hand
  formula: x_grad = 3 * x * x * out_grad

- op: widen
  args: (Tensor x, DataType dtype = DataType::FLOAT64)
  output: Tensor(out)
  infer_meta: {func: with_dtype, spmd_rule: {dims: "... -> ..."}}
  kernel: {func: converted}
  backward: widen_grad

- backward_op: widen_grad
  forward: widen (Tensor x, DataType dtype) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  invoke: widen(out_grad, x.dtype())
  no_need_buffer: x
