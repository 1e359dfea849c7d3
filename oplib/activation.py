"""Activations that are defined piece by piece."""

from __future__ import annotations

import math
from math import prod
from typing import Any

import numpy as np

from gradsmith.runtime import (
    LARGE,
    Array,
    Dims,
    Meta,
    Rule,
    Shortcut,
    by_elements,
    with_shortcut,
)

from . import helper
from ._naive import pointwise, table
from .choose import clip, where
from .common import real_infer_meta

_CHANNELS_FIRST = ("NC", "NCL", "NCHW", "NCDHW")
_CHANNELS_LAST = ("NLC", "NHWC", "NDHWC")


def _small_relu(x: Meta) -> Shortcut:
    zero, maximum = np.zeros((), x.dtype), np.maximum  # NumPy is slow to convert a Python number
    return lambda x: maximum(x, zero)


def _relu_block(x: Array, out: Array) -> None:
    out.fill(0)  # np.maximum is vectorised only between whole arrays
    np.maximum(x, out, out=out)


@with_shortcut(_small_relu)
def relu(x: Array) -> Array:
    if x.size < LARGE:
        return np.maximum(x, 0)
    return by_elements(_relu_block, x.shape, x.dtype, x)


relu_reference = pointwise(lambda x: max(x, 0))


def relu6(x: Array) -> Array:
    return clip(x, 0, 6)


relu6_reference = pointwise(lambda x: min(max(x, 0), 6))


def leaky_relu(x: Array, negative_slope: float | Array) -> Array:
    return where(x > 0, x, x * negative_slope)


leaky_relu_reference = pointwise(lambda x, slope: x * slope if x < 0 else x)


def _channel_dim(ndim: int, data_format: str) -> int:
    if data_format not in _CHANNELS_FIRST + _CHANNELS_LAST:
        known = ", ".join(_CHANNELS_FIRST + _CHANNELS_LAST)
        raise ValueError(f"data_format {data_format!r} is unknown; use one of {known}")
    if ndim < 2:
        raise ValueError(f"x has {ndim} dims and so no channels; use the mode 'all'")
    return 1 if data_format in _CHANNELS_FIRST else ndim - 1


@helper
def slope_shape(shape: Dims, data_format: str, mode: str) -> Dims:
    """The shape in which a PReLU's slopes broadcast against an input of this shape."""
    if mode == "all":
        return ()
    if mode == "element":
        return tuple(shape[1:])
    if mode != "channel":
        raise ValueError(f"mode {mode!r} is unknown; use 'all', 'channel' or 'element'")
    dim = _channel_dim(len(shape), data_format)
    return (shape[dim], *(1,) * (len(shape) - dim - 1))


def prelu_infer_meta(x: Meta, alpha: Meta, data_format: str, mode: str) -> Meta:
    count = prod(slope_shape(x.shape, data_format, mode))
    if alpha.size != count:
        raise ValueError(f"the mode {mode!r} needs {count} slopes, but alpha has {alpha.size}")
    return real_infer_meta(x)


def prelu_infer_spmd(x: Meta, alpha: Meta, data_format: str, mode: str) -> Rule:
    dims = tuple(range(x.ndim))
    sloped = () if mode == "all" else dims[1:]
    if mode == "channel":
        sloped = (_channel_dim(x.ndim, data_format),)
    if mode == "element" and alpha.shape == (1, *x.shape[1:]):
        return Rule([dims, (None, *sloped)], [dims])
    if alpha.shape == tuple(x.shape[dim] for dim in sloped):
        return Rule([dims, sloped], [dims])
    return Rule([dims, (None,) * alpha.ndim], [dims], whole=sloped)


def prelu(x: Array, alpha: Array, data_format: str, mode: str) -> Array:
    return leaky_relu(x, alpha.reshape(slope_shape(x.shape, data_format, mode)))


def prelu_reference(x: Array, alpha: Array, data_format: str, mode: str) -> Array:
    def slope(i: Dims) -> Any:
        if mode == "element":
            return alpha.reshape(x.shape[1:])[i[1:]]
        return alpha.item(0 if mode == "all" else i[1 if data_format[1] == "C" else -1])

    return table(x.shape, lambda i: max(x[i], 0) + slope(i) * min(x[i], 0))


def thresholded_relu(x: Array, threshold: float, value: float) -> Array:
    return np.where(x <= threshold, value, x)


thresholded_relu_reference = pointwise(lambda x, threshold, value: x if x > threshold else value)


def elu(x: Array, alpha: float) -> Array:
    return where(x > 0, x, alpha * np.expm1(x))


elu_reference = pointwise(lambda x, alpha: max(x, 0) + alpha * (math.exp(min(x, 0)) - 1))


def nonzero_factor_infer_meta(x: Meta, factor: float) -> Meta:
    """For an activation that divides by one of its attributes."""
    if factor == 0:
        raise ValueError("the result would be divided by 0; pass a factor other than 0")
    return real_infer_meta(x)


def celu(x: Array, alpha: float) -> Array:
    return where(x > 0, x, alpha * np.expm1(x / alpha))


celu_reference = pointwise(lambda x, alpha: max(x, 0) + alpha * (math.exp(min(x, 0) / alpha) - 1))


def selu(x: Array, scale: float, alpha: float) -> Array:
    return scale * elu(x, alpha)


selu_reference = pointwise(lambda x, scale, a: scale * (x if x > 0 else a * math.exp(x) - a))


def softshrink(x: Array, threshold: float) -> Array:
    return x - clip(x, -threshold, threshold)


softshrink_reference = pointwise(lambda x, t: x - t if x > t else x + t if x < -t else 0)


def hardshrink(x: Array, threshold: float) -> Array:
    return np.where(np.abs(x) <= threshold, 0, x)


hardshrink_reference = pointwise(lambda x, t: 0 if -t <= x <= t else x)


hardtanh = clip
hardtanh_reference = pointwise(lambda x, low, high: min(max(x, low), high))


def hardsigmoid(x: Array, slope: float, offset: float) -> Array:
    return clip(x * slope + offset, 0, 1)


hardsigmoid_reference = pointwise(lambda x, slope, offset: min(max(x * slope + offset, 0), 1))


def hardswish(x: Array) -> Array:
    return x * (clip(x + 3, 0, 6) / 6)


hardswish_reference = pointwise(lambda x: 0 if x < -3 else x if x > 3 else x * (x + 3) / 6)
