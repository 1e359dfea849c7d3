"""Convolutions as GEMMs over patches.

Inside, an image is [channels, height, width, batch]. With the batch last, patches are copied in
long runs and one GEMM serves the whole batch.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..infer_meta._windows import Slide, as_nchw, from_nchw, pair, slides
from ..infer_meta.conv import patch_slides
from ..meta import Array, Dims, ShardInfo, computes_in_float32

__all__ = ["conv2d", "conv2d_transpose", "conv2d_weight", "fold", "unfold"]

_PATCH_BUDGET = 1 << 19  # elements of patches at a time, so that they stay in the cache


def _batch_last(x: Array, data_format: str) -> Array:
    return x.transpose((1, 2, 3, 0) if data_format == "NCHW" else (3, 1, 2, 0))


def _chunks(batch: int, channels: int, down: Slide, across: Slide) -> Iterator[slice]:
    each = channels * down.taps * across.taps * down.steps * across.steps
    size = max(1, _PATCH_BUDGET // max(each, 1))
    return (slice(start, start + size) for start in range(0, batch, size))


def _canvas(like: Array, down: Slide, across: Slide) -> tuple[Array, Array]:
    """Two views of a zeroed, padded image: its inside, and [channels, *taps, *steps, batch]."""
    channels, batch = like.shape[0], like.shape[-1]
    canvas = np.zeros((channels, down.padded, across.padded, batch), like.dtype)
    c, h, w, n = canvas.strides
    windows = as_strided(
        canvas,
        (channels, down.taps, across.taps, down.steps, across.steps, batch),
        (c, h * down.dilation, w * across.dilation, h * down.stride, w * across.stride, n),
    )
    return canvas[:, down.before :, across.before :][:, : down.size, : across.size], windows


def _patches(image: Array, down: Slide, across: Slide) -> Array:
    inside, windows = _canvas(image, down, across)
    inside[...] = image
    return np.ascontiguousarray(windows)


def _overlap_add(patches: Array, down: Slide, across: Slide) -> Array:
    """The image in which patches are summed where they came from."""
    inside, windows = _canvas(patches, down, across)
    windows = windows[:, :, :, : patches.shape[3], : patches.shape[4]]
    if down.taps * across.taps > down.steps * across.steps:  # loop over whichever are fewer
        windows, patches = (a.transpose(0, 3, 4, 1, 2, 5) for a in (windows, patches))
    for i, j in np.ndindex(windows.shape[1:3]):
        target = windows[:, i, j]
        target += patches[:, i, j]
    return inside


def _matrices(x: Array, groups: int, row_dims: int) -> Array:
    """A matrix for each group, whose rows are the first `row_dims` dims of `x`."""
    return x.reshape(groups, prod(x.shape[:row_dims]) // groups, prod(x.shape[row_dims:]))


def _local_groups(groups: int, shard: ShardInfo) -> int:
    """The groups that this rank holds, which divide the filter's first dim."""
    held, total = shard.inputs[1].shape[0], shard.inputs[1].global_shape[0]
    return max(1, groups * held // total) if total else groups


@computes_in_float32
def conv2d(
    input: Array,
    filter: Array,
    strides: Dims,
    paddings: Dims,
    padding_algorithm: str,
    dilations: Dims,
    groups: int,
    data_format: str,
    *,
    shard: ShardInfo,
) -> Array:
    n, channels, *size = as_nchw(input.shape, data_format)
    down, across = slides(size, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    groups = _local_groups(groups, shard)
    out = np.empty(from_nchw(n, len(filter), down.steps, across.steps, data_format), input.dtype)
    weights = _matrices(filter, groups, 1)
    for chunk in _chunks(n, channels, down, across):
        patches = _patches(_batch_last(input[chunk], data_format), down, across)
        target = _batch_last(out[chunk], data_format)
        target[...] = (weights @ _matrices(patches, groups, 3)).reshape(target.shape)
    return out


@computes_in_float32
def conv2d_transpose(
    x: Array,
    filter: Array,
    strides: Dims,
    paddings: Dims,
    output_padding: Dims,
    output_size: Dims,
    padding_algorithm: str,
    groups: int,
    dilations: Dims,
    data_format: str,
    *,
    shard: ShardInfo,
) -> Array:
    out = np.empty(shard.outputs[0].shape, x.dtype)
    n, channels, *size = as_nchw(out.shape, data_format)
    steps = as_nchw(x.shape, data_format)[2:]
    # The slides of the convolution that this one transposes. An output padding may leave them
    # more steps than `x` has: those add nothing.
    found = slides(steps, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    down, across = (slide._replace(size=side) for slide, side in zip(found, size, strict=True))
    groups = _local_groups(groups, shard)
    weights = _matrices(filter, groups, 1).mT
    product = np.multiply if weights.shape[-1] == 1 else np.matmul  # which is slow on such shapes
    for chunk in _chunks(n, channels, down, across):
        image = _batch_last(x[chunk], data_format)
        patches = product(weights, _matrices(image, groups, 1))
        patches = patches.reshape(channels, *filter.shape[2:], *image.shape[1:])
        _batch_last(out[chunk], data_format)[...] = _overlap_add(patches, down, across)
    return out


@computes_in_float32
def conv2d_weight(
    input: Array,
    filter: Array,
    response: Array,
    strides: Dims,
    paddings: Dims,
    dilations: Dims,
    groups: int,
    data_format: str,
    *,
    shard: ShardInfo,
) -> Array:
    n, channels, *size = as_nchw(input.shape, data_format)
    down, across = slides(size, filter.shape[2:], strides, paddings, "EXPLICIT", dilations)
    groups = _local_groups(groups, shard)
    out = np.zeros(filter.shape, input.dtype)
    weights = _matrices(out, groups, 1)
    for chunk in _chunks(n, channels, down, across):
        patches = _patches(_batch_last(input[chunk], data_format), down, across)
        rows = _matrices(_batch_last(response[chunk], data_format), groups, 1)
        weights += rows @ _matrices(patches, groups, 3).mT
    return out


def unfold(x: Array, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims) -> Array:
    n, channels, height, width = x.shape
    down, across = patch_slides((height, width), kernel_sizes, strides, paddings, dilations)
    patches = _patches(x.reshape(n * channels, height, width, 1), down, across)
    return patches.reshape(n, channels * down.taps * across.taps, down.steps * across.steps)


@computes_in_float32
def fold(
    x: Array, output_sizes: Dims, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims
) -> Array:
    size = pair(output_sizes, "output_sizes", 0)
    down, across = patch_slides(size, kernel_sizes, strides, paddings, dilations)
    n, channels = len(x), x.shape[1] // (down.taps * across.taps)
    patches = x.reshape(n * channels, down.taps, across.taps, down.steps, across.steps, 1)
    return np.ascontiguousarray(_overlap_add(patches, down, across)).reshape(n, channels, *size)
