"""Kernels that move or repeat elements."""

from __future__ import annotations

import numpy as np

from ..infer_meta._windows import as_nchw
from ..meta import Array, Dims

__all__ = [
    "broadcast_tensors",
    "meshgrid",
    "pixel_shuffle",
    "pixel_unshuffle",
    "repeat_interleave",
    "roll",
]


def roll(x: Array, shifts: Dims, axis: Dims) -> Array:
    return np.roll(x, shifts, axis or None) if x.ndim else x.copy()


def repeat_interleave(x: Array, repeats: int, axis: int) -> Array:
    return x.repeat(repeats, axis)


def meshgrid(inputs: list[Array]) -> list[Array]:
    return list(np.meshgrid(*inputs, indexing="ij"))


def broadcast_tensors(input: list[Array]) -> list[Array]:
    return [x.copy() for x in np.broadcast_arrays(*input)]


def pixel_shuffle(x: Array, factor: int, data_format: str) -> Array:
    n, c, h, w = as_nchw(x.shape, data_format)
    c //= factor * factor
    if data_format == "NCHW":
        cells = x.reshape(n, c, factor, factor, h, w).transpose(0, 1, 4, 2, 5, 3)
        return cells.copy().reshape(n, c, h * factor, w * factor)
    cells = x.reshape(n, h, w, c, factor, factor).transpose(0, 1, 4, 2, 5, 3)
    return cells.copy().reshape(n, h * factor, w * factor, c)


def pixel_unshuffle(x: Array, factor: int, data_format: str) -> Array:
    n, c, h, w = as_nchw(x.shape, data_format)
    h, w = h // factor, w // factor
    if data_format == "NCHW":
        cells = x.reshape(n, c, h, factor, w, factor).transpose(0, 1, 3, 5, 2, 4)
        return cells.copy().reshape(n, c * factor * factor, h, w)
    cells = x.reshape(n, h, factor, w, factor, c).transpose(0, 1, 3, 5, 2, 4)
    return cells.copy().reshape(n, h, w, c * factor * factor)
