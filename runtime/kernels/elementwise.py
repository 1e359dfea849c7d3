"""Arithmetic and elementary functions. Where NumPy has a ufunc, that is the kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import buffers
from ..blocks import by_elements
from ..buffers import LARGE
from ..infer_meta.elementwise import pow_infer_meta
from ..meta import Array, DType, Meta, computes_in_float32

__all__ = [
    "abs_",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "assign",
    "atan",
    "atan2",
    "atanh",
    "cast",
    "ceil",
    "clip",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "elementwise_pow",
    "erf",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "imag",
    "lerp",
    "log",
    "log10",
    "log1p",
    "log2",
    "logit",
    "maximum",
    "minimum",
    "multiply",
    "neg",
    "pow_",
    "real",
    "reciprocal",
    "remainder",
    "round_",
    "rsqrt",
    "scale",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "where",
    "zero_unless",
]

MANY = 1024
"""From this many elements on, several cheap passes beat one slow one."""

_SAME_WIDTH_INTEGERS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}

# np.power is many times slower than these.
_POWERS: dict[complex, Callable[[Array], Array]] = {
    1: np.positive,
    2: np.square,
    3: lambda x: x * x * x,
    4: lambda x: np.square(x * x),
}
_FLOAT_POWERS: dict[complex, Callable[[Array], Array]] = {
    **_POWERS,
    0.5: np.sqrt,
    -1: np.reciprocal,
}


def assign(x: Array) -> Array:
    return buffers.copy(x)


def cast(x: Array, dtype: DType) -> Array:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    return x.astype(dtype, copy=False)


def conj(x: Array) -> Array:
    return np.conjugate(x) if x.dtype.kind == "c" else x


def real(x: Array) -> Array:
    return x.real


def imag(x: Array) -> Array:
    return x.imag if x.dtype.kind == "c" else np.zeros_like(x)


@computes_in_float32
def scale(x: Array, scale: Any, bias: Any, bias_after_scale: bool) -> Array:
    if x.dtype.kind in "iu" and scale % 1 == bias % 1 == 0:
        # Floats would lose the low bits of large integers. The casts wrap as the arithmetic does.
        scale, bias = (np.array(int(number)).astype(x.dtype) for number in (scale, bias))
    elif x.size >= LARGE and x.dtype.kind == "f" and type(scale) is float and not bias:
        return by_elements(np.multiply, x.shape, x.dtype, x, np.array(scale, x.dtype))
    out = (x + bias if bias and not bias_after_scale else x) * scale
    if bias and bias_after_scale:
        out = out + bias
    if out.dtype.kind == "c" != x.dtype.kind:
        raise TypeError(f"a complex scale or bias does not fit {x.dtype}; cast x first")
    return out.astype(x.dtype, copy=False)


@computes_in_float32
def elementwise_pow(x: Array, y: Array | float) -> Array:
    if isinstance(x, np.ndarray) and not getattr(y, "ndim", 0):
        exponent = y.item() if isinstance(y, (np.ndarray, np.generic)) else y
        shortcut = (_FLOAT_POWERS if x.dtype.kind == "f" else _POWERS).get(exponent)
        if shortcut is not None:
            return shortcut(x)
    return np.power(x, y)


@computes_in_float32
def pow_(x: Array, y: Any) -> Array:
    if x.dtype.kind in "iu":
        dtype = pow_infer_meta(Meta((), x.dtype), y).dtype
        x, y = x.astype(dtype, copy=False), np.array(y).astype(dtype)
    return elementwise_pow(x, y)


@computes_in_float32
def rsqrt(x: Array) -> Array:
    return np.reciprocal(np.sqrt(x))


@computes_in_float32
def erf(x: Array) -> Array:
    from scipy import special

    return special.erf(x)


@computes_in_float32
def round_(x: Array, decimals: int) -> Array:
    out = np.round(x, decimals)
    # NumPy scales by a power of ten, which overflows for numbers that have no such digits anyway.
    return np.where(np.isfinite(out), out, x) if decimals > 0 else out


@computes_in_float32
def logit(x: Array, eps: float) -> Array:
    if eps:
        x = clip(x, eps, 1 - eps)
    return np.log(x / (1 - x))


@computes_in_float32
def lerp(x: Array, y: Array, weight: Array) -> Array:
    # Starting from the nearer end makes the weights 0 and 1 exact.
    span = y - x
    return np.where(np.real(weight) < 0.5, x + weight * span, y - (1 - weight) * span)


@computes_in_float32
def clip(x: Array, low: float, high: float) -> Array:
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
    return np.minimum(np.maximum(x, low), high)


def where(condition: Array, x: Array, y: Array) -> Array:
    if condition.size >= MANY and isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        integer = _SAME_WIDTH_INTEGERS.get(x.itemsize)
        if integer is not None and x.dtype == y.dtype:
            other = y.view(integer)
            bits = zero_unless(x.view(integer) ^ other, condition)
            bits ^= other
            return bits.view(x.dtype)
    return np.where(condition, x, y)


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


abs_ = np.absolute
acos = np.arccos
acosh = np.arccosh
add = np.add
asin = np.arcsin
asinh = np.arcsinh
atan = np.arctan
atan2 = np.arctan2
atanh = np.arctanh
ceil = np.ceil
copysign = np.copysign
cos = np.cos
cosh = np.cosh
divide = np.true_divide
exp = np.exp
expm1 = np.expm1
floor = np.floor
floor_divide = np.floor_divide
fmax = np.fmax
fmin = np.fmin
log = np.log
log10 = np.log10
log1p = np.log1p
log2 = np.log2
maximum = np.maximum
minimum = np.minimum
multiply = np.multiply
neg = np.negative
reciprocal = np.reciprocal
remainder = np.remainder
sign = np.sign
sin = np.sin
sinh = np.sinh
sqrt = np.sqrt
square = np.square
subtract = np.subtract
tan = np.tan
tanh = np.tanh
trunc = np.trunc
