"""Bounds, sums of lists, differences and spreads."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.oplib._axes import normalize_axes, normalize_axis
from gradsmith.runtime import Tensor, dtypes, in_float32
from gradsmith.runtime.base.callers import warn
from gradsmith.runtime.core.arguments import Ints, as_ints


def _limits(x: Tensor, low: Any, high: Any) -> tuple[Any, Any]:
    widest = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
    if low is None:
        low = -math.inf if widest is None else widest.min
    if high is None:
        high = math.inf if widest is None else widest.max
    return low, high


def clip(x: Tensor, min: Any = None, max: Any = None, *, name: str | None = None) -> Tensor:
    """x limited to [min, max]. A bound is a number, a tensor or None."""
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        # At a bound x gets the whole gradient, where `maximum` would give it half.
        x = x if min is None else ops.where((x >= min) | (x != x), x, min)
        return x if max is None else ops.where((x <= max) | (x != x), x, max)
    is_float = any(isinstance(bound, (float, np.floating)) for bound in (min, max))
    if is_float and isinstance(x, Tensor) and dtypes.category(x.dtype) == dtypes.INTEGER:
        x = ops.cast(x, dtypes.DEFAULTS[dtypes.FLOAT])
    return ops.clip(x, *_limits(x, min, max))


def clip_(x: Tensor, min: Any = None, max: Any = None, *, name: str | None = None) -> Tensor:
    """`clip`, in place."""
    return ops.clip_(x, *_limits(x, min, max))


class _Default(int):
    """Tells a default from the same number that a caller gave."""


_LAST = _Default(-1)


def cumsum_(
    x: Tensor,
    axis: int | None = _LAST,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """Running sums in place: along the last axis, or with `axis=None` of the flattened tensor."""
    if axis is _LAST and not flatten and x.ndim > 1:
        warn(
            "cumsum_ without an axis runs along the last one, but cumsum and Paddle's cumsum_ "
            "flatten; pass axis=-1 or axis=None"
        )
    if axis is None:
        return ops.cumsum_(ops.flatten_(x, 0, -1), 0, False, exclusive, reverse)
    return ops.cumsum_(x, int(axis) if axis is _LAST else axis, flatten, exclusive, reverse)


def add_n(inputs: Any, *, name: str | None = None) -> Tensor:
    """The sum of a list of tensors of one shape, or a copy of one tensor."""
    return ops.add_n([inputs] if isinstance(inputs, Tensor) else inputs)


@in_float32
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Each element minus the one before it, n times over. Of bools, whether they differ."""
    if n < 1:
        raise ValueError(f"diff: n must be positive, not {n}")
    if prepend is not None or append is not None:
        x = ops.concat([part for part in (prepend, x, append) if part is not None], axis)
    before = (slice(None),) * normalize_axis(axis, x.ndim)
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later != earlier if x.dtype == np.bool_ else later - earlier
    return x


@in_float32
def var(
    x: Tensor,
    axis: Ints = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The variance over some axes, or all."""
    centered = x - ops.mean(x, axis, True)
    squares = ops.square(ops.abs(centered) if x.dtype.kind == "c" else centered)
    count = math.prod(x.shape[dim] for dim in normalize_axes(as_ints(axis), x.ndim))
    spread = ops.mean(squares, axis, keepdim)
    return spread * (count / (count - 1) if count > 1 else math.nan) if unbiased else spread


@in_float32
def std(
    x: Tensor,
    axis: Ints = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The standard deviation over some axes, or all."""
    spread = var(x, axis, unbiased, keepdim)
    if not spread.stop_gradient:
        # The root's slope at 0 is infinite, and equal values get no gradient instead of NaN.
        spread = spread + 0.0 if spread.is_dist() else spread  # settles a pending sum once
        spread = ops.zero_unless(spread, spread != 0)
    return ops.sqrt(spread)
