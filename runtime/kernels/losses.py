"""Kernels of losses. A mean divides by the count of the whole tensor, not of the shard."""

from __future__ import annotations

from math import prod

import numpy as np

from ..meta import Array, Block, ShardInfo, computes_in_float32
from ._positions import along_axis

__all__ = [
    "bce_loss",
    "huber_loss",
    "kldiv_loss",
    "label_smooth",
    "nll_loss",
    "nll_loss_grad",
    "sigmoid_cross_entropy_with_logits",
]

_LOG_FLOOR = -100  # keeps the loss of a certain, wrong prediction finite


@computes_in_float32
def bce_loss(input: Array, label: Array) -> Array:
    outside = (input < 0) | (input > 1)
    if outside.any():
        raise ValueError(
            f"input must hold probabilities from 0 to 1, not {input[outside][0]}; "
            "for logits use sigmoid_cross_entropy_with_logits"
        )
    log_yes = np.maximum(np.log(input), _LOG_FLOOR)
    log_no = np.maximum(np.log1p(-input), _LOG_FLOOR)
    return (label - 1) * log_no - label * log_yes


@computes_in_float32
def huber_loss(input: Array, label: Array, delta: float) -> tuple[Array, Array]:
    residual = label - input
    gap = np.abs(residual)
    near = np.minimum(gap, delta)
    return near * (gap - 0.5 * near), residual


@computes_in_float32
def kldiv_loss(
    x: Array, label: Array, reduction: str, log_target: bool, *, shard: ShardInfo
) -> Array:
    if log_target:
        terms = np.where(label == -np.inf, 0, np.exp(label) * (label - x))
    else:
        terms = np.where(label <= 0, 0, label * (np.log(label) - x))
    if reduction == "none":
        return terms
    shape = shard.inputs[0].global_shape
    averaged = {"sum": (), "mean": shape, "batchmean": shape[:1]}[reduction]
    return np.add.reduce(terms, None) / prod(averaged)


@computes_in_float32
def sigmoid_cross_entropy_with_logits(
    x: Array, label: Array, pos_weight: Array | None, normalize: bool, ignore_index: int
) -> Array:
    # The linear terms are merged first, so that a small loss is no difference of large ones.
    tail = np.log1p(np.exp(-np.abs(x)))
    weight = 1 if pos_weight is None else pos_weight
    slope = np.where(x > 0, 1 - label, 1 - label - weight if pos_weight is not None else -label)
    kept = label != ignore_index
    out = np.where(kept, np.where(slope == 0, 0, slope * x) + weight * tail, 0)
    return out / max(int(np.count_nonzero(kept)), 1) if normalize else out


def _targets(
    block: Block, label: Array, weight: Array | None, ignore_index: int
) -> tuple[Array, Array, Array | None]:
    """Which labels count on this rank, their flat positions in its block, and their weights."""
    classes, first = block.global_shape[1], block.offset[1]
    label = label.astype(np.int64, copy=False)
    kept = label != ignore_index
    wrong = kept & ((label < 0) | (label >= classes))
    if wrong.any():
        raise IndexError(
            f"label {label[wrong][0]} is out of range for {classes} classes, "
            f"and is not the ignore_index, {ignore_index}"
        )
    local = label - first
    kept &= (local >= 0) & (local < block.shape[1])
    if not block.shape[1]:
        return kept, local[kept], None
    positions = along_axis(block.shape, (local * kept)[:, None], 1)[:, 0]
    return kept, positions[kept], None if weight is None else weight[local[kept]]


@computes_in_float32
def nll_loss(
    input: Array,
    label: Array,
    weight: Array | None,
    ignore_index: int,
    reduction: str,
    *,
    shard: ShardInfo,
) -> tuple[Array, Array]:
    kept, positions, weights = _targets(shard.inputs[0], label, weight, ignore_index)
    terms = -input.take(positions)
    if weights is not None:
        terms *= weights
    if reduction == "none":
        out = np.zeros(label.shape, input.dtype)
        out[kept] = terms
        return out, np.zeros((), input.dtype)
    total = np.asarray(len(terms) if weights is None else np.add.reduce(weights), input.dtype)
    out = np.add.reduce(terms)
    return out / total if reduction == "mean" and total else out, total


@computes_in_float32
def nll_loss_grad(
    input: Array,
    label: Array,
    weight: Array | None,
    total_weight: Array,
    out_grad: Array,
    ignore_index: int,
    reduction: str,
    *,
    shard: ShardInfo,
) -> Array:
    kept, positions, weights = _targets(shard.outputs[0], label, weight, ignore_index)
    slopes = -(out_grad[kept] if reduction == "none" else out_grad)
    if reduction == "mean" and total_weight:
        slopes = slopes / total_weight
    input_grad = np.zeros(input.shape, out_grad.dtype)
    input_grad.reshape(-1)[positions] = slopes if weights is None else slopes * weights
    return input_grad


@computes_in_float32
def label_smooth(
    label: Array, prior_dist: Array | None, epsilon: float, *, shard: ShardInfo
) -> Array:
    if prior_dist is None:
        return (1 - epsilon) * label + epsilon / max(shard.inputs[0].global_shape[-1], 1)
    return (1 - epsilon) * label + epsilon * prior_dist.reshape(-1).astype(label.dtype)
