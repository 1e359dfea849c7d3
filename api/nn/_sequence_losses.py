"""Losses over alignments of sequences, and over a large vocabulary."""

from __future__ import annotations

from collections.abc import Sequence

import gradsmith.generated as ops
from gradsmith.oplib.common import expected_shape
from gradsmith.runtime import Tensor

from ._losses import _reduced


def _with_gradient_times(x: Tensor, factor: Tensor) -> Tensor:
    fixed = x.detach()
    return ops.where(ops.isfinite(fixed), fixed + (x - fixed) * ops.cast(factor, x.dtype), fixed)


def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The CTC loss of logits of [frames, batch, classes]. A mean is of each loss per label."""
    loss = ops.squeeze(ops.warpctc(log_probs, labels, input_lengths, label_lengths, blank), 1)
    if norm_by_times:
        loss = _with_gradient_times(loss, 1 / ops.cast(ops.maximum(input_lengths, 1), loss.dtype))
    if zero_infinity:
        loss = ops.zero_unless(loss, ~ops.isinf(loss))
    if reduction == "mean":
        loss = loss / ops.cast(ops.maximum(label_lengths, 1), loss.dtype)
    return _reduced(loss, reduction)


def rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
    *,
    name: str | None = None,
) -> Tensor:
    """The transducer loss of log probabilities. FastEmit enlarges the gradient of the labels."""
    if fastemit_lambda:
        is_label = ops.cast(ops.positions(input, -1) != blank, "float64")
        input = _with_gradient_times(input, 1 + fastemit_lambda * is_label)
    return _reduced(ops.warprnnt(input, label, input_lengths, label_lengths, blank), reduction)


def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int],
    head_bias: Tensor | None = None,
    *,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Each label's log probability, and the loss. Rare classes lie in clusters behind the head."""
    expected_shape("label", label.shape, input.shape[:-1])
    rows, ids = ops.reshape(input, [-1, input.shape[-1]]), ops.reshape(label, [-1])
    if ops.any((ids < 0) | (ids >= cutoffs[-1])):
        raise IndexError(f"label holds a class that is out of range for {cutoffs[-1]} classes")
    head = rows @ head_weight if head_bias is None else rows @ head_weight + head_bias
    entry, out = ids, ops.zeros_like(ids, head.dtype)
    for cluster, (narrow, widen) in enumerate(tail_weights[: len(cutoffs) - 1]):
        is_member = (ids >= cutoffs[cluster]) & (ids < cutoffs[cluster + 1])
        entry = ops.where(is_member, cutoffs[0] + cluster, entry)
        at = ops.nonzero(is_member)[:, 0]
        if at.size:
            within = _log_share(rows[at] @ narrow @ widen, ids[at] - cutoffs[cluster])
            out = ops.index_add(out, at, within, 0)
    out = ops.reshape(out + _log_share(head, entry), label.shape)
    return out, -ops.mean(out)


def _log_share(logits: Tensor, label: Tensor) -> Tensor:
    return -ops.cross_entropy_with_softmax(logits, label[:, None])[1][:, 0]
