"""Reductions. In their rules, each dim's factor is its own index."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from gradsmith.runtime import (
    Array,
    Dims,
    DType,
    Meta,
    Rule,
    ShardInfo,
    Shortcut,
    dtypes,
    with_shortcut,
)

from . import helper
from ._axes import normalize_axes, numpy_axes, reduced_shape
from ._checks import require_real
from ._naive import over, reduction
from ._reductions import add_reduce, and_reduce, max_reduce, min_reduce, multiply_reduce, or_reduce
from .convert import cast


def reduce_infer_meta(x: Meta, axis: Dims, keepdim: bool, reduce_all: bool = False) -> Meta:
    dims = normalize_axes(axis, x.ndim, reduce_all)
    return Meta(reduced_shape(x.shape, dims, keepdim), x.dtype)


reduce_int_array_axis_infer_meta = reduce_int_array_axis_infer_meta_base = reduce_infer_meta


def _reduction(x: Meta, axis: Dims, keepdim: bool, how: str) -> Rule:
    """`how` is the key of the rule that lists the reduced factors."""
    reduced = normalize_axes(axis, x.ndim)
    out = [None if d in reduced else d for d in range(x.ndim) if keepdim or d not in reduced]
    if any(x.shape[dim] == 0 for dim in reduced):
        # Only the kernel knows what no elements reduce to: a mean is NaN, not a sum of zeros.
        return Rule([[None if dim in reduced else dim for dim in range(x.ndim)]], [out])
    keys: dict[str, Any] = {how: reduced}
    return Rule([range(x.ndim)], [out], **keys)


def reduction_whole_infer_spmd(x: Meta, axis: Dims, keepdim: bool, reduce_all: bool) -> Rule:
    return _reduction(x, () if reduce_all else axis, keepdim, "whole")


@helper
def dropped_axes(ndim: int, axis: Sequence[int], keepdim: bool) -> Dims:
    """Where to unsqueeze a reduction's result so that it broadcasts against the input."""
    return () if keepdim or not axis else normalize_axes(axis, ndim)


def reduction_sum_infer_spmd_dynamic(
    x: Meta, axis: Dims, dtype: DType | None, keepdim: bool
) -> Rule:
    is_logical = dtype is not None and dtype == dtypes.bool_
    return _reduction(x, axis, keepdim, "max" if is_logical else "sum")


def _sum_dtype(dtype: DType) -> DType:
    """Bools and narrow integers are added up and multiplied as int64."""
    return dtype if dtypes.is_inexact(dtype) or dtype.itemsize == 8 else dtypes.int64


def sum_infer_meta(x: Meta, axis: Dims, dtype: DType | None, keepdim: bool) -> Meta:
    shape = reduce_infer_meta(x, axis, keepdim).shape
    return Meta(shape, _sum_dtype(x.dtype) if dtype is None else dtype)


def _small_sum(x: Meta, axis: Dims, dtype: DType | None, keepdim: bool) -> Shortcut | None:
    if dtype is not None or x.dtype.kind != "f":
        return None
    dims, asarray = numpy_axes(x, axis), np.asarray
    if dims is None and not keepdim:  # a reduction takes twice as long to start as a product
        ones = np.ones(x.size, x.dtype)
        return lambda x: asarray(x.ravel().dot(ones))
    return lambda x: asarray(add_reduce(x, dims, None, None, keepdim))


@with_shortcut(_small_sum)
def sum_(x: Array, axis: Dims, dtype: DType | None, keepdim: bool) -> Array:
    if dtype is None:
        if x.dtype.kind == "f":
            return add_reduce(x, numpy_axes(x, axis), None, None, keepdim)
        dtype = _sum_dtype(x.dtype)
    elif dtype.itemsize == 2 and dtype.kind not in "iu":
        return sum_(cast(x, np.dtype("float32")), axis, None, keepdim).astype(dtype)
    if x.dtype.kind == "c":
        x = cast(x, dtype)
    return add_reduce(x, numpy_axes(x, axis), dtype, keepdims=keepdim)


def sum_reference(x: Array, axis: Dims, dtype: DType | None, keepdim: bool) -> Array:
    return over(sum, x if dtype is None else x.astype(dtype), axis, keepdim)


def reduction_mean_infer_spmd_dynamic(x: Meta, axis: Dims = (), keepdim: bool = False) -> Rule:
    return _reduction(x, axis, keepdim, "sum")


def mean(x: Array, axis: Dims, keepdim: bool, *, shard: ShardInfo) -> Array:
    shape, dims = shard.inputs[0].global_shape, numpy_axes(x, axis)
    count = prod(shape if dims is None else [shape[dim] for dim in dims])
    return add_reduce(x, dims, keepdims=keepdim) / count


@helper
def mean_weight(shape: Dims, axis: Sequence[int]) -> float:
    """The weight of one element in a mean."""
    return 1 / (prod([shape[dim] for dim in axis] if axis and shape else shape) or 1)


def mean_all_infer_meta(x: Meta) -> Meta:
    return Meta((), x.dtype)


def mean_all(x: Array, *, shard: ShardInfo) -> Array:
    return mean(x, (), False, shard=shard)


mean_reference = mean_all_reference = reduction(lambda values: sum(values) / len(values))


def prod_infer_meta(x: Meta, axis: Dims, keepdim: bool, reduce_all: bool) -> Meta:
    return Meta(reduce_infer_meta(x, axis, keepdim, reduce_all).shape, _sum_dtype(x.dtype))


def prod_rule(x: Meta, axis: Dims, keepdim: bool, reduce_all: bool) -> Rule:
    return _reduction(x, () if reduce_all else axis, keepdim, "merge")


