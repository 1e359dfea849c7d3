"""Activations that are defined piece by piece."""

from __future__ import annotations

from math import prod

import numpy as np

from gradsmith.runtime import (
    LARGE,
    Array,
    Dims,
    Meta,
    Rule,
    Shortcut,
    by_elements,
    computes_in_float32,
    with_shortcut,
)

from . import helper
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
@computes_in_float32
def relu(x: Array) -> Array:
    if x.size < LARGE:
        return np.maximum(x, 0)
    return by_elements(_relu_block, x.shape, x.dtype, x)


@computes_in_float32
def relu6(x: Array) -> Array:
    return clip(x, 0, 6)


@computes_in_float32
def leaky_relu(x: Array, negative_slope: float | Array) -> Array:
    return where(x > 0, x, x * negative_slope)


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
    if alpha.shape == tuple(x.shape[dim] for dim in sloped):
        return Rule([dims, sloped], [dims])
    return Rule([dims, (None,) * alpha.ndim], [dims], whole=sloped)


@computes_in_float32
def prelu(x: Array, alpha: Array, data_format: str, mode: str) -> Array:
    return leaky_relu(x, alpha.reshape(slope_shape(x.shape, data_format, mode)))


@computes_in_float32
def thresholded_relu(x: Array, threshold: float, value: float) -> Array:
    return np.where(x <= threshold, value, x)


@computes_in_float32
def elu(x: Array, alpha: float) -> Array:
    return where(x > 0, x, alpha * np.expm1(x))


def nonzero_factor_infer_meta(x: Meta, factor: float) -> Meta:
    """For an activation that divides by one of its attributes."""
    if factor == 0:
        raise ValueError("the result would be divided by 0; pass a factor other than 0")
    return real_infer_meta(x)


@computes_in_float32
def celu(x: Array, alpha: float) -> Array:
    return where(x > 0, x, alpha * np.expm1(x / alpha))


@computes_in_float32
def selu(x: Array, scale: float, alpha: float) -> Array:
    return scale * elu(x, alpha)


@computes_in_float32
def softshrink(x: Array, threshold: float) -> Array:
    return x - clip(x, -threshold, threshold)


@computes_in_float32
def hardshrink(x: Array, threshold: float) -> Array:
    return np.where(np.abs(x) <= threshold, 0, x)


hardtanh = clip


@computes_in_float32
def hardsigmoid(x: Array, slope: float, offset: float) -> Array:
    return clip(x * slope + offset, 0, 1)


@computes_in_float32
def hardswish(x: Array) -> Array:
    return x * (clip(x + 3, 0, 6) / 6)
