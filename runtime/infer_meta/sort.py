"""Shapes and dtypes of ops that order elements along a dim."""

from __future__ import annotations

import numpy as np

from .. import dtypes
from ..axes import normalize_axis, reduced_shape
from ..meta import Meta
from ._checks import require_ndim, require_shape, with_size
from .elementwise import require_real

__all__ = [
    "argsort_infer_meta",
    "kthvalue_infer_meta",
    "searchsorted_infer_meta",
    "top_k_infer_meta",
]


def _ranked_dim(x: Meta, axis: int, k: int, lowest: int) -> int:
    require_real(x)
    dim = normalize_axis(axis, x.ndim)
    size = x.shape[dim] if x.ndim else 1
    if not isinstance(k, int):
        raise TypeError(f"k must be an integer, not {k!r}")
    if not lowest <= k <= size:
        raise ValueError(f"k must be from {lowest} to the size of dim {dim}, {size}, not {k}")
    return dim


def argsort_infer_meta(x: Meta, axis: int, descending: bool, stable: bool) -> tuple[Meta, Meta]:
    require_real(x)
    normalize_axis(axis, x.ndim)
    return x, Meta(x.shape, dtypes.int64)


def top_k_infer_meta(x: Meta, k: int, axis: int, largest: bool, sorted: bool) -> tuple[Meta, Meta]:
    dim = _ranked_dim(x, axis, k, 0 if x.ndim else 1)
    shape = with_size(x.shape, dim, k) if x.ndim else ()
    return Meta(shape, x.dtype), Meta(shape, dtypes.int64)


def kthvalue_infer_meta(x: Meta, k: int, axis: int, keepdim: bool) -> tuple[Meta, Meta]:
    shape = reduced_shape(x.shape, [_ranked_dim(x, axis, k, 1)], keepdim)
    return Meta(shape, x.dtype), Meta(shape, dtypes.int64)


def searchsorted_infer_meta(
    sorted_sequence: Meta, values: Meta, out_int32: bool, right: bool
) -> Meta:
    require_real(sorted_sequence, values)
    require_ndim(sorted_sequence, "sorted_sequence", 1)
    if sorted_sequence.ndim > 1:
        require_ndim(values, "values", sorted_sequence.ndim, sorted_sequence.ndim)
        require_shape(values, "values", sorted_sequence.shape[:-1] + values.shape[-1:])
    return Meta(values.shape, np.dtype("int32") if out_int32 else dtypes.int64)
