"""Shapes of table look-ups."""

from __future__ import annotations

from .. import dtypes
from ..meta import Meta
from .elementwise import require_integer, require_numbers

__all__ = ["embedding_infer_meta", "one_hot_infer_meta"]


def embedding_infer_meta(x: Meta, weight: Meta, padding_idx: int) -> Meta:
    require_integer(x, "x")
    require_numbers(weight)
    if weight.ndim != 2:
        raise ValueError(f"weight must be a table of 2 dims, not {list(weight.shape)}")
    if not -1 <= padding_idx < weight.shape[0]:
        raise ValueError(
            f"padding_idx {padding_idx} is not one of the {weight.shape[0]} rows; -1 means none"
        )
    return Meta((*x.shape, weight.shape[1]), weight.dtype)


def one_hot_infer_meta(x: Meta, num_classes: int) -> Meta:
    require_integer(x, "x")
    if not isinstance(num_classes, int) or num_classes < 1:
        raise ValueError(f"num_classes is {num_classes}, and must be a positive integer")
    return Meta((*x.shape, num_classes), dtypes.float32)
