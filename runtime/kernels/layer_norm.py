"""Normalisations over a tensor's last dims."""

from __future__ import annotations

from math import prod

import numpy as np

from ..meta import Array, computes_in_float32

__all__ = ["layer_norm", "layer_norm_grad", "rms_norm"]


def _rows(x: Array, begin: int) -> Array:
    return x.reshape(prod(x.shape[:begin]), prod(x.shape[begin:]))


@computes_in_float32
def layer_norm(
    x: Array, scale: Array | None, bias: Array | None, epsilon: float, begin_norm_axis: int
) -> tuple[Array, Array, Array]:
    rows = _rows(x, begin_norm_axis)
    mean = np.add.reduce(rows, 1) / rows.shape[1]
    out = rows - mean[:, None]
    variance = np.vecdot(out, out) / rows.shape[1]
    out *= np.reciprocal(np.sqrt(variance + epsilon))[:, None]
    if scale is not None:
        out *= scale.reshape(-1)
    if bias is not None:
        out += bias.reshape(-1)
    leading = x.shape[:begin_norm_axis]
    return out.reshape(x.shape), mean.reshape(leading), variance.reshape(leading)


@computes_in_float32
def layer_norm_grad(
    x: Array,
    scale: Array | None,
    bias: Array | None,
    mean: Array,
    variance: Array,
    out_grad: Array,
    epsilon: float,
    begin_norm_axis: int,
) -> tuple[Array, Array | None, Array | None]:
    grad = _rows(out_grad, begin_norm_axis)
    inverse = np.reciprocal(np.sqrt(variance + epsilon)).reshape(-1, 1)
    unit = _rows(x, begin_norm_axis) - mean.reshape(-1, 1)
    unit *= inverse
    scale_grad = bias_grad = None
    if bias is not None:
        bias_grad = np.add.reduce(grad, 0).reshape(bias.shape).astype(bias.dtype, copy=False)
    if scale is not None:
        scale_grad = np.einsum("ij,ij->j", grad, unit).reshape(scale.shape).astype(scale.dtype)
        grad = grad * scale.reshape(-1).astype(x.dtype, copy=False)
    x_grad = unit  # its buffer is free from here on
    x_grad *= np.vecdot(grad, unit)[:, None] / -grad.shape[1]
    x_grad += grad
    x_grad -= np.add.reduce(grad, 1, keepdims=True) / grad.shape[1]
    x_grad *= inverse
    return x_grad.reshape(x.shape), scale_grad, bias_grad


@computes_in_float32
def rms_norm(x: Array, scale: Array | None, epsilon: float) -> Array:
    out = x * np.reciprocal(np.sqrt(np.vecdot(x, x)[..., None] / x.shape[-1] + epsilon))
    if scale is not None:
        out *= scale
    return out
