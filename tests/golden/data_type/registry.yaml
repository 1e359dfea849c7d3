- op: recast
  args: (Tensor x, DataType dtype = DataType::UNDEFINED)
  output: Tensor(out)
  infer_meta: {func: with_dtype}
  kernel: {func: converted, data_type: dtype > x}
