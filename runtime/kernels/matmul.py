"""Matrix products."""

from __future__ import annotations

import numpy as np

from ..axes import broadcast_shapes
from ..blocks import as_rows, in_blocks
from ..buffers import LARGE, empty
from ..meta import Array, Meta, computes_in_float32
from ..shortcuts import SMALL, Shortcut, with_shortcut

__all__ = ["affine", "bmm", "matmul", "sum_outer"]


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else as_rows(x)


def _suits_dot(x: Array | Meta, y: Array | Meta) -> bool:
    """`dot` starts sooner than `@`. It takes one element for a factor, and would lose 0 * NaN."""
    return 1 < x.size < SMALL and 1 < y.size < SMALL and x.ndim == y.ndim == 2


def _small_matmul(x: Meta, y: Meta, transpose_x: bool, transpose_y: bool) -> Shortcut | None:
    return np.ndarray.dot if _suits_dot(x, y) and not (transpose_x or transpose_y) else None


@with_shortcut(_small_matmul)
@computes_in_float32
def matmul(x: Array, y: Array, transpose_x: bool, transpose_y: bool) -> Array:
    if transpose_x and x.ndim > 1:
        x = x.mT
    if transpose_y and y.ndim > 1:
        y = y.mT
    if _suits_dot(x, y):
        return x.dot(y)
    if y.ndim == 2 and x.ndim > 2:  # one large product is faster than a stack of small ones
        return matmul(as_rows(x), y, False, False).reshape(*x.shape[:-1], y.shape[1])
    if x.ndim < 2 or y.ndim < 2:
        return x @ y
    batch = x.shape[:-2]
    if batch != y.shape[:-2]:
        batch = broadcast_shapes(batch, y.shape[:-2])
    return np.matmul(x, y, empty((*batch, x.shape[-2], y.shape[-1]), np.result_type(x, y)))


@computes_in_float32
def affine(x: Array, weight: Array, bias: Array) -> Array:
    out = matmul(x, weight, False, False)
    if out.size < LARGE:
        out += bias
    else:
        in_blocks(lambda rows: np.add(rows, bias, rows), as_rows(out))
    return out


@computes_in_float32
def bmm(x: Array, y: Array) -> Array:
    return matmul(x, y, False, False)


@computes_in_float32
def sum_outer(x: Array, y: Array) -> Array:
    return matmul(_rows(x), _rows(y), True, False)
