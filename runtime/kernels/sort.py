"""Kernels that order elements along a dim. Ties keep their order, and NaN is the largest."""

from __future__ import annotations

import numpy as np

from ..meta import Array, computes_in_float32
from ._positions import along_axis

__all__ = ["argsort", "kthvalue", "searchsorted", "topk"]

_SHORT_LANE = 64  # up to this length a full sort beats a selection


def _order(x: Array, axis: int, descending: bool) -> Array:
    if not descending:
        return x.argsort(axis, kind="stable")
    # Sorting the mirror image keeps ties in order, and negates no value.
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


def _with_values(x: Array, indices: Array, axis: int) -> tuple[Array, Array]:
    return x.take(along_axis(x.shape, indices, axis)), indices.astype(np.int64, copy=False)


def _select(x: Array, k: int, largest: bool) -> Array:
    """The first `k` of `_order` along the last dim, without sorting the rest. No NaN."""
    rank = x.shape[-1] - k if largest else k - 1
    edge = np.partition(x, rank)[..., rank, None]
    chosen = x >= edge if largest else x <= edge
    if np.count_nonzero(chosen) > k * edge.size:
        tied = x == edge
        room = k - np.add.reduce(chosen & ~tied, -1, keepdims=True)
        chosen &= ~tied | (np.add.accumulate(tied, -1) <= room)
    indices = (np.flatnonzero(chosen) % x.shape[-1]).reshape(*x.shape[:-1], k)
    order = _order(np.take_along_axis(x, indices, -1), -1, largest)
    return np.take_along_axis(indices, order, -1)


@computes_in_float32
def argsort(x: Array, axis: int, descending: bool, stable: bool) -> tuple[Array, Array]:
    if not x.ndim:
        return x.copy(), np.zeros((), np.int64)
    return _with_values(x, _order(x, axis, descending), axis)


@computes_in_float32
def topk(x: Array, k: int, axis: int, largest: bool, sorted: bool) -> tuple[Array, Array]:
    if not x.ndim:
        return x.copy(), np.zeros((), np.int64)
    lanes = x.swapaxes(axis, -1)
    if k and lanes.shape[-1] > max(_SHORT_LANE, 2 * k) and not np.isnan(x).any():
        indices = _select(lanes, k, largest)
    else:
        indices = _order(lanes, -1, largest)[..., :k]
    return _with_values(x, np.ascontiguousarray(indices.swapaxes(axis, -1)), axis)


@computes_in_float32
def kthvalue(x: Array, k: int, axis: int, keepdim: bool) -> tuple[Array, Array]:
    if not x.ndim:
        return x.copy(), np.zeros((), np.int64)
    out, indices = _with_values(x, _order(x, axis, False).take([k - 1], axis), axis)
    return (out, indices) if keepdim else (out.squeeze(axis), indices.squeeze(axis))


def _before(a: Array, b: Array) -> Array:
    return (a < b) | (np.isnan(b) & ~np.isnan(a))


@computes_in_float32
def searchsorted(sorted_sequence: Array, values: Array, out_int32: bool, right: bool) -> Array:
    dtype = np.int32 if out_int32 else np.int64
    if sorted_sequence.ndim == 1:
        return np.asarray(sorted_sequence.searchsorted(values, "right" if right else "left"), dtype)
    # A binary search in all the rows at once, which settles one bit of the answer in each step.
    size, found = sorted_sequence.shape[-1], np.zeros(values.shape, np.intp)
    for bit in reversed(range(size.bit_length())):
        trial = found + (1 << bit)
        last = np.take_along_axis(sorted_sequence, np.minimum(trial, size) - 1, -1)
        passed = ~_before(values, last) if right else _before(last, values)
        found = np.where(passed & (trial <= size), trial, found)
    return found.astype(dtype, copy=False)
