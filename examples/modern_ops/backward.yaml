# A gradient kernel without a rule mirrors the row that its forward ran in. The formula beside it
# serves higher derivatives.
- backward_op: grouped_attention_grad
  forward: grouped_attention
  args: (Tensor q, Tensor k, Tensor v, Tensor out_grad)
  output: Tensor(q_grad), Tensor(k_grad), Tensor(v_grad)
  kernel: {func: grouped_attention_grad}
  flops: 2 * (3 * q.size + 2 * out_grad.size) * k.shape[1]
  formula: |
    groups = [*q.shape[:2], k.shape[2], q.shape[2] // k.shape[2]]
    queries = reshape(q, [*groups, q.shape[3]]) * q.shape[3] ** -0.5
    slopes = reshape(out_grad, [*groups, v.shape[3]])
    weights = softmax(einsum([queries, k], "bshgd,bthd->bshgt"), -1)
    pulls = einsum([slopes, v], "bshge,bthe->bshgt")
    scores_grad = weights * (pulls - sum(weights * pulls, [-1], None, True))
    q_grad = reshape(einsum([scores_grad, k], "bshgt,bthd->bshgd"), q.shape) * q.shape[3] ** -0.5
    k_grad = einsum([scores_grad, queries], "bshgt,bshgd->bthd")
    v_grad = einsum([weights, slopes], "bshgt,bshge->bthe")

- backward_op: biased_linear_grad
  forward: biased_linear
  formula: |
    x_grad = matmul(out_grad, weight, False, True)
    weight_grad = sum_outer(x, out_grad)
    bias_grad = reduce_as(out_grad, bias)

# With `out` and `lse` saved, no step sums over the cache but the last one of q_grad.
- backward_op: cached_attention_grad
  forward: cached_attention
  formula: |
    scale = q.shape[2] ** -0.5
    weights = exp(einsum([q, keys], "bhd,bthd->bth") * scale - unsqueeze(lse, [1]))
    level = sum(out_grad * out, [-1]) - lse_grad
    pulls = einsum([out_grad, values], "bhe,bthe->bth")
    scores_grad = weights * (pulls - unsqueeze(level, [1])) * scale
    q_grad = einsum([scores_grad, keys], "bth,bthd->bhd")
    keys_grad = einsum([scores_grad, q], "bth,bhd->bthd")
    values_grad = einsum([weights, out_grad], "bth,bhe->bthe")

# Where the forward ran its formula, so does this. One halo of out_grad serves both gradients.
- backward_op: causal_conv_grad
  forward: causal_conv
  args: (Tensor x, Tensor weight, Tensor out_grad)
  output: Tensor(x_grad), Tensor(weight_grad)
  kernel: {func: causal_conv_grad}
  formula: |
    later = lagged_impl(out_grad, weight.shape[0], -1)
    x_grad = add_n([lag * tap for lag, tap in zip(later, unbind(weight, 0))])
    weight_grad = stack([sum(lag * x, [0, 1]) for lag in later], 0)
