"""Random tensors. An element depends only on the call's key and its own global position."""

from __future__ import annotations

from math import isfinite, tau

import numpy as np

from .. import dtypes
from ..infer_meta.creation import dropout_factor
from ..meta import Array, Dims, DType, ShardInfo, computes_in_float32
from ..random import bits, mix, unit
from .elementwise import zero_unless

__all__ = ["bernoulli", "dropout", "gaussian", "randint", "uniform"]


def _key(seed: int, draw: int) -> int:
    return mix(seed, 0) if seed else draw


def uniform(
    shape: Dims,
    dtype: DType | None,
    low: float,
    high: float,
    seed: int,
    *,
    shard: ShardInfo,
    draw: int,
) -> Array:
    if not (low <= high and isfinite(high - low)):
        raise ValueError(f"cannot draw from [{low}, {high}); give finite bounds with min <= max")
    dtype = dtypes.float32 if dtype is None else dtype
    out = (low + (high - low) * unit(_key(seed, draw), shard.outputs[0])).astype(dtype)
    # Rounding must not reach the open end.
    return np.minimum(out, np.nextafter(dtype.type(high), dtype.type(low)))


def gaussian(
    shape: Dims,
    mean: float,
    std: float,
    seed: int,
    dtype: DType | None,
    *,
    shard: ShardInfo,
    draw: int,
) -> Array:
    key, block = _key(seed, draw), shard.outputs[0]
    radius = np.sqrt(-2 * np.log(1 - unit(key, block)))  # the Box-Muller transform
    out = mean + std * radius * np.cos(tau * unit(mix(key, 0), block))
    return out.astype(dtypes.float32 if dtype is None else dtype)


def randint(
    low: int, high: int, shape: Dims, dtype: DType | None, *, shard: ShardInfo, draw: int
) -> Array:
    out = bits(draw, shard.outputs[0])
    if high - low < 1 << 64:
        out %= np.uint64(high - low)
    out += np.uint64(low % (1 << 64))  # wraps around, and the cast wraps back
    return out.astype(dtypes.int64 if dtype is None else dtype)


@computes_in_float32
def bernoulli(x: Array, *, shard: ShardInfo, draw: int) -> Array:
    valid = (x >= 0) & (x <= 1)
    if not valid.all():
        raise ValueError(f"x holds {x[~valid][0]}, but probabilities lie between 0 and 1")
    return (unit(draw, shard.outputs[0]) < x).astype(x.dtype)


@computes_in_float32
def dropout(
    x: Array,
    seed_tensor: Array | None,
    p: float,
    is_test: bool,
    mode: str,
    seed: int,
    fix_seed: bool,
    *,
    shard: ShardInfo,
    draw: int,
) -> tuple[Array, Array]:
    if seed_tensor is not None:
        draw = mix(seed_tensor.item(), 0)
    elif fix_seed:
        draw = mix(seed, 0)
    if is_test or p in (0, 1):
        mask = np.full(x.shape, is_test or p == 0)
    else:
        mask = bits(draw, shard.outputs[0]) >= np.uint64(p * 2.0**64)
    out = zero_unless(x, mask)
    out *= dropout_factor(p, is_test, mode)
    return out, mask
