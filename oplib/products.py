"""Products of vectors and matrices."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule, ShardInfo, Term, dtypes

from . import helper
from ._axes import normalize_axis
from ._checks import require_broadcast, require_ndim, require_shape
from ._naive import over, table
from ._terms import contraction, dims_except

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
    return Meta(x[0].shape[:-1] + x[-1].shape[1:], dtypes.promote(*(matrix.dtype for matrix in x)))


def multi_dot_rule(x: list[Meta]) -> Rule:
    terms: list[Term] = [(i, i + 1) for i in range(len(x))]
    terms[0], terms[-1] = terms[0][2 - x[0].ndim :], terms[-1][: x[-1].ndim]
    return contraction(terms, terms[0][:-1] + terms[-1][1:])


def multi_dot(x: list[Array]) -> Array:
    return np.linalg.multi_dot(x) if len(x) > 1 else x[0].copy()


def multi_dot_reference(x: list[Array]) -> Array:
    return np.tensordot(x[0], multi_dot_reference(x[1:]), 1) if x[1:] else x[0]


def addmm_infer_meta(input: Meta, x: Meta, y: Meta, *attributes: Any) -> Meta:
    require_ndim(x, "x", 2, 2)
    require_ndim(y, "y", 2, 2)
    product = multi_dot_infer_meta([x, y])
    require_broadcast(input, "input", product.shape)
    return Meta(product.shape, dtypes.promote(input.dtype, product.dtype))


def addmm_rule(input: Meta, x: Meta, y: Meta, *attributes: Any) -> Rule:
    """Were the inner dim split, each rank would add `input`. The entry's formula splits it."""
    return Rule(["mn"[2 - input.ndim :], "mk", "kn"], ["mn"], whole="k")


def addmm(input: Array, x: Array, y: Array, beta: float, alpha: float) -> Array:
    product = x @ y
    out = product if alpha == 1 else alpha * product
    if beta:  # as in BLAS, zero drops the input, with any NaN in it
        out = out + (input if beta == 1 else beta * input)
    return out.astype(product.dtype, copy=False)


def addmm_reference(input: Array, x: Array, y: Array, beta: float, alpha: float) -> Array:
    return beta * input + alpha * np.einsum("mk,kn", x, y)


def mv_infer_meta(x: Meta, vec: Meta) -> Meta:
    require_ndim(x, "x", 2, 2)
    require_shape(vec, "vec", x.shape[1:])
    return Meta(x.shape[:1], dtypes.promote(x.dtype, vec.dtype))


def mv(x: Array, vec: Array) -> Array:
    return x @ vec


def mv_reference(x: Array, vec: Array) -> Array:
    return over(sum, x * vec, (-1,))


def dot_infer_meta(x: Meta, y: Meta) -> Meta:
    require_ndim(x, "x", 1, 2)
    require_shape(y, "y", x.shape)
    return Meta(x.shape[:-1], dtypes.promote(x.dtype, y.dtype))


def dot(x: Array, y: Array) -> Array:
    return x.dot(y) if x.ndim == 1 else np.einsum("ij,ij->i", x, y)


dot_reference = mv_reference


def _aligned(x: Dims, y: Dims) -> list[tuple[int, int]]:
    """The sizes of two shapes in pairs, the shorter led by ones."""
    ndim = max(len(x), len(y))
    return list(zip((1,) * (ndim - len(x)) + x, (1,) * (ndim - len(y)) + y, strict=True))


def kron_infer_meta(x: Meta, y: Meta) -> Meta:
    return Meta(
        tuple(a * b for a, b in _aligned(x.shape, y.shape)), dtypes.promote(x.dtype, y.dtype)
    )


def kron_rule(x: Meta, y: Meta) -> Rule:
    """A dim of the result is cut between the blocks of `x`, or like `y` if there is one block."""
    sizes = _aligned(x.shape, y.shape)
    outer = [None if a == 1 else dim for dim, (a, _) in enumerate(sizes)]
    inner = [dim if a == 1 else None for dim, (a, _) in enumerate(sizes)]
    ndim = len(sizes)
    return Rule([outer[ndim - x.ndim :], inner[ndim - y.ndim :]], [range(ndim)])


def kron(x: Array, y: Array) -> Array:
    return np.kron(x, y)


def kron_reference(x: Array, y: Array) -> Array:
    x, y = np.array(x, ndmin=y.ndim), np.array(y, ndmin=x.ndim)
    shape = [a * b for a, b in zip(x.shape, y.shape, strict=True)]
    return table(shape, lambda i: x[*np.floor_divide(i, y.shape)] * y[*np.mod(i, y.shape)])


@helper
def kron_blocks(x: Dims, y: Dims) -> tuple[Dims, Dims, Dims]:
    """Shapes for `x`, `y` and their Kronecker product in which it is a broadcast product."""
    sizes = _aligned(tuple(x), tuple(y))
    return (
        tuple(size for a, _ in sizes for size in (a, 1)),
        tuple(size for _, b in sizes for size in (1, b)),
        tuple(size for pair in sizes for size in pair),
    )


def _cross_dim(shape: Dims, axis: int) -> int:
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
    _cross_dim(x.shape, axis)
    dtype = dtypes.promote(x.dtype, y.dtype)
    if dtype.kind == "b":
        raise TypeError("bools have no cross product; cast them first")
    return Meta(x.shape, dtype)


def cross_rule(x: Meta, y: Meta, axis: int) -> Rule:
    term = dims_except(x.ndim, _cross_dim(x.shape, axis))
    return Rule([term, term], [term])


def cross(x: Array, y: Array, axis: int, *, shard: ShardInfo) -> Array:
    dim = _cross_dim(shard.inputs[0].global_shape, axis)
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return x.take(ahead, dim) * y.take(behind, dim) - x.take(behind, dim) * y.take(ahead, dim)


def cross_reference(x: Array, y: Array, axis: int) -> Array:
    return np.cross(x, y, axis=x.shape.index(3) if axis == 9 else axis)
