- op: grow_both
  args: (Tensor x)
  output: Tensor(out), Tensor(half)
  infer_meta: {func: twice_like_first, spmd_rule: {dims: "... -> ..., ..."}}
  kernel: {func: exp_and_half}
  backward: grow_both_grad

- backward_op: grow_both_grad
  forward: grow_both
  optional: half_grad
  formula: x_grad = out_grad * out + (0 if half_grad is None else half_grad * half / 2)
