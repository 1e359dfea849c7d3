"""Max and average pooling, one dim at a time. The attributes are those of `pooling`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..infer_meta.pool import Pooling, Ranges, pooling
from ..meta import Array, computes_in_float32

__all__ = ["pool2d", "pool2d_double_grad", "pool2d_grad"]


def _taps(starts: Array, ends: Array) -> tuple[Array, Array]:
    """A [tap, window] table of elements, and where a short window only repeats its last one."""
    table = starts + np.arange(max((ends - starts).max(), 1))[:, None]
    return np.minimum(table, ends - 1), table >= ends


def _sum_ranges(x: Array, starts: Array, ends: Array, dim: int) -> Array:
    table, repeated = _taps(starts, ends)
    windows = x.take(table, dim)
    if repeated.any():
        windows[(slice(None),) * dim + (repeated,)] = 0
    return np.add.reduce(windows, dim)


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
        windows = best.take(table, dim)
        top = np.maximum.reduce(windows, dim, keepdims=True)
        hits = windows == top
        if np.isnan(top).any():
            hits |= np.isnan(windows)
        best, scores = top.squeeze(dim), np.maximum.reduce(hits * scores.take(table, dim), dim)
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
        x = np.maximum.reduce(x.take(_taps(starts, ends)[0], dim), dim)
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
def pool2d_double_grad(x: Array, out: Array, x_grad_grad: Array, *attributes: Any) -> Array:
    found = pooling(x.shape, *attributes)
    return x_grad_grad.take(_winners(x, found)) if found.is_max else _average(x_grad_grad, found)
