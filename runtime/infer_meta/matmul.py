"""Shapes of matrix products."""

from __future__ import annotations

from .. import dtypes
from ..axes import broadcast_shapes
from ..meta import Dims, Meta
from .elementwise import require_numbers

__all__ = ["affine_infer_meta", "bmm_infer_meta", "matmul_infer_meta", "sum_outer_infer_meta"]


def _product(shape: Dims, x: Meta, y: Meta) -> Meta:
    out = Meta(shape, dtypes.promote(x.dtype, y.dtype))
    require_numbers(out)
    return out


def matmul_infer_meta(x: Meta, y: Meta, transpose_x: bool, transpose_y: bool) -> Meta:
    if not x.ndim or not y.ndim:
        raise ValueError("a 0-D tensor is not a matrix or a vector; use * to scale by it")
    *rows, inner = x.shape[-2:][::-1] if transpose_x else x.shape[-2:]
    other, *columns = y.shape[-2:][::-1] if transpose_y else y.shape[-2:]
    if inner != other:
        raise ValueError(
            f"{list(x.shape)} cannot be multiplied by {list(y.shape)}: "
            f"the contracted dims have sizes {inner} and {other}"
        )
    return _product((*broadcast_shapes(x.shape[:-2], y.shape[:-2]), *rows, *columns), x, y)


def affine_infer_meta(x: Meta, weight: Meta, bias: Meta) -> Meta:
    if weight.ndim != 2 or bias.shape != weight.shape[1:]:
        raise ValueError(
            f"expected a weight [in, out] and a bias [out], not {list(weight.shape)} and "
            f"{list(bias.shape)}; matmul and add broadcast"
        )
    return matmul_infer_meta(x, weight, False, False)


def bmm_infer_meta(x: Meta, y: Meta) -> Meta:
    if x.ndim != 3 or y.ndim != 3 or x.shape[0] != y.shape[0]:
        raise ValueError(
            f"expected two equally long stacks of matrices, not {list(x.shape)} and "
            f"{list(y.shape)}; matmul broadcasts"
        )
    return matmul_infer_meta(x, y, False, False)


def sum_outer_infer_meta(x: Meta, y: Meta) -> Meta:
    if not x.ndim or not y.ndim or x.shape[:-1] != y.shape[:-1]:
        raise ValueError(f"{list(x.shape)} and {list(y.shape)} may differ in the last dim only")
    return _product((x.shape[-1], y.shape[-1]), x, y)
