"""Shapes and dtypes of ops that work element by element."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import dtypes
from ..axes import broadcast_shapes, normalize_axis
from ..meta import DType, Meta

__all__ = [
    "all_value_compare_infer_meta",
    "atan2_infer_meta",
    "bitwise_infer_meta",
    "cast_infer_meta",
    "clip_infer_meta",
    "compare_all_infer_meta",
    "compare_infer_meta",
    "elementwise_infer_meta",
    "general_binary_grad_infer_meta",
    "general_ternary_grad_infer_meta",
    "general_unary_grad_infer_meta",
    "isfinite_infer_meta",
    "lerp_infer_meta",
    "logical_binary_infer_meta",
    "logical_not_infer_meta",
    "numeric_infer_meta",
    "ordered_infer_meta",
    "pow_infer_meta",
    "real_and_imag_infer_meta",
    "real_infer_meta",
    "unchanged_check_axis_infer_meta",
    "unchanged_infer_meta",
    "unchanged_infer_meta_check_axis",
    "value_compare_infer_meta",
    "where_infer_meta",
    "zero_unless_infer_meta",
]


def require_numbers(*tensors: Meta) -> None:
    if any(x.dtype == dtypes.bool_ for x in tensors):
        raise TypeError("bool is not supported; cast it to a number, or use a logical op")


def require_real(*tensors: Meta) -> None:
    for x in tensors:
        if dtypes.category(x.dtype) == dtypes.COMPLEX:
            raise TypeError(f"{x.dtype} is not supported; use real(), imag() or abs() first")


def require_float(*tensors: Meta) -> None:
    for x in tensors:
        if dtypes.category(x.dtype) != dtypes.FLOAT:
            raise TypeError(f"expected a real floating-point tensor, not {x.dtype}; cast it first")


def require_integer(x: Meta, name: str) -> None:
    if dtypes.category(x.dtype) != dtypes.INTEGER:
        raise TypeError(f"{name} must hold integers, not {x.dtype}; cast it to int64")


def require_bool(x: Meta, name: str) -> None:
    if x.dtype != dtypes.bool_:
        raise TypeError(f"{name} must be bool, not {x.dtype}; use a comparison such as {name} != 0")


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex number's parts. Any other dtype stays."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def unchanged_infer_meta(x: Meta, *attributes: Any) -> Meta:
    return x


def unchanged_check_axis_infer_meta(x: Meta, axis: int) -> Meta:
    normalize_axis(axis, x.ndim)
    return x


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


def bitwise_infer_meta(*tensors: Meta) -> Meta:
    out = elementwise_infer_meta(*tensors)
    if dtypes.is_inexact(out.dtype):
        raise TypeError(f"expected bools or integers, not {out.dtype}; cast or compare first")
    return out


def compare_infer_meta(*tensors: Meta) -> Meta:
    return Meta(broadcast_shapes(*(x.shape for x in tensors)), dtypes.bool_)


def compare_all_infer_meta(x: Meta, y: Meta) -> Meta:
    return Meta((), dtypes.bool_)


def all_value_compare_infer_meta(x: Meta, y: Meta) -> Meta:
    broadcast_shapes(x.shape, y.shape)
    return Meta((), dtypes.bool_)


def real_and_imag_infer_meta(x: Meta) -> Meta:
    return Meta(x.shape, real_dtype(x.dtype))


def cast_infer_meta(x: Meta, dtype: DType | None) -> Meta:
    if dtype is None:
        raise TypeError("dtype is None; name one, such as 'float32'")
    return Meta(x.shape, dtype)


def pow_infer_meta(x: Meta, y: complex) -> Meta:
    """Integers stay integers under a whole exponent, however it is spelled."""
    require_numbers(x)
    if isinstance(y, complex) or not float(y).is_integer():
        return Meta(x.shape, dtypes.promote_number(x.dtype, y))
    if y < 0 and not dtypes.is_inexact(x.dtype):
        raise ValueError(f"integers have no power {y}; cast x to a float first")
    return x


def clip_infer_meta(x: Meta, low: float, high: float) -> Meta:
    if low > high:
        raise ValueError(f"the lower bound {low} is above the upper bound {high}; swap them")
    return real_infer_meta(x)


def where_infer_meta(condition: Meta, x: Meta, y: Meta) -> Meta:
    require_bool(condition, "condition")
    return elementwise_infer_meta(condition, x, y)


def zero_unless_infer_meta(x: Meta, mask: Meta) -> Meta:
    require_bool(mask, "mask")
    return elementwise_infer_meta(x, mask)


def general_unary_grad_infer_meta(x: Meta) -> Meta:
    return x


def general_binary_grad_infer_meta(x: Meta, y: Meta) -> tuple[Meta, Meta]:
    return x, y


def general_ternary_grad_infer_meta(x: Meta, y: Meta, z: Meta) -> tuple[Meta, Meta, Meta]:
    return x, y, z


unchanged_infer_meta_check_axis = unchanged_check_axis_infer_meta
atan2_infer_meta = real_infer_meta
lerp_infer_meta = numeric_infer_meta
isfinite_infer_meta = value_compare_infer_meta = compare_infer_meta
logical_binary_infer_meta = logical_not_infer_meta = compare_infer_meta
