"""Softmax, and the cross entropy that is fused with it."""

from __future__ import annotations

from functools import lru_cache, partial
from math import inf
from typing import Any

import numpy as np

from ..blocks import as_rows, by_elements, by_rows, in_blocks
from ..buffers import LARGE, empty
from ..meta import Array, Dims, Meta, ShardInfo, computes_in_float32
from ..shortcuts import Shortcut, with_shortcut
from .elementwise import zero_unless
from .embedding import check_indices

__all__ = [
    "cross_entropy_with_softmax",
    "cross_entropy_with_softmax_grad",
    "label_mask",
    "log_softmax",
    "softmax",
    "softmax_grad",
]


# Within this distance of 0, no exponential or sum of them overflows or loses digits in float32.
_SAFE = 40.0


def _is_last(axis: int, x: Array | Meta) -> bool:
    return x.ndim > 0 and axis in (-1, x.ndim - 1)


def _total(x: Array, axis: int) -> Array:
    return np.add.reduce(x, axis, keepdims=True)


def _dot(x: Array, y: Array, axis: int) -> Array:
    """`_total(x * y)`, without the temporary where the axis is the last."""
    return np.vecdot(x, y)[..., None] if _is_last(axis, x) else _total(x * y, axis)


def _shifted(x: Array, axis: int, out: Array | None = None) -> Array:
    return np.asarray(np.subtract(x, np.maximum.reduce(x, axis, keepdims=True, initial=-inf), out))


def _softmax(x: Array, axis: int) -> Array:
    out = _shifted(x, axis)
    np.exp(out, out)
    out /= _total(out, axis)
    return out


def _softmax_rows(x: Array, out: Array) -> None:
    # Maxima of short rows cost more than the exponentials, so only rows that need it are shifted.
    total = _total(np.exp(x, out), 1)
    out /= total
    redone = np.flatnonzero(~((total > 1e-3) & (total < 1e30)))
    if redone.size:
        out[redone] = _softmax(x[redone], 1)


def _small_softmax(x: Meta, axis: int) -> Shortcut | None:
    if x.ndim > 2 or not _is_last(axis, x) or x.shape[-1] > 32 or x.dtype.kind != "f":
        return None
    # A product with this puts each row's sum in all its places, so nothing need be broadcast.
    ones = np.ones((x.shape[-1], x.shape[-1]), x.dtype)
    exp, divide, most = np.exp, np.divide, x.dtype.type(_SAFE * _SAFE)

    def shortcut(x: Array) -> Array:
        flat = x.ravel()
        if flat.dot(flat) < most:
            out = exp(x)
            return divide(out, out.dot(ones), out)
        return _softmax(x, axis)

    return shortcut


@with_shortcut(_small_softmax)
@computes_in_float32
def softmax(x: Array, axis: int) -> Array:
    if x.size >= LARGE and _is_last(axis, x):
        return by_rows(_softmax_rows, x)
    return _softmax(x, axis)


def _softmax_grad_rows(out: Array, out_grad: Array, x_grad: Array) -> None:
    np.subtract(out_grad, _dot(out, out_grad, 1), x_grad)
    x_grad *= out


@computes_in_float32
def softmax_grad(out: Array, out_grad: Array, axis: int) -> Array:
    if out.size >= LARGE and _is_last(axis, out):
        return by_rows(_softmax_grad_rows, out, out_grad)
    x_grad = out_grad - _dot(out, out_grad, axis)
    x_grad *= out
    return x_grad


def _log_softmax(axis: int, x: Array, out: Array | None = None) -> Array:
    out = _shifted(x, axis, out)
    out -= np.log(_total(np.exp(out, empty(x.shape, x.dtype)), axis))
    return out


@computes_in_float32
def log_softmax(x: Array, axis: int) -> Array:
    if x.size >= LARGE and _is_last(axis, x):
        return by_rows(partial(_log_softmax, 1), x)
    return _log_softmax(axis, x)


