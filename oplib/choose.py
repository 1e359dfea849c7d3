"""Ops that choose between values, element by element."""

from __future__ import annotations

import numpy as np

from gradsmith.runtime import LARGE, Array, Meta, Rule, by_elements, moves_data

from ._arrays import MANY
from ._checks import require_bool
from ._naive import pointwise
from .common import elementwise_infer_meta, real_infer_meta

_SAME_WIDTH_INTEGERS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def clip_infer_meta(x: Meta, low: float, high: float) -> Meta:
    if low > high:
        raise ValueError(f"the lower bound {low} is above the upper bound {high}; swap them")
    return real_infer_meta(x)


def clip(x: Array, low: float, high: float) -> Array:
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
    return np.minimum(np.maximum(x, low), high)


clip_reference = pointwise(lambda x, low, high: low if x < low else high if x > high else x)


def where_infer_meta(condition: Meta, x: Meta, y: Meta) -> Meta:
    require_bool(condition, "condition")
    return elementwise_infer_meta(condition, x, y)


def where_infer_spmd(condition: Meta, x: Meta, y: Meta) -> Rule:
    return Rule.parse("..., ..., ... -> ...")


@moves_data
def zero_unless(x: Array, mask: Array) -> Array:
    integer = _SAME_WIDTH_INTEGERS.get(x.itemsize)
    if integer is None or x.size < MANY:
        return np.where(mask, x, np.zeros((), x.dtype))
    # Multiplying the bits clears NaN and infinity too, without the branches that slow np.where.
    bits = x.view(integer)
    if x.size < LARGE:
        return (bits * mask).view(x.dtype)
    shape = np.broadcast_shapes(x.shape, mask.shape)
    return by_elements(np.multiply, shape, integer, bits, mask).view(x.dtype)


zero_unless_reference = pointwise(lambda x, mask: x if mask else 0)


@moves_data
def where(condition: Array, x: Array, y: Array) -> Array:
    if condition.size >= MANY and isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        integer = _SAME_WIDTH_INTEGERS.get(x.itemsize)
        if integer is not None and x.dtype == y.dtype:
            other = y.view(integer)
            bits = zero_unless(x.view(integer) ^ other, condition)
            bits ^= other
            return bits.view(x.dtype)
    return np.where(condition, x, y)


where_reference = pointwise(lambda condition, x, y: x if condition else y)


def zero_unless_infer_meta(x: Meta, mask: Meta) -> Meta:
    require_bool(mask, "mask")
    return elementwise_infer_meta(x, mask)
