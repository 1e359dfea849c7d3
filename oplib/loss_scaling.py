"""Loss scaling: take the scale off the gradients, and choose the next one."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite, prod
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Each, Meta, Rule, dtypes

from ._checks import require_float, require_integer


def _require_numbers(**metas: Meta) -> None:
    for name, meta in metas.items():
        if prod(meta.shape) != 1:
            raise ValueError(f"{name} must hold one number, not {list(meta.shape)}")


def check_finite_and_unscale_infer_meta(x: Sequence[Meta], scale: Meta) -> tuple[list[Meta], Meta]:
    require_float(*x, scale)
    _require_numbers(scale=scale)
    return list(x), Meta((1,), dtypes.bool_)


def check_finite_and_unscale_spmd(x: Sequence[Meta], scale: Meta) -> Rule:
    terms = Each([range(member.ndim) for member in x])
    dims = range(max((member.ndim for member in x), default=0))
    return Rule([terms, [None] * scale.ndim], [terms, [None]], max=dims, each="x")


def check_finite_and_unscale(x: Sequence[Array], scale: Array) -> tuple[Sequence[Array], Array]:
    inverse = 1 / np.float64(scale.item())
    for member in x:
        wide = dtypes.float32 if dtypes.is_half(member.dtype) else member.dtype
        np.multiply(member, inverse, member, dtype=wide, casting="unsafe")
    return x, np.array([not all(np.isfinite(member).all() for member in x)])


def check_finite_and_unscale_reference(x: Sequence[Array], scale: Array) -> Any:
    out = [member / scale.reshape(()) for member in x]
    return out, np.array([any(not isfinite(value) for member in out for value in member.flat)])


def update_loss_scaling_infer_meta(
    x: Sequence[Meta], found: Meta, scale: Meta, good: Meta, bad: Meta
) -> tuple[list[Meta], Meta, Meta, Meta]:
    require_float(*x, scale)
    require_integer(good, "in_good_steps")
    require_integer(bad, "in_bad_steps")
    _require_numbers(
        found_infinite=found, prev_loss_scaling=scale, in_good_steps=good, in_bad_steps=bad
    )
    return list(x), scale, good, bad


def update_loss_scaling_spmd(x: Sequence[Meta], *_: Any) -> Rule:
    dims = range(max((member.ndim for member in x), default=0))
    return Rule(rows=[f"S{dim}, R, R, R, R -> S{dim}, R, R, R" for dim in dims], each="x")


def update_loss_scaling(
    x: Sequence[Array],
    found: Array,
    scale: Array,
    good: Array,
    bad: Array,
    incr_every_n_steps: int,
    decr_every_n_nan_or_inf: int,
    incr_ratio: float,
    decr_ratio: float,
    stop_update: bool,
) -> tuple[Sequence[Array], Array, Array, Array]:
    """The scale and the counts are new arrays, as several shards of `x` may read the old ones."""
    if found.item():
        for member in x:
            member[...] = 0
    if stop_update:
        return x, scale, good, bad
    good, bad = (good * 0, bad + 1) if found.item() else (good + 1, bad * 0)
    if found.item() and bad.item() == decr_every_n_nan_or_inf:
        return x, np.maximum(scale * decr_ratio, 1), good, bad * 0
    if not found.item() and good.item() == incr_every_n_steps:
        grown = np.asarray(scale * incr_ratio, scale.dtype)
        return x, grown if np.isfinite(grown).all() else scale, good * 0, bad
    return x, scale, good, bad


def update_loss_scaling_reference(x: Sequence[Array], found: Array, *rest: Any) -> Any:
    scale, good, bad, incr_every, decr_every, incr_ratio, decr_ratio, stop_update = rest
    out = [np.where(found.all(), 0, member) for member in x]
    if stop_update:
        return out, scale, good, bad
    good, bad = np.where(found.all(), 0, good + 1), np.where(found.all(), bad + 1, 0)
    grows, shrinks = ~found.all() & (good == incr_every), found.all() & (bad == decr_every)
    scale = np.where(grows.all() & np.isfinite(scale * incr_ratio), scale * incr_ratio, scale)
    scale = np.where(shrinks.all(), np.clip(scale * decr_ratio, 1, None), scale)
    return out, scale, np.where(grows, 0, good), np.where(shrinks, 0, bad)
