"""Helpers and references of the formulas that move pixels and channels about."""

from __future__ import annotations

import math
from itertools import product
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims

from . import helper
from ._naive import channels_first, in_format, table
from .patches import channel_shuffle_reference


@helper
def image_sides(name: str, shape: Dims) -> Dims:
    """The sides of images or volumes in the order of a grid's coordinates, the width first."""
    if len(shape) not in (4, 5) or min(shape[2:]) < 1:
        raise ValueError(f"{name} must be [n, c] and two or three sides above 0, not {list(shape)}")
    return tuple(shape)[:1:-1]


@helper
def cell_corners(sides: int) -> list[Dims]:
    return list(product((0, 1), repeat=sides))


@helper
def pixel_count(sides: Dims) -> int:
    return math.prod(sides)


def affine_grid_reference(theta: Array, shape: Dims, align_corners: bool) -> Array:
    def element(i: Dims) -> Any:
        pairs = zip(i[1:-1], shape[2:], strict=True)
        point = [
            np.linspace(-1, 1, n)[k] if align_corners else (2 * k + 1) / n - 1 for k, n in pairs
        ]
        return theta[i[0], i[-1]] @ [*point[::-1], 1]

    return table((len(theta), *shape[2:], len(shape) - 2), element)


def _pixel_weights(at: float, size: int, mode: str, padding: str, align_corners: bool) -> Array:
    """For references: how much each pixel of a side counts at a coordinate."""
    if padding == "reflection":
        at = math.asin(math.sin(at * math.pi / 2)) * 2 / math.pi
    low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
    at = low + (at + 1) / 2 * (high - low)
    at = at if padding == "zeros" else min(max(at, 0), size - 1)
    return np.maximum(1 - abs(np.arange(size) - (round(at) if mode == "nearest" else at)), 0)


def grid_sample_reference(x: Array, grid: Array, *attributes: Any) -> Array:
    def element(i: Dims) -> Any:
        value = x[i[:2]]
        for at in grid[(i[0], *i[2:])].tolist():
            value = value @ _pixel_weights(at, value.shape[-1], *attributes)
        return value

    return table((*x.shape[:2], *grid.shape[1:-1]), element)


def affine_channel_reference(x: Array, scale: Array, bias: Array, data_layout: str) -> Array:
    dim = 1 if data_layout == "NCHW" else -1
    return table(x.shape, lambda i: x[i] * scale[i[dim]] + bias[i[dim]])


def shuffle_channel_reference(x: Array, group: int) -> Array:
    return channel_shuffle_reference(x, group, "NCHW")


@helper
def shifted_channels(channels: int, shift_ratio: float) -> Dims:
    """How many channels come from the frame before, from the one after, and from their own."""
    if not 0 <= shift_ratio <= 0.5:
        raise ValueError(f"shift_ratio must lie between 0 and 0.5, not {shift_ratio}")
    ratio = np.float32(shift_ratio)  # Paddle's counts come from float32
    first, second = int(channels * ratio), int(channels * 2 * ratio)
    return first, second - first, channels - second


@helper
def group_count(size: int, each: int, name: str) -> int:
    if each < 1 or size % each:
        raise ValueError(f"{name} is {each}, which does not divide a dim of {size}")
    return size // each


def temporal_shift_reference(x: Array, frames: int, ratio: float, data_format: str) -> Array:
    x = channels_first(x, data_format)

    def element(i: Dims) -> Any:
        reach = (i[1] + 1) / x.shape[1]
        step = -1 if reach <= ratio else 1 if reach <= 2 * ratio else 0
        return x[(i[0] + step, *i[1:])] if 0 <= i[0] % frames + step < frames else 0

    return in_format(table(x.shape, element), data_format)
