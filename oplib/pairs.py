"""Functions of two numbers whose plain formula would overflow or loop, and a float's two parts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradsmith.runtime import Array, DType, Meta, dtypes

from . import helper
from ._axes import broadcast_shapes
from ._checks import require_integer, require_real
from ._naive import mapped, pointwise

_FAR = 4096  # an exponent that takes any float out of range

hypot = np.hypot
hypot_reference = pointwise(math.hypot)
logaddexp = np.logaddexp
gcd = np.gcd
gcd_reference = pointwise(math.gcd)
lcm = np.lcm
lcm_reference = pointwise(math.lcm)


def logaddexp_reference(x: Array, y: Array) -> Array:
    high, low = np.maximum(x, y), np.minimum(x, y)
    return np.where(np.isinf(high), high, high + np.log1p(np.exp(low - high)))


def integers_infer_meta(x: Meta, y: Meta) -> Meta:
    require_integer(x, "x")
    return Meta(broadcast_shapes(x.shape, y.shape), x.dtype)


def frexp_infer_meta(x: Meta) -> tuple[Meta, Meta]:
    require_real(x)
    return x, x


def frexp(x: Array) -> tuple[Array, Array]:
    mantissa, exponent = np.frexp(x)
    return mantissa, exponent.astype(x.dtype)


def frexp_reference(x: Array) -> tuple[Array, Array]:
    return mapped(lambda v: math.frexp(v)[0], x), mapped(lambda v: math.frexp(v)[1], x)


def ldexp(x: Array, y: Array) -> Array:
    whole = np.nan_to_num(np.ceil(y)).clip(-_FAR, _FAR)
    return np.ldexp(x * np.exp2(y - whole), whole.astype(np.int32))


def ldexp_reference(x: Array, y: Array) -> Array:
    if (abs(y) > 1000).any():
        return NotImplemented  # the power alone overflows
    return x * np.exp2(y.astype(np.float64))


frac_reference = pointwise(lambda x: math.modf(x)[0] if math.isfinite(x) else math.nan)
sinc_reference = pointwise(lambda x: math.sin(math.pi * x) / (math.pi * x) if x else 1.0)


@helper
def or_largest(number: float | None, dtype: DType, sign: int) -> Any:
    """The number, or else the dtype's finite value that is farthest out on that side of 0."""
    if number is not None or not dtypes.is_inexact(dtype):
        return number or 0
    import ml_dtypes

    return sign * float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
