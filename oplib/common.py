"""Shape functions, rules and formula helpers that serve ops of many families."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

from gradsmith.runtime import Dims, DType, Meta, Rule, Tensor, dtypes

from . import helper
from ._axes import broadcast_shapes, normalize_axis
from ._checks import real_dtype, require_numbers, require_real
from ._terms import dims_except


def unchanged_infer_meta(x: Meta, *attributes: Any) -> Meta:
    return x


def unchanged_check_axis_infer_meta(x: Meta, axis: int) -> Meta:
    normalize_axis(axis, x.ndim)
    return x


unchanged_infer_meta_check_axis = unchanged_check_axis_infer_meta


def elementwise_infer_meta(*tensors: Meta) -> Meta:
    """The broadcast shape and the common dtype."""
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return Meta(shape, dtypes.promote(*(x.dtype for x in tensors)))


def numeric_infer_meta(*tensors: Meta) -> Meta:
    """Elementwise, for anything but bools."""
    out = elementwise_infer_meta(*tensors)
    require_numbers(out)
    return out


def ordered_infer_meta(*tensors: Meta) -> Meta:
    """Elementwise, for anything but complex numbers."""
    require_real(*tensors)
    return elementwise_infer_meta(*tensors)


def real_infer_meta(*tensors: Meta) -> Meta:
    """Elementwise, for integers and floats."""
    require_real(*tensors)
    return numeric_infer_meta(*tensors)


def real_and_imag_infer_meta(x: Meta) -> Meta:
    return Meta(x.shape, real_dtype(x.dtype))


def general_unary_grad_infer_meta(x: Meta) -> Meta:
    return x


def general_binary_grad_infer_meta(x: Meta, y: Meta) -> tuple[Meta, Meta]:
    return x, y


def general_ternary_grad_infer_meta(x: Meta, y: Meta, z: Meta) -> tuple[Meta, Meta, Meta]:
    return x, y, z


def elementwise_unary_infer_spmd(x: Meta, *attributes: Any) -> Rule:
    return Rule.parse("... -> ...")


assign_infer_spmd = cast_infer_spmd = full_like_infer_spmd = elementwise_unary_infer_spmd
pow_infer_spmd = scale_infer_spmd = triu_infer_spmd = elementwise_unary_infer_spmd


def elementwise_binary_infer_spmd(x: Meta, y: Meta, *attributes: Any) -> Rule:
    return Rule.parse("..., ... -> ...")


def lanes_rule(x: Meta, axis: int, *attributes: Any) -> Rule:
    term = dims_except(x.ndim, axis)
    return Rule([term], [term])


def lanes_with_indices_rule(x: Meta, axis: int, *attributes: Any) -> Rule:
    term = dims_except(x.ndim, axis)
    return Rule([term], [term, term])


@helper
def trailing_axes(ndim: int, begin: int) -> Dims:
    return tuple(range(ndim)[begin:])


@helper
def common_shape(names: str, shapes: Sequence[Dims]) -> Dims:
    """For a formula whose tensors must not broadcast."""
    if len({tuple(shape) for shape in shapes}) > 1:
        raise ValueError(f"{names} must have one shape, not {[list(shape) for shape in shapes]}")
    return tuple(shapes[0])


@helper
def expected_shape(name: str, shape: Dims, wanted: Sequence[int]) -> Dims:
    """For a formula: the shape of a tensor, which must be `wanted`. There, -1 matches any size."""
    pairs = zip(shape, wanted, strict=False)
    if len(shape) != len(wanted) or any(want not in (-1, have) for have, want in pairs):
        sizes = ", ".join("any" if size == -1 else str(size) for size in wanted)
        raise ValueError(f"{name} must have shape [{sizes}], not {list(shape)}")
    return tuple(shape)


@helper
def inverse_permutation(perm: Sequence[int]) -> Dims:
    inverse = [0] * len(perm)
    for position, dim in enumerate(perm):
        inverse[dim] = position
    return tuple(inverse)


@helper
def last_two_swapped(ndim: int) -> Dims:
    """The `perm` that transposes a batch of matrices."""
    return (*range(ndim - 2), ndim - 1, ndim - 2)


@helper
def accumulator(dtype: DType) -> DType:
    """The dtype to compute in: float32 for half precision."""
    return dtypes.float32 if dtypes.is_half(dtype) else dtype


@helper
def or_float(dtype: Any) -> Any:
    """The default float dtype, where none is asked for."""
    return dtypes.DEFAULTS[dtypes.FLOAT] if dtype is None else dtype


@helper
def dtype_of_totals(x: Any, dtype: Any) -> Any:
    """Unless a dtype is asked for, narrow integers are widened, as `sum` widens them."""
    is_narrow = isinstance(x, Tensor) and x.dtype.kind in "biu" and x.dtype.itemsize < 8
    return dtypes.int64 if dtype is None and is_narrow else dtype


@helper
def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


@helper
def is_infinite(number: float) -> bool:
    return abs(number) == inf
