- op: cubed
  args: (Tensor x, float scale = 1.0)
  output: Tensor(out)
  infer_meta:
    func: UnchangedInferMeta
    param: [x]
    spmd_rule: {dims: "... -> ..."}
  kernel: {func: cubed}
  inplace: (x -> out)
  backward: cubed_grad

- backward_op: cubed_grad
  forward: cubed (Tensor x, float scale) -> Tensor(out)
  args: (Tensor x, Tensor out_grad, float scale)
  output: Tensor(x_grad)
  infer_meta: {func: UnchangedInferMeta, param: [x]}
  kernel: {func: cubed_grad}

- op: cubed_sum
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  formula: out = cubed(x) + softmax(y, -1)
