"""Losses that keep scores or distances apart by a margin."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import gradsmith.generated as ops
from gradsmith.generated.python_nn_functional import pairwise_distance
from gradsmith.oplib.common import common_shape, expected_shape
from gradsmith.runtime import Tensor, in_float32

from ._losses import _reduced


def _by_sign(label: Tensor, alike: Tensor, unlike: Tensor) -> Tensor:
    return ops.zero_unless(alike, label == 1) + ops.zero_unless(ops.relu(unlike), label == -1)


@in_float32
def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """How far input falls short of being ahead of other (label 1) or behind it (-1)."""
    return _reduced(ops.relu(margin - label * (input - other)), reduction)


@in_float32
def hinge_embedding_loss(
    input: Tensor,
    label: Tensor,
    margin: float = 1.0,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """A distance where the label is 1, and what it lacks of the margin where it is -1."""
    return _reduced(_by_sign(label, input, margin - input), reduction)


@in_float32
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """1 - cosine where the label is 1, and its excess over the margin where it is -1."""
    common_shape("input1 and input2", [input1.shape, input2.shape])
    expected_shape("label", label.shape, [-1])
    first, second = (ops.sqrt(ops.sum(x * x, -1) + 1e-11) for x in (input1, input2))
    cosine = ops.sum(input1 * input2, -1) / (first * second)
    return _reduced(_by_sign(label, 1 - cosine, cosine - margin), reduction)


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """How far the negative falls short of being a margin further away than the positive."""
    distance = distance_function or pairwise_distance
    far = distance(input, negative)
    far = ops.minimum(far, distance(positive, negative)) if swap else far
    return _reduced(ops.relu(distance(input, positive) - far + margin), reduction)


@in_float32
def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """`triplet_margin_with_distance_loss` under the p-norm."""
    options = partial(pairwise_distance, p=p, epsilon=epsilon), margin, swap, reduction
    return triplet_margin_with_distance_loss(input, positive, negative, *options)


@in_float32
def soft_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", *, name: str | None = None
) -> Tensor:
    """log(1 + exp(-label * input)), for labels of 1 and -1."""
    common_shape("input and label", [input.shape, label.shape])
    return _reduced(-ops.logsigmoid(ops.cast(label, input.dtype) * input), reduction)


@in_float32
def multi_label_soft_margin_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """The mean over the classes of each logit's binary cross entropy."""
    loss = ops.sigmoid_cross_entropy_with_logits(input, ops.cast(label, input.dtype), None)
    return _reduced(ops.mean(loss if weight is None else loss * weight, -1), reduction)


@in_float32
def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """How far the other classes come within a margin of the label's score."""
    rows, _ = expected_shape("input", input.shape, [-1, -1])
    own = ops.label_mask(ops.reshape(label, [rows, 1]), input)
    gaps = ops.relu(margin - ops.sum(ops.zero_unless(input, own), 1, None, True) + input)
    loss = ops.mean(ops.zero_unless(gaps**p, ~own), 1)
    return _reduced(loss if weight is None else loss * weight.flatten()[label.flatten()], reduction)


@in_float32
def multi_label_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", *, name: str | None = None
) -> Tensor:
    """`multi_margin_loss` for the classes that each row of label lists before its first -1."""
    _, classes = expected_shape("input", input.shape, [-1, -1])
    common_shape("input and label", [input.shape, label.shape])
    listed = ops.cumsum(ops.cast(label == -1, "int64"), 1) == 0
    ids = ops.where(listed, label, -100)[..., None]
    own = ops.label_mask(ids, ops.expand(input[:, None], [-1, classes, -1]))
    scores = ops.take_along_axis(input, ops.zero_unless(label, listed), 1)
    gaps = ops.relu(1 - scores[..., None] + input[:, None])
    counted = listed[..., None] & ~ops.any(own, 1, True)
    return _reduced(ops.sum(ops.zero_unless(gaps, counted), [1, 2]) / classes, reduction)


@in_float32
def npair_loss(
    anchor: Tensor,
    positive: Tensor,
    labels: Tensor,
    l2_reg: float = 0.002,
    *,
    name: str | None = None,
) -> Tensor:
    """The cross entropy of the anchors' products with the positives, plus a penalty on size."""
    alike = ops.cast(labels.reshape([-1, 1]) == labels.reshape([1, -1]), anchor.dtype)
    logs = ops.log_softmax(ops.matmul(anchor, positive, False, True), -1)
    entropy = -ops.mean(ops.sum(alike * logs, 1) / ops.sum(alike, 1))
    return entropy + ops.mean(ops.sum(anchor * anchor + positive * positive, 1)) * (l2_reg / 4)


def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: Any = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
    *,
    name: str | None = None,
) -> Any:
    """The ArcFace loss of cosines. To split the classes over ranks, shard the logits."""
    if group not in (None, False):
        raise ValueError("margin_cross_entropy takes no group; shard the logits instead")
    softmax, loss = ops.margin_cross_entropy(
        logits, label, margin1=margin1, margin2=margin2, margin3=margin3, scale=scale
    )
    loss = _reduced(loss, reduction or "none")
    return (loss, softmax) if return_softmax else loss
