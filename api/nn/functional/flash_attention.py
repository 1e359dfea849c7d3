"""Attention, with Paddle's signatures. All of it runs as the op `blocked_attention`."""

from __future__ import annotations

from typing import Any

import gradsmith.generated as ops
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import show

__all__ = ["flash_attention", "scaled_dot_product_attention"]


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    diagonal: int | None = None,
    dropout_p: float = 0.0,
    seed: Tensor | None = None,
    with_weights: bool = False,
) -> tuple[Tensor, Any]:
    """The result and, if asked, the weights after dropout, which take quadratic memory."""
    scale = max(q.shape[-1], 1) ** -0.5 if scale is None else scale
    options = scale, diagonal is not None, diagonal or 0
    if dropout_p and seed is None:
        seed = ops.dropout_seed(q)
    out, _ = ops.blocked_attention(q, k, v, mask, None, seed, *options, dropout_p)
    weights = ops.attention_weights(q, k, mask, None, *options) if with_weights else None
    if weights is not None and dropout_p:
        weights = ops.dropout(weights, seed, dropout_p, False, "upscale_in_train", 0, False)
    return out, weights


def _spread(x: Tensor, batch: int, heads: int) -> Tensor:
    """A single sample or head serves all."""
    shape = list(x.shape)
    shape[0], shape[2] = (
        n if own == 1 else own for own, n in ((shape[0], batch), (shape[2], heads))
    )
    return x if shape == list(x.shape) else ops.expand(x, shape)


def _broadcast(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> tuple[Tensor, ...]:
    masked = [1, 1, 1, 1, *(() if mask is None else mask.shape)][-4:]
    batch = next((n for n in (q.shape[0], k.shape[0], v.shape[0], masked[0]) if n != 1), 1)
    heads = max(k.shape[2], v.shape[2])
    q = _spread(q, batch, max(heads, masked[1]))
    return q, _spread(k, batch, heads), _spread(v, batch, heads)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """Attention over [batch, sequence, heads, head_dim]. A mask is added, or True where allowed.

    Under `is_causal` query i sees the keys up to i. `backend` has no effect.
    """
    if not query.ndim == key.ndim == value.ndim or query.ndim not in (3, 4):
        raise ValueError(
            f"query {show(query)}, key {show(key)} and value {show(value)} "
            "must each be [batch, sequence, heads, head_dim], or all lack the batch"
        )
    q, k, v = (ops.unsqueeze(x, 0) if x.ndim == 3 else x for x in (query, key, value))
    if not enable_gqa and not q.shape[2] == k.shape[2] == v.shape[2]:
        raise ValueError(
            f"query, key and value have {q.shape[2]}, {k.shape[2]} and {v.shape[2]} heads; "
            "give them as many, or pass enable_gqa=True"
        )
    q, k, v = _broadcast(q, k, v, attn_mask)
    p = dropout_p if training else 0.0
    out, _ = _attend(q, k, v, attn_mask, scale, 0 if is_causal else None, p)
    return ops.squeeze(out, 0) if query.ndim == 3 else out


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Attention over [batch, sequence, heads, head_dim], and its weights or None.

    Under `causal` the last query sees the last key, so the keys may begin with a cache.
    """
    if not query.ndim == key.ndim == 4:
        raise ValueError(
            f"query {show(query)} and key {show(key)} must be [batch, sequence, heads, head_dim]"
        )
    diagonal = key.shape[1] - query.shape[1] if causal else None
    seed = None if fixed_seed_offset is None else ops.dropout_seed(query, fixed_seed_offset)
    p = dropout if training else 0.0
    return _attend(query, key, value, None, softmax_scale, diagonal, p, seed, return_softmax)
