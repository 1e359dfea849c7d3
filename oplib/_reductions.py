"""Reductions that start quickly. Those along one dim keep that dim."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np

from gradsmith.runtime import Array, Meta

# These cost a fraction of np.sum and its kin on small arrays.
_Reduce = Callable[..., Array]
add_reduce: _Reduce = np.add.reduce
max_reduce: _Reduce = np.maximum.reduce
min_reduce: _Reduce = np.minimum.reduce
multiply_reduce: _Reduce = np.multiply.reduce
and_reduce: _Reduce = np.logical_and.reduce
or_reduce: _Reduce = np.logical_or.reduce


def is_last(axis: int, x: Array | Meta) -> bool:
    return x.ndim > 0 and axis in (-1, x.ndim - 1)


def lane_sum(x: Array, axis: int) -> Array:
    return np.add.reduce(x, axis, keepdims=True)


def lane_dot(x: Array, y: Array, axis: int) -> Array:
    """`lane_sum(x * y)`, without the temporary where the axis is the last."""
    return np.vecdot(x, y)[..., None] if is_last(axis, x) else lane_sum(x * y, axis)


def shifted(x: Array, axis: int, out: Array | None = None) -> Array:
    return np.asarray(np.subtract(x, np.maximum.reduce(x, axis, keepdims=True, initial=-inf), out))
