"""Convolutions of sequences, images and volumes, with Paddle's signatures."""

from __future__ import annotations

from typing import Any

import gradsmith.generated as ops
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import Ints

from ._sides import checked_format, each_side, paddings_of


def _biased(out: Tensor, bias: Tensor | None, order: str) -> Tensor:
    if bias is None:
        return out
    return out + (ops.unsqueeze(bias, range(1, out.ndim - 1)) if order[1] == "C" else bias)


def _convolve(sides: int, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    stride, padding, dilation, groups, order = options
    pads, how = paddings_of(padding, checked_format(order, sides))
    steps, gaps = each_side(stride, sides), each_side(dilation, sides)
    return _biased(ops.conv2d(x, weight, steps, pads, how, gaps, groups, order), bias, order)


def _spread(sides: int, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    stride, padding, extra, dilation, groups, size, order = options
    pads, how = paddings_of(padding, checked_format(order, sides))
    steps, extra, size, gaps = (
        each_side(v, sides) for v in (stride, extra or None, size, dilation)
    )
    out = ops.conv2d_transpose(x, weight, steps, pads, extra, size, how, groups, gaps, order)
    return _biased(out, bias, order)


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Any = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCL",
    *,
    name: str | None = None,
) -> Tensor:
    """The cross-correlation of sequences with filters of shape [out, in / groups, *sides]."""
    return _convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Any = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    *,
    name: str | None = None,
) -> Tensor:
    """The cross-correlation of images with filters of shape [out, in / groups, *sides]."""
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Any = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    *,
    name: str | None = None,
) -> Tensor:
    """The cross-correlation of volumes with filters of shape [out, in / groups, *sides]."""
    return _convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Any = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints = None,
    data_format: str = "NCL",
    *,
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv1d`, with filters of shape [in, out / groups, *sides]."""
    options = stride, padding, output_padding, dilation, groups, output_size, data_format
    return _spread(1, x, weight, bias, *options)


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Any = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_size: Ints = None,
    data_format: str = "NCHW",
    *,
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv2d`, with filters of shape [in, out / groups, *sides]."""
    options = stride, padding, output_padding, dilation, groups, output_size, data_format
    return _spread(2, x, weight, bias, *options)


def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Any = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
    output_size: Ints = None,
    data_format: str = "NCDHW",
    *,
    name: str | None = None,
) -> Tensor:
    """The adjoint of `conv3d`, with filters of shape [in, out / groups, *sides]."""
    options = stride, padding, output_padding, dilation, groups, output_size, data_format
    return _spread(3, x, weight, bias, *options)
