"""Softmax, and the cross entropy that is fused with it."""

from __future__ import annotations

from math import inf

import numpy as np

from ..meta import Array, ShardInfo, computes_in_float32
from .elementwise import zero_unless
from .embedding import check_indices

__all__ = [
    "cross_entropy_with_softmax",
    "cross_entropy_with_softmax_grad",
    "label_mask",
    "log_softmax",
    "softmax",
    "softmax_grad",
]


def _total(x: Array, axis: int) -> Array:
    return np.add.reduce(x, axis, keepdims=True)


def _dot(x: Array, y: Array, axis: int) -> Array:
    """`_total(x * y)`, without the temporary where the axis is the last."""
    if x.ndim and axis in (-1, x.ndim - 1):
        return np.vecdot(x, y)[..., None]
    return _total(x * y, axis)


def _shifted(x: Array, axis: int) -> Array:
    return np.asarray(x - np.maximum.reduce(x, axis, keepdims=True, initial=-inf))


@computes_in_float32
def softmax(x: Array, axis: int) -> Array:
    out = _shifted(x, axis)
    np.exp(out, out)
    out /= _total(out, axis)
    return out


@computes_in_float32
def softmax_grad(out: Array, out_grad: Array, axis: int) -> Array:
    x_grad = out_grad - _dot(out, out_grad, axis)
    x_grad *= out
    return x_grad


@computes_in_float32
def log_softmax(x: Array, axis: int) -> Array:
    out = _shifted(x, axis)
    out -= np.log(_total(np.exp(out), axis))
    return out


def label_mask(
    label: Array, scores: Array, ignore_index: int, axis: int, *, shard: ShardInfo
) -> Array:
    block, counted = shard.inputs[1], label != ignore_index
    check_indices(label[counted], block.global_shape[axis], "label", "classes")
    classes = np.arange(block.shape[axis]) + block.offset[axis]
    return (label == classes.reshape(-1, *(1,) * (~axis % label.ndim))) & counted


@computes_in_float32
def cross_entropy_with_softmax(
    scores: Array,
    label: Array,
    soft_label: bool,
    use_softmax: bool,
    numeric_stable_mode: bool,
    ignore_index: int,
    axis: int,
) -> tuple[Array, Array]:
    logits = _shifted(scores, axis) if use_softmax else np.log(scores)
    if soft_label:
        label = label.astype(scores.dtype, copy=False)
        picked = _dot(zero_unless(logits, label != 0), label, axis)  # a masked class adds nothing
    else:
        counted = label != ignore_index
        check_indices(label[counted], scores.shape[axis], "label", "classes")
        picked = np.take_along_axis(logits, label * counted, axis)
    if use_softmax:
        scores = np.exp(logits, logits)
        total = _total(scores, axis)
        scores /= total
        picked -= np.log(total) * _total(label, axis) if soft_label else np.log(total)
    return scores, -picked if soft_label else zero_unless(-picked, counted)


@computes_in_float32
def cross_entropy_with_softmax_grad(
    label: Array,
    softmax: Array,
    softmax_out_grad: Array | None,
    loss_grad: Array,
    soft_label: bool,
    use_softmax: bool,
    ignore_index: int,
    axis: int,
) -> Array:
    if soft_label:
        pull = loss_grad * label.astype(softmax.dtype, copy=False)
        if use_softmax:
            grad = softmax * _total(pull, axis) - pull
        else:
            grad = zero_unless(-pull / softmax, label != 0)
    else:
        counted = label != ignore_index
        index, pull = label * counted, zero_unless(loss_grad, counted)
        picked = np.take_along_axis(softmax, index, axis)
        grad = softmax * pull if use_softmax else np.zeros_like(softmax)
        at_label = pull * (picked - 1) if use_softmax else -pull / picked
        np.put_along_axis(grad, index, zero_unless(at_label, counted), axis)
    if softmax_out_grad is not None:
        grad += softmax_grad(softmax, softmax_out_grad, axis) if use_softmax else softmax_out_grad
    return grad
