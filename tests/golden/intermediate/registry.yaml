- op: grow
  args: (Tensor x)
  output: Tensor(out), Tensor(half)
  intermediate: half
  infer_meta: {func: twice_like_first, spmd_rule: {dims: "... -> ..., ..."}}
  kernel: {func: exp_and_half}
  backward: grow_grad

- backward_op: grow_grad
  forward: grow
  formula: x_grad = out_grad * half * half
