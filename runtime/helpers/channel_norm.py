"""Shapes and dims for the formulas of normalizations over channels."""

from __future__ import annotations

from math import prod

from ..infer_meta.channel_norm import channel_dim, uses_running_statistics
from ..meta import Dims

__all__ = [
    "channel_shape",
    "count_per_channel",
    "dims_beside_channels",
    "dims_within_groups",
    "grouped_shape",
    "uses_running_statistics",
]


def channel_shape(shape: Dims, data_format: str) -> Dims:
    """The shape in which a value for each channel broadcasts against `shape`."""
    dim = channel_dim(len(shape), data_format)
    return (shape[dim], *(1,) * (len(shape) - 1 - dim))


def dims_beside_channels(ndim: int, data_format: str) -> Dims:
    channels = channel_dim(ndim, data_format)
    return tuple(dim for dim in range(ndim) if dim != channels)


def count_per_channel(shape: Dims, data_format: str) -> int:
    return prod(shape[dim] for dim in dims_beside_channels(len(shape), data_format))


def grouped_shape(shape: Dims, groups: int, data_format: str) -> Dims:
    """`shape` with its channels split into groups and the channels of each."""
    sizes, dim = tuple(shape), channel_dim(len(shape), data_format)
    return (*sizes[:dim], groups, sizes[dim] // groups, *sizes[dim + 1 :])


def dims_within_groups(ndim: int, data_format: str) -> Dims:
    """The dims of `grouped_shape` that one group of one sample covers."""
    groups = channel_dim(ndim, data_format)
    return tuple(dim for dim in range(1, ndim + 1) if dim != groups)
