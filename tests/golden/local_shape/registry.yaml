- op: refold
  args: (Tensor x, IntArray shape)
  output: Tensor(out)
  infer_meta: {func: with_shape, spmd_rule: keeps_rows, local_shape: out, global_shape: out}
  kernel: {func: refolded}
  inplace: (x -> out)
  backward: refold_grad

- backward_op: refold_grad
  forward: refold (Tensor x, IntArray shape) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  infer_meta: {func: like_first, local_shape: x_grad}
  kernel: {func: refolded_like}
  no_need_buffer: x
