"""Draws whose parameters are tensors.

Each element inverts its distribution function at one uniform number. Rejection would use a varying
count of them, so a value would depend on more than the call's key and its own global position.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np
from ml_dtypes import finfo

from gradsmith.runtime import Array, Block, Meta, Rule, ShardInfo, Tensor, dtypes, random

from ._axes import broadcast_shapes, normalize_axis
from ._checks import require_float, require_ndim, require_real
from ._naive import mapped
from ._terms import dims_except


def _share(key: int, block: Block) -> Array:
    """Uniform numbers that are neither 0 nor 1, where quantiles are infinite."""
    return np.asarray(np.maximum(random.unit(key, block), 2.0**-54))


def _within(values: Array, name: str, high: float = inf) -> Array:
    """The values as float64, if all are finite and lie from 0 to `high`."""
    values = values.astype(np.float64)
    valid = np.isfinite(values) & (values >= 0) & (values <= high)
    if not valid.all():
        wanted = "be finite and not negative" if high == inf else f"lie between 0 and {high}"
        raise ValueError(f"{name} holds {values[~valid][0]}, and must {wanted}")
    return values


def _count(tail: Callable[[Array], Array], share: Array, mean: Array, most: Any = inf) -> Array:
    """By bisection, the least k up to `most` for which `tail(k)`, P(X > k), is under `share`."""
    # With a variance of at most the mean, under 2 ** -54 of the mass lies further out.
    reach = 9 * np.sqrt(mean) + 26
    low, high = np.maximum(np.floor(mean - reach), -1), np.minimum(np.ceil(mean + reach), most)
    while True:
        middle = np.floor(low + (high - low) / 2)
        is_open = (low < middle) & (middle < high)
        if not is_open.any():
            return np.asarray(high)
        is_enough = tail(middle) < share
        low = np.where(is_open & ~is_enough, middle, low)
        high = np.where(is_open & is_enough, middle, high)


def binomial_infer_meta(count: Meta, prob: Meta) -> Meta:
    require_real(count, prob)
    return Meta(broadcast_shapes(count.shape, prob.shape), dtypes.int64)


def binomial(count: Array, prob: Array, *, shard: ShardInfo, draw: int) -> Array:
    from scipy.special import betainc

    n, p = np.floor(_within(count, "count", 2**53)), _within(prob, "prob", 1)
    share = _share(draw, shard.outputs[0])
    return _count(lambda k: betainc(k + 1, n - k, p), share, n * p, n).astype(np.int64)


def poisson(x: Array, *, shard: ShardInfo, draw: int) -> Array:
    from scipy.special import pdtrc

    rate = _within(x, "x")
    return _count(lambda k: pdtrc(k, rate), _share(draw, shard.outputs[0]), rate).astype(x.dtype)


def float_draw_infer_meta(x: Meta) -> Meta:
    require_float(x)
    return x


def exponential(x: Array, lam: float, *, shard: ShardInfo, draw: int) -> Array:
    if not lam > 0:
        raise ValueError(f"lam is {lam}, and must be above 0")
    return np.asarray(-np.log(_share(draw, shard.outputs[0])) / lam, x.dtype)


def standard_gamma(x: Array, *, shard: ShardInfo, draw: int) -> Array:
    from scipy.special import gammaincinv

    out = gammaincinv(_within(x, "x"), _share(draw, shard.outputs[0]))
    info = finfo(x.dtype)  # type: ignore[no-untyped-call]
    # Real draws often lie under the least normal float16.
    tiny = float(info.smallest_subnormal if x.dtype == np.float16 else info.tiny)
    # As in Paddle, the least result has a logarithm. It also stands for the NaN of a shape of 0.
    return np.asarray(np.fmax(out, tiny), x.dtype)


def dirichlet_infer_meta(alpha: Meta) -> Meta:
    require_float(alpha)
    require_ndim(alpha, "alpha", 1)
    return alpha


def dirichlet(alpha: Array, *, shard: ShardInfo, draw: int) -> Array:
    from scipy.special import gammaincinv, softmax

    shape, block = _within(alpha, "alpha"), shard.outputs[0]
    if not shape.any(-1).all():
        raise ValueError("each row of alpha needs a value above 0")
    # A gamma of a small shape underflows, so take logarithms in G(a) = G(a + 1) * U ** (1 / a).
    logs = np.log(gammaincinv(shape + 1, _share(draw, block)))
    logs += np.log(_share(random.mix(draw, 0), block)) / shape
    return np.asarray(softmax(logs, -1), alpha.dtype)


def gumbel_softmax_infer_meta(x: Meta, temperature: float, hard: bool, axis: int) -> Meta:
    require_float(x)
    normalize_axis(axis, x.ndim)
    if not temperature > 0:
        raise ValueError(f"temperature is {temperature}, and must be above 0")
    return x


def gumbel_softmax_rule(x: Meta, temperature: float, hard: bool, axis: int) -> Rule:
    term = dims_except(x.ndim, axis)
    return Rule([term], [term])


def gumbel_softmax(
    x: Array, temperature: float, hard: bool, axis: int, *, shard: ShardInfo, draw: int
) -> Array:
    from scipy.special import softmax

    noisy = np.atleast_1d(x - np.log(-np.log(_share(draw, shard.outputs[0]))))
    if hard:
        out = np.zeros_like(noisy)
        np.put_along_axis(out, noisy.argmax(axis, keepdims=True), 1, axis)
    else:
        out = softmax(noisy / temperature, axis)
    return out.reshape(x.shape).astype(x.dtype)


def straight_through_impl(soft: Tensor, axis: int) -> Tensor:
    """One at the largest value along `axis` and zero elsewhere, with the gradient of `soft`."""
    fixed = soft.detach()
    is_peak = fixed == fixed.max(axis, keepdim=True)
    is_first = is_peak & (is_peak.astype("int64").cumsum(axis) == 1)
    return is_first.astype(soft.dtype) + (soft - fixed)


def rrelu_infer_meta(x: Meta, lower: float, upper: float, is_test: bool) -> tuple[Meta, Meta]:
    require_float(x)
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"the slopes from {lower} to {upper} must rise, and lie between 0 and 1")
    return x, x


def rrelu(
    x: Array, lower: float, upper: float, is_test: bool, *, shard: ShardInfo, draw: int
) -> tuple[Array, Array]:
    share = 0.5 if is_test else random.unit(draw, shard.outputs[0])
    slopes = np.where(x < 0, lower + (upper - lower) * share, 1).astype(x.dtype)
    return x * slopes, slopes


def rrelu_reference(x: Array, lower: float, upper: float, is_test: bool) -> Any:
    return mapped(lambda x: max(x, x * (lower + upper) / 2), x) if is_test else NotImplemented
