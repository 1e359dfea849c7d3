"""Axes, counts and dtypes for the formulas of the basic ops."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod

from .. import dtypes
from ..axes import normalize_axes
from ..infer_meta.activation import slope_shape
from ..infer_meta.creation import dropout_factor
from ..infer_meta.slicing import region
from ..meta import Dims, DType

__all__ = [
    "accumulator",
    "assigned_shape",
    "dropout_factor",
    "dropped_axes",
    "inverse_permutation",
    "is_complex",
    "is_infinite",
    "mean_weight",
    "reduced_last",
    "rows_shape",
    "slope_shape",
    "trailing_axes",
]


def dropped_axes(ndim: int, axis: Sequence[int], keepdim: bool) -> Dims:
    """Where to unsqueeze a reduction's result so that it broadcasts against the input."""
    return () if keepdim or not axis else normalize_axes(axis, ndim)


def trailing_axes(ndim: int, begin: int) -> Dims:
    return tuple(range(ndim)[begin:])


def reduced_last(ndim: int, axis: Sequence[int]) -> Dims:
    """The permutation that moves a reduction's dims to the end."""
    dims = normalize_axes(axis, ndim)
    return (*(dim for dim in range(ndim) if dim not in dims), *dims)


def rows_shape(shape: Dims, axis: Sequence[int]) -> Dims:
    """The dims that a reduction keeps, then the reduced ones as a single dim."""
    dims = normalize_axes(axis, len(shape))
    kept = (size for dim, size in enumerate(shape) if dim not in dims)
    return (*kept, prod(shape[dim] for dim in dims))


def inverse_permutation(perm: Sequence[int]) -> Dims:
    inverse = [0] * len(perm)
    for position, dim in enumerate(perm):
        inverse[dim] = position
    return tuple(inverse)


def mean_weight(shape: Dims, axis: Sequence[int]) -> float:
    """The weight of one element in a mean."""
    return 1 / (prod([shape[dim] for dim in axis] if axis and shape else shape) or 1)


def assigned_shape(
    shape: Dims,
    ndim: int,
    starts: Dims,
    ends: Dims,
    steps: Dims,
    axes: Dims,
    decrease_axes: Dims,
    none_axes: Dims,
) -> Dims:
    """The shape that values of `ndim` dims are broadcast to when they are written to a slice."""
    part = region(tuple(shape), axes, starts, ends, steps, decrease_axes, none_axes).shape
    return (*(1,) * (ndim - len(part)), *part)


def accumulator(dtype: DType) -> DType:
    """The dtype to compute in: float32 for half precision."""
    return dtypes.float32 if dtypes.is_half(dtype) else dtype


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_infinite(number: float) -> bool:
    return abs(number) == inf
