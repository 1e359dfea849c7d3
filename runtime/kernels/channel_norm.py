"""Normalizations that have a scale and a bias for each channel."""

from __future__ import annotations

from math import prod

import numpy as np

from ..helpers.channel_norm import (
    channel_shape,
    dims_beside_channels,
    dims_within_groups,
    grouped_shape,
)
from ..infer_meta.channel_norm import uses_running_statistics
from ..meta import Array, Dims, ShardInfo, computes_in_float32

__all__ = ["batch_norm", "group_norm", "instance_norm"]


def _moments(x: Array, dims: Dims) -> tuple[Array, Array, Array]:
    """`x` less its mean, the mean, and the variance, which is taken after centering."""
    count = prod(x.shape[dim] for dim in dims)
    # NumPy adds across rows one by one, which loses digits in float32 when there are many.
    mean = (np.add.reduce(x, dims, np.float64, keepdims=True) / count).astype(x.dtype)
    centered = x - mean
    squares = np.add.reduce(centered * centered, dims, np.float64, keepdims=True)
    return centered, mean, (squares / count).astype(x.dtype)


def _affine(out: Array, scale: Array | None, bias: Array | None, data_format: str) -> Array:
    shape = channel_shape(out.shape, data_format)
    if scale is not None:
        out *= scale.reshape(shape)
    if bias is not None:
        out += bias.reshape(shape)
    return out


@computes_in_float32
def group_norm(
    x: Array,
    scale: Array | None,
    bias: Array | None,
    epsilon: float,
    groups: int,
    data_format: str,
    *,
    shard: ShardInfo,
) -> tuple[Array, Array, Array]:
    local = shard.outputs[1].shape  # the samples and the groups that this rank holds
    grouped = x.reshape(grouped_shape(x.shape, local[1], data_format))
    y, mean, variance = _moments(grouped, dims_within_groups(x.ndim, data_format))
    y *= 1 / np.sqrt(variance + epsilon)
    y = _affine(y.reshape(x.shape), scale, bias, data_format)
    return y, mean.reshape(local), variance.reshape(local)


@computes_in_float32
def instance_norm(
    x: Array, scale: Array | None, bias: Array | None, epsilon: float
) -> tuple[Array, Array, Array]:
    y, mean, variance = _moments(x, tuple(range(2, x.ndim)))
    inverse_std = 1 / np.sqrt(variance + epsilon)
    y *= inverse_std
    y = _affine(y, scale, bias, "NCHW")
    return y, mean.reshape(x.shape[:2]), inverse_std.reshape(x.shape[:2])


@computes_in_float32
def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array | None,
    bias: Array | None,
    is_test: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> tuple[Array, Array, Array, Array, Array, None]:
    if uses_running_statistics(is_test, use_global_stats, trainable_statistics):
        center, spread = mean.astype(x.dtype), variance.astype(x.dtype)
        out = x - center.reshape(channel_shape(x.shape, data_format))
        mean_out, variance_out = mean.copy(), variance.copy()
    else:
        out, center, spread = _moments(x, dims_beside_channels(x.ndim, data_format))
        center, spread = center.reshape(-1), spread.reshape(-1)
        mean_out = (momentum * mean + (1 - momentum) * center).astype(mean.dtype)
        variance_out = (momentum * variance + (1 - momentum) * spread).astype(variance.dtype)
    inverse_std = 1 / np.sqrt(spread + epsilon)
    gain = inverse_std if scale is None else inverse_std * scale
    return _affine(out, gain, bias, data_format), mean_out, variance_out, center, inverse_std, None
