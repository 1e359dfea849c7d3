"""Max and average pooling, one dim at a time. The attributes are those of `pooling`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..infer_meta.pool import Pooling, Ranges, pooling
from ..meta import Array, computes_in_float32

__all__ = ["pool2d", "pool2d_grad", "pool2d_tangent"]

_FEW_TAPS = 8


def _taps(starts: Array, ends: Array) -> tuple[Array, Array]:
    """A [tap, window] table of elements, and where a short window only repeats its last one."""
    table = starts + np.arange(max((ends - starts).max(), 1))[:, None]
    return np.minimum(table, ends - 1), table >= ends


def _windows(x: Array, table: Array, dim: int) -> Array:
    """The elements that a table names along one dim, with the taps as a new first dim."""
    if len(table) > _FEW_TAPS:
        return np.moveaxis(x.take(table, dim), dim, 0)
    # Taps that lie apart in memory are combined in long runs.
    out = np.empty((len(table), *x.shape[:dim], table.shape[1], *x.shape[dim + 1 :]), x.dtype)
    for tap, row in zip(out, table, strict=True):
        x.take(row, dim, tap, "clip")  # the default mode would buffer the result
    return out


def _sum_ranges(x: Array, starts: Array, ends: Array, dim: int) -> Array:
    table, repeated = _taps(starts, ends)
    windows = _windows(x, table, dim)
    if repeated.any():
        np.moveaxis(windows, dim + 1, 1)[repeated] = 0
    return np.add.reduce(windows)


def _sides(found: Pooling) -> zip[tuple[int, Ranges]]:
    return zip(found.dims, (found.down, found.across), strict=True)


def _counts(found: Pooling, like: Array) -> Array:
    counts = np.multiply.outer(found.down.counts, found.across.counts).astype(like.dtype)
    return counts if found.dims[1] == 3 else counts[..., None]


def _average(x: Array, found: Pooling) -> Array:
    for dim, (starts, ends, _) in _sides(found):
        x = _sum_ranges(x, starts, ends, dim)
    return x / _counts(found, x)


def _winners(x: Array, found: Pooling) -> Array:
    """The flat position in `x` of each window's first maximum."""
    # A pixel scores by how early it is, so the best score among the maxima names the first.
    first, last = found.dims
    pixels = x.shape[first] * x.shape[last]
    scores = np.arange(pixels, 0, -1, dtype=np.min_scalar_type(pixels))
    scores = scores.reshape([size if dim in found.dims else 1 for dim, size in enumerate(x.shape)])
    best = x
    for dim, (starts, ends, _) in _sides(found):
        table, _ = _taps(starts, ends)
        windows = _windows(best, table, dim)
        best = np.maximum.reduce(windows)
        hits = windows == best
        if np.isnan(best).any():
            hits |= np.isnan(windows)
        scores = np.maximum.reduce(hits * _windows(scores, table, dim))
    lanes = [1 if dim in found.dims else size for dim, size in enumerate(x.shape)]
    inner = lanes[3]  # the channels, if they come last
    lane = np.arange(np.prod(lanes)).reshape(lanes)
    ends = (lane // inner + 1) * (pixels * inner) + lane % inner
    return ends - scores.astype(np.intp) * inner


@computes_in_float32
def pool2d(x: Array, *attributes: Any) -> Array:
    found = pooling(x.shape, *attributes)
    if not found.is_max:
        return _average(x, found)
    for dim, (starts, ends, _) in _sides(found):
        x = np.maximum.reduce(_windows(x, _taps(starts, ends)[0], dim))
    return x


@computes_in_float32
def pool2d_grad(x: Array, out: Array, out_grad: Array, *attributes: Any) -> Array:
    found = pooling(x.shape, *attributes)
    if found.is_max:
        x_grad = np.zeros(x.size, out_grad.dtype)
        np.add.at(x_grad, _winners(x, found).reshape(-1), out_grad.reshape(-1))
        return x_grad.reshape(x.shape)
    shares = out_grad / _counts(found, out_grad)
    for dim, (starts, ends, _) in reversed(list(_sides(found))):
        # The windows that hold an element are a range too.
        at = np.arange(x.shape[dim])
        first, stop = ends.searchsorted(at, "right"), starts.searchsorted(at, "right")
        shares = _sum_ranges(shares, first, stop, dim)
    return shares


@computes_in_float32
def pool2d_tangent(x: Array, out: Array, x_grad_grad: Array, *attributes: Any) -> Array:
    """The derivative of the pooling at `x`, in the direction of `x_grad_grad`."""
    found = pooling(x.shape, *attributes)
    return x_grad_grad.take(_winners(x, found)) if found.is_max else _average(x_grad_grad, found)
