- op: weigh
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  infer_meta: {func: like_first, param: [y]}
  kernel: {func: product, data_type: x}
  data_transform: {support_trans_dtype: y}

- op: weigh_as_given
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  infer_meta: {func: like_first}
  kernel: {func: product}
  promote: x, y
  data_transform: {skip_transform: y}
