"""Matrix products."""

from __future__ import annotations

from math import prod

from ..meta import Array, computes_in_float32

__all__ = ["bmm", "matmul", "sum_outer"]


def _rows(x: Array) -> Array:
    return x if x.ndim == 2 else x.reshape(prod(x.shape[:-1]), x.shape[-1])


@computes_in_float32
def matmul(x: Array, y: Array, transpose_x: bool, transpose_y: bool) -> Array:
    if transpose_x and x.ndim > 1:
        x = x.mT
    if transpose_y and y.ndim > 1:
        y = y.mT
    if y.ndim == 2 and x.ndim > 2:  # one large product is faster than a stack of small ones
        return (_rows(x) @ y).reshape(*x.shape[:-1], y.shape[1])
    return x @ y


@computes_in_float32
def bmm(x: Array, y: Array) -> Array:
    return x @ y


@computes_in_float32
def sum_outer(x: Array, y: Array) -> Array:
    return _rows(x).T @ _rows(y)
