"""Attention, with Paddle's signatures. All of it runs as the op `blocked_attention`."""

from __future__ import annotations

from typing import Any

import gradsmith.generated as ops
from gradsmith.generated.python_nn_functional import (
    flash_attn_qkvpacked,
    flash_attn_unpadded,
    flash_attn_varlen_qkvpacked,
)
from gradsmith.oplib.packed_attention import default_scale, last_diagonal
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import show

__all__ = [
    "flash_attention",
    "flash_attn_qkvpacked",
    "flash_attn_unpadded",
    "flash_attn_varlen_qkvpacked",
    "flashmask_attention",
    "scaled_dot_product_attention",
]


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
    scale = default_scale(tuple(q.shape)) if scale is None else scale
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
    *,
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
    diagonal = last_diagonal(tuple(query.shape), tuple(key.shape)) if causal else None
    seed = None if fixed_seed_offset is None else ops.dropout_seed(query, fixed_seed_offset)
    p = dropout if training else 0.0
    return _attend(query, key, value, None, softmax_scale, diagonal, p, seed, return_softmax)


def flashmask_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: int | tuple[int, int] | None = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> Any:
    """`flash_attention` under a mask of hidden rows for each key, or in a sliding window.

    A window of (a, b) lets a query see a keys before its own and b after it.
    """
    diagonal, rows = last_diagonal(tuple(query.shape), tuple(key.shape)), None
    _, length, heads, width = query.shape
    if startend_row_indices is not None:
        if window_size is not None:
            raise ValueError("flashmask_attention: give window_size or startend_row_indices")
        rows = ops.flashmask_rows(startend_row_indices, length, heads, causal)
    elif window_size is not None:
        before, after = (window_size,) * 2 if isinstance(window_size, int) else window_size
        own = ops.cumsum(ops.ones((1, 1, key.shape[1], 1), "int64"), 2) - (1 + diagonal)
        bounds = ops.concat([own + (before + 1), own - after], 3)
        rows = ops.flashmask_rows(bounds, length, heads, False)
    scale = default_scale((width,)) if softmax_scale is None else softmax_scale
    options = scale, causal, diagonal, dropout if training else 0.0, False
    out, _, lse, seed = ops.flash_attn_general(
        query, key, value, fixed_seed_offset, None, rows, *options
    )
    extras = [lse] * return_softmax_lse + [seed] * return_seed_offset
    return [out, *extras] if extras else out
