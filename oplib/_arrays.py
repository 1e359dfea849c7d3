"""Copies and views that take their memory from the runtime's pool when they are large."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from gradsmith.runtime import LARGE, Array, Dims, DType, copy, empty, in_blocks

MANY = 1024
"""From this many elements on, several cheap passes beat one slow one."""


def zeros(shape: Dims, dtype: DType) -> Array:
    out = empty(shape, dtype)
    out.fill(0)
    return out


def reshaped(x: Array, shape: Dims) -> Array:
    """`x.reshape(shape)`: a view if there is one, and else a copy."""
    if x.size < LARGE:
        return x.reshape(shape)
    try:
        return x.reshape(shape, copy=False)
    except ValueError:
        return copy(x).reshape(shape)


def as_rows(x: Array, begin: int = -1) -> Array:
    """`x` as a matrix, whose rows hold the dims from `begin` on."""
    return reshaped(x, (prod(x.shape[:begin]), prod(x.shape[begin:])))


def by_rows(function: Callable[..., object], *arrays: Array) -> Array:
    """A result like the first array, which `function(*blocks, out)` fills from whole last dims."""
    out = empty(arrays[0].shape, arrays[0].dtype)
    in_blocks(function, *map(as_rows, (*arrays, out)))
    return out


def with_diagonal(out: Array, values: Array, offset: int, axis1: int, axis2: int) -> Array:
    """`out`, after `values` were written on a diagonal of it."""
    view = out.diagonal(offset, axis1, axis2)
    view.flags.writeable = True
    view[...] = values
    return out
