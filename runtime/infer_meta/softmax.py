"""Shapes of softmax and of the cross entropy that is fused with it."""

from __future__ import annotations

from .. import dtypes
from ..axes import normalize_axis, reduced_shape
from ..meta import Meta
from .elementwise import require_float, require_integer

__all__ = ["cross_entropy_with_softmax_infer_meta", "label_mask_infer_meta", "softmax_infer_meta"]


def softmax_infer_meta(x: Meta, axis: int) -> Meta:
    require_float(x)
    normalize_axis(axis, x.ndim)
    return x


def _per_sample(scores: Meta, axis: int) -> Meta:
    if not scores.ndim:
        raise ValueError("the input is 0-D, and needs a dim for the classes")
    dim = normalize_axis(axis, scores.ndim)
    return Meta(reduced_shape(scores.shape, (dim,), keepdim=True), scores.dtype)


def label_mask_infer_meta(label: Meta, scores: Meta, ignore_index: int, axis: int) -> Meta:
    require_integer(label, "label")
    shape = _per_sample(scores, axis).shape
    if label.shape != shape:
        raise ValueError(
            f"hard labels for an input of shape {list(scores.shape)} must have the shape "
            f"{list(shape)}, not {list(label.shape)}"
        )
    return Meta(scores.shape, dtypes.bool_)


def cross_entropy_with_softmax_infer_meta(
    scores: Meta,
    label: Meta,
    soft_label: bool,
    use_softmax: bool,
    numeric_stable_mode: bool,
    ignore_index: int,
    axis: int,
) -> tuple[Meta, Meta]:
    require_float(scores)
    if not soft_label:
        label_mask_infer_meta(label, scores, ignore_index, axis)
    elif label.shape != scores.shape:
        raise ValueError(
            f"soft labels must have the input's shape {list(scores.shape)}, not {list(label.shape)}"
        )
    else:
        require_float(label)
    return scores, _per_sample(scores, axis)
