# A registry of a user's own. `modern_kernels.py` has the functions that it names.
- op: grouped_attention
  description: Attention in which each key head serves a group of neighbouring query heads.
  args: (Tensor q, Tensor k, Tensor v)
  output: Tensor(out)
  infer_meta:
    func: grouped_attention_meta
    spmd_rule: {dims: "bs(hg)d, bthd, bthe -> bs(hg)e", linear: [v]}
  kernel: {func: grouped_attention}
  flops: 2 * (q.size + q.size // q.shape[3] * v.shape[3]) * k.shape[1]
  backward: grouped_attention_grad
  reference: grouped_attention_reference
  samples:
    - {q: [2, 3, 4, 3], k: [2, 5, 2, 3], v: [2, 5, 2, 2]}
    - {q: [2, 2, 3, 2], k: [2, 3, 1, 2], v: [2, 3, 1, 2]}

- op: biased_linear
  description: x @ weight + bias, in one kernel also where the weight is cut by rows.
  args: (Tensor x, Tensor weight, Tensor bias)
  output: Tensor(out)
  infer_meta:
    func: biased_linear_meta
    spmd_rule:
      dims: "...k, kn, n -> ...n"
      rows: ["S-1, S0, P -> P"]
      linear: [[x, bias], [weight, bias]]
  kernel: {func: biased_linear}
  flops: (2 * weight.shape[0] + 1) * (x.size // max(x.shape[-1], 1)) * weight.shape[1]
  backward: biased_linear_grad
  reference: biased_linear_reference
  samples:
    - {x: [5, 7], weight: [7, 3], bias: [3]}
    - {x: [2, 3, 5], weight: [5, 4], bias: [4]}

- op: fused_momentum
  description: One step of gradient descent with momentum, for many parameters at once.
  args: (Tensor[] params, Tensor[] grads, Tensor[] speeds, Tensor rate, float momentum = 0.9)
  output: Tensor[](params_out){params.size()}, Tensor[](speeds_out){params.size()}
  no_gradient: params, grads, speeds, rate
  infer_meta:
    func: fused_momentum_meta
    param: [params, grads, speeds, rate]
    spmd_rule:
      dims: "..., ..., ..., -> ..., ..."
      each: [params, grads, speeds]
      linear: [[params, grads, speeds]]
  kernel: {func: fused_momentum}
  flops: 4 * sum([param.size for param in params])
  inplace: (params -> params_out), (speeds -> speeds_out)
  reference: fused_momentum_reference
  samples:
    - {params: [[5, 3], [7]], grads: [[5, 3], [7]], speeds: [[5, 3], [7]], rate: []}

- op: cached_attention
  description: One new token's attention over a cache, and the logsumexp of its scores.
  args: (Tensor q, Tensor keys, Tensor values)
  output: Tensor(out), Tensor(lse)
  infer_meta:
    func: cached_attention_meta
    spmd_rule:
      dims: "bhd, bthd, bthe -> bhe, bh"
      merge: t
      rows: ["R, R, S3 -> S2, R", "R, R, P -> P, R"]
  kernel: {func: cached_attention}
  merge: |
    peak = max(lse_pieces, [0])
    lse = peak + log(sum(exp(lse_pieces - peak), [0]))
    # Adding a constant finishes the pending sum, which the gradient reads too.
    out = sum(out_pieces * unsqueeze(exp(lse_pieces - lse), [-1]), [0]) + 0.0
  flops: 2 * (keys.size + values.size)
  backward: cached_attention_grad
  reference: cached_attention_reference
  samples:
    - {q: [2, 3, 4], keys: [2, 7, 3, 4], values: [2, 7, 3, 2]}

- op: causal_conv
  description: For each channel, a weighted sum of the present step and the few before it.
  args: (Tensor x, Tensor weight)
  output: Tensor(out)
  infer_meta:
    func: causal_conv_meta
    spmd_rule: {dims: "btc, _c -> btc", whole: t, linear: [x, weight]}
  kernel: {func: causal_conv}
  formula: |
    past = lagged_impl(x, weight.shape[0], 1)
    out = add_n([lag * tap for lag, tap in zip(past, unbind(weight, 0))])
  flops: 2 * x.size * weight.shape[0]
  backward: causal_conv_grad
  reference: causal_conv_reference
  samples:
    - {x: [2, 8, 5], weight: [3, 5]}
    - {x: [2, 3, 2], weight: [5, 2]}
