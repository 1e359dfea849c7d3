"""Shapes and dtypes of ops on batches of square matrices."""

from __future__ import annotations

from typing import Any

from .. import dtypes
from ..axes import broadcast_shapes
from ..meta import Dims, Meta
from ._checks import require_ndim

__all__ = [
    "cholesky_infer_meta",
    "det_infer_meta",
    "inverse_infer_meta",
    "matrix_power_infer_meta",
    "solve_infer_meta",
    "triangular_solve_infer_meta",
]


def _require_square(x: Meta) -> None:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"x must be square in its last two dims, but has shape {list(x.shape)}")


def inverse_infer_meta(x: Meta, *attributes: Any) -> Meta:
    _require_square(x)
    if not dtypes.is_inexact(x.dtype):
        raise TypeError(f"expected a float or complex matrix, not {x.dtype}; cast it first")
    return x


cholesky_infer_meta = inverse_infer_meta


def det_infer_meta(x: Meta) -> Meta:
    return Meta(inverse_infer_meta(x).shape[:-2], x.dtype)


def matrix_power_infer_meta(x: Meta, n: int) -> Meta:
    _require_square(x)
    return x if n >= 0 else inverse_infer_meta(x)


def triangular_solve_infer_meta(x: Meta, y: Meta, *attributes: Any) -> Meta:
    dtype = inverse_infer_meta(Meta(x.shape, dtypes.promote(x.dtype, y.dtype))).dtype
    require_ndim(y, "y", 2)
    if y.shape[-2] != x.shape[-1]:
        raise ValueError(f"y must have {x.shape[-1]} rows, as x does, not {y.shape[-2]}")
    return Meta(broadcast_shapes(x.shape[:-2], y.shape[:-2]) + y.shape[-2:], dtype)


def solves_vectors(x: Dims, y: Dims) -> bool:
    """Whether a right-hand side of shape `y` is one vector, or one for each matrix of `x`."""
    return len(y) == 1 or tuple(y) == tuple(x)[:-1]


def solve_infer_meta(x: Meta, y: Meta) -> Meta:
    if not solves_vectors(x.shape, y.shape):
        return triangular_solve_infer_meta(x, y)
    out = triangular_solve_infer_meta(x, Meta((*y.shape, 1), y.dtype))
    return Meta(out.shape[:-1], out.dtype)
