- op: times
  description: The product of x and y.
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  infer_meta: {func: like_first, spmd_rule: {dims: "..., ... -> ...", linear: [x, y]}}
  kernel: {func: product}
  promote: x, y
  inplace: (x -> out)
  method: scaled_by
  backward: times_grad

- backward_op: times_grad
  forward: times
  formula: |
    x_grad = out_grad * y
    y_grad = out_grad * x

- op: descend_
  args: (Tensor param, Tensor delta)
  output: Tensor(param_out)
  infer_meta: {func: like_first, spmd_rule: {dims: "..., ... -> ..."}}
  kernel: {func: step_in_place}
  inplace: (param -> param_out)
