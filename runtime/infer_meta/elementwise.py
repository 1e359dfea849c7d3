"""Shapes and dtypes of ops that work element by element."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import dtypes
from ..axes import broadcast_shapes, normalize_axis
from ..meta import DType, Meta

__all__ = [
    "elementwise_infer_meta",
    "general_binary_grad_infer_meta",
    "general_ternary_grad_infer_meta",
    "general_unary_grad_infer_meta",
    "unchanged_check_axis_infer_meta",
    "unchanged_infer_meta",
]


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


def general_unary_grad_infer_meta(x: Meta) -> Meta:
    return x


def general_binary_grad_infer_meta(x: Meta, y: Meta) -> tuple[Meta, Meta]:
    return x, y


def general_ternary_grad_infer_meta(x: Meta, y: Meta, z: Meta) -> tuple[Meta, Meta, Meta]:
    return x, y, z
