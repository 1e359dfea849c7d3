"""Normalizations that have a scale and a bias for each channel."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, DType, Meta, Rule, ShardInfo, dtypes

from . import helper
from ._checks import require_choice, require_float, require_ndim, require_shape
from ._naive import channels_first, in_format, table

_CHANNELS_FIRST = ("NC", "NCL", "NCHW", "NCDHW")
_CHANNELS_LAST = ("NLC", "NHWC", "NDHWC")


def _channel_dim(ndim: int, data_format: str) -> int:
    require_choice(data_format, "data_format", *_CHANNELS_FIRST, *_CHANNELS_LAST)
    return 1 if data_format in _CHANNELS_FIRST else ndim - 1


@helper
def channel_shape(shape: Dims, data_format: str) -> Dims:
    """The shape in which a value for each channel broadcasts against `shape`."""
    dim = _channel_dim(len(shape), data_format)
    return (shape[dim], *(1,) * (len(shape) - 1 - dim))


@helper
def dims_beside_channels(ndim: int, data_format: str) -> Dims:
    channels = _channel_dim(ndim, data_format)
    return tuple(dim for dim in range(ndim) if dim != channels)


@helper
def count_per_channel(shape: Dims, data_format: str) -> int:
    return prod(shape[dim] for dim in dims_beside_channels(len(shape), data_format))


@helper
def grouped_shape(shape: Dims, groups: int, data_format: str) -> Dims:
    """`shape` with its channels split into groups and the channels of each."""
    sizes, dim = tuple(shape), _channel_dim(len(shape), data_format)
    return (*sizes[:dim], groups, sizes[dim] // groups, *sizes[dim + 1 :])


@helper
def dims_within_groups(ndim: int, data_format: str) -> Dims:
    """The dims of `grouped_shape` that one group of one sample covers."""
    groups = _channel_dim(ndim, data_format)
    return tuple(dim for dim in range(1, ndim + 1) if dim != groups)


def _channels(x: Meta, data_format: str, epsilon: float, **vectors: Meta | None) -> int:
    require_ndim(x, "x", 2)
    require_float(x, *(vector for vector in vectors.values() if vector is not None))
    if not epsilon >= 0:
        raise ValueError(f"epsilon must be at least 0, not {epsilon}")
    channels = x.shape[_channel_dim(x.ndim, data_format)]
    for name, vector in vectors.items():
        require_shape(vector, name, (channels,))
    return channels


def _statistics_dtype(dtype: DType) -> DType:
    return dtypes.float32 if dtypes.is_half(dtype) else dtype


def group_norm_infer_meta(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, groups: int, data_format: str
) -> tuple[Meta, Meta, Meta]:
    channels = _channels(x, data_format, epsilon, scale=scale, bias=bias)
    if groups < 1 or channels % groups:
        raise ValueError(f"groups must be a divisor of the {channels} channels, not {groups}")
    statistic = Meta((x.shape[0], groups), _statistics_dtype(x.dtype))
    return x, statistic, statistic


def group_norm_rule(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, groups: int, data_format: str
) -> Rule:
    """The statistics have a dim of groups, so the channels are cut only between groups."""
    c = "c" if groups > 1 else None
    term = ["n", *[None] * (x.ndim - 1)]
    term[_channel_dim(x.ndim, data_format)] = c
    return Rule([term, [c], [c]], [term, ["n", c], ["n", c]])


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


def _stretched(x: Array, scale: Array | None, bias: Array | None) -> Array:
    """For references: each element times the scale of its channel, dim 1, plus the bias."""
    x = x if scale is None else table(x.shape, lambda i: x[i] * scale[i[1]])
    return x if bias is None else table(x.shape, lambda i: x[i] + bias[i[1]])


def group_norm_reference(x: Array, scale: Any, bias: Any, *attributes: Any) -> Array:
    epsilon, groups, data_format = attributes
    x = channels_first(x, data_format)
    rows = x.reshape(len(x) * groups, -1)
    out = np.array([(row - row.mean()) / (row.var() + epsilon) ** 0.5 for row in rows])
    return in_format(_stretched(out.reshape(x.shape), scale, bias), data_format)


def instance_norm_infer_meta(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float
) -> tuple[Meta, Meta, Meta]:
    _channels(x, "NCHW", epsilon, scale=scale, bias=bias)
    statistic = Meta(x.shape[:2], _statistics_dtype(x.dtype))
    return x, statistic, statistic


def instance_norm_rule(x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float) -> Rule:
    return group_norm_rule(x, scale, bias, epsilon, x.shape[1], "NCHW")


def instance_norm(
    x: Array, scale: Array | None, bias: Array | None, epsilon: float
) -> tuple[Array, Array, Array]:
    y, mean, variance = _moments(x, tuple(range(2, x.ndim)))
    inverse_std = 1 / np.sqrt(variance + epsilon)
    y *= inverse_std
    y = _affine(y, scale, bias, "NCHW")
    return y, mean.reshape(x.shape[:2]), inverse_std.reshape(x.shape[:2])


def instance_norm_reference(x: Array, scale: Any, bias: Any, epsilon: float) -> Array:
    return group_norm_reference(x, scale, bias, epsilon, x.shape[1], "NCHW")


@helper
def uses_running_statistics(is_test: bool, use_global_stats: bool, trainable: bool) -> bool:
    return use_global_stats or (is_test and not trainable)


def batch_norm_infer_meta(
    x: Meta,
    mean: Meta,
    variance: Meta,
    scale: Meta | None,
    bias: Meta | None,
    is_test: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> tuple[Meta, Meta, Meta, Meta, Meta, None]:
    _channels(x, data_format, epsilon, mean=mean, variance=variance, scale=scale, bias=bias)
    if not x.size and not uses_running_statistics(is_test, use_global_stats, trainable_statistics):
        raise ValueError(f"an empty batch of shape {list(x.shape)} has no statistics; skip it")
    saved = Meta(mean.shape, _statistics_dtype(x.dtype))
    return x, mean, variance, saved, saved, None


def batch_norm_rule(x: Meta, *arguments: Any) -> Rule:
    *_, data_format, _use_global_stats, _trainable_statistics = arguments
    term, channels = range(x.ndim), [_channel_dim(x.ndim, data_format)]
    whole = [dim for dim in term if dim not in channels]
    return Rule([term, *[channels] * 4], [term, *[channels] * 5], whole=whole)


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


def batch_norm_reference(x: Array, mean: Array, variance: Array, *arguments: Any) -> Any:
    scale, bias, is_test, momentum, epsilon, data_format, use_global_stats, trainable = arguments
    x = channels_first(x, data_format)
    center, spread = np.array([(channel.mean(), channel.var()) for channel in x.swapaxes(0, 1)]).T
    if use_global_stats or (is_test and not trainable):
        center, spread = mean, variance
    gain = (spread + epsilon) ** -0.5
    out = in_format(_stretched(_stretched(x, gain, -center * gain), scale, bias), data_format)
    moved = center + momentum * (mean - center), spread + momentum * (variance - spread)
    return out, *moved, center, gain, None
