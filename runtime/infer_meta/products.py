"""Shapes and dtypes of products of vectors and matrices."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from ..axes import broadcast_shapes, normalize_axis
from ..dtypes import promote
from ..meta import Dims, Meta
from ._checks import require_broadcast, require_ndim, require_shape
from ._equation import parse_equation
from .elementwise import require_float

__all__ = [
    "addmm_infer_meta",
    "cross_infer_meta",
    "dist_infer_meta",
    "dot_infer_meta",
    "einsum_infer_meta",
    "kron_infer_meta",
    "multi_dot_infer_meta",
    "mv_infer_meta",
]

_FIRST_OF_SIZE_3 = 9  # the default `axis` of a cross product


def multi_dot_infer_meta(x: list[Meta]) -> Meta:
    if not x:
        raise ValueError("x is empty; give at least one matrix")
    for i, matrix in enumerate(x):
        at_an_end = len(x) > 1 and i in (0, len(x) - 1)
        require_ndim(matrix, f"x[{i}]", 1 if at_an_end else 2, 2)
    for left, right in pairwise(x):
        if left.shape[-1] != right.shape[0]:
            raise ValueError(
                f"shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied: "
                f"the inner sizes are {left.shape[-1]} and {right.shape[0]}"
            )
    return Meta(x[0].shape[:-1] + x[-1].shape[1:], promote(*(matrix.dtype for matrix in x)))


def addmm_infer_meta(input: Meta, x: Meta, y: Meta, *attributes: Any) -> Meta:
    require_ndim(x, "x", 2, 2)
    require_ndim(y, "y", 2, 2)
    product = multi_dot_infer_meta([x, y])
    require_broadcast(input, "input", product.shape)
    return Meta(product.shape, promote(input.dtype, product.dtype))


def mv_infer_meta(x: Meta, vec: Meta) -> Meta:
    require_ndim(x, "x", 2, 2)
    require_shape(vec, "vec", x.shape[1:])
    return Meta(x.shape[:1], promote(x.dtype, vec.dtype))


def dot_infer_meta(x: Meta, y: Meta) -> Meta:
    require_ndim(x, "x", 1, 2)
    require_shape(y, "y", x.shape)
    return Meta(x.shape[:-1], promote(x.dtype, y.dtype))


def aligned(x: Dims, y: Dims) -> list[tuple[int, int]]:
    """The sizes of two shapes in pairs, the shorter led by ones."""
    ndim = max(len(x), len(y))
    return list(zip((1,) * (ndim - len(x)) + x, (1,) * (ndim - len(y)) + y, strict=True))


def kron_infer_meta(x: Meta, y: Meta) -> Meta:
    return Meta(tuple(a * b for a, b in aligned(x.shape, y.shape)), promote(x.dtype, y.dtype))


def cross_dim(shape: Dims, axis: int) -> int:
    if axis == _FIRST_OF_SIZE_3:
        if 3 not in shape:
            raise ValueError(f"a cross product needs a dim of size 3, and {list(shape)} has none")
        return shape.index(3)
    dim = normalize_axis(axis, len(shape))
    if shape[dim : dim + 1] != (3,):
        raise ValueError(f"a cross product needs size 3 in dim {dim} of {list(shape)}")
    return dim


def cross_infer_meta(x: Meta, y: Meta, axis: int) -> Meta:
    require_shape(y, "y", x.shape)
    cross_dim(x.shape, axis)
    dtype = promote(x.dtype, y.dtype)
    if dtype.kind == "b":
        raise TypeError("bools have no cross product; cast them first")
    return Meta(x.shape, dtype)


def dist_infer_meta(x: Meta, y: Meta, p: float) -> Meta:
    broadcast_shapes(x.shape, y.shape)
    out = Meta((), promote(x.dtype, y.dtype))
    require_float(out)
    return out


def einsum_infer_meta(x: list[Meta], equation: str) -> Meta:
    parsed = parse_equation(equation, tuple(operand.shape for operand in x))
    shape = tuple(parsed.sizes[letter] for letter in parsed.output)
    return Meta(shape, promote(*(operand.dtype for operand in x)))
