"""Counts, modes, medians and runs of equal values."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from itertools import groupby
from typing import Any

import numpy as np

from gradsmith.runtime import UNKNOWN, Array, Dims, DType, Meta, Rule, dtypes

from . import helper
from ._axes import normalize_axes, normalize_axis, reduced_shape, with_size
from ._checks import require_choice, require_positive, require_real, require_shape
from ._naive import over
from ._terms import dims_except


def histogram_infer_meta(
    input: Meta, weight: Meta | None, bins: int, min: float, max: float, density: bool
) -> Meta:
    require_real(input, weight or input)
    require_shape(weight, "weight", input.shape)
    require_positive(bins, "bins")
    if not -math.inf < min <= max < math.inf:
        raise ValueError(f"min and max must be finite and in order, not {min} and {max}")
    return Meta((bins,), dtypes.int64 if weight is None and not density else dtypes.float32)


def histogram_rule(
    input: Meta, weight: Meta | None, bins: int, min: float, max: float, density: bool
) -> Rule | None:
    """Counts add up, unless the range or the scale comes from all the data."""
    term = dims_except(input.ndim)
    return None if density or min == max else Rule([term, term], ["_"], sum=range(input.ndim))


def histogram(
    input: Array, weight: Array | None, bins: int, min: float, max: float, density: bool
) -> Array:
    x = input if input.dtype.kind == "f" else input.astype(np.float64)
    if min == max and x.size:
        min, max = float(x.min()), float(x.max())
        if not math.isfinite(max - min):
            raise ValueError("input holds inf or NaN, so it has no range; give min and max")
    if min == max:
        min, max = min - 1, max + 1
    inside = (x >= min) & (x <= max)
    places = np.minimum(((x[inside] - min) * bins / (max - min)).astype(np.intp), bins - 1)
    if weight is None and not density:
        return np.bincount(places, None, bins)
    totals = np.bincount(places, None if weight is None else weight[inside], bins)
    scale = totals.sum() * (max - min) / bins if density else 1
    return (totals / scale).astype(np.float32)


def histogram_reference(
    x: Array, weight: Array | None, bins: int, low: float, high: float, density: bool
) -> Array:
    low, high = (low, high) if low < high else (x.min(), x.max())
    low, high = (low, high) if low < high else (low - 1, high + 1)
    width, totals = (high - low) / bins, np.zeros(bins)
    edges = [low + k * width for k in range(1, bins)]
    for i in np.ndindex(x.shape):
        if low <= x[i] <= high:
            totals[bisect_right(edges, x[i])] += 1 if weight is None else weight[i]
    return totals / (totals.sum() * width) if density else totals


def mode_infer_meta(x: Meta, axis: int, keepdim: bool) -> tuple[Meta, Meta]:
    require_real(x)
    dim = normalize_axis(axis, x.ndim)
    require_positive(x.shape[dim] if x.ndim else 1, f"the size of dim {dim}")
    shape = reduced_shape(x.shape, [dim], keepdim)
    return Meta(shape, x.dtype), Meta(shape, dtypes.int64)


def mode_rule(x: Meta, axis: int, keepdim: bool) -> Rule:
    return nanmedian_rule(x, (axis,), keepdim, "min")


def _lanes(x: Array, dims: Dims) -> Array:
    """These dims as one, which comes last."""
    moved = np.moveaxis(x, dims, range(-len(dims), 0))
    return moved.reshape(*reduced_shape(x.shape, dims, False), math.prod(x.shape[d] for d in dims))


def mode(x: Array, axis: int, keepdim: bool) -> tuple[Array, Array]:
    dims = normalize_axes([axis], x.ndim)
    lanes, shape = _lanes(x, dims), reduced_shape(x.shape, dims, keepdim)
    order = lanes.argsort(kind="stable")
    ranked, steps = np.take_along_axis(lanes, order, -1), np.arange(lanes.shape[-1])
    run_starts = np.maximum.accumulate(steps * (ranked != np.roll(ranked, 1, -1)), -1)
    end = (steps - run_starts).argmax(-1, keepdims=True)
    out, indices = (np.take_along_axis(each, end, -1).reshape(shape) for each in (ranked, order))
    return out, indices


def mode_reference(x: Array, axis: int, keepdim: bool) -> tuple[Array, Array]:
    def commonest(lane: list[float]) -> float:
        return max(sorted(lane), key=Counter(lane).__getitem__)

    def last_place(lane: list[float]) -> int:
        return len(lane) - 1 - lane[::-1].index(commonest(lane))

    return over(commonest, x, (axis,), keepdim), over(last_place, x, (axis,), keepdim)


def nanmedian_infer_meta(x: Meta, axis: Dims, keepdim: bool, mode: str) -> tuple[Meta, Meta]:
    require_real(x)
    require_choice(mode, "mode", "avg", "min")
    dims = normalize_axes(axis, x.ndim)
    for dim in dims:
        require_positive(x.shape[dim], f"the size of dim {dim}")
    shape = reduced_shape(x.shape, dims, keepdim)
    if mode == "min":
        return Meta(shape, x.dtype), Meta(shape, dtypes.int64)
    dtype = x.dtype if dtypes.is_inexact(x.dtype) else dtypes.float32
    return Meta(shape, dtype), Meta((*shape, 2), dtypes.int64)


def nanmedian_rule(x: Meta, axis: Dims, keepdim: bool, mode: str) -> Rule:
    term = dims_except(x.ndim, *normalize_axes(axis, x.ndim))
    out = [factor for factor in term if keepdim or factor is not None]
    return Rule([term], [out, out if mode == "min" else [*out, None]])


def nanmedian(x: Array, axis: Dims, keepdim: bool, mode: str) -> tuple[Array, Array]:
    dims = normalize_axes(axis, x.ndim)
    lanes, shape = _lanes(x, dims), reduced_shape(x.shape, dims, keepdim)
    count = np.add.reduce(lanes == lanes, -1, keepdims=True)
    middle = np.concatenate([count - 1, count], -1) // 2
    places = np.take_along_axis(lanes.argsort(kind="stable"), middle, -1)  # NaN sorts last
    values, places = np.take_along_axis(lanes, places, -1), np.where(count, places, -1)
    if mode == "min":
        return values[..., 0].reshape(shape), places[..., 0].reshape(shape)
    low, high = values[..., 0], values[..., 1]
    out = np.where(low == high, low, low / 2 + high / 2)
    return (out if x.dtype.kind == "f" else out.astype(np.float32)).reshape(shape), places.reshape(
        *shape, 2
    )


def nanmedian_reference(x: Array, axis: Dims, keepdim: bool, mode: str) -> tuple[Array, Array]:
    def middle(side: int, part: int) -> Array:
        def pick(lane: list[float]) -> float:
            ranked = sorted((value, k) for k, value in enumerate(lane) if not math.isnan(value))
            return (ranked[(len(ranked) - 1 + side) // 2] if ranked else (math.nan, -1))[part]

        return over(pick, x, axis, keepdim)

    if mode == "min":
        return middle(0, 0), middle(0, 1)
    return (middle(0, 0) + middle(1, 0)) / 2, np.stack([middle(0, 1), middle(1, 1)], -1)


@helper
def lane_shape(shape: Dims, axis: Dims) -> Dims:
    """`shape` with 1 for each dim that a reduction keeps."""
    dims = normalize_axes(axis, len(shape))
    return tuple(size if dim in dims else 1 for dim, size in enumerate(shape))


@helper
def is_one_axis(axis: Any) -> bool:
    return isinstance(axis, (int, np.integer))


def unique_consecutive_infer_meta(
    x: Meta, return_inverse: bool, return_counts: bool, axis: Dims, dtype: DType | None
) -> tuple[Meta, Meta | None, Meta | None]:
    if len(axis) > min(x.ndim, 1):
        raise ValueError(f"axis must name one of the {x.ndim} dims, or none, not {list(axis)}")
    if (return_inverse or return_counts) and dtype not in ("int32", "int64"):
        raise TypeError(f"dtype must be int32 or int64, not {dtype}")
    shape, dim = (x.shape, normalize_axis(axis[0], x.ndim)) if axis else ((x.size,), 0)
    index = Meta((shape[dim],), np.dtype(dtype)) if return_inverse else None
    counts = Meta((UNKNOWN,), np.dtype(dtype)) if return_counts else None
    return Meta(with_size(shape, dim, UNKNOWN), x.dtype), index, counts


def unique_consecutive(
    x: Array, return_inverse: bool, return_counts: bool, axis: Dims, dtype: DType | None
) -> tuple[Array, Array | None, Array | None]:
    x, dim = (x, axis[0]) if axis else (x.reshape(-1), 0)
    slices = x.swapaxes(0, dim)
    is_new = np.ones(len(slices), bool)
    is_new[1:] = (slices[1:] != slices[:-1]).any(tuple(range(1, x.ndim)))
    starts = np.flatnonzero(is_new)
    index = (is_new.cumsum() - 1).astype(dtype) if return_inverse else None
    counts = np.diff(starts, append=len(slices)).astype(dtype) if return_counts else None
    return x.take(starts, dim), index, counts


def unique_consecutive_reference(
    x: Array, return_inverse: bool, return_counts: bool, axis: Dims, dtype: DType | None
) -> tuple[Any, ...]:
    x, dim = (x, axis[0]) if axis else (x.ravel(), 0)
    runs = [list(run) for _, run in groupby(np.moveaxis(x, dim, 0).tolist())]
    index = [k for k, run in enumerate(runs) for _ in run] if return_inverse else None
    counts = [len(run) for run in runs] if return_counts else None
    return np.moveaxis(np.array([run[0] for run in runs]), 0, dim), index, counts


def l1_norm_reference(x: Array) -> float:
    return sum(map(abs, x.flat))


@helper
def moved_first(ndim: int, axis: int) -> Dims:
    """The `perm` that brings one dim to the front."""
    first = normalize_axis(axis, ndim)
    return (first, *(dim for dim in range(ndim) if dim != first))


def renorm_reference(x: Array, p: float, axis: int, max_norm: float) -> Array:
    def limited(part: Array) -> Array:
        norm = sum(abs(value) ** p for value in part.flat) ** (1 / p)
        return part * max_norm / norm if norm > max_norm else part

    return np.stack([limited(np.asarray(part)) for part in np.moveaxis(x, axis, 0)], axis)
