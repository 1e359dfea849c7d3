"""Paddle's forms of attention, which are formulas over `blocked_attention`: packed sequences, and
masks given by columns. Each reference builds the whole mask, or takes one sequence at a time."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, dtypes, random

from . import helper
from ._checks import require_integer, require_ndim, require_shape
from .attention import attention_weights_reference, blocked_attention_reference


def sequence_rows_infer_meta(
    cu_seqlens_q: Meta,
    cu_seqlens_k: Meta,
    diagonals: Meta | None,
    key_lengths: Meta | None,
    queries: int,
    keys: int,
) -> tuple[Meta, Meta, Meta]:
    for each in filter(None, (cu_seqlens_q, cu_seqlens_k, diagonals, key_lengths)):
        require_integer(each, "the bounds of sequences")
    require_ndim(cu_seqlens_q, "cu_seqlens_q", 1, 1)
    require_shape(cu_seqlens_k, "cu_seqlens_k", cu_seqlens_q.shape)
    require_shape(diagonals, "the diagonals", (cu_seqlens_q.size - 1,))
    require_shape(key_lengths, "the keys' lengths", (cu_seqlens_q.size - 1,))
    rows, of_queries, of_keys = (1, 1, keys, 4), (queries, 2), (keys, 2)
    return Meta(rows, dtypes.int64), Meta(of_queries, dtypes.int64), Meta(of_keys, dtypes.int64)


def _spans(bounds: Array, stride: int, total: int, name: str) -> list[tuple[int, int]]:
    spans = list(pairwise(bounds.tolist()))
    if stride:
        spans = [(n * stride, n * stride + end - start) for n, (start, end) in enumerate(spans)]
    if any(a > b for a, b in pairwise([0, *(at for span in spans for at in span), total])):
        room = f"{total} tokens" + (f", {stride} for each sequence" if stride else "")
        raise ValueError(f"{name} is {bounds}; give running lengths from 0 that fit the {room}")
    return spans


def sequence_rows(
    cu_seqlens_q: Array,
    cu_seqlens_k: Array,
    diagonals: Array | None,
    key_lengths: Array | None,
    queries: int,
    keys: int,
    causal: bool,
    stride: int,
) -> tuple[Array, Array, Array]:
    rows = np.tile(np.array([0, queries, 0, 0], np.int64), (keys, 1))
    query_places, key_places = (np.zeros((n, 2), np.int64) for n in (queries, keys))
    of_queries = _spans(cu_seqlens_q, stride, queries, "cu_seqlens_q")
    of_keys = _spans(cu_seqlens_k, stride, keys, "cu_seqlens_k")
    for n, ((start, end), (first, last)) in enumerate(zip(of_queries, of_keys, strict=True)):
        if key_lengths is not None:
            last = min(last, first + max(int(key_lengths[n]), 0))
        places = np.arange(last - first)
        diagonal = (last - first) - (end - start) if diagonals is None else int(diagonals[n])
        rows[first:last, 1] = start + np.maximum(places - diagonal, 0) * causal
        rows[first:last, 2:] = end, queries
        query_places[start:end, 0] = key_places[first:last, 0] = n
        query_places[start:end, 1], key_places[first:last, 1] = np.arange(end - start), places
    return rows[None, None], query_places, key_places


@helper
def default_scale(shape: Dims) -> float:
    return float(max(shape[-1] if shape else 1, 1) ** -0.5)


@helper
def last_diagonal(q: Dims, k: Dims) -> int:
    """Where the last query sees the last key."""
    if not len(q) == len(k) == 4:
        raise ValueError(f"q {list(q)} and k {list(k)} must be [batch, sequence, heads, head_dim]")
    return k[1] - q[1]


@helper
def packed_queries(qkv: Dims, ndim: int) -> Dims:
    """The shape of the queries, which come before one slot of keys and one of values."""
    if len(qkv) != ndim or qkv[-3] < 3:
        leading = "batch, sequence" if ndim == 5 else "tokens"
        raise ValueError(f"qkv {list(qkv)} must be [{leading}, group + 2, key heads, head_dim]")
    return (*qkv[:-3], (qkv[-3] - 2) * qkv[-2], qkv[-1])


@helper
def has_range_ends(indices: Dims, causal: bool) -> bool:
    """Whether a FlashMask gives both bounds of its ranges."""
    short = 1 if causal else 2
    if len(indices) != 4 or indices[3] not in (short, 2 * short):
        raise ValueError(
            f"startend_row_indices is {list(indices)}; with causal={causal} "
            f"give it [batch, heads, keys, {short} or {2 * short}]"
        )
    return indices[3] != short


def flash_attn_general_reference(
    q: Array,
    k: Array,
    v: Array,
    fixed: Any,
    mask: Any,
    hidden_rows: Any,
    scale: float,
    causal: bool,
    diagonal: int,
    p: float,
    return_softmax: bool,
) -> Any:
    if p and fixed is None:
        return NotImplemented
    fixed = np.zeros(2, int) if fixed is None else fixed
    seed = np.array(random.mix(random.mix(0, int(fixed[0])), int(fixed[1])) >> 1)
    options = scale, causal, diagonal
    out, lse = blocked_attention_reference(q, k, v, mask, hidden_rows, seed, *options, p)
    picks = np.broadcast_to(np.eye(k.shape[1])[:, None], (*k.shape[:3], k.shape[1]))
    weights, _ = blocked_attention_reference(q, k, picks, mask, hidden_rows, seed, *options, p)
    return out, weights.swapaxes(1, 2) if return_softmax else None, lse, fixed


def flash_attn_reference(
    q: Array, k: Array, v: Array, fixed: Any, mask: Any, p: float, causal: bool, *rest: Any
) -> Any:
    return_softmax, is_test, _ = rest
    options = q.shape[3] ** -0.5, causal, k.shape[1] - q.shape[1], 0 if is_test else p
    return flash_attn_general_reference(q, k, v, fixed, mask, None, *options, return_softmax)


def _unpacked(qkv: Array) -> tuple[Array, Array, Array]:
    *queries, k, v = np.moveaxis(qkv, -3, 0)
    return np.concatenate(queries, -2), k, v


def flash_attn_qkvpacked_reference(qkv: Array, *rest: Any) -> Any:
    return flash_attn_reference(*_unpacked(qkv), *rest)


def flashmask_attention_reference(
    q: Array, k: Array, v: Array, indices: Array, fixed: Any, p: float, causal: bool, *rest: Any
) -> Any:
    mask = np.ones((*indices.shape[:2], q.shape[1], k.shape[1]), bool)
    for b, h, j in np.ndindex(indices.shape[:3]):
        column, bounds = mask[b, h, :, j], indices[b, h, j]
        if len(bounds) == (1 if causal else 2):
            column[bounds[0] :] = column[: 0 if causal else bounds[1]] = False
        else:
            column[bounds[0] : bounds[1]] = column[bounds[-2] : bounds[-1]] = False
    mask = mask.repeat(q.shape[2] // mask.shape[1], 1)
    return flash_attn_reference(q, k, v, fixed, mask, p, causal, *rest)


def _one_by_one(
    tensors: tuple[Array, ...], spans: Any, masks: Any, scale: float, causal: bool
) -> tuple[Array, None]:
    q, k, v = tensors
    out = np.zeros((*q.shape[:2], v.shape[2]))
    for n, (own, seen) in enumerate(spans):
        s, t = len(q[own]), len(k[seen])
        mask = None if masks is None else masks[n % len(masks), :, :s, :t]
        weights = attention_weights_reference(
            q[None, own], k[None, seen], mask, None, scale, causal, t - s
        )
        out[own] = np.einsum(
            "hst,thd->shd", weights[0], v[seen].repeat(q.shape[1] // k.shape[1], 1)
        )
    return out, None


def _cuts(bounds: Array, stride: int = 0) -> list[slice]:
    pairs = enumerate(pairwise(bounds))
    return [slice(n * stride, n * stride + b - a) if stride else slice(a, b) for n, (a, b) in pairs]


def flash_attn_unpadded_reference(q: Array, k: Array, v: Array, *rest: Any) -> Any:
    of_queries, of_keys, _, mask, _, _, scale, p, causal, return_softmax, *_ = rest
    if p or return_softmax:
        return NotImplemented
    spans = zip(_cuts(of_queries), _cuts(of_keys), strict=True)
    return _one_by_one((q, k, v), spans, mask, scale, causal)


def flash_attn_varlen_qkvpacked_reference(qkv: Array, *rest: Any) -> Any:
    of_queries, of_keys, _, mask, longest, _, scale, p, causal, return_softmax, *_, padded = rest
    if p or return_softmax:
        return NotImplemented
    spans = zip(_cuts(of_queries, longest * padded), _cuts(of_keys, longest * padded), strict=True)
    return _one_by_one(_unpacked(qkv), spans, mask, scale, causal)


def memory_efficient_attention_reference(q: Array, k: Array, v: Array, *rest: Any) -> Any:
    bias, of_queries, of_keys, diagonals, lengths, _, _, causal, p, scale, is_test = rest
    if p and not is_test:
        return NotImplemented
    mask = np.full((len(q), 1, q.shape[1], k.shape[1]), -np.inf)
    blocks = list(mask[:, 0])
    if of_queries is not None:
        blocks = [mask[0, 0, a, b] for a, b in zip(_cuts(of_queries), _cuts(of_keys), strict=True)]
    for n, block in enumerate(blocks):
        for i, j in np.ndindex(block.shape):
            is_later = causal and j > i + (0 if diagonals is None else diagonals[n])
            block[i, j] = -np.inf if is_later or (lengths is not None and j >= lengths[n]) else 0
    mask = mask + (0 if bias is None else bias)
    options = q.shape[3] ** -0.5 if scale < 0 else scale, False, 0, 0, False
    out, _, lse, seed = flash_attn_general_reference(q, k, v, None, mask, None, *options)
    return out, lse, seed
