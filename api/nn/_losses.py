"""Losses. A mean divides by a count over the whole batch, however that is sharded."""

from __future__ import annotations

import math

import gradsmith.generated as ops
from gradsmith.oplib._axes import normalize_axis
from gradsmith.runtime import Tensor, dtypes, in_float32
from gradsmith.runtime.core.access import type_of


def _reduced(loss: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    """A mean divides by the sum of `weights`, if given, and is zero where that is."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction != "mean":
        return loss if reduction == "none" else ops.sum(loss)
    if weights is None:
        return ops.mean(loss)
    wide = dtypes.float32 if dtypes.is_half(loss.dtype) else loss.dtype
    total = ops.sum(weights, (), wide)
    if weights.dtype.kind == "b":
        total = ops.maximum(total, 1)
    else:
        total = total + 0.0  # the addition settles a pending sum once
        total = ops.where(ops.equal(total, 0), 1, total)
    mean = ops.sum(loss, (), None if wide == loss.dtype else wide) / total
    return mean if wide == loss.dtype else ops.cast(mean, loss.dtype)


def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    *,
    name: str | None = None,
) -> Tensor:
    """The cross entropy of logits against class numbers, or against soft labels."""
    axis = normalize_axis(axis, input.ndim)
    lacks_class_dim = label.ndim == input.ndim - 1
    label = ops.unsqueeze(label, axis) if lacks_class_dim else label
    weights = None
    if not (soft_label or (label_smoothing and dtypes.is_inexact(label.dtype))):
        weights = (label if label.dtype == dtypes.int64 else label.astype("int64")) != ignore_index
    if label_smoothing:
        if weights is not None:
            label = ops.cast(ops.label_mask(label, input, ignore_index, axis), input.dtype)
        label = label * (1 - label_smoothing) + label_smoothing / input.shape[axis]
        label, soft_label = label if weights is None else label * weights, True
    _, loss = ops.cross_entropy_with_softmax(
        input, label, soft_label, use_softmax, True, ignore_index, axis
    )
    if weight is not None:
        if weight.shape != (input.shape[axis],):
            raise ValueError(
                f"weight {type_of(weight)} must have a value for each class of {type_of(input)}"
            )
        if soft_label or weights is None:
            by_class = ops.reshape(weight, (-1, *(1,) * (input.ndim - 1 - axis)))
            weights = ops.sum(label * by_class, axis, None, True)
        else:
            weights = weight[ops.where(weights, label, 0)] * weights
        loss = loss * weights
    if lacks_class_dim and reduction == "none":
        loss = ops.squeeze(loss, axis)
    return _reduced(loss, reduction, weights)


def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """The negative log likelihood, from log probabilities with the classes in dim 1."""
    if input.ndim == 2 and label.ndim == 2 and label.shape[1] == 1:
        label = ops.squeeze(label, 1)
    return ops.nll_loss(input, label, weight, ignore_index, reduction)[0]


@in_float32
def square_error_cost(input: Tensor, label: Tensor, *, name: str | None = None) -> Tensor:
    """The squared error of each element."""
    return ops.square(input - label)


@in_float32
def mse_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", *, name: str | None = None
) -> Tensor:
    """The squared error."""
    return _reduced(square_error_cost(input, label), reduction)


@in_float32
def l1_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", *, name: str | None = None
) -> Tensor:
    """The absolute error."""
    return _reduced(ops.abs(input - label), reduction)


@in_float32
def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    *,
    name: str | None = None,
) -> Tensor:
    """The Huber loss."""
    return _reduced(ops.huber_loss(input, label, delta), reduction)


@in_float32
def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """The cross entropy of probabilities against labels between 0 and 1."""
    loss = ops.bce_loss(input, label)
    return _reduced(loss if weight is None else loss * weight, reduction)


@in_float32
def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """`binary_cross_entropy` of the sigmoid, without overflow."""
    if pos_weight is None:
        loss = ops.sigmoid_cross_entropy_with_logits(logit, label, None)
    else:
        loss = (label - 1) * ops.logsigmoid(-logit) - pos_weight * label * ops.logsigmoid(logit)
    return _reduced(loss if weight is None else loss * weight, reduction)


def kl_div(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    log_target: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The Kullback-Leibler divergence of log probabilities from the label's probabilities."""
    return ops.kldiv_loss(input, label, reduction, log_target)


@in_float32
def poisson_nll_loss(
    input: Tensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """The negative log likelihood of counts; if full, with Stirling's log(label!)."""
    loss = ops.exp(input) - label * input if log_input else input - label * ops.log(input + epsilon)
    if full:
        count = ops.maximum(label, 1.0)
        stirling = count * ops.log(count) - count + ops.log(count * math.tau) / 2
        loss = loss + ops.zero_unless(stirling, label > 1)
    return _reduced(loss, reduction)


@in_float32
def gaussian_nll_loss(
    input: Tensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """The negative log likelihood under normal distributions of a variance of epsilon or more."""
    variance = variance[..., None] if variance.shape == input.shape[:-1] else variance
    if variance.shape not in (input.shape, (*input.shape[:-1], 1)):
        raise ValueError(f"variance {type_of(variance)} does not fit input {type_of(input)}")
    # The floor passes the gradient on, so that a variance below it can recover.
    variance = variance + ops.relu(epsilon - variance.detach())
    loss = (ops.log(variance) + ops.square(input - label) / variance) / 2
    return _reduced(loss + math.log(math.tau) / 2 if full else loss, reduction)


@in_float32
def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    *,
    name: str | None = None,
) -> Tensor:
    """The binary cross entropy, weighted down where the prediction is already good."""
    missed = label * ops.sigmoid(-logit) + (1 - label) * ops.sigmoid(logit)
    weights = (alpha * label + (1 - alpha) * (1 - label)) * ops.pow(missed, gamma)
    loss = weights * ops.sigmoid_cross_entropy_with_logits(logit, label, None)
    return _reduced(loss if normalizer is None else loss / normalizer, reduction)


@in_float32
def dice_loss(
    input: Tensor, label: Tensor, epsilon: float = 1e-5, *, name: str | None = None
) -> Tensor:
    """One less the overlap of each sample's probabilities with its labels, averaged."""
    own, dims = ops.cast(ops.label_mask(label, input), input.dtype), range(1, input.ndim)
    return ops.mean(1 - 2 * ops.sum(input * own, dims) / (ops.sum(input + own, dims) + epsilon))
