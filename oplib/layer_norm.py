"""Normalisations over a tensor's last dims."""

from __future__ import annotations

from functools import partial, reduce
from math import prod
from operator import add
from typing import Any

import numpy as np

from gradsmith.runtime import (
    LARGE,
    Array,
    Dims,
    Meta,
    Rule,
    dtypes,
    empty,
    in_blocks,
)

from ._arrays import as_rows, by_rows
from ._axes import normalize_axis
from ._checks import require_float
from ._loops import loops_for


def _check(x: Meta, row: Dims, **parameters: Meta | None) -> None:
    require_float(x)
    if not x.ndim:
        raise ValueError("x is 0-D, and needs a dim to normalise")
    for name, parameter in parameters.items():
        if parameter is None:
            continue
        require_float(parameter)
        if parameter.shape not in (row, (prod(row),)):
            raise ValueError(
                f"{name} is {list(parameter.shape)}, but the normalised dims of x are {list(row)}; "
                f"give it the shape [{prod(row)}]"
            )


def layer_norm_infer_meta(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, begin_norm_axis: int
) -> tuple[Meta, Meta, Meta]:
    begin = normalize_axis(begin_norm_axis, x.ndim, "begin_norm_axis")
    _check(x, x.shape[begin:], scale=scale, bias=bias)
    statistic = Meta(x.shape[:begin], dtypes.promote(x.dtype, dtypes.float32))
    return x, statistic, statistic


def layer_norm_infer_spmd(
    x: Meta, scale: Meta | None, bias: Meta | None, epsilon: float, begin_norm_axis: int
) -> Rule:
    dims, begin = range(x.ndim), normalize_axis(begin_norm_axis, x.ndim)
    parameters = [() if each is None else (None,) * each.ndim for each in (scale, bias)]
    return Rule([dims, *parameters], [dims, dims[:begin], dims[:begin]], whole=dims[begin:])


def _flat(weight: Array | None) -> Array | None:
    return weight if weight is None or weight.ndim == 1 else weight.reshape(-1)


def _normalize(
    scale: Array | None, bias: Array | None, epsilon: float, x: Array, out: Array | None = None
) -> tuple[Array, Array, Array]:
    """Over the last dim."""
    if loops := loops_for(x, scale, bias, out):
        return loops.normalize(x, scale, bias, np.float32(epsilon), out)
    width = float(x.shape[-1])
    mean = np.add.reduce(x, -1) / width
    out = np.subtract(x, mean[..., None], out)
    variance = np.vecdot(out, out) / width
    out *= np.reciprocal(np.sqrt(variance + epsilon))[..., None]
    if scale is not None:
        out *= scale
    if bias is not None:
        out += bias
    return out, mean, variance


def layer_norm(
    x: Array, scale: Array | None, bias: Array | None, epsilon: float, begin_norm_axis: int
) -> tuple[Array, Array, Array]:
    scale, bias, leading = _flat(scale), _flat(bias), x.shape[:begin_norm_axis]
    if x.size < LARGE and len(leading) == x.ndim - 1:
        return _normalize(scale, bias, epsilon, x)
    rows = as_rows(x, begin_norm_axis)
    out = empty(rows.shape, x.dtype)
    _, *moments = zip(*in_blocks(partial(_normalize, scale, bias, epsilon), rows, out), strict=True)
    mean, variance = (np.concatenate(parts).reshape(leading) for parts in moments)
    return out.reshape(x.shape), mean, variance


def layer_norm_reference(x: Array, scale: Any, bias: Any, epsilon: float, begin: int) -> Any:
    rows = x.reshape(*x.shape[:begin], -1)
    mean, variance = rows.mean(-1), rows.var(-1)
    out = (rows - mean[..., None]) / (variance[..., None] + epsilon) ** 0.5
    out = out * (1 if scale is None else scale.ravel()) + (0 if bias is None else bias.ravel())
    return out.reshape(x.shape), mean, variance


def _normalize_grad(
    scale: Array | None, x: Array, mean: Array, inverse: Array, grad: Array, x_grad: Array
) -> Any:
    """Fill `x_grad` for some rows, and return their part of the scale's gradient."""
    if loops := loops_for(x, scale, mean, inverse, grad, x_grad):
        return loops.normalize_grad(x, scale, mean, inverse, grad, x_grad)
    width, scale_grad = float(x.shape[1]), None
    unit = np.subtract(x, mean, x_grad)
    unit *= inverse
    if scale is not None:
        scale_grad = np.einsum("ij,ij->j", grad, unit)
        grad = np.multiply(grad, scale, empty(x.shape, x.dtype))
    x_grad *= np.vecdot(grad, unit)[:, None] / -width
    x_grad += grad
    x_grad -= np.add.reduce(grad, 1, keepdims=True) / width
    x_grad *= inverse
    return scale_grad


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
    rows, grad = as_rows(x, begin_norm_axis), as_rows(out_grad, begin_norm_axis)
    inverse = np.reciprocal(np.sqrt(variance + epsilon)).reshape(-1, 1)
    x_grad = empty(rows.shape, x.dtype)
    work = partial(_normalize_grad, _flat(scale))
    parts = in_blocks(work, rows, mean.reshape(-1, 1), inverse, grad, x_grad)
    scale_grad = bias_grad = None
    if scale is not None:
        scale_grad = reduce(add, parts).reshape(scale.shape).astype(scale.dtype, copy=False)
    if bias is not None:
        bias_grad = np.add.reduce(grad, 0).reshape(bias.shape).astype(bias.dtype, copy=False)
    return x_grad.reshape(x.shape), scale_grad, bias_grad


def rms_norm_infer_meta(x: Meta, scale: Meta | None, epsilon: float) -> Meta:
    _check(x, x.shape[-1:], scale=scale)
    return x


def _inverse_rms(x: Array, epsilon: float) -> Array:
    inverse: Array = np.reciprocal(np.sqrt(np.vecdot(x, x) / float(x.shape[-1]) + epsilon))
    return inverse[..., None]


def rms_norm(x: Array, scale: Array | None, epsilon: float) -> Array:
    def normalize(x: Array, out: Array | None = None) -> Array:
        out = np.multiply(x, _inverse_rms(x, epsilon), out)
        if scale is not None:
            out *= scale
        return out

    return normalize(x) if x.size < LARGE else by_rows(normalize, x)


def rms_norm_reference(x: Array, scale: Array | None, epsilon: float) -> Array:
    return x / ((x**2).mean(-1, keepdims=True) + epsilon) ** 0.5 * (1 if scale is None else scale)


def rms_norm_grad(
    x: Array, scale: Array | None, out_grad: Array, epsilon: float
) -> tuple[Array, Array | None]:
    def fill(x: Array, grad: Array, x_grad: Array) -> Any:
        inverse, scale_grad = _inverse_rms(x, epsilon), None
        unit = np.multiply(x, inverse, x_grad)
        if scale is not None:
            scale_grad = np.einsum("ij,ij->j", grad, unit)
            grad = np.multiply(grad, scale, empty(x.shape, x.dtype))
        x_grad *= np.vecdot(grad, unit)[:, None] / -float(x.shape[1])
        x_grad += grad
        x_grad *= inverse
        return scale_grad

    rows = as_rows(x)
    x_grad = empty(rows.shape, x.dtype)
    parts = in_blocks(fill, rows, as_rows(out_grad), x_grad)
    scale_grad = None if scale is None else reduce(add, parts).astype(scale.dtype, copy=False)
    return x_grad.reshape(x.shape), scale_grad
