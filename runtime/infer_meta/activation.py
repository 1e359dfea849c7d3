"""Shapes of the activations that take more than one tensor, or refuse some attributes."""

from __future__ import annotations

from math import prod

from ..meta import Dims, Meta
from .elementwise import real_infer_meta

__all__ = ["nonzero_factor_infer_meta", "prelu_infer_meta", "swiglu_infer_meta"]

_CHANNELS_FIRST = ("NC", "NCL", "NCHW", "NCDHW")
_CHANNELS_LAST = ("NLC", "NHWC", "NDHWC")


def channel_dim(ndim: int, data_format: str) -> int:
    if data_format not in _CHANNELS_FIRST + _CHANNELS_LAST:
        known = ", ".join(_CHANNELS_FIRST + _CHANNELS_LAST)
        raise ValueError(f"data_format {data_format!r} is unknown; use one of {known}")
    if ndim < 2:
        raise ValueError(f"x has {ndim} dims and so no channels; use the mode 'all'")
    return 1 if data_format in _CHANNELS_FIRST else ndim - 1


def slope_shape(shape: Dims, data_format: str, mode: str) -> Dims:
    """The shape in which a PReLU's slopes broadcast against an input of this shape."""
    if mode == "all":
        return ()
    if mode == "element":
        return tuple(shape[1:])
    if mode != "channel":
        raise ValueError(f"mode {mode!r} is unknown; use 'all', 'channel' or 'element'")
    dim = channel_dim(len(shape), data_format)
    return (shape[dim], *(1,) * (len(shape) - dim - 1))


def prelu_infer_meta(x: Meta, alpha: Meta, data_format: str, mode: str) -> Meta:
    count = prod(slope_shape(x.shape, data_format, mode))
    if alpha.size != count:
        raise ValueError(f"the mode {mode!r} needs {count} slopes, but alpha has {alpha.size}")
    return real_infer_meta(x)


def swiglu_infer_meta(x: Meta, y: Meta | None) -> Meta:
    if y is not None:
        return real_infer_meta(x, y)
    if not x.ndim or x.shape[-1] % 2:
        raise ValueError(f"without y, the last dim of x must be even, but x is {list(x.shape)}")
    return real_infer_meta(Meta((*x.shape[:-1], x.shape[-1] // 2), x.dtype))


def nonzero_factor_infer_meta(x: Meta, factor: float) -> Meta:
    """For an activation that divides by one of its attributes."""
    if factor == 0:
        raise ValueError("the result would be divided by 0; pass a factor other than 0")
    return real_infer_meta(x)
