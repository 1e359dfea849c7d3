"""Shapes and dtypes of normalizations that have a scale and a bias for each channel."""

from __future__ import annotations

from .. import dtypes
from ..meta import DType, Meta
from ._checks import require_choice, require_ndim, require_shape
from .elementwise import require_float

__all__ = ["batch_norm_infer_meta", "group_norm_infer_meta", "instance_norm_infer_meta"]

_CHANNELS_FIRST = ("NC", "NCL", "NCHW", "NCDHW")
_CHANNELS_LAST = ("NLC", "NHWC", "NDHWC")


def channel_dim(ndim: int, data_format: str) -> int:
    require_choice(data_format, "data_format", *_CHANNELS_FIRST, *_CHANNELS_LAST)
    return 1 if data_format in _CHANNELS_FIRST else ndim - 1


def _statistics_dtype(dtype: DType) -> DType:
    return dtypes.float32 if dtypes.is_half(dtype) else dtype


def uses_running_statistics(is_test: bool, use_global_stats: bool, trainable: bool) -> bool:
    return use_global_stats or (is_test and not trainable)


def _channels(x: Meta, data_format: str, epsilon: float, **vectors: Meta | None) -> int:
    require_ndim(x, "x", 2)
    require_float(x, *(vector for vector in vectors.values() if vector is not None))
    if not epsilon >= 0:
        raise ValueError(f"epsilon must be at least 0, not {epsilon}")
    channels = x.shape[channel_dim(x.ndim, data_format)]
    for name, vector in vectors.items():
        require_shape(vector, name, (channels,))
    return channels


def group_norm_infer_meta(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, groups: int, data_format: str
) -> tuple[Meta, Meta, Meta]:
    channels = _channels(x, data_format, epsilon, scale=scale, bias=bias)
    if groups < 1 or channels % groups:
        raise ValueError(f"groups must be a divisor of the {channels} channels, not {groups}")
    statistic = Meta((x.shape[0], groups), _statistics_dtype(x.dtype))
    return x, statistic, statistic


def instance_norm_infer_meta(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float
) -> tuple[Meta, Meta, Meta]:
    _channels(x, "NCHW", epsilon, scale=scale, bias=bias)
    statistic = Meta(x.shape[:2], _statistics_dtype(x.dtype))
    return x, statistic, statistic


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
