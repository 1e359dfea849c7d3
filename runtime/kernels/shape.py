"""Kernels that rearrange or repeat the elements of one tensor."""

from __future__ import annotations

import numpy as np

from .. import buffers
from ..infer_meta.shape import expanded_shape, resolve_shape
from ..meta import Array, Dims, ShardInfo
from .elementwise import zero_unless

__all__ = [
    "expand",
    "expand_as",
    "flatten",
    "flip",
    "numel",
    "reshape",
    "reshape_grad",
    "shape",
    "squeeze",
    "tile",
    "transpose",
    "tril",
    "triu",
    "unsqueeze",
]


def reshape(x: Array, shape: Dims) -> Array:
    return buffers.reshape(x, resolve_shape(x.shape, shape) if 0 in shape else shape)


def reshape_grad(x: Array, out_grad: Array) -> Array:
    return buffers.reshape(out_grad, x.shape)


def flatten(x: Array, start_axis: int, stop_axis: int, *, shard: ShardInfo) -> Array:
    return buffers.reshape(x, shard.outputs[0].shape)


def squeeze(x: Array, axis: Dims, *, shard: ShardInfo) -> Array:
    return x.reshape(shard.outputs[0].shape)


def unsqueeze(x: Array, axis: Dims) -> Array:
    if not axis:
        return x
    sizes = list(x.shape)
    for each in axis:
        sizes.insert(each % (len(sizes) + 1), 1)
    return x.reshape(sizes)


def transpose(x: Array, perm: Dims) -> Array:
    return x.transpose(perm)


def _broadcast(x: Array, shape: Dims) -> Array:
    out = buffers.empty(shape, x.dtype)
    out[...] = x
    return out


def expand(x: Array, shape: Dims) -> Array:
    return _broadcast(x, expanded_shape(x.shape, shape) if -1 in shape else shape)


def expand_as(x: Array, y: Array | None, target_shape: Dims) -> Array:
    return expand(x, target_shape) if y is None else _broadcast(x, y.shape)


def tile(x: Array, repeat_times: Dims) -> Array:
    return np.tile(x, repeat_times)


def flip(x: Array, axis: Dims) -> Array:
    return np.flip(x, axis) if x.ndim else x


def _on_or_below(diagonal: int, shard: ShardInfo) -> Array:
    block = shard.inputs[0]
    (top, left), (rows, columns) = block.offset[-2:], block.shape[-2:]
    return np.tri(rows, columns, max(-rows, min(diagonal + top - left, columns)), dtype=bool)


def tril(x: Array, diagonal: int, *, shard: ShardInfo) -> Array:
    return zero_unless(x, _on_or_below(diagonal, shard))


def triu(x: Array, diagonal: int, *, shard: ShardInfo) -> Array:
    return zero_unless(x, ~_on_or_below(diagonal - 1, shard))


def numel(x: Array) -> Array:
    return np.array(x.size, np.int64)


def shape(x: Array) -> Array:
    return np.array(x.shape, np.int32)
