"""Shapes and dtypes of losses.

A prediction and its label must have one shape: broadcasting [n, 1] against [n] is a silent fault.
"""

from __future__ import annotations

from typing import Any

from ..dtypes import promote
from ..meta import Meta
from ._checks import require_broadcast, require_choice, require_ndim, require_shape
from .elementwise import require_float, require_integer

__all__ = [
    "bce_loss_infer_meta",
    "huber_loss_infer_meta",
    "kl_div_infer_meta",
    "label_smooth_infer_meta",
    "nll_loss_raw_infer_meta",
    "sigmoid_cross_entropy_with_logits_infer_meta",
]


def bce_loss_infer_meta(input: Meta, label: Meta) -> Meta:
    require_shape(label, "label", input.shape)
    out = Meta(input.shape, promote(input.dtype, label.dtype))
    require_float(out)
    return out


def huber_loss_infer_meta(input: Meta, label: Meta, delta: float) -> tuple[Meta, Meta]:
    if not delta >= 0:
        raise ValueError(f"delta must be at least 0, not {delta}")
    out = bce_loss_infer_meta(input, label)
    return out, out


def kl_div_infer_meta(x: Meta, label: Meta, reduction: str, log_target: bool) -> Meta:
    require_choice(reduction, "reduction", "none", "sum", "mean", "batchmean")
    out = bce_loss_infer_meta(x, label)
    return out if reduction == "none" else Meta((), out.dtype)


def sigmoid_cross_entropy_with_logits_infer_meta(
    x: Meta, label: Meta, pos_weight: Meta | None, *attributes: Any
) -> Meta:
    if pos_weight is not None:
        require_broadcast(pos_weight, "pos_weight", x.shape)
    return bce_loss_infer_meta(x, label)


def nll_loss_raw_infer_meta(
    input: Meta, label: Meta, weight: Meta | None, ignore_index: int, reduction: str
) -> tuple[Meta, Meta]:
    require_choice(reduction, "reduction", "none", "sum", "mean")
    require_float(input)
    require_ndim(input, "input", 2)
    require_integer(label, "label")
    require_shape(label, "label", input.shape[:1] + input.shape[2:])
    require_shape(weight, "weight", input.shape[1:2])
    return Meta(label.shape if reduction == "none" else (), input.dtype), Meta((), input.dtype)


def label_smooth_infer_meta(label: Meta, prior_dist: Meta | None, epsilon: float) -> Meta:
    require_float(label)
    require_ndim(label, "label", 1)
    if prior_dist is not None:
        shape = (1,) * (prior_dist.ndim - 1) + label.shape[-1:]
        require_shape(prior_dist, "prior_dist", shape)
    return label
