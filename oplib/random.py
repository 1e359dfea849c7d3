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
from ._checks import require_float, require_integer, require_ndim, require_real, require_single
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


def truncated_gaussian_random_infer_meta(
    shape: Dims, mean: float, std: float, seed: int, a: float, b: float, dtype: DType | None
) -> Meta:
    if not (std > 0 and a <= b):
        raise ValueError("std must be above 0, and a must not be above b")
    return uniform_random_infer_meta(shape, dtype)


def truncated_gaussian_random(shape: Dims, *attributes: Any, shard: ShardInfo, draw: int) -> Array:
    from scipy.special import log_ndtr, ndtri_exp

    mean, std, seed, a, b, dtype = attributes
    # The distribution function is inverted in logarithms and left of the mean, where it is exact.
    signed = -std if a > mean else std
    start, end = (log_ndtr((bound - mean) / signed) for bound in (a, b))
    share = random.unit(_key(seed, draw), shard.outputs[0])
    level = np.logaddexp(start + np.log1p(-share), end + np.log(share))
    out = np.clip(mean + signed * ndtri_exp(np.minimum(level, 0)), a, b)
    return out.astype(dtypes.float32 if dtype is None else dtype)


def uniform_random_inplace_infer_meta(x: Meta, *attributes: Any) -> Meta:
    *_, count, gap, _value = attributes
    if count > 0 and (gap < 0 or (count - 1) * (gap + 1) >= x.size):
        raise ValueError(f"{count} values with gaps of {gap} do not fit in {x.size} elements")
    return uniform_random_infer_meta(x.shape, x.dtype)


def uniform_inplace(x: Array, *attributes: Any, shard: ShardInfo, draw: int) -> Array:
    low, high, seed, count, gap, value = attributes
    out = np.asarray(uniform(x.shape, x.dtype, low, high, seed, shard=shard, draw=draw))
    if count > 0:
        block = shard.outputs[0]
        places = np.unravel_index(np.arange(count) * (gap + 1), block.global_shape or (1,))
        local = np.transpose(places) - (block.offset or 0)
        np.atleast_1d(out)[tuple(local[((local >= 0) & (local < (x.shape or 1))).all(1)].T)] = value
    return out


def gaussian_inplace_infer_meta(x: Meta, mean: float, std: float, seed: int) -> Meta:
    return gaussian_infer_meta(x.shape, mean, std, seed, x.dtype)


def gaussian_like(
    x: Array, mean: float, std: float, seed: int, *, shard: ShardInfo, draw: int
) -> Array:
    return gaussian(x.shape, mean, std, seed, x.dtype, shard=shard, draw=draw)


def multinomial_infer_meta(x: Meta, num_samples: int, replacement: bool) -> Meta:
    require_ndim(x, "x", 1)
    require_real(x)
    if num_samples < 0 or num_samples != int(num_samples):
        raise ValueError(f"num_samples must be an integer from 0 up, not {num_samples}")
    return Meta((*x.shape[:-1], int(num_samples)), dtypes.int64)


def multinomial(
    x: Array, num_samples: int, replacement: bool, *, shard: ShardInfo, draw: int
) -> Array:
    weights, needed = x.astype(np.float64), 1 if replacement else int(num_samples)
    if not (np.isfinite(x) & (x >= 0)).all() or (np.count_nonzero(x, -1) < needed).any():
        raise ValueError(
            f"each row needs finite weights, none negative and at least {needed} above zero"
        )
    if not replacement:  # each index arrives after an exponential wait whose rate is its weight
        haste = weights / -np.log(random.unit(draw, shard.inputs[0]))
        return np.argsort(-haste, kind="stable")[..., :needed].copy()
    bounds = weights.cumsum(-1)
    points = random.unit(draw, shard.outputs[0]) * bounds[..., -1:]
    out = np.empty(points.shape, np.int64)
    for row in np.ndindex(x.shape[:-1]):
        out[row] = bounds[row].searchsorted(points[row], "right")
    return out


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
