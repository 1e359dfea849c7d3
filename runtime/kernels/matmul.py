"""Matrix products."""

from __future__ import annotations

import numpy as np

from ..axes import broadcast_shapes
from ..blocks import as_rows
from ..buffers import empty
from ..meta import Array, computes_in_float32
from .elementwise import MANY

__all__ = ["bmm", "matmul", "sum_outer"]


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else as_rows(x)


@computes_in_float32
def matmul(x: Array, y: Array, transpose_x: bool, transpose_y: bool) -> Array:
    if transpose_x and x.ndim > 1:
        x = x.mT
    if transpose_y and y.ndim > 1:
        y = y.mT
    if y.ndim == 2:
        if x.ndim > 2:  # one large product is faster than a stack of small ones
            return matmul(as_rows(x), y, False, False).reshape(*x.shape[:-1], y.shape[1])
        # `dot` starts sooner. It takes a single element for a factor, and would lose 0 * NaN.
        if 1 < x.size < MANY and 1 < y.size < MANY:
            return x.dot(y)
    if x.ndim < 2 or y.ndim < 2:
        return x @ y
    batch = x.shape[:-2]
    if batch != y.shape[:-2]:
        batch = broadcast_shapes(batch, y.shape[:-2])
    return np.matmul(x, y, empty((*batch, x.shape[-2], y.shape[-1]), np.result_type(x, y)))


@computes_in_float32
def bmm(x: Array, y: Array) -> Array:
    return matmul(x, y, False, False)


@computes_in_float32
def sum_outer(x: Array, y: Array) -> Array:
    return matmul(_rows(x), _rows(y), True, False)
