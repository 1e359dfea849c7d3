"""Arithmetic, and the sum that undoes its broadcasting. A NumPy ufunc may be a kernel."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gradsmith.runtime import LARGE, Array, Meta, Rule, by_elements, dtypes

from ._arrays import as_rows
from ._axes import broadcast_shapes
from ._checks import require_numbers
from ._naive import at, pointwise, summed
from ._reductions import add_reduce
from .common import numeric_infer_meta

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


add = np.add
add_reference = pointwise(operator.add)
subtract = np.subtract
subtract_reference = pointwise(operator.sub)
multiply = np.multiply
multiply_reference = pointwise(operator.mul)
divide = np.true_divide
divide_reference = pointwise(operator.truediv)
floor_divide = np.floor_divide
floor_divide_reference = pointwise(operator.floordiv)
remainder = np.remainder
remainder_reference = pointwise(operator.mod)
maximum = np.maximum
maximum_reference = pointwise(lambda x, y: x if x > y or math.isnan(x) else y)
minimum = np.minimum
minimum_reference = pointwise(lambda x, y: x if x < y or math.isnan(x) else y)
fmax = np.fmax
fmax_reference = pointwise(lambda x, y: x if x > y or math.isnan(y) else y)
fmin = np.fmin
fmin_reference = pointwise(lambda x, y: x if x < y or math.isnan(y) else y)
copysign = np.copysign
copysign_reference = pointwise(math.copysign)
neg = np.negative
neg_reference = pointwise(operator.neg)
abs_ = np.absolute
abs_reference = pointwise(abs)
sign = np.sign
sign_reference = pointwise(lambda x: x / abs(x) if x else 0)
square = np.square
square_reference = pointwise(lambda x: x * x)
reciprocal = np.reciprocal
reciprocal_reference = pointwise(lambda x: 1 / x)


def affine_infer_spmd(x: Meta, scale: Any, bias: Any, bias_after_scale: bool) -> Rule:
    """A pending sum passes unless a bias is added, or integers are truncated."""
    is_linear = not bias and (dtypes.is_inexact(x.dtype) or scale.real % 1 == 0)
    return Rule.parse("... -> ...", linear=[0] if is_linear else [])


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


scale_reference = pointwise(lambda x, a, b, after: a * x + b if after else a * (x + b))


def elementwise_pow(x: Array, y: Array | float) -> Array:
    if isinstance(x, np.ndarray) and not getattr(y, "ndim", 0):
        exponent = y.item() if isinstance(y, (np.ndarray, np.generic)) else y
        shortcut = (_FLOAT_POWERS if x.dtype.kind == "f" else _POWERS).get(exponent)
        if shortcut is not None:
            return shortcut(x)
    return np.power(x, y)


def pow_infer_meta(x: Meta, y: complex) -> Meta:
    """Integers stay integers under a whole exponent, however it is spelled."""
    require_numbers(x)
    if isinstance(y, complex) or not float(y).is_integer():
        return Meta(x.shape, dtypes.promote_number(x.dtype, y))
    if y < 0 and not dtypes.is_inexact(x.dtype):
        raise ValueError(f"integers have no power {y}; cast x to a float first")
    return x


def pow_(x: Array, y: Any) -> Array:
    if x.dtype.kind in "iu":
        dtype = pow_infer_meta(Meta((), x.dtype), y).dtype
        x, y = x.astype(dtype, copy=False), np.array(y).astype(dtype)
    return elementwise_pow(x, y)


elementwise_pow_reference = pointwise(operator.pow)
pow_reference = pointwise(operator.pow)


lerp_infer_meta = numeric_infer_meta


def lerp(x: Array, y: Array, weight: Array) -> Array:
    # Starting from the nearer end makes the weights 0 and 1 exact.
    span = y - x
    return np.where(np.real(weight) < 0.5, x + weight * span, y - (1 - weight) * span)


lerp_reference = pointwise(lambda x, y, weight: (1 - weight) * x + weight * y)


def reduce_as_infer_meta(x: Meta, target: Meta) -> Meta:
    require_numbers(x)
    if broadcast_shapes(x.shape, target.shape) != x.shape:
        raise ValueError(
            f"{list(x.shape)} cannot be summed to {list(target.shape)}; "
            "the target must broadcast to x"
        )
    return Meta(target.shape, x.dtype)


def reduce_as_infer_spmd(x: Meta, target: Meta) -> Rule:
    sizes = enumerate(target.shape, x.ndim - target.ndim)
    kept = [dim if size == x.shape[dim] else None for dim, size in sizes]
    return Rule([range(x.ndim), kept], [kept], sum=[d for d in range(x.ndim) if d not in kept])


def reduce_as(x: Array, target: Array) -> Array:
    shape = target.shape
    if x.shape == shape:
        return x
    extra = x.ndim - len(shape)
    dims = tuple(range(extra))
    if 1 not in shape:
        if shape and x.size >= LARGE and x.dtype.char in "fd" and x.flags.c_contiguous:
            rows = as_rows(x, extra)  # as a product, the sum is several times faster
            return (np.ones(len(rows), x.dtype) @ rows).reshape(shape)
        return add_reduce(x, dims, x.dtype)
    dims += tuple(dim for dim, size in enumerate(shape, extra) if size == 1)
    return add_reduce(x, dims, x.dtype).reshape(shape)


def reduce_as_reference(x: Array, target: Array) -> Array:
    places = np.arange(target.size).reshape(target.shape)
    terms = (([at(places, i)], x.item(i)) for i in np.ndindex(x.shape))
    return summed([target.size], terms).reshape(target.shape)