def label_mask(
    label: Array, scores: Array, ignore_index: int, axis: int, *, shard: ShardInfo
) -> Array:
    block, counted = shard.inputs[1], label != ignore_index
    check_indices(label[counted], block.global_shape[axis], "label", "classes")
    classes = np.arange(block.shape[axis]) + block.offset[axis]
    return (label == classes.reshape(-1, *(1,) * (~axis % label.ndim))) & counted


@lru_cache(64)
def _grid(shape: Dims) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


def _along(index: Array, axis: int) -> tuple[Any, ...]:
    """The subscript that `np.take_along_axis` would take several microseconds to build."""
    grid = list(_grid(index.shape))
    grid[axis] = index
    return tuple(grid)


def _classes(label: Array, count: int, ignore_index: int) -> tuple[Array, Array | None]:
    """The labels as checked indices, and which of them count. None stands for all."""
    index = label.astype(np.int64, copy=False)
    # As unsigned, a negative label is too large as well.
    if not 0 <= ignore_index < count and not np.count_nonzero(index.view(np.uint64) >= count):
        return index, None
    counted = label != ignore_index
    check_indices(label[counted], count, "label", "classes")
    return index * counted, counted


def _only(counted: Array | None, x: Array) -> Array:
    return x if counted is None else zero_unless(x, counted)


def _surprise(axis: int, scores: Array, index: Array, out: Array) -> Array:
    """Fill `out` with the softmax, and return minus its logarithm at `index`."""
    picked = _shifted(scores, axis, out)[_along(index, axis)]
    total = _total(np.exp(out, out), axis)
    out *= np.reciprocal(total)
    return np.log(total) - picked


def _soft_cross_entropy(
    scores: Array, label: Array, use_softmax: bool, axis: int
) -> tuple[Array, Array]:
    logits = _shifted(scores, axis) if use_softmax else np.log(scores)
    picked = _dot(zero_unless(logits, label != 0), label, axis)  # a masked class adds nothing
    if use_softmax:
        scores = np.exp(logits, logits)
        total = _total(scores, axis)
        scores /= total
        picked -= np.log(total) * _total(label, axis)
    return scores, -picked


@computes_in_float32
def cross_entropy_with_softmax(
    scores: Array,
    label: Array,
    soft_label: bool,
    use_softmax: bool,
    numeric_stable_mode: bool,
    ignore_index: int,
    axis: int,
) -> tuple[Array, Array]:
    if soft_label:
        label = label.astype(scores.dtype, copy=False)
        return _soft_cross_entropy(scores, label, use_softmax, axis)
    index, counted = _classes(label, scores.shape[axis], ignore_index)
    if not use_softmax:
        return scores, _only(counted, -np.log(scores[_along(index, axis)]))
    out = empty(scores.shape, scores.dtype)
    if scores.size >= LARGE and _is_last(axis, scores):
        parts = in_blocks(partial(_surprise, 1), *map(as_rows, (scores, index, out)))
        loss = np.concatenate(parts).reshape(index.shape)
    else:
        loss = _surprise(axis, scores, index, out)
    return out, _only(counted, loss)


@computes_in_float32
def cross_entropy_with_softmax_grad(
    label: Array,
    softmax: Array,
    softmax_out_grad: Array | None,
    loss_grad: Array,
    soft_label: bool,
    use_softmax: bool,
    ignore_index: int,
    axis: int,
) -> Array:
    if soft_label:
        pull = loss_grad * label.astype(softmax.dtype, copy=False)
        if use_softmax:
            grad = softmax * _total(pull, axis) - pull
        else:
            grad = zero_unless(-pull / softmax, label != 0)
    else:
        index, counted = _classes(label, softmax.shape[axis], ignore_index)
        at, pull = _along(index, axis), _only(counted, loss_grad)
        if use_softmax:
            grad = by_elements(np.multiply, softmax.shape, softmax.dtype, softmax, pull)
        else:
            grad = np.zeros_like(softmax)
        at_label = pull * (softmax[at] - 1) if use_softmax else -pull / softmax[at]
        grad[at] = _only(counted, at_label)
    if softmax_out_grad is not None:
        grad += softmax_grad(softmax, softmax_out_grad, axis) if use_softmax else softmax_out_grad
    return grad
