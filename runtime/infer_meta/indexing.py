"""Shapes and dtypes of ops that read or write at the positions that a tensor holds."""

from __future__ import annotations

import numpy as np

from .. import dtypes
from ..axes import broadcast_shapes, normalize_axis
from ..meta import UNKNOWN, Dims, Meta
from ._checks import require_broadcast, require_choice, require_ndim, require_shape, with_size
from .elementwise import require_integer, require_real

__all__ = [
    "bincount_infer_meta",
    "gather_infer_meta",
    "gather_nd_infer_meta",
    "index_add_infer_meta",
    "index_put_infer_meta",
    "index_sample_infer_meta",
    "index_select_infer_meta",
    "masked_select_infer_meta",
    "non_zero_infer_meta",
    "put_along_axis_infer_meta",
    "scatter_grad_infer_meta",
    "scatter_infer_meta",
    "scatter_nd_add_infer_meta",
    "take_along_axis_infer_meta",
]


def gather_infer_meta(x: Meta, index: Meta, axis: int) -> Meta:
    require_ndim(x, "x", 1)
    require_integer(index, "index")
    if index.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"index must have shape [], [n] or [n, 1], not {list(index.shape)}; "
            "flatten it, or use gather_nd"
        )
    return Meta(with_size(x.shape, normalize_axis(axis, x.ndim), *index.shape[:1]), x.dtype)


index_select_infer_meta = gather_infer_meta


def gather_nd_infer_meta(x: Meta, index: Meta) -> Meta:
    require_integer(index, "index")
    require_ndim(index, "index", 1)
    *batch, depth = index.shape
    if depth > x.ndim:
        raise IndexError(f"index has {depth} coordinates in its last dim, but x has {x.ndim} dims")
    return Meta((*batch, *x.shape[depth:]), x.dtype)


def take_along_axis_infer_meta(arr: Meta, indices: Meta, axis: int) -> Meta:
    require_integer(indices, "indices")
    require_ndim(indices, "indices", arr.ndim, arr.ndim)
    dim = normalize_axis(axis, arr.ndim)
    lanes = with_size(arr.shape, dim, 1) if arr.ndim else ()
    return Meta(broadcast_shapes(lanes, indices.shape), arr.dtype)


def index_sample_infer_meta(x: Meta, index: Meta) -> Meta:
    require_ndim(x, "x", 2, 2)
    return take_along_axis_infer_meta(x, index, 1)


def masked_select_infer_meta(x: Meta, mask: Meta) -> Meta:
    if mask.dtype != dtypes.bool_:
        raise TypeError(f"mask must be bool, not {mask.dtype}; compare it with 0 first")
    broadcast_shapes(x.shape, mask.shape)
    return Meta((UNKNOWN,), x.dtype)


def non_zero_infer_meta(condition: Meta) -> Meta:
    return Meta((UNKNOWN, condition.ndim), dtypes.int64)


def bincount_infer_meta(x: Meta, weights: Meta | None, minlength: int) -> Meta:
    require_integer(x, "x")
    require_ndim(x, "x", 1, 1)
    require_shape(weights, "weights", x.shape)
    if not isinstance(minlength, int) or minlength < 0:
        raise ValueError(f"minlength must be an integer of at least 0, not {minlength!r}")
    if weights is None:
        return Meta((UNKNOWN,), dtypes.int64)
    require_real(weights)
    return Meta((UNKNOWN,), weights.dtype if dtypes.is_inexact(weights.dtype) else dtypes.float64)


def index_add_infer_meta(x: Meta, index: Meta, add_value: Meta, axis: int) -> Meta:
    require_shape(add_value, "add_value", gather_infer_meta(x, index, axis).shape)
    return x


def scatter_infer_meta(x: Meta, index: Meta, updates: Meta, overwrite: bool) -> Meta:
    require_shape(updates, "updates", gather_infer_meta(x, index, 0).shape)
    return x


def scatter_grad_infer_meta(
    index: Meta, updates: Meta, out_grad: Meta, overwrite: bool
) -> tuple[Meta, Meta]:
    return out_grad, Meta(updates.shape, out_grad.dtype)


def scatter_nd_add_infer_meta(x: Meta, index: Meta, updates: Meta) -> Meta:
    require_shape(updates, "updates", gather_nd_infer_meta(x, index).shape)
    return x


def _selected_shape(x: Meta, indices: list[Meta]) -> Dims:
    """The shape of `x[indices]`. How many elements a mask picks is unknown."""
    depth, shapes = 0, []
    for index in indices:
        if index.dtype != dtypes.bool_:
            require_integer(index, "an index that is not a bool mask")
            shapes.append(index.shape)
            depth += 1
            continue
        if index.shape != x.shape[depth : depth + index.ndim]:
            raise IndexError(
                f"a mask of shape {list(index.shape)} does not match the dims of x from {depth} "
                f"on, which are {list(x.shape[depth:])}"
            )
        depth += index.ndim
    if depth > x.ndim:
        raise IndexError(f"the indices cover {depth} dims, but x has only {x.ndim}")
    try:
        picked = np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise IndexError(f"indices of shapes {listed} do not broadcast together") from None
    if len(shapes) < len(indices) and picked[-1:] in ((), (1,)):
        picked = (*picked[:-1], UNKNOWN)
    return (*picked, *x.shape[depth:])


def index_put_infer_meta(x: Meta, indices: list[Meta], value: Meta, accumulate: bool) -> Meta:
    selected = _selected_shape(x, indices)
    # As in NumPy, the value may have extra leading dims of size 1.
    require_broadcast(value, "value", (1,) * (value.ndim - len(selected)) + selected)
    return x


def put_along_axis_infer_meta(
    arr: Meta, indices: Meta, values: Meta, axis: int, reduce: str, include_self: bool
) -> Meta:
    require_choice(reduce, "reduce", "assign", "add", "mul", "multiply", "mean", "amax", "amin")
    if reduce in ("amax", "amin"):
        require_real(arr)
    selected = take_along_axis_infer_meta(arr, indices, axis).shape
    if arr.ndim:
        require_broadcast(indices, "indices", with_size(arr.shape, axis % arr.ndim, UNKNOWN))
    require_broadcast(values, "values", selected)
    return arr
