"""Kernels that join several tensors, or cut one into several."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .. import buffers
from ..infer_meta.join import section_sizes
from ..meta import Array, Dims, computes_in_float32

__all__ = ["add_n", "concat", "split", "split_with_num", "stack", "unbind", "unstack"]


def _before(x: Array, axis: int) -> tuple[Any, ...]:
    return (slice(None),) * (axis % x.ndim)


@computes_in_float32
def add_n(inputs: list[Array]) -> Array:
    out = buffers.copy(inputs[0])
    for x in inputs[1:]:
        out += x
    return out


def concat(x: list[Array], axis: int) -> Array:
    if x[0].size < buffers.LARGE:
        return np.concatenate(x, axis)
    shape = list(x[0].shape)
    shape[axis] = sum(part.shape[axis] for part in x)
    return np.concatenate(x, axis, buffers.empty(tuple(shape), np.result_type(*x)))


def stack(x: list[Array], axis: int) -> Array:
    if x[0].size < buffers.LARGE:
        return np.stack(x, axis)
    return concat([np.expand_dims(part, axis) for part in x], axis)


def split(x: Array, sections: Dims, axis: int) -> list[Array]:
    before = _before(x, axis)
    cuts = accumulate(section_sizes(x.shape[axis], sections), initial=0)
    return [x[(*before, slice(start, stop))] for start, stop in pairwise(cuts)]


def split_with_num(x: Array, num: int, axis: int) -> list[Array]:
    return split(x, (x.shape[axis] // num,) * num, axis)


def unbind(x: Array, axis: int) -> list[Array]:
    before = _before(x, axis)
    return [x[(*before, index, ...)] for index in range(x.shape[axis])]


def unstack(x: Array, axis: int, num: int) -> list[Array]:
    return unbind(x, axis)
