"""Reductions and vector norms."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, prod

import numpy as np

from ..axes import normalize_axes
from ..blocks import as_rows
from ..buffers import LARGE
from ..infer_meta.reduce import sum_dtype
from ..meta import Array, Dims, DType, Meta, ShardInfo, computes_in_float32
from ..shortcuts import Shortcut, with_shortcut
from .elementwise import cast, elementwise_pow

__all__ = [
    "all_",
    "amax",
    "amin",
    "any_",
    "argmax",
    "argmin",
    "frobenius_norm",
    "logsumexp",
    "max_",
    "mean",
    "mean_all",
    "min_",
    "p_norm",
    "positions",
    "prod_",
    "reduce_as",
    "squared_l2_norm",
    "sum_",
]

# These cost a fraction of np.sum and its kin on small arrays.
_Reduce = Callable[..., Array]
_add: _Reduce = np.add.reduce
_multiply: _Reduce = np.multiply.reduce
_max: _Reduce = np.maximum.reduce
_min: _Reduce = np.minimum.reduce
_and: _Reduce = np.logical_and.reduce
_or: _Reduce = np.logical_or.reduce


def _dims(x: Array | Meta, axis: Dims, reduce_all: bool = False) -> Dims | None:
    """The axes as NumPy takes them."""
    return axis if axis and x.ndim and not reduce_all else None


def _small_sum(x: Meta, axis: Dims, dtype: DType | None, keepdim: bool) -> Shortcut | None:
    if dtype is not None or x.dtype.kind != "f":
        return None
    dims, asarray = _dims(x, axis), np.asarray
    if dims is None and not keepdim:  # a reduction takes twice as long to start as a product
        ones = np.ones(x.size, x.dtype)
        return lambda x: asarray(x.ravel().dot(ones))
    return lambda x: asarray(_add(x, dims, None, None, keepdim))


@with_shortcut(_small_sum)
@computes_in_float32
def sum_(x: Array, axis: Dims, dtype: DType | None, keepdim: bool) -> Array:
    if dtype is None:
        if x.dtype.kind == "f":
            return _add(x, _dims(x, axis), None, None, keepdim)
        dtype = sum_dtype(x.dtype)
    elif dtype.itemsize == 2 and dtype.kind not in "iu":
        return sum_(cast(x, np.dtype("float32")), axis, None, keepdim).astype(dtype)
    if x.dtype.kind == "c":
        x = cast(x, dtype)
    return _add(x, _dims(x, axis), dtype, keepdims=keepdim)


@computes_in_float32
def mean(x: Array, axis: Dims, keepdim: bool, *, shard: ShardInfo) -> Array:
    shape, dims = shard.inputs[0].global_shape, _dims(x, axis)
    count = prod(shape if dims is None else [shape[dim] for dim in dims])
    return _add(x, dims, keepdims=keepdim) / count


@computes_in_float32
def mean_all(x: Array, *, shard: ShardInfo) -> Array:
    return mean(x, (), False, shard=shard)


@computes_in_float32
def reduce_as(x: Array, target: Array) -> Array:
    shape = target.shape
    if x.shape == shape:
        return x
    extra = x.ndim - len(shape)
    dims = tuple(range(extra))
    if 1 not in shape:
        if shape and x.size >= LARGE and x.dtype.char in "fd" and x.flags.c_contiguous:
            rows = as_rows(x, extra)  # as a product, the sum is several times faster
            return (np.ones(len(rows), x.dtype) @ rows).reshape(shape)
        return _add(x, dims, x.dtype)
    dims += tuple(dim for dim, size in enumerate(shape, extra) if size == 1)
    return _add(x, dims, x.dtype).reshape(shape)


@computes_in_float32
def prod_(x: Array, axis: Dims, keepdim: bool, reduce_all: bool) -> Array:
    return _multiply(x, _dims(x, axis, reduce_all), sum_dtype(x.dtype), keepdims=keepdim)


@computes_in_float32
def max_(x: Array, axis: Dims, keepdim: bool) -> Array:
    return _max(x, _dims(x, axis), keepdims=keepdim)


@computes_in_float32
def min_(x: Array, axis: Dims, keepdim: bool) -> Array:
    return _min(x, _dims(x, axis), keepdims=keepdim)


def all_(x: Array, axis: Dims, keepdim: bool) -> Array:
    return _and(x, _dims(x, axis), bool, keepdims=keepdim)


def any_(x: Array, axis: Dims, keepdim: bool) -> Array:
    return _or(x, _dims(x, axis), bool, keepdims=keepdim)


@computes_in_float32
def argmax(x: Array, axis: int, keepdims: bool, flatten: bool, dtype: DType | None) -> Array:
    found = np.argmax(x, None if flatten or not x.ndim else axis, keepdims=keepdims)
    return found.astype(np.int64 if dtype is None else dtype, copy=False)


@computes_in_float32
def argmin(x: Array, axis: int, keepdims: bool, flatten: bool, dtype: DType | None) -> Array:
    found = np.argmin(x, None if flatten or not x.ndim else axis, keepdims=keepdims)
    return found.astype(np.int64 if dtype is None else dtype, copy=False)


def positions(x: Array, axis: Dims, *, shard: ShardInfo) -> Array:
    block = shard.outputs[0]
    out = np.zeros(block.shape, np.int64)
    for dim in normalize_axes(axis, x.ndim):
        along = np.arange(block.shape[dim]) + block.offset[dim]
        out = out * block.global_shape[dim] + along.reshape(-1, *(1,) * (x.ndim - dim - 1))
    return out


@computes_in_float32
def logsumexp(x: Array, axis: Dims, keepdim: bool, reduce_all: bool) -> Array:
    dims = _dims(x, axis, reduce_all)
    peak = _max(x, dims, keepdims=True, initial=-inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = _add(np.exp(x - peak), dims, keepdims=keepdim)
    return np.log(total) + peak.reshape(total.shape)


def _norm(x: Array, order: float, dims: Dims | None, keepdim: bool) -> Array:
    size = np.abs(x)
    if order in (0, 1):
        return _add(size if order else size != 0, dims, size.dtype, keepdims=keepdim)
    extreme, start = (_max, 0) if order > 0 else (_min, inf)
    if abs(order) == inf:
        return extreme(size, dims, keepdims=keepdim, initial=start)
    # In units of the dominant element, no power overflows or vanishes.
    unit = extreme(size, dims, keepdims=True, initial=start)
    unit = np.where(np.isfinite(unit) & (unit > 0), unit, 1)
    total = _add(elementwise_pow(size / unit, order), dims, keepdims=keepdim)
    return elementwise_pow(total, 1 / order) * unit.reshape(total.shape)


@computes_in_float32
def p_norm(
    x: Array, porder: float, axis: int, epsilon: float, keepdim: bool, asvector: bool
) -> Array:
    return _norm(x, porder, _dims(x, (axis,), asvector), keepdim)


@computes_in_float32
def frobenius_norm(x: Array, axis: Dims, keep_dim: bool, reduce_all: bool) -> Array:
    return _norm(x, 2, _dims(x, axis, reduce_all), keep_dim)


@computes_in_float32
def squared_l2_norm(x: Array) -> Array:
    return _add(x * x, None).reshape(1)


amax = max_
amin = min_
