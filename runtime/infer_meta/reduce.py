"""Shapes and dtypes of reductions and vector norms."""

from __future__ import annotations

import numpy as np

from .. import dtypes
from ..axes import broadcast_shapes, normalize_axes, reduced_shape
from ..meta import Dims, DType, Meta
from .elementwise import real_dtype, require_float, require_numbers, require_real

__all__ = [
    "arg_min_max_infer_meta",
    "extremum_infer_meta",
    "frobenius_norm_infer_meta",
    "logical_reduce_infer_meta",
    "logsumexp_infer_meta",
    "mean_all_infer_meta",
    "p_norm_infer_meta",
    "positions_infer_meta",
    "prod_infer_meta",
    "reduce_as_infer_meta",
    "reduce_infer_meta",
    "reduce_int_array_axis_infer_meta",
    "reduce_int_array_axis_infer_meta_base",
    "squared_l2_norm_infer_meta",
    "sum_infer_meta",
]


def sum_dtype(dtype: DType) -> DType:
    """Bools and narrow integers are added up and multiplied as int64."""
    return dtype if dtypes.is_inexact(dtype) or dtype.itemsize == 8 else dtypes.int64


def reduce_infer_meta(x: Meta, axis: Dims, keepdim: bool, reduce_all: bool = False) -> Meta:
    dims = normalize_axes(axis, x.ndim, reduce_all)
    return Meta(reduced_shape(x.shape, dims, keepdim), x.dtype)


def sum_infer_meta(x: Meta, axis: Dims, dtype: DType | None, keepdim: bool) -> Meta:
    shape = reduce_infer_meta(x, axis, keepdim).shape
    return Meta(shape, sum_dtype(x.dtype) if dtype is None else dtype)


def prod_infer_meta(x: Meta, axis: Dims, keepdim: bool, reduce_all: bool) -> Meta:
    return Meta(reduce_infer_meta(x, axis, keepdim, reduce_all).shape, sum_dtype(x.dtype))


def logical_reduce_infer_meta(x: Meta, axis: Dims, keepdim: bool) -> Meta:
    return Meta(reduce_infer_meta(x, axis, keepdim).shape, dtypes.bool_)


def extremum_infer_meta(x: Meta, axis: Dims, keepdim: bool) -> Meta:
    require_real(x)
    for dim in normalize_axes(axis, x.ndim):
        if not x.shape[dim]:
            raise ValueError(f"dim {dim} of {list(x.shape)} is empty, so it has no extreme value")
    return reduce_infer_meta(x, axis, keepdim)


def arg_min_max_infer_meta(
    x: Meta, axis: int, keepdims: bool, flatten: bool, dtype: DType | None
) -> Meta:
    dtype = dtypes.int64 if dtype is None else dtype
    if dtype not in (dtypes.int64, np.dtype("int32")):
        raise TypeError(f"indices cannot be {dtype}; use int64 or int32")
    return Meta(extremum_infer_meta(x, () if flatten else (axis,), keepdims).shape, dtype)


def positions_infer_meta(x: Meta, axis: Dims) -> Meta:
    dims = normalize_axes(axis, x.ndim)
    return Meta(tuple(n if dim in dims else 1 for dim, n in enumerate(x.shape)), dtypes.int64)


def mean_all_infer_meta(x: Meta) -> Meta:
    return Meta((), x.dtype)


def reduce_as_infer_meta(x: Meta, target: Meta) -> Meta:
    require_numbers(x)
    if broadcast_shapes(x.shape, target.shape) != x.shape:
        raise ValueError(
            f"{list(x.shape)} cannot be summed to {list(target.shape)}; "
            "the target must broadcast to x"
        )
    return Meta(target.shape, x.dtype)


def logsumexp_infer_meta(x: Meta, axis: Dims, keepdim: bool, reduce_all: bool) -> Meta:
    require_float(x)
    return reduce_infer_meta(x, axis, keepdim, reduce_all)


def frobenius_norm_infer_meta(x: Meta, axis: Dims, keep_dim: bool, reduce_all: bool) -> Meta:
    return Meta(reduce_infer_meta(x, axis, keep_dim, reduce_all).shape, real_dtype(x.dtype))


def p_norm_infer_meta(
    x: Meta, porder: float, axis: int, epsilon: float, keepdim: bool, asvector: bool
) -> Meta:
    return frobenius_norm_infer_meta(x, (axis,), keepdim, asvector)


def squared_l2_norm_infer_meta(x: Meta) -> Meta:
    require_float(x)
    return Meta((1,), x.dtype)


reduce_int_array_axis_infer_meta = reduce_int_array_axis_infer_meta_base = reduce_infer_meta
