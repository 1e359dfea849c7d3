"""Ops that cut images into patches or cells, and put them together again."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule, moves_data

from ._checks import require_ndim, require_positive
from ._naive import channels_first, covered, in_format, sides, steps, summed
from ._windows import (
    Slide,
    as_nchw,
    from_nchw,
    image_term,
    overlap_add,
    patches_of,
    per_side,
    require_room,
    slides,
)


def _patch_slides(
    image: Dims, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims
) -> list[Slide]:
    """The slides of `unfold` and `fold`, whose four paddings are top, left, bottom and right."""
    margins = (*paddings[::2], *paddings[1::2])
    return require_room(slides(image, kernel_sizes, strides, margins, "EXPLICIT", dilations))


def unfold_infer_meta(
    x: Meta, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims
) -> Meta:
    require_ndim(x, "x", 4, 4)
    down, across = _patch_slides(x.shape[2:], kernel_sizes, strides, paddings, dilations)
    n, channels = x.shape[:2]
    return Meta((n, channels * down.taps * across.taps, down.steps * across.steps), x.dtype)


def _channels(count: int) -> str | None:
    """The factor of a channel dim that another tensor has a multiple of. One would broadcast."""
    return "c" if count > 1 else None


def unfold_rule(x: Meta, *attributes: Any) -> Rule:
    c = _channels(x.shape[1])
    return Rule([image_term(c, "NCHW")], [("n", c, None)])


@moves_data
def unfold(x: Array, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims) -> Array:
    n, channels, height, width = x.shape
    down, across = _patch_slides((height, width), kernel_sizes, strides, paddings, dilations)
    patches = patches_of(x.reshape(n * channels, height, width, 1), down, across)
    return patches.reshape(n, channels * down.taps * across.taps, down.steps * across.steps)


def _pixels(image: Dims, kernel: Dims, strides: Dims, paddings: Dims, dilations: Dims) -> Array:
    """For references: ones at [tap, patch, row, column] where that tap reads that pixel."""
    margins = paddings[::2] + paddings[1::2]
    both = list(sides(image, kernel, strides, margins, dilations, "EXPLICIT"))
    count = steps(image, both)
    ones = (((*tap, *step, *pixel), 1) for step, tap, pixel in covered(image, both, count))
    return summed((*kernel, *count, *image), ones).reshape(-1, math.prod(count), *image)


def unfold_reference(x: Array, *attributes: Dims) -> Array:
    out = np.einsum("nchw,tphw->nctp", x, _pixels(x.shape[2:], *attributes))
    return out.reshape(len(x), -1, out.shape[-1])


def fold_infer_meta(
    x: Meta, output_sizes: Dims, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims
) -> Meta:
    require_ndim(x, "x", 3, 3)
    image = per_side(output_sizes, 2, "output_sizes", 0)
    down, across = _patch_slides(image, kernel_sizes, strides, paddings, dilations)
    taps, patches = down.taps * across.taps, down.steps * across.steps
    if x.shape[1] % taps or x.shape[2] != patches:
        raise ValueError(
            f"x must have shape [n, channels * {taps}, {patches}], not {list(x.shape)}"
        )
    return Meta((x.shape[0], x.shape[1] // taps, *image), x.dtype)


def fold_rule(x: Meta, output_sizes: Dims, kernel_sizes: Dims, *attributes: Any) -> Rule:
    height, width = per_side(kernel_sizes, 2, "kernel_sizes")
    c = _channels(x.shape[1] // (height * width))
    return Rule([("n", c, None)], [image_term(c, "NCHW")])


def fold(
    x: Array, output_sizes: Dims, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims
) -> Array:
    size = per_side(output_sizes, 2, "output_sizes", 0)
    down, across = _patch_slides(size, kernel_sizes, strides, paddings, dilations)
    n, channels = len(x), x.shape[1] // (down.taps * across.taps)
    patches = x.reshape(n * channels, down.taps, across.taps, down.steps, across.steps, 1)
    return np.ascontiguousarray(overlap_add(patches, down, across)).reshape(n, channels, *size)


def fold_reference(x: Array, *attributes: Dims) -> Array:
    pixels = _pixels(*attributes)
    return np.einsum("nctp,tphw->nchw", x.reshape(len(x), -1, *pixels.shape[:2]), pixels)


def pixel_shuffle_infer_meta(x: Meta, factor: int, data_format: str) -> Meta:
    n, c, h, w = as_nchw(x.shape, data_format)
    require_positive(factor, "upscale_factor")
    if c % factor**2:
        raise ValueError(f"{c} channels are not a multiple of {factor} squared")
    return Meta(from_nchw(n, c // factor**2, h * factor, w * factor, data_format), x.dtype)


def _shuffling(shape: Dims, divisors: Dims) -> Rule:
    """Any dim splits between whole cells, if it has more than one."""
    term = [dim if dim == 0 or shape[dim] > divisors[dim] else None for dim in range(4)]
    return Rule([term], [term])


def pixel_shuffle_rule(x: Meta, factor: int, data_format: str) -> Rule:
    return _shuffling(x.shape, from_nchw(1, factor * factor, 1, 1, data_format))


@moves_data
def pixel_shuffle(x: Array, factor: int, data_format: str) -> Array:
    n, c, h, w = as_nchw(x.shape, data_format)
    c //= factor * factor
    if data_format == "NCHW":
        cells = x.reshape(n, c, factor, factor, h, w).transpose(0, 1, 4, 2, 5, 3)
        return cells.copy().reshape(n, c, h * factor, w * factor)
    cells = x.reshape(n, h, w, c, factor, factor).transpose(0, 1, 4, 2, 5, 3)
    return cells.copy().reshape(n, h * factor, w * factor, c)


def pixel_shuffle_reference(x: Array, r: int, data_format: str) -> Array:
    x = channels_first(x, data_format)
    out = np.zeros((len(x), x.shape[1] // r**2, x.shape[2] * r, x.shape[3] * r), x.dtype)
    for c, a, b in np.ndindex(out.shape[1], r, r):
        out[:, c, a::r, b::r] = x[:, (c * r + a) * r + b]
    return in_format(out, data_format)


def pixel_unshuffle_infer_meta(x: Meta, factor: int, data_format: str) -> Meta:
    n, c, h, w = as_nchw(x.shape, data_format)
    require_positive(factor, "downscale_factor")
    if h % factor or w % factor:
        raise ValueError(f"the sides of an image of {[h, w]} are not multiples of {factor}")
    return Meta(from_nchw(n, c * factor**2, h // factor, w // factor, data_format), x.dtype)


def pixel_unshuffle_rule(x: Meta, factor: int, data_format: str) -> Rule:
    return _shuffling(x.shape, from_nchw(1, 1, factor, factor, data_format))


@moves_data
def pixel_unshuffle(x: Array, factor: int, data_format: str) -> Array:
    n, c, h, w = as_nchw(x.shape, data_format)
    h, w = h // factor, w // factor
    if data_format == "NCHW":
        cells = x.reshape(n, c, h, factor, w, factor).transpose(0, 1, 3, 5, 2, 4)
        return cells.copy().reshape(n, c * factor * factor, h, w)
    cells = x.reshape(n, h, factor, w, factor, c).transpose(0, 1, 3, 5, 2, 4)
    return cells.copy().reshape(n, h, w, c * factor * factor)


def pixel_unshuffle_reference(x: Array, r: int, data_format: str) -> Array:
    x = channels_first(x, data_format)
    planes = [x[:, c, a::r, b::r] for c, a, b in np.ndindex(x.shape[1], r, r)]
    return in_format(np.stack(planes, 1), data_format)


def channel_shuffle_infer_meta(x: Meta, groups: int, data_format: str) -> Meta:
    require_positive(groups, "groups")
    if (channels := as_nchw(x.shape, data_format)[1]) % groups:
        raise ValueError(f"{groups} groups do not divide the {channels} channels")
    return x


def channel_shuffle_rule(x: Meta, groups: int, data_format: str) -> Rule:
    term = from_nchw("n", None, "h", "w", data_format)
    return Rule([term], [term])


@moves_data
def channel_shuffle(x: Array, groups: int, data_format: str) -> Array:
    dim = as_nchw(range(4), data_format)[1]
    order = np.arange(x.shape[dim]).reshape(groups, x.shape[dim] // groups).T
    return x.take(order.reshape(-1), dim)


def channel_shuffle_reference(x: Array, groups: int, data_format: str) -> Array:
    x = channels_first(x, data_format)
    planes = [x[:, c % groups * (x.shape[1] // groups) + c // groups] for c in range(x.shape[1])]
    return in_format(np.stack(planes, 1), data_format)
