# Autograd through the ring would save every block of keys on every rank. So the op has a backward
# entry of its own, which sends the blocks round again.
- op: ring_attention
  description: Self-attention over (..., time, width), and the logsumexp of each query's scores.
  args: (Tensor q, Tensor k, Tensor v, bool causal = false)
  output: Tensor(out), Tensor(lse)
  invoke: ring_attention_impl(q, k, v, causal)
  backward: ring_attention_grad
  samples:
    - {q: [2, 5, 3], k: [2, 5, 3], v: [2, 5, 2]}
    - {q: [5, 3], k: [5, 3], v: [5, 2], causal: true}

- backward_op: ring_attention_grad
  forward: ring_attention
  formula: |
    level = sum(out_grad * out, [-1], None, True) - lse_grad
    q_grad, k_grad, v_grad = ring_attention_grad_impl(q, k, v, lse, level, out_grad, causal)
