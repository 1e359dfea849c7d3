# Ops of language models as an author might write them, without a mistake. `mistakes.yaml` adds those.
- op: gqa
  args: (Tensor q, Tensor k, Tensor v)
  output: Tensor(out)
  infer_meta:
    func: gqa_meta
    spmd_rule: {dims: "s(hg)d, thd, the -> s(hg)e", linear: [v]}
  kernel: {func: gqa}
  flops: 4 * q.size * k.shape[0]
  samples: [{q: [3, 4, 7], k: [5, 2, 7], v: [5, 2, 7]}]

- op: linear_loss
  args: (Tensor x, Tensor w, Tensor label)
  output: Tensor(loss), Tensor(lse)
  intermediate: lse
  no_gradient: label
  infer_meta:
    func: linear_loss_meta
    spmd_rule: {dims: "nd, dv, n -> n, n"}
  kernel: {func: linear_loss}
  backward: linear_loss_grad
  reference: linear_loss_reference
  samples: [{x: [3, 4], w: [4, 5], label: {shape: [3], dtype: int64, low: 0, high: 5}}]
- backward_op: linear_loss_grad
  forward: linear_loss
  formula: |
    chances = softmax(matmul(x, w), -1)
    pull = (chances - cast(one_hot(label, w.shape[1]), x.dtype)) * loss_grad[:, None]
    x_grad = matmul(pull, w, False, True)
    w_grad = matmul(x, pull, True, False)

- op: dispatch
  args: (Tensor x, Tensor rows)
  output: Tensor(out), Tensor(counts)
  no_gradient: rows
  infer_meta:
    func: dispatch_meta
    spmd_rule: {dims: "_d, n -> nd, _", sum: n, rows: ["S1, R -> S1, R", "P, R -> P, R"]}
  kernel: {func: dispatch}
  backward: dispatch_grad
  samples: [{x: [9, 3], rows: {values: [4, 1, 8, 0], dtype: int64}}, {x: [9, 3], rows: {shape: [2], dtype: int64, low: 0, high: 9}}]
- backward_op: dispatch_grad
  forward: dispatch
  args: (Tensor x, Tensor rows, Tensor out_grad)
  output: Tensor(x_grad)
  kernel: {func: dispatch_grad}

- op: grouped_matmul
  args: (Tensor x, Tensor w, Tensor expert)
  output: Tensor(out)
  infer_meta:
    func: grouped_matmul_meta
    spmd_rule: {dims: "mk, _kn, m -> mn", sum: k, linear: [x, w]}
  kernel: {func: grouped_matmul}
  reference: grouped_matmul_reference
  samples: [{x: [9, 3], w: [2, 3, 4], expert: {shape: [9], dtype: int64, low: 0, high: 2}}]

- op: fused_rmsprop_
  args: (Tensor[] params, Tensor[] grads, Tensor[] squares, float rate = 0.1)
  output: Tensor[](params_out){params.size()}, Tensor[](squares_out){params.size()}
  inplace: (params -> params_out), (squares -> squares_out)
  domain: squares >= 0
  infer_meta:
    func: fused_rmsprop_meta
    spmd_rule: {dims: "..., ..., ... -> ..., ...", each: [params, grads, squares]}
  kernel: {func: fused_rmsprop}
  samples:
    - params: [[2, 3], [5]]
      grads: [[2, 3], [5]]
      squares: [{shape: [2, 3], low: 0.5}, {shape: [5], low: 0.5}]

- op: causal
  args: (Tensor x, Tensor taps)
  output: Tensor(out)
  infer_meta:
    func: UnchangedInferMeta
    param: [x]
    spmd_rule: {dims: "_c, _c -> _c", linear: [x, taps]}
  kernel: {func: causal}
  samples: [{x: [6, 4], taps: [3, 4]}]

- op: gate
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  infer_meta:
    func: ElementwiseInferMeta
    spmd_rule: {dims: "..., ... -> ...", linear: [y]}
  kernel: {func: gate}
  backward: gate_grad
  samples: [{x: [2, 3], y: [2, 3]}]
- backward_op: gate_grad
  forward: gate
  formula: |
    open = sigmoid(x)
    x_grad = reduce_as(out_grad * y * open * (1 + x * (1 - open)), x)
    y_grad = reduce_as(out_grad * x * open, y)

- op: score_total
  args: (Tensor scores)
  output: Tensor(lse)
  infer_meta:
    func: score_total_meta
    spmd_rule: {dims: "bt -> b", merge: t}
  kernel: {func: score_total}
  merge: lse = logsumexp(lse_pieces, [0])
  samples: [{scores: [3, 7]}]
