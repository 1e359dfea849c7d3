"""Dropout of whole channels, and dropout that keeps SELU's mean and variance."""

from __future__ import annotations

import gradsmith.generated as ops
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import show

from ._sides import checked_format

_SELU_FLOOR = -1.7580993408473766  # what SELU tends to on the left


def _ones_per_channel(x: Tensor, dim: int) -> Tensor:
    return ops.ones([size if d in (0, dim) else 1 for d, size in enumerate(x.shape)], x.dtype)


def _drop_channels(x: Tensor, p: float, training: bool, order: str) -> Tensor:
    if x.ndim != len(order):
        raise ValueError(f"expected the {len(order)} dims {order}, not {show(x)}")
    ones = _ones_per_channel(x, order.index("C"))
    return x * ops.dropout(ones, None, p, not training, "upscale_in_train", 0, False)


def _drop_to_floor(x: Tensor, ones: Tensor, p: float, training: bool) -> Tensor:
    kept = ops.dropout(ones, None, p, not training, "downscale_in_infer", 0, False)
    if not training:
        return x
    gain = 0.0 if p == 1 else ((1 - p) * (1 + p * _SELU_FLOOR**2)) ** -0.5
    return (ops.where(kept != 0, x, _SELU_FLOOR) - _SELU_FLOOR * p) * gain


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, *, name: str | None = None
) -> Tensor:
    """Zero each channel of each sequence with probability p. The batch dim may be absent."""
    if input.ndim == 2:
        return _drop_channels(input[None], p, training, "NCL")[0]
    return _drop_channels(input, p, training, "NCL")


def dropout2d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCHW",
    *,
    name: str | None = None,
) -> Tensor:
    """Zero each channel of each image with probability p."""
    return _drop_channels(x, p, training, checked_format(data_format, 2))


def dropout3d(
    x: Tensor,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCDHW",
    *,
    name: str | None = None,
) -> Tensor:
    """Zero each channel of each volume with probability p."""
    return _drop_channels(x, p, training, checked_format(data_format, 3))


def alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, *, name: str | None = None
) -> Tensor:
    """Saturate each element with probability p, keeping a mean of 0 and a variance of 1."""
    return _drop_to_floor(x, ops.ones_like(x), p, training)


def feature_alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, *, name: str | None = None
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return _drop_to_floor(x, _ones_per_channel(x, 1), p, training)
