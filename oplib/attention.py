"""Attention that never holds its scores, over [batch, sequence, heads, width]."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import exp, inf, log
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Block, Dims, Meta, Rule, ShardInfo, dtypes, random

from . import helper
from ._arrays import zeros
from ._checks import (
    require_broadcast,
    require_float,
    require_integer,
    require_real,
    require_single,
)
from ._tiles import Scores, Tile
from .random import dropout_factor

# While a row's logsumexp is this near 0, its exponentials need no shift, even in float32.
_SAFE = 30.0


def _check_heads(q: Meta, k: Meta, v: Meta) -> None:
    shapes = f"q {list(q.shape)}, k {list(k.shape)} and v {list(v.shape)}"
    if not q.ndim == k.ndim == v.ndim == 4:
        raise ValueError(f"{shapes} must each be [batch, sequence, heads, head_dim]")
    if k.shape[:3] != v.shape[:3] or (q.shape[0], q.shape[3]) != (k.shape[0], k.shape[3]):
        raise ValueError(
            f"{shapes} do not match: all need one batch size, "
            "q and k one head_dim, and k and v one length and number of heads"
        )
    if q.shape[2] % k.shape[2] if k.shape[2] else q.shape[2]:
        raise ValueError(f"the {k.shape[2]} key heads must divide the {q.shape[2]} query heads")


def blocked_attention_infer_meta(
    q: Meta,
    k: Meta,
    v: Meta,
    mask: Meta | None,
    hidden_rows: Meta | None,
    seed: Meta | None,
    dropout_p: float,
) -> tuple[Meta, Meta]:
    require_float(q, k, v)
    _check_heads(q, k, v)
    (batch, length, heads, _), keys = q.shape, k.shape[1]
    if mask is not None:
        require_real(mask)
        require_broadcast(mask, "the mask", (batch, heads, length, keys))
    if hidden_rows is not None:
        require_integer(hidden_rows, "hidden_rows")
        if hidden_rows.shape[2:] not in ((keys, 2), (keys, 4)):
            raise ValueError(
                f"hidden_rows is {list(hidden_rows.shape)}; give it [batch, heads, {keys}, 2 or 4]"
            )
        require_broadcast(hidden_rows, "hidden_rows", (batch, heads, keys, -1))
    dropout_factor(dropout_p, False, "upscale_in_train")
    if seed is not None:
        require_single(seed=seed)
        require_integer(seed, "seed")
    elif dropout_p:
        raise ValueError("dropout needs a seed; pass dropout_seed(q)")
    lse = Meta((batch, heads, length), dtypes.promote(q.dtype, dtypes.float32))
    return Meta((batch, length, heads, v.shape[3]), q.dtype), lse


def _has_its_keys(blocks: Sequence[Block]) -> bool:
    q, k = blocks[:2]
    group = q.global_shape[2] // max(k.global_shape[2], 1)
    first, end = k.offset[2] * group, (k.offset[2] + k.shape[2]) * group
    return not q.shape[2] or first <= q.offset[2] <= end - q.shape[2]


def _broadcast(x: Meta | None, labels: Sequence[Hashable]) -> list[Hashable]:
    pairs = zip(x.shape[::-1] if x else (), labels[::-1], strict=False)
    return [None if size == 1 else label for size, label in pairs][::-1]


def blocked_attention_rule(
    q: Meta,
    k: Meta,
    v: Meta,
    mask: Meta | None,
    hidden_rows: Meta | None,
    seed: Meta | None,
    *attributes: Any,
) -> Rule:
    """Query heads are (hg). To split `g` is to cut them anywhere, and leave the keys whole."""
    heads = "h" if q.shape[2] == k.shape[2] else "g" if k.shape[2] == 1 else ("h", "g")
    queries, keys = ("b", "s", heads, None), ("b", None, None if heads == "g" else "h", None)
    others = [
        _broadcast(mask, ("b", heads, "s", None)),
        _broadcast(hidden_rows, ("b", heads, None, None)),
        (None,) * (seed.ndim if seed else 0),
    ]
    outputs = [queries, ("b", heads, "s")]
    of_values = [f"R, R, {p}, R, R, R -> {p}, R" for p in ("S3", "P")]  # the weights stay whole
    return Rule(
        [queries, keys, keys, *others], outputs, rows=of_values, fits=_has_its_keys, stays=0
    )


def _finite(shift: Array) -> Array:
    """A row that sees no key has only -inf, and is shifted by nothing."""
    return np.where(shift == -inf, 0, shift)


def _inverse(totals: Array) -> Array:
    return np.divide(1, totals, np.zeros_like(totals), where=totals != 0)


def blocked_attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    hidden_rows: Array | None,
    seed: Any,
    scale: float,
    causal: bool,
    diagonal: int,
    dropout_p: float,
    *,
    shard: ShardInfo,
) -> tuple[Array, Array]:
    scores = Scores(q, k, mask, hidden_rows, scale, diagonal if causal else None, shard)
    out = zeros((*q.shape[:3], v.shape[3]), q.dtype)
    lse = np.full((q.shape[0], q.shape[2], q.shape[1], 1), -inf, q.dtype)
    shifts = False  # maxima cost as much as the exponentials, so they wait until a tile needs them
    for tile in scores.tiles():
        queries, shift = scores.queries(tile), 0.0
        if not shifts:
            weights = scores.compute(tile, queries)
            totals = scores.totals(np.exp(weights, weights))
            shifts = not exp(-_SAFE) < totals.min() <= totals.max() < exp(_SAFE)
        if shifts:
            weights = scores.compute(tile, queries)
            weights -= (shift := _finite(weights.max(3, keepdims=True)))  # type: ignore[assignment]
            totals = scores.totals(np.exp(weights, weights))
        lse[tile[:3]] = np.log(totals) + shift
        if dropout_p:
            weights *= scores.dropout(tile, seed, dropout_p)
        mixed = scores.scratch("mixed", (*tile.shape[:3], v.shape[3]))
        np.matmul(tile.grouped(weights), tile.of_keys(v), tile.grouped(mixed))
        np.multiply(mixed, _inverse(totals), tile.of_queries(out))
    return out, lse[..., 0]


def blocked_attention_reference(
    q: Array,
    k: Array,
    v: Array,
    mask: Any,
    hidden_rows: Any,
    seed: Any,
    scale: float,
    causal: bool,
    diagonal: int,
    dropout_p: float,
) -> tuple[Array, Array]:
    weights, lse = _weights(q, k, mask, hidden_rows, scale, causal, diagonal)
    if dropout_p:
        whole = Block(weights.shape, (0,) * 4, weights.shape)
        keeps = random.unit(random.mix(seed.item(), 0), whole) >= dropout_p
        weights = np.where(keeps, weights / (1 - dropout_p), 0)
    values = v.repeat(q.shape[2] // max(k.shape[2], 1), 2)
    return np.einsum("bhst,bthd->bshd", weights, values), lse


def _weights(
    q: Array, k: Array, mask: Any, hidden_rows: Any, scale: float, causal: bool, diagonal: int
) -> tuple[Array, Array]:
    """One score at a time."""
    shape = (q.shape[0], q.shape[2], q.shape[1], k.shape[1])
    mask = np.broadcast_to(0 if mask is None else mask, shape)
    ranges = np.zeros(2, int) if hidden_rows is None else hidden_rows
    ranges = np.broadcast_to(ranges, (*shape[:2], shape[3], ranges.shape[-1]))
    weights, lse = np.zeros(shape), np.full(shape[:3], -inf)
    for b, h, i in np.ndindex(shape[:3]):
        seen = {}
        for j in range(min(shape[3], i + diagonal + 1) if causal else shape[3]):
            given = mask[b, h, i, j]
            bias = (0 if given else -inf) if mask.dtype == bool else float(given)
            if bias != -inf and not any(a <= i < z for a, z in ranges[b, h, j].reshape(-1, 2)):
                seen[j] = scale * float(q[b, i, h] @ k[b, j, h * k.shape[2] // shape[1]]) + bias
        top = max(seen.values(), default=0)
        total = sum(exp(score - top) for score in seen.values())
        for j, score in seen.items():
            weights[b, h, i, j], lse[b, h, i] = exp(score - top) / total, top + log(total)
    return weights, lse


def attention_weights_reference(
    q: Array, k: Array, mask: Any, hidden_rows: Any, scale: float, causal: bool, diagonal: int
) -> Array:
    return _weights(q, k, mask, hidden_rows, scale, causal, diagonal)[0]


def blocked_attention_grad_infer_meta(
    q: Meta, k: Meta, v: Meta, mask: Meta | None
) -> tuple[Meta, Meta, Meta, Meta | None]:
    return q, k, v, mask if mask and is_float(mask.dtype) else None


def _add_product(scores: Scores, tile: Tile, weights: Array, rows: Array, total: Array) -> None:
    """Add to a gradient of the keys or the values. The product sums over each group of heads."""
    part = tile.of_keys(total)
    part += np.matmul(tile.grouped(weights).mT, rows, scores.scratch("keys", part.shape))


def blocked_attention_grad(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    hidden_rows: Array | None,
    seed: Any,
    lse: Array,
    out_grad: Array,
    lse_grad: Array | None,
    scale: float,
    causal: bool,
    diagonal: int,
    dropout_p: float,
    *,
    shard: ShardInfo,
) -> tuple[Array, Array, Array, Array | None]:
    scores = Scores(q, k, mask, hidden_rows, scale, diagonal if causal else None, shard)
    q_grad, k_grad, v_grad = (zeros(x.shape, q.dtype) for x in (q, k, v))
    mask_grad = zeros(mask.shape, q.dtype) if mask is not None and is_float(mask.dtype) else None
    shift = _finite(lse)[..., None]
    shifts = not np.abs(shift).max(initial=0) < _SAFE
    for tile in scores.tiles():
        queries = scores.queries(tile)
        weights = scores.compute(tile, queries)
        if shifts:
            weights -= shift[tile[:3]]
        # Summed again, since under a mask of -1e9 the logsumexp has lost the total to rounding.
        inverse = _inverse(scores.totals(np.exp(weights, weights)))
        # The weights stay unnormalised, and the much smaller gradient is divided instead.
        grad = tile.of_queries(out_grad)
        grad = tile.grouped(np.multiply(grad, inverse, scores.scratch("grad", grad.shape)))
        pull = scores.scratch("pull", tile.shape)
        np.matmul(grad, tile.of_keys(v).mT, tile.grouped(pull))
        kept = weights
        if dropout_p:
            factors = scores.dropout(tile, seed, dropout_p)
            pull *= factors
            kept = np.multiply(weights, factors, scores.scratch("dropout", tile.shape))
        _add_product(scores, tile, kept, grad, v_grad)
        mean = np.vecdot(weights, pull)
        pull -= (mean if lse_grad is None else mean - lse_grad[tile[:3]])[..., None] * inverse
        pull *= weights
        _add_product(scores, tile, pull, queries, k_grad)
        own = tile.of_queries(q_grad)
        np.multiply(
            np.matmul(tile.grouped(pull), tile.of_keys(k), queries).reshape(own.shape), scale, own
        )
        if mask_grad is not None:
            part = tile.of_scores(mask_grad)
            spread = tuple(dim for dim in range(4) if part.shape[dim] != pull.shape[dim])
            part += pull.sum(spread, keepdims=True) if spread else pull
    return q_grad, k_grad, v_grad, mask_grad


@helper
def is_float(dtype: Any) -> bool:
    return dtypes.category(dtype) == dtypes.FLOAT


@helper
def is_bool(dtype: Any) -> bool:
    return dtypes.category(dtype) == dtypes.BOOL


@helper
def score_count(q: Dims, k: Dims, causal: bool) -> int:
    """Under a causal mask the queries count as the last ones, which the busiest rank has."""
    side = min(q[1], k[1]) if causal else 0
    return q[0] * q[2] * (q[1] * k[1] - side * (side - 1) // 2)


@helper
def group_size(q: Dims, k: Dims) -> int:
    """The query heads of one key head."""
    return q[2] // k[2] if k[2] else 1