def prod_(x: Array, axis: Dims, keepdim: bool, reduce_all: bool) -> Array:
    return multiply_reduce(
        x, numpy_axes(x, axis, reduce_all), _sum_dtype(x.dtype), keepdims=keepdim
    )


prod_reference = reduction(prod)


@helper
def shortest_first(shape: Dims, axis: Sequence[int]) -> Dims:
    """The dims that a reduction removes, by size."""
    return tuple(sorted(normalize_axes(axis, len(shape)), key=shape.__getitem__))


@helper
def multiplied(first: Any, others: Sequence[Any]) -> Any:
    return prod(others, start=first)


@helper
def reduced_last(ndim: int, axis: Sequence[int]) -> Dims:
    """The permutation that moves a reduction's dims to the end."""
    dims = normalize_axes(axis, ndim)
    return (*(dim for dim in range(ndim) if dim not in dims), *dims)


@helper
def rows_shape(shape: Dims, axis: Sequence[int]) -> Dims:
    """The dims that a reduction keeps, then the reduced ones as a single dim."""
    dims = normalize_axes(axis, len(shape))
    kept = (size for dim, size in enumerate(shape) if dim not in dims)
    return (*kept, prod(shape[dim] for dim in dims))


def extremum_infer_meta(x: Meta, axis: Dims, keepdim: bool) -> Meta:
    require_real(x)
    for dim in normalize_axes(axis, x.ndim):
        if not x.shape[dim]:
            raise ValueError(f"dim {dim} of {list(x.shape)} is empty, so it has no extreme value")
    return reduce_infer_meta(x, axis, keepdim)


def reduction_max_infer_spmd_dynamic(x: Meta, axis: Dims, keepdim: bool) -> Rule:
    return _reduction(x, axis, keepdim, "max")


def max_(x: Array, axis: Dims, keepdim: bool) -> Array:
    return max_reduce(x, numpy_axes(x, axis), keepdims=keepdim)


amax = max_
max_reference = amax_reference = reduction(max)


def reduction_min_infer_spmd_dynamic(x: Meta, axis: Dims, keepdim: bool) -> Rule:
    return _reduction(x, axis, keepdim, "min")


reduction_all_infer_spmd_dynamic = reduction_min_infer_spmd_dynamic


def min_(x: Array, axis: Dims, keepdim: bool) -> Array:
    return min_reduce(x, numpy_axes(x, axis), keepdims=keepdim)


amin = min_
min_reference = amin_reference = reduction(min)


def logical_reduce_infer_meta(x: Meta, axis: Dims, keepdim: bool) -> Meta:
    return Meta(reduce_infer_meta(x, axis, keepdim).shape, dtypes.bool_)


def all_(x: Array, axis: Dims, keepdim: bool) -> Array:
    return and_reduce(x, numpy_axes(x, axis), bool, keepdims=keepdim)


all_reference = reduction(all)


def any_(x: Array, axis: Dims, keepdim: bool) -> Array:
    return or_reduce(x, numpy_axes(x, axis), bool, keepdims=keepdim)


any_reference = reduction(any)


def arg_min_max_infer_meta(
    x: Meta, axis: int, keepdims: bool, flatten: bool, dtype: DType | None
) -> Meta:
    dtype = dtypes.int64 if dtype is None else dtype
    if dtype not in (dtypes.int64, np.dtype("int32")):
        raise TypeError(f"indices cannot be {dtype}; use int64 or int32")
    return Meta(extremum_infer_meta(x, () if flatten else (axis,), keepdims).shape, dtype)


def argmax_infer_spmd_dynamic(
    x: Meta, axis: int, keepdims: bool, flatten: bool, dtype: DType | None
) -> Rule:
    return reduction_whole_infer_spmd(x, (axis,), keepdims, flatten)


def argmax(x: Array, axis: int, keepdims: bool, flatten: bool, dtype: DType | None) -> Array:
    found = np.argmax(x, None if flatten or not x.ndim else axis, keepdims=keepdims)
    return found.astype(np.int64 if dtype is None else dtype, copy=False)


def argmax_reference(x: Array, axis: int, keepdims: bool, flatten: bool, dtype: Any) -> Array:
    return over(lambda values: values.index(max(values)), x, (axis,), keepdims, flatten)


def argmin(x: Array, axis: int, keepdims: bool, flatten: bool, dtype: DType | None) -> Array:
    found = np.argmin(x, None if flatten or not x.ndim else axis, keepdims=keepdims)
    return found.astype(np.int64 if dtype is None else dtype, copy=False)


def argmin_reference(x: Array, axis: int, keepdims: bool, flatten: bool, dtype: Any) -> Array:
    return over(lambda values: values.index(min(values)), x, (axis,), keepdims, flatten)


def positions_infer_meta(x: Meta, axis: Dims) -> Meta:
    dims = normalize_axes(axis, x.ndim)
    return Meta(tuple(n if dim in dims else 1 for dim, n in enumerate(x.shape)), dtypes.int64)


def positions_infer_spmd(x: Meta, axis: Dims) -> Rule:
    counted = normalize_axes(axis, x.ndim)
    term = [dim if dim in counted else None for dim in range(x.ndim)]
    return Rule([term], [term])


def positions(x: Array, axis: Dims, *, shard: ShardInfo) -> Array:
    block = shard.outputs[0]
    out = np.zeros(block.shape, np.int64)
    for dim in normalize_axes(axis, x.ndim):
        along = np.arange(block.shape[dim]) + block.offset[dim]
        out = out * block.global_shape[dim] + along.reshape(-1, *(1,) * (x.ndim - dim - 1))
    return out


def positions_reference(x: Array, axis: Dims) -> Array:
    shape = [n if not axis or {d, d - x.ndim} & {*axis} else 1 for d, n in enumerate(x.shape)]
    return np.arange(prod(shape)).reshape(shape)
