"""Losses. A mean divides by the count of the whole tensor, not of the shard.

A prediction and its label must have one shape: broadcasting [n, 1] against [n] is a silent fault.
Where a divisor depends on the labels, the entry's formula splits the work.
"""

from __future__ import annotations

import math
from math import prod
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Block, Meta, Rule, ShardInfo, Term, dtypes

from ._checks import (
    require_broadcast,
    require_choice,
    require_float,
    require_integer,
    require_ndim,
    require_shape,
)
from ._naive import mapped, pointwise, table
from ._positions import along_axis

_LOG_FLOOR = -100  # keeps the loss of a certain, wrong prediction finite


def bce_loss_infer_meta(input: Meta, label: Meta) -> Meta:
    require_shape(label, "label", input.shape)
    out = Meta(input.shape, dtypes.promote(input.dtype, label.dtype))
    require_float(out)
    return out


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


bce_loss_reference = pointwise(lambda p, y: -y * math.log(p) - (1 - y) * math.log(1 - p))


def huber_loss_infer_meta(input: Meta, label: Meta, delta: float) -> tuple[Meta, Meta]:
    if not delta >= 0:
        raise ValueError(f"delta must be at least 0, not {delta}")
    out = bce_loss_infer_meta(input, label)
    return out, out


def huber_loss(input: Array, label: Array, delta: float) -> tuple[Array, Array]:
    residual = label - input
    gap = np.abs(residual)
    near = np.minimum(gap, delta)
    return near * (gap - 0.5 * near), residual


@pointwise
def huber_loss_reference(input: float, label: float, delta: float) -> float:
    gap = abs(input - label)
    return gap**2 / 2 if gap <= delta else delta * (gap - delta / 2)


def kl_div_infer_meta(x: Meta, label: Meta, reduction: str, log_target: bool) -> Meta:
    require_choice(reduction, "reduction", "none", "sum", "mean", "batchmean")
    out = bce_loss_infer_meta(x, label)
    return out if reduction == "none" else Meta((), out.dtype)


def kldiv_loss_rule(x: Meta, label: Meta, reduction: str, log_target: bool) -> Rule | None:
    if not x.size:
        return None  # the mean of nothing is NaN, and empty shards would add up to 0
    term = range(x.ndim)
    return Rule([term, term], [term]) if reduction == "none" else Rule([term, term], [()], sum=term)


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


def kldiv_loss_reference(x: Array, label: Array, reduction: str, log_target: bool) -> Array:
    chances = mapped(math.exp, label) if log_target else label
    terms = mapped(lambda log_q, p: p * (math.log(p) - log_q) if p > 0 else 0, x, chances)
    if reduction == "none":
        return terms
    return terms.sum() / {"sum": 1, "mean": x.size, "batchmean": len(x)}[reduction]


def sigmoid_cross_entropy_with_logits_infer_meta(
    x: Meta, label: Meta, pos_weight: Meta | None, *attributes: Any
) -> Meta:
    if pos_weight is not None:
        require_broadcast(pos_weight, "pos_weight", x.shape)
    return bce_loss_infer_meta(x, label)


def sigmoid_cross_entropy_rule(
    x: Meta, label: Meta, pos_weight: Meta | None, normalize: bool, ignore_index: int
) -> Rule:
    term = range(x.ndim)
    weights = () if pos_weight is None else term[x.ndim - pos_weight.ndim :]
    return Rule([term, term, weights], [term], whole=term if normalize else ())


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


def sigmoid_cross_entropy_with_logits_reference(x: Array, label: Array, *arguments: Any) -> Array:
    pos_weight, normalize, ignore_index = arguments

    def loss(x: float, y: float, weight: float | None) -> float:
        weight = 1 if weight is None else weight
        return 0 if y == ignore_index else (1 - y) * x + weight * math.log(1 + math.exp(-x))

    count = max(sum(y != ignore_index for y in label.flat), 1) if normalize else 1
    return mapped(loss, x, label, pos_weight) / count


def nll_loss_raw_infer_meta(
    input: Meta, label: Meta, weight: Meta | None, ignore_index: int, reduction: str
) -> tuple[Meta, Meta]:
    require_choice(reduction, "reduction", "none", "sum", "mean")
    require_float(input)
    require_ndim(input, "input", 2)
    require_integer(label, "label")
    require_shape(label, "label", input.shape[:1] + input.shape[2:])
    require_shape(weight, "weight", input.shape[1:2])
    # The weights of a large batch add up to more than float16 holds.
    total = Meta((), dtypes.float32 if input.dtype == np.float16 else input.dtype)
    return Meta(label.shape if reduction == "none" else (), input.dtype), total


def _nll_terms(input: Meta, reduction: str) -> tuple[list[Term], Term]:
    samples = (0, *range(2, input.ndim))
    return [tuple(range(input.ndim)), samples, (1,)], samples if reduction == "none" else ()


def nll_loss_rule(
    input: Meta, label: Meta, weight: Meta | None, ignore_index: int, reduction: str
) -> Rule:
    """The classes split too: a rank counts the labels that fall among its own."""
    inputs, out = _nll_terms(input, reduction)
    if reduction == "mean":
        return Rule(inputs, [out, ()], whole=inputs[0])
    return Rule(inputs, [out, ()], sum=inputs[0])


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


def nll_loss_reference(input: Array, label: Array, weight: Any, ignored: int, how: str) -> Any:
    weights = mapped(lambda c: 0 if c == ignored else 1 if weight is None else weight[c], label)
    terms = table(label.shape, lambda i: weights[i] and -weights[i] * input[i[0], label[i], *i[1:]])
    if how == "none":
        return terms, 0
    return terms.sum() / ((weights.sum() or 1) if how == "mean" else 1), weights.sum()


def nll_loss_grad_rule(
    input: Meta,
    label: Meta,
    weight: Meta | None,
    total_weight: Meta,
    out_grad: Meta,
    ignore_index: int,
    reduction: str,
) -> Rule:
    inputs, out = _nll_terms(input, reduction)
    return Rule([*inputs, (), out], [inputs[0]])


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


def label_smooth_infer_meta(label: Meta, prior_dist: Meta | None, epsilon: float) -> Meta:
    require_float(label)
    require_ndim(label, "label", 1)
    if prior_dist is not None:
        shape = (1,) * (prior_dist.ndim - 1) + label.shape[-1:]
        require_shape(prior_dist, "prior_dist", shape)
    return label


def label_smooth_rule(label: Meta, prior_dist: Meta | None, epsilon: float) -> Rule:
    term = range(label.ndim)
    prior = () if prior_dist is None else (*[None] * (prior_dist.ndim - 1), term[-1])
    return Rule([term, prior], [term], linear=[] if prior_dist is None else [(0, 1)])


def label_smooth(
    label: Array, prior_dist: Array | None, epsilon: float, *, shard: ShardInfo
) -> Array:
    if prior_dist is None:
        return (1 - epsilon) * label + epsilon / max(shard.inputs[0].global_shape[-1], 1)
    return (1 - epsilon) * label + epsilon * prior_dist.reshape(-1).astype(label.dtype)


def label_smooth_reference(label: Array, prior_dist: Array | None, epsilon: float) -> Array:
    prior = 1 / label.shape[-1] if prior_dist is None else prior_dist.ravel()
    return label + epsilon * (prior - label)
