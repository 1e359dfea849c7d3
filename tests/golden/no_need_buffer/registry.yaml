- op: same
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: like_first}
  kernel: {func: identity}
  backward: same_grad

- backward_op: same_grad
  forward: same (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  kernel: {func: refolded_like}
  no_need_buffer: x
