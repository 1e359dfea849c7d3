"""Reductions that scale by their largest element, so that no power overflows."""

from __future__ import annotations

import math
from math import inf

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule, dtypes

from ._axes import broadcast_shapes, numpy_axes
from ._checks import real_dtype, require_float
from ._naive import over, reduction
from ._reductions import add_reduce, max_reduce, min_reduce
from .arithmetic import elementwise_pow
from .reduce import reduce_infer_meta, reduction_whole_infer_spmd


def logsumexp_infer_meta(x: Meta, axis: Dims, keepdim: bool, reduce_all: bool) -> Meta:
    require_float(x)
    return reduce_infer_meta(x, axis, keepdim, reduce_all)


logsumexp_infer_spmd = reduction_whole_infer_spmd


def logsumexp(x: Array, axis: Dims, keepdim: bool, reduce_all: bool) -> Array:
    dims = numpy_axes(x, axis, reduce_all)
    peak = max_reduce(x, dims, keepdims=True, initial=-inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = add_reduce(np.exp(x - peak), dims, keepdims=keepdim)
    return np.log(total) + peak.reshape(total.shape)


logsumexp_reference = reduction(lambda values: math.log(sum(map(math.exp, values))))


def frobenius_norm_infer_meta(x: Meta, axis: Dims, keep_dim: bool, reduce_all: bool) -> Meta:
    return Meta(reduce_infer_meta(x, axis, keep_dim, reduce_all).shape, real_dtype(x.dtype))


def _norm(x: Array, order: float, dims: Dims | None, keepdim: bool) -> Array:
    size = np.abs(x)
    if order in (0, 1):
        return add_reduce(size if order else size != 0, dims, size.dtype, keepdims=keepdim)
    extreme, start = (max_reduce, 0) if order > 0 else (min_reduce, inf)
    if abs(order) == inf:
        return extreme(size, dims, keepdims=keepdim, initial=start)
    # In units of the dominant element, no power overflows or vanishes.
    unit = extreme(size, dims, keepdims=True, initial=start)
    unit = np.where(np.isfinite(unit) & (unit > 0), unit, 1)
    total = add_reduce(elementwise_pow(size / unit, order), dims, keepdims=keepdim)
    return elementwise_pow(total, 1 / order) * unit.reshape(total.shape)


def frobenius_norm(x: Array, axis: Dims, keep_dim: bool, reduce_all: bool) -> Array:
    return _norm(x, 2, numpy_axes(x, axis, reduce_all), keep_dim)


frobenius_norm_reference = reduction(lambda values: math.hypot(*map(abs, values)))


def p_norm_infer_meta(
    x: Meta, porder: float, axis: int, epsilon: float, keepdim: bool, asvector: bool
) -> Meta:
    return frobenius_norm_infer_meta(x, (axis,), keepdim, asvector)


def p_norm_infer_spmd(
    x: Meta, porder: float, axis: int, epsilon: float, keepdim: bool, asvector: bool
) -> Rule:
    return reduction_whole_infer_spmd(x, (axis,), keepdim, asvector)


def p_norm(
    x: Array, porder: float, axis: int, epsilon: float, keepdim: bool, asvector: bool
) -> Array:
    return _norm(x, porder, numpy_axes(x, (axis,), asvector), keepdim)


def p_norm_reference(x: Array, p: float, axis: int, epsilon: float, *flags: bool) -> Array:
    def norm(sizes: list[float]) -> float:
        if p in (0, inf, -inf):
            return {0: len(sizes) - sizes.count(0), inf: max(sizes), -inf: min(sizes)}[p]
        return sum(size**p for size in sizes) ** (1 / p)

    return over(norm, abs(x), (axis,), *flags)


def norm_reference(x: Array, axis: int, epsilon: float, is_test: bool) -> tuple[Array, Array]:
    norm = over(lambda values: math.hypot(epsilon**0.5, *values), x, (axis,), True)
    return x / norm, norm


def squared_l2_norm_infer_meta(x: Meta) -> Meta:
    require_float(x)
    return Meta((1,), x.dtype)


def squared_l2_norm_infer_spmd(x: Meta) -> Rule:
    return Rule([range(x.ndim)], ["_"], sum=range(x.ndim))


def squared_l2_norm(x: Array) -> Array:
    return add_reduce(x * x, None).reshape(1)


def squared_l2_norm_reference(x: Array) -> Array:
    return np.array([sum(value**2 for value in x.flat)])


def dist_infer_meta(x: Meta, y: Meta, p: float) -> Meta:
    broadcast_shapes(x.shape, y.shape)
    out = Meta((), dtypes.promote(x.dtype, y.dtype))
    require_float(out)
    return out


def dist_rule(x: Meta, y: Meta, p: float) -> Rule:
    """Norms do not add up. The entry's formula splits the work."""
    dims = range(max(x.ndim, y.ndim))
    return Rule([dims[len(dims) - x.ndim :], dims[len(dims) - y.ndim :]], [()], whole=dims)


def dist(x: Array, y: Array, p: float) -> Array:
    gaps = np.abs(x - y).reshape(-1)
    if p == 0:
        return np.asarray(np.count_nonzero(gaps), gaps.dtype)
    if p == 1:
        return np.add.reduce(gaps)
    extreme = gaps.max(initial=0) if p > 0 else gaps.min(initial=inf)
    if abs(p) == inf or not 0 < extreme < inf:
        return extreme
    # Scaled by the gap that dominates, no power overflows.
    return extreme * np.add.reduce((gaps / extreme) ** p) ** (1 / p)


def dist_reference(x: Array, y: Array, p: float) -> Array:
    return p_norm_reference(x - y, p, 0, 0, False, True)
