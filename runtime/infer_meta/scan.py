"""Shapes and dtypes of running sums, products and extremes."""

from __future__ import annotations

from typing import Any

from .. import dtypes
from ..axes import normalize_axis
from ..meta import DType, Meta
from ._checks import require_shape
from .elementwise import require_float, require_real

__all__ = [
    "cum_infer_meta",
    "cum_scalar_axis_infer_meta",
    "cum_with_indices_infer_meta",
    "linear_scan_infer_meta",
]


def cum_scalar_axis_infer_meta(x: Meta, axis: int, flatten: bool, *attributes: Any) -> Meta:
    """Bools are counted in int64. Any other dtype stays."""
    if not flatten:
        normalize_axis(axis, x.ndim)
    dtype = dtypes.int64 if x.dtype == dtypes.bool_ else x.dtype
    return Meta((x.size,) if flatten else x.shape, dtype)


def cum_infer_meta(x: Meta, axis: int, flatten: bool, *attributes: Any) -> Meta:
    require_float(x)
    return cum_scalar_axis_infer_meta(x, axis, flatten)


def cum_with_indices_infer_meta(x: Meta, axis: int, dtype: DType | None) -> tuple[Meta, Meta]:
    require_real(x)
    normalize_axis(axis, x.ndim)
    if dtype is None or dtype.name not in ("int32", "int64"):
        raise TypeError(f"the dtype of the indices must be int32 or int64, not {dtype}")
    return x, Meta(x.shape, dtype)


def linear_scan_infer_meta(factor: Meta, term: Meta, axis: int, reverse: bool) -> Meta:
    require_shape(term, "term", factor.shape)
    normalize_axis(axis, factor.ndim)
    return Meta(factor.shape, dtypes.promote(factor.dtype, term.dtype))
