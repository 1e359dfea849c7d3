"""Roots, exponentials, logarithms, trigonometry and rounding."""

from __future__ import annotations

import math

import numpy as np

from gradsmith.runtime import Array

from ._naive import pointwise
from .choose import clip
from .common import real_infer_meta

sqrt = np.sqrt
sqrt_reference = pointwise(math.sqrt)
exp = np.exp
exp_reference = pointwise(math.exp)
expm1 = np.expm1
expm1_reference = pointwise(math.expm1)
log = np.log
log_reference = pointwise(math.log)
log2 = np.log2
log2_reference = pointwise(math.log2)
log10 = np.log10
log10_reference = pointwise(math.log10)
log1p = np.log1p
log1p_reference = pointwise(math.log1p)
sin = np.sin
sin_reference = pointwise(math.sin)
cos = np.cos
cos_reference = pointwise(math.cos)
tan = np.tan
tan_reference = pointwise(math.tan)
asin = np.arcsin
asin_reference = pointwise(math.asin)
acos = np.arccos
acos_reference = pointwise(math.acos)
atan = np.arctan
atan_reference = pointwise(math.atan)
atan2_infer_meta = real_infer_meta
atan2 = np.arctan2
atan2_reference = pointwise(math.atan2)
sinh = np.sinh
sinh_reference = pointwise(math.sinh)
cosh = np.cosh
cosh_reference = pointwise(math.cosh)
tanh = np.tanh
tanh_reference = pointwise(math.tanh)
asinh = np.arcsinh
asinh_reference = pointwise(math.asinh)
acosh = np.arccosh
acosh_reference = pointwise(math.acosh)
atanh = np.arctanh
atanh_reference = pointwise(math.atanh)
ceil = np.ceil
ceil_reference = pointwise(math.ceil)
floor = np.floor
floor_reference = pointwise(math.floor)
trunc = np.trunc
trunc_reference = pointwise(math.trunc)


def round_(x: Array, decimals: int) -> Array:
    out = np.round(x, decimals)
    # NumPy scales by a power of ten, which overflows for numbers that have no such digits anyway.
    return np.where(np.isfinite(out), out, x) if decimals > 0 else out


round_reference = pointwise(round)


def rsqrt(x: Array) -> Array:
    return np.reciprocal(np.sqrt(x))


rsqrt_reference = pointwise(lambda x: x**-0.5)


def erf(x: Array) -> Array:
    from scipy import special

    return special.erf(x)


erf_reference = pointwise(math.erf)


def logit(x: Array, eps: float) -> Array:
    if eps:
        x = clip(x, eps, 1 - eps)
    return np.log(x / (1 - x))


logit_reference = pointwise(lambda x, eps: 2 * math.atanh(2 * min(max(x, eps), 1 - eps) - 1))
