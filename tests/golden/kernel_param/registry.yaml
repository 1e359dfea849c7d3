- op: raise_to
  args: (Tensor x, float lambda = 1.0f/4, Place place = {})
  output: Tensor(out)
  infer_meta: {func: like_first, param: [x]}
  kernel: {func: power, param: [lambda, x], backend: place > x}
  backward: raise_to_grad

- backward_op: raise_to_grad
  forward: raise_to
  formula: x_grad = out_grad * lambda_ * raise_to(x, lambda_ - 1)
