- op: dot_rows
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  infer_meta: {func: one_for_each_row, spmd_rule: {dims: "nk, nk -> n", sum: k, linear: [x, y]}}
  kernel: {func: row_products}
  backward: dot_rows_grad

- backward_op: dot_rows_grad
  forward: dot_rows (Tensor x, Tensor y) -> Tensor(out)
  args: (Tensor x, Tensor y, Tensor out_grad)
  output: Tensor(x_grad), Tensor(y_grad)
  kernel: {func: row_products_grad}
