"""Random tensors. An element depends only on the call's key and its own global position."""

from __future__ import annotations

from functools import reduce
from math import isfinite, tau
from typing import Any

import numpy as np

from gradsmith.runtime import (
    Array,
    Dims,
    DType,
    Meta,
    Rule,
    ShardInfo,
    dtypes,
    random,
)

from . import helper
from ._checks import require_float, require_integer, require_single
from .choose import zero_unless
from .creation import create_infer_meta


def uniform_random_infer_meta(shape: Dims, dtype: DType | None) -> Meta:
    out = create_infer_meta(shape, dtype)
    if dtypes.category(out.dtype) != dtypes.FLOAT:
        raise TypeError(f"cannot draw {out.dtype} values; use a float dtype, or randint")
    return out


def _key(seed: int, draw: int) -> int:
    return random.mix(seed, 0) if seed else draw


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
    out = (low + (high - low) * random.unit(_key(seed, draw), shard.outputs[0])).astype(dtype)
    # Rounding must not reach the open end.
    return np.minimum(out, np.nextafter(dtype.type(high), dtype.type(low)))


def gaussian_infer_meta(
    shape: Dims, mean: float, std: float, seed: int, dtype: DType | None
) -> Meta:
    if std < 0:
        raise ValueError(f"std is {std}, and must not be negative")
    return uniform_random_infer_meta(shape, dtype)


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
    radius = np.sqrt(-2 * np.log(1 - random.unit(key, block)))  # the Box-Muller transform
    out = mean + std * radius * np.cos(tau * random.unit(random.mix(key, 0), block))
    return out.astype(dtypes.float32 if dtype is None else dtype)


def randint_infer_meta(low: int, high: int, shape: Dims, dtype: DType | None) -> Meta:
    out = create_infer_meta(shape, dtypes.int64 if dtype is None else dtype)
    require_integer(out, "the result")
    if low >= high:
        raise ValueError(f"no integer lies in [{low}, {high}); high must be above low")
    count = 1 << 8 * out.dtype.itemsize
    least = 0 if out.dtype.kind == "u" else -count // 2
    if low < least or high > least + count:
        raise ValueError(f"[{low}, {high}) does not fit {out.dtype}; use a wider dtype")
    return out


def randint(
    low: int, high: int, shape: Dims, dtype: DType | None, *, shard: ShardInfo, draw: int
) -> Array:
    out = random.bits(draw, shard.outputs[0])
    if high - low < 1 << 64:
        out %= np.uint64(high - low)
    out += np.uint64(low % (1 << 64))  # wraps around, and the cast wraps back
    return out.astype(dtypes.int64 if dtype is None else dtype)


def bernoulli_infer_meta(x: Meta) -> Meta:
    require_float(x)
    return x


def bernoulli(x: Array, *, shard: ShardInfo, draw: int) -> Array:
    valid = (x >= 0) & (x <= 1)
    if not valid.all():
        raise ValueError(f"x holds {x[~valid][0]}, but probabilities lie between 0 and 1")
    return (random.unit(draw, shard.outputs[0]) < x).astype(x.dtype)


@helper
def dropout_factor(p: float, is_test: bool, mode: str) -> float:
    """What the elements that dropout keeps are multiplied by."""
    if not 0 <= p <= 1:
        raise ValueError(f"p is {p}, and must lie between 0 and 1")
    if mode in ("downgrade_in_infer", "downscale_in_infer"):
        return 1.0 - p if is_test else 1.0
    if mode != "upscale_in_train":
        raise ValueError(
            f"mode {mode!r} is unknown; use 'upscale_in_train' or 'downscale_in_infer'"
        )
    return 1.0 if is_test or p == 1 else 1 / (1 - p)


def dropout_infer_meta(
    x: Meta, seed_tensor: Meta | None, p: float, is_test: bool, mode: str, seed: int, fix_seed: bool
) -> tuple[Meta, Meta]:
    require_float(x)
    dropout_factor(p, is_test, mode)
    if seed_tensor is not None:
        require_single(seed_tensor=seed_tensor)
        require_integer(seed_tensor, "seed_tensor")
    return x, Meta(x.shape, dtypes.bool_)


def dropout_infer_spmd(x: Meta, seed_tensor: Meta | None, *attributes: Any) -> Rule:
    seed = () if seed_tensor is None else (None,) * seed_tensor.ndim
    return Rule(["...", seed], ["...", "..."])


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
        draw = random.mix(seed_tensor.item(), 0)
    elif fix_seed:
        draw = random.mix(seed, 0)
    if is_test or p in (0, 1):
        mask = np.full(x.shape, is_test or p == 0)
    else:
        mask = random.bits(draw, shard.outputs[0]) >= np.uint64(p * 2.0**64)
    out = zero_unless(x, mask)
    out *= dropout_factor(p, is_test, mode)
    return out, mask


def dropout_seed_infer_meta(x: Meta, fixed: Meta | None) -> Meta:
    if fixed is not None:
        require_integer(fixed, "a fixed seed")
    return Meta((), dtypes.int64)


def dropout_seed(x: Array, fixed: Array | None, *, draw: int) -> Array:
    if fixed is not None:
        draw = reduce(random.mix, fixed.ravel().tolist(), 0)
    return np.array(draw >> 1, np.int64)
