"""Smooth activations. An exponential that overflows here only ever leads to the right limit."""

from __future__ import annotations

import math
from functools import partial
from math import pi, sqrt

import numpy as np

from gradsmith.runtime import LARGE, Array, Meta, Rule, by_elements, empty

from ._arrays import MANY
from ._loops import loops_for
from ._naive import pointwise
from .choose import where
from .common import real_infer_meta

# GELU's tanh form is x * sigmoid(_LINEAR * x + _CUBIC * x**3).
_LINEAR = 2 * sqrt(2 / pi)
_CUBIC = 0.044715 * _LINEAR
# A longer odd polynomial, highest power first, gives the exact form: this minimax fit is within
# 7e-8 of the normal distribution function, which is float32's own precision.
_NORMAL_LOGIT = (
    3.61872825e-09,
    -2.6729381e-07,
    7.94622759e-06,
    -1.10555892e-04,
    -6.59094928e-05,
    7.26678227e-02,
    1.59576899,
)


def sigmoid(x: Array) -> Array:
    denominator = np.exp(-x)
    denominator += 1
    return np.reciprocal(denominator)


sigmoid_reference = pointwise(lambda x: (1 + math.tanh(x / 2)) / 2)


def sigmoid_grad(out: Array, out_grad: Array) -> Array:
    x_grad = 1 - out
    x_grad *= out
    x_grad *= out_grad
    return x_grad


def sigmoid_double_grad(out: Array, grad_out: Array, grad_x_grad: Array) -> tuple[Array, Array]:
    return grad_x_grad * grad_out * (1 - 2 * out), sigmoid_grad(out, grad_x_grad)


def logsigmoid(x: Array) -> Array:
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


logsigmoid_reference = pointwise(lambda x: -math.log(1 + math.exp(-x)))


def silu(x: Array) -> Array:
    denominator = np.exp(-x)
    denominator += 1
    return x / denominator


swish = silu
silu_reference = swish_reference = pointwise(lambda x: x * (1 + math.tanh(x / 2)) / 2)


def swiglu_infer_meta(x: Meta, y: Meta | None) -> Meta:
    if y is not None:
        return real_infer_meta(x, y)
    if not x.ndim or x.shape[-1] % 2:
        raise ValueError(f"without y, the last dim of x must be even, but x is {list(x.shape)}")
    return real_infer_meta(Meta((*x.shape[:-1], x.shape[-1] // 2), x.dtype))


def swiglu_infer_spmd(x: Meta, y: Meta | None) -> Rule:
    return Rule.parse("..._, -> ..._" if y is None else "..., ... -> ...")


def swiglu(x: Array, y: Array | None) -> Array:
    if y is None:
        half = x.shape[-1] // 2
        x, y = x[..., :half], x[..., half:]
    if x.size < LARGE or x.shape != y.shape:
        return silu(x) * y
    return by_elements(_swiglu_block, x.shape, x.dtype, x, y)


def _swiglu_block(x: Array, y: Array, out: Array) -> None:
    np.exp(np.negative(x, out), out)
    out += 1
    np.divide(x, out, out)
    out *= y


def swiglu_reference(x: Array, y: Array | None) -> Array:
    gate, value = np.split(x, 2, -1) if y is None else (x, y)
    return silu_reference(gate) * value


def _gelu_gate(approximate: bool, x: Array, squared: Array, out: Array) -> None:
    """The normal distribution function, or its approximation."""
    if not approximate and (x.itemsize > 4 or x.size < MANY):
        from scipy import special

        special.ndtr(x, out)
        return
    first, *middle, last = (_CUBIC, _LINEAR) if approximate else _NORMAL_LOGIT
    np.multiply(squared, -first, out)
    for coefficient in middle:
        out -= coefficient
        out *= squared
    out -= last
    out *= x
    np.exp(out, out)
    out += 1
    np.divide(1, out, out)  # vectorised, unlike np.reciprocal


def _gelu_block(approximate: bool, x: Array, out: Array) -> None:
    if approximate and (loops := loops_for(x, out)):
        return loops.tanh_gelu(x.ravel(), out.ravel(), np.float32(_LINEAR), np.float32(_CUBIC))
    # The tanh form reads the squares only once, so they need no array of their own.
    squared = np.square(x, out if approximate else empty(x.shape, x.dtype))
    _gelu_gate(approximate, x, squared, out)
    out *= x


def gelu(x: Array, approximate: bool) -> Array:
    return by_elements(partial(_gelu_block, approximate), x.shape, x.dtype, x)


@pointwise
def gelu_reference(x: float, approximate: bool) -> float:
    if approximate:
        return x * (1 + math.tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + math.erf(x / sqrt(2))) / 2


def _gelu_grad_block(approximate: bool, x: Array, out_grad: Array, out: Array) -> None:
    if approximate and out_grad.shape == x.shape and (loops := loops_for(x, out_grad, out)):
        flat = x.ravel(), out_grad.ravel(), out.ravel()
        return loops.tanh_gelu_grad(*flat, np.float32(_LINEAR), np.float32(_CUBIC))
    gate, slope = empty(x.shape, x.dtype), np.square(x, out)
    _gelu_gate(approximate, x, slope, gate)
    if approximate:
        slope *= 3 * _CUBIC
        slope += _LINEAR
        slope *= gate
        slope *= np.subtract(1, gate, empty(x.shape, x.dtype))
    else:
        slope *= -0.5
        np.exp(slope, slope)
        slope *= 1 / sqrt(2 * pi)
    slope *= x
    slope += gate
    slope *= out_grad


def gelu_grad(x: Array, out_grad: Array, approximate: bool) -> Array:
    return by_elements(partial(_gelu_grad_block, approximate), x.shape, x.dtype, x, out_grad)


def softplus(x: Array, beta: float, threshold: float) -> Array:
    scaled = x * beta
    return where(scaled > threshold, x, logsigmoid(-scaled) / -beta)


@pointwise
def softplus_reference(x: float, beta: float, threshold: float) -> float:
    return x if beta * x > threshold else math.log(1 + math.exp(beta * x)) / beta


def mish(x: Array, threshold: float) -> Array:
    return x * np.tanh(softplus(x, 1.0, threshold))


mish_reference = pointwise(lambda x, t: x * math.tanh(x if x > t else math.log(1 + math.exp(x))))


def softsign(x: Array) -> Array:
    return x / (1 + np.abs(x))


softsign_reference = pointwise(lambda x: x / (1 + abs(x)))


def stanh(x: Array, scale_a: float, scale_b: float) -> Array:
    return scale_b * np.tanh(scale_a * x)


stanh_reference = pointwise(lambda x, a, b: b * math.tanh(a * x))


def tanh_shrink(x: Array) -> Array:
    return x - np.tanh(x)


tanh_shrink_reference = pointwise(lambda x: x - math.tanh(x))
