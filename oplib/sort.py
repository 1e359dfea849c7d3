"""Ops that order elements along a dim. Ties keep their order, and NaN is the largest."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule, dtypes

from . import helper
from ._axes import normalize_axis, reduced_shape, with_size
from ._checks import require_ndim, require_real, require_shape
from ._naive import along, table
from ._positions import along_axis
from ._terms import dims_except

_SHORT_LANE = 64  # up to this length a full sort beats a selection


def argsort_infer_meta(x: Meta, axis: int, descending: bool, stable: bool) -> tuple[Meta, Meta]:
    require_real(x)
    normalize_axis(axis, x.ndim)
    return x, Meta(x.shape, dtypes.int64)


def _with_values(x: Array, indices: Array, axis: int) -> tuple[Array, Array]:
    return x.take(along_axis(x.shape, indices, axis)), indices.astype(np.int64, copy=False)


def _order(x: Array, axis: int, descending: bool) -> Array:
    if not descending:
        return x.argsort(axis, kind="stable")
    # Sorting the mirror image keeps ties in order, and negates no value.
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


def argsort(x: Array, axis: int, descending: bool, stable: bool) -> tuple[Array, Array]:
    if not x.ndim:
        return x.copy(), np.zeros((), np.int64)
    return _with_values(x, _order(x, axis, descending), axis)


def argsort_reference(
    x: Array, axis: int, descending: bool, stable: bool = True, cut: slice = np.s_[:]
) -> tuple[Array, Array]:
    def ranked(lane: list[float]) -> list[int]:
        keys = [(1, 0) if math.isnan(value) else (0, value) for value in lane]
        return sorted(range(len(lane)), key=keys.__getitem__, reverse=descending)[cut]

    return along(lambda lane: [lane[k] for k in ranked(lane)], x, axis), along(ranked, x, axis)


def _ranked_dim(x: Meta, axis: int, k: int, lowest: int) -> int:
    require_real(x)
    dim = normalize_axis(axis, x.ndim)
    size = x.shape[dim] if x.ndim else 1
    if not isinstance(k, int):
        raise TypeError(f"k must be an integer, not {k!r}")
    if not lowest <= k <= size:
        raise ValueError(f"k must be from {lowest} to the size of dim {dim}, {size}, not {k}")
    return dim


def top_k_infer_meta(x: Meta, k: int, axis: int, largest: bool, sorted: bool) -> tuple[Meta, Meta]:
    dim = _ranked_dim(x, axis, k, 0 if x.ndim else 1)
    shape = with_size(x.shape, dim, k) if x.ndim else ()
    return Meta(shape, x.dtype), Meta(shape, dtypes.int64)


def topk_rule(x: Meta, k: int, axis: int, *attributes: Any) -> Rule:
    term = dims_except(x.ndim, axis)
    lanes = ["ranked" if factor is None else factor for factor in term]
    return Rule([lanes], [term, term], merge=["ranked"])


@helper
def pieces_beside(ndim: int, axis: int) -> Dims:
    """The `perm` that moves a first dim of pieces to just before `axis` of the other `ndim`."""
    axis %= ndim
    return (*range(1, axis + 1), 0, *range(axis + 1, ndim + 1))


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


def topk(x: Array, k: int, axis: int, largest: bool, sorted: bool) -> tuple[Array, Array]:
    if not x.ndim:
        return x.copy(), np.zeros((), np.int64)
    lanes = x.swapaxes(axis, -1)
    if k and lanes.shape[-1] > max(_SHORT_LANE, 2 * k) and not np.isnan(x).any():
        indices = _select(lanes, k, largest)
    else:
        indices = _order(lanes, -1, largest)[..., :k]
    return _with_values(x, np.ascontiguousarray(indices.swapaxes(axis, -1)), axis)


def topk_reference(x: Array, k: int, axis: int, largest: bool, sorted: bool) -> Any:
    return argsort_reference(x, axis, largest, cut=slice(k))


def kthvalue_infer_meta(x: Meta, k: int, axis: int, keepdim: bool) -> tuple[Meta, Meta]:
    shape = reduced_shape(x.shape, [_ranked_dim(x, axis, k, 1)], keepdim)
    return Meta(shape, x.dtype), Meta(shape, dtypes.int64)


def kthvalue_rule(x: Meta, k: int, axis: int, keepdim: bool) -> Rule:
    term = dims_except(x.ndim, axis)
    out = [factor for factor in term if keepdim or factor is not None]
    return Rule([term], [out, out])


def kthvalue(x: Array, k: int, axis: int, keepdim: bool) -> tuple[Array, Array]:
    if not x.ndim:
        return x.copy(), np.zeros((), np.int64)
    out, indices = _with_values(x, _order(x, axis, False).take([k - 1], axis), axis)
    return (out, indices) if keepdim else (out.squeeze(axis), indices.squeeze(axis))


def kthvalue_reference(x: Array, k: int, axis: int, keepdim: bool) -> Any:
    found = argsort_reference(x, axis, False, cut=slice(k - 1, k))
    return found if keepdim else tuple(part.squeeze(axis) for part in found)


def searchsorted_infer_meta(
    sorted_sequence: Meta, values: Meta, out_int32: bool, right: bool
) -> Meta:
    require_real(sorted_sequence, values)
    require_ndim(sorted_sequence, "sorted_sequence", 1)
    if sorted_sequence.ndim > 1:
        require_ndim(values, "values", sorted_sequence.ndim, sorted_sequence.ndim)
        require_shape(values, "values", sorted_sequence.shape[:-1] + values.shape[-1:])
    return Meta(values.shape, np.dtype("int32") if out_int32 else dtypes.int64)


def searchsorted_rule(sorted_sequence: Meta, values: Meta, *attributes: Any) -> Rule:
    """A position is a count of the elements before it, so the pieces' positions add up."""
    term = dims_except(values.ndim)
    return Rule([(*range(sorted_sequence.ndim - 1), "sorted"), term], [term], sum=["sorted"])


def _before(a: Array, b: Array) -> Array:
    return (a < b) | (np.isnan(b) & ~np.isnan(a))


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


def searchsorted_reference(sequence: Array, values: Array, out_int32: bool, right: bool) -> Array:
    def count(i: Dims) -> int:
        row = sequence[i[: sequence.ndim - 1]]
        return sum(value <= values[i] if right else value < values[i] for value in row)

    return table(values.shape, count)
