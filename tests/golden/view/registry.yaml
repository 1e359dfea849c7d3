- op: upside_down
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: like_first, spmd_rule: {dims: "_... -> _...", linear: [x]}}
  kernel: {func: reversed_rows}
  view: (x -> out)
  backward: upside_down_grad

- backward_op: upside_down_grad
  forward: upside_down
  formula: x_grad = upside_down(out_grad)
