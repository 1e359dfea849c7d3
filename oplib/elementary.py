"""Roots, exponentials, logarithms, trigonometry and rounding."""

from __future__ import annotations

import numpy as np

from gradsmith.runtime import Array, computes_in_float32

from .choose import clip
from .common import real_infer_meta

sqrt = np.sqrt
exp = np.exp
expm1 = np.expm1
log = np.log
log2 = np.log2
log10 = np.log10
log1p = np.log1p
sin = np.sin
cos = np.cos
tan = np.tan
asin = np.arcsin
acos = np.arccos
atan = np.arctan
atan2_infer_meta = real_infer_meta
atan2 = np.arctan2
sinh = np.sinh
cosh = np.cosh
tanh = np.tanh
asinh = np.arcsinh
acosh = np.arccosh
atanh = np.arctanh
ceil = np.ceil
floor = np.floor
trunc = np.trunc


@computes_in_float32
def round_(x: Array, decimals: int) -> Array:
    out = np.round(x, decimals)
    # NumPy scales by a power of ten, which overflows for numbers that have no such digits anyway.
    return np.where(np.isfinite(out), out, x) if decimals > 0 else out


@computes_in_float32
def rsqrt(x: Array) -> Array:
    return np.reciprocal(np.sqrt(x))


@computes_in_float32
def erf(x: Array) -> Array:
    from scipy import special

    return special.erf(x)


@computes_in_float32
def logit(x: Array, eps: float) -> Array:
    if eps:
        x = clip(x, eps, 1 - eps)
    return np.log(x / (1 - x))
