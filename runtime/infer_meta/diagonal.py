"""Shapes of ops that read or build diagonals."""

from __future__ import annotations

from .. import dtypes
from ..axes import distinct_axes, reduced_shape
from ..meta import Meta
from ._checks import require_ndim

__all__ = ["diag_embed_infer_meta", "diag_infer_meta", "diagonal_infer_meta", "trace_infer_meta"]


def diagonal_infer_meta(x: Meta, offset: int, axis1: int, axis2: int) -> Meta:
    require_ndim(x, "x", 2)
    row, column = distinct_axes((axis1, axis2), x.ndim)
    length = max(0, min(x.shape[row] + min(offset, 0), x.shape[column] - max(offset, 0)))
    return Meta((*reduced_shape(x.shape, (row, column), False), length), x.dtype)


def trace_infer_meta(x: Meta, offset: int, axis1: int, axis2: int) -> Meta:
    shape = diagonal_infer_meta(x, offset, axis1, axis2).shape[:-1]
    return Meta(shape, dtypes.int64 if x.dtype == dtypes.bool_ else x.dtype)


def diag_embed_infer_meta(input: Meta, offset: int, dim1: int, dim2: int) -> Meta:
    require_ndim(input, "input", 1)
    *shape, length = input.shape
    for dim in sorted(distinct_axes((dim1, dim2), input.ndim + 1, "dim")):
        shape.insert(dim, length + abs(offset))
    return Meta(tuple(shape), input.dtype)


def diag_infer_meta(x: Meta, offset: int, padding_value: float) -> Meta:
    require_ndim(x, "x", 0, 2)
    if x.ndim == 2:
        return diagonal_infer_meta(x, offset, 0, 1)
    return Meta((x.size + abs(offset),) * 2, x.dtype)
