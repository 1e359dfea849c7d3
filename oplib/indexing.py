"""Ops that read at the positions that a tensor holds.

The `masked_` rules also split an indexed dim, which takes a kernel that masks.
"""

from __future__ import annotations

import numpy as np

from gradsmith.runtime import UNKNOWN, Array, Block, Meta, Rule, ShardInfo, Term, dtypes, moves_data

from ._axes import broadcast_shapes, normalize_axis, with_size
from ._checks import require_integer, require_ndim, require_real, require_shape
from ._masking import masked, masked_adjoint, only, part_of, served
from ._naive import along, at, put, summed, table
from ._positions import add_at, along_axis, as_table, checked, rows_of_coordinates, sum_to
from ._terms import adjoint, dims_except, gather_nd_terms, gather_terms


def gather_infer_meta(x: Meta, index: Meta, axis: int) -> Meta:
    require_ndim(x, "x", 1)
    require_integer(index, "index")
    if index.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"index must have shape [], [n] or [n, 1], not {list(index.shape)}; "
            "flatten it, or use gather_nd"
        )
    return Meta(with_size(x.shape, normalize_axis(axis, x.ndim), *index.shape[:1]), x.dtype)


def gather_rule(x: Meta, index: Meta, axis: int) -> Rule:
    inputs, out = gather_terms(x, index, axis)
    return Rule(inputs, [out])


def masked_gather_rule(x: Meta, index: Meta, axis: int) -> Rule:
    return masked(gather_rule(x, index, axis), x)


@moves_data
def gather(x: Array, index: Array, axis: int, *, shard: ShardInfo | None = None) -> Array:
    if index.ndim == 2:
        index = index[:, 0]
    if block := part_of(shard):
        [index], inside = served(block, {axis % x.ndim: index})
        return only(np.asarray(x.take(index, axis)), inside, x.ndim - 1 - axis % x.ndim)
    if index.dtype.kind == "u" or not x.size:  # `take` would wrap the first and skip the second
        index = checked(index, x.shape[axis], axis)
    return x.take(index, axis)


index_select_infer_meta = gather_infer_meta
index_select = gather


def gather_reference(x: Array, index: Array, axis: int) -> Array:
    out = along(lambda lane: [lane[k] for k in index.flat], x, axis)
    return out if index.ndim else out.squeeze(axis)


index_select_reference = gather_reference


def gather_grad_rule(x: Meta, index: Meta, out_grad: Meta, axis: int) -> Rule:
    return adjoint(*gather_terms(x, index, axis))


def masked_gather_grad_rule(x: Meta, index: Meta, out_grad: Meta, axis: int) -> Rule:
    return masked_adjoint(gather_grad_rule(x, index, out_grad, axis), x)


def gather_grad(
    x: Array, index: Array, out_grad: Array, axis: int, *, shard: ShardInfo | None = None
) -> Array:
    axis %= x.ndim
    if block := part_of(shard):
        [index], inside = served(block, {axis: index.reshape(index.shape[:1])})
        out_grad = only(out_grad, inside, x.ndim - 1 - axis)
    rows = checked(index, x.shape[axis], axis)
    return add_at(np.zeros(x.shape, out_grad.dtype), rows, out_grad, axis)


def gather_nd_infer_meta(x: Meta, index: Meta) -> Meta:
    require_integer(index, "index")
    require_ndim(index, "index", 1)
    *batch, depth = index.shape
    if depth > x.ndim:
        raise IndexError(f"index has {depth} coordinates in its last dim, but x has {x.ndim} dims")
    return Meta((*batch, *x.shape[depth:]), x.dtype)


def gather_nd_infer_spmd(x: Meta, index: Meta) -> Rule:
    inputs, out = gather_nd_terms(x, index)
    return Rule(inputs, [out])


def masked_gather_nd_rule(x: Meta, index: Meta) -> Rule:
    return masked(gather_nd_infer_spmd(x, index), x)


def _served_coordinates(block: Block, index: Array) -> tuple[Array, Array]:
    columns, inside = served(block, dict(enumerate(np.moveaxis(index, -1, 0))))
    return np.stack(columns, -1) if columns else index, inside


@moves_data
def gather_nd(x: Array, index: Array, *, shard: ShardInfo | None = None) -> Array:
    if block := part_of(shard):
        index, inside = _served_coordinates(block, index)
        return only(np.asarray(gather_nd(x, index)), inside, x.ndim - index.shape[-1])
    rows, depth = rows_of_coordinates(x.shape, index)
    return as_table(x, depth).take(rows, 0)


def gather_nd_reference(x: Array, index: Array) -> Array:
    shape, cut = index.shape[:-1] + x.shape[index.shape[-1] :], index.ndim - 1
    return table(shape, lambda i: x[*index[i[:cut]], *i[cut:]])


def gather_nd_grad_rule(x: Meta, index: Meta, out_grad: Meta) -> Rule:
    return adjoint(*gather_nd_terms(x, index))


def masked_gather_nd_grad_rule(x: Meta, index: Meta, out_grad: Meta) -> Rule:
    return masked_adjoint(gather_nd_grad_rule(x, index, out_grad), x)


def gather_nd_grad(
    x: Array, index: Array, out_grad: Array, *, shard: ShardInfo | None = None
) -> Array:
    if block := part_of(shard):
        index, inside = _served_coordinates(block, index)
        out_grad = only(out_grad, inside, x.ndim - index.shape[-1])
    rows, depth = rows_of_coordinates(x.shape, index)
    x_grad = np.zeros(x.shape, out_grad.dtype)
    add_at(as_table(x_grad, depth), rows, out_grad)
    return x_grad


def take_along_axis_infer_meta(arr: Meta, indices: Meta, axis: int) -> Meta:
    require_integer(indices, "indices")
    require_ndim(indices, "indices", arr.ndim, arr.ndim)
    dim = normalize_axis(axis, arr.ndim)
    lanes = with_size(arr.shape, dim, 1) if arr.ndim else ()
    return Meta(broadcast_shapes(lanes, indices.shape), arr.dtype)


def _along_axis_terms(arr: Meta, indices: Meta, axis: int) -> tuple[list[Term], Term]:
    # A dim in which `arr` is broadcast gets no factor, so that its gradient is a sum there.
    broadcast = [dim for dim, size in enumerate(arr.shape) if size == 1 != indices.shape[dim]]
    out = dims_except(arr.ndim)
    return [dims_except(arr.ndim, axis, *broadcast), out], out


def take_along_axis_rule(arr: Meta, indices: Meta, axis: int) -> Rule:
    inputs, out = _along_axis_terms(arr, indices, axis)
    return Rule(inputs, [out])


def masked_along_axis_rule(arr: Meta, indices: Meta, axis: int = 1) -> Rule:
    return masked(take_along_axis_rule(arr, indices, axis), arr)


@moves_data
def take_along_axis(
    arr: Array, indices: Array, axis: int, *, shard: ShardInfo | None = None
) -> Array:
    if block := part_of(shard):
        [indices], inside = served(block, {axis % arr.ndim: indices})
        return only(take_along_axis(arr, indices, axis), inside)
    return arr.take(along_axis(arr.shape, indices, axis))


def take_along_axis_grad_rule(arr: Meta, indices: Meta, out_grad: Meta, axis: int) -> Rule:
    return adjoint(*_along_axis_terms(arr, indices, axis))


def masked_along_axis_grad_rule(arr: Meta, indices: Meta, out_grad: Meta, axis: int) -> Rule:
    return masked_adjoint(take_along_axis_grad_rule(arr, indices, out_grad, axis), arr)


def take_along_axis_grad(
    arr: Array, indices: Array, out_grad: Array, axis: int, *, shard: ShardInfo | None = None
) -> Array:
    if block := part_of(shard):
        [indices], inside = served(block, {axis % arr.ndim: indices})
        out_grad = only(out_grad, inside)
    arr_grad = np.zeros(arr.shape, out_grad.dtype)
    add_at(arr_grad.reshape(-1), along_axis(arr.shape, indices, axis), out_grad)
    return arr_grad


def index_sample_infer_meta(x: Meta, index: Meta) -> Meta:
    require_ndim(x, "x", 2, 2)
    return take_along_axis_infer_meta(x, index, 1)


@moves_data
def index_sample(x: Array, index: Array, *, shard: ShardInfo | None = None) -> Array:
    return take_along_axis(x, index, 1, shard=shard)


def take_along_axis_reference(arr: Array, indices: Array, axis: int = 1) -> Array:
    shape = np.broadcast_shapes(put(arr.shape, axis, 1), indices.shape)
    return table(shape, lambda i: at(arr, put(i, axis, at(indices, i))))


index_sample_reference = take_along_axis_reference


def masked_select_infer_meta(x: Meta, mask: Meta) -> Meta:
    if mask.dtype != dtypes.bool_:
        raise TypeError(f"mask must be bool, not {mask.dtype}; compare it with 0 first")
    broadcast_shapes(x.shape, mask.shape)
    return Meta((UNKNOWN,), x.dtype)


@moves_data
def masked_select(x: Array, mask: Array) -> Array:
    if x.shape != mask.shape:
        x, mask = np.broadcast_arrays(x, mask)
    return x[mask]


def masked_select_reference(x: Array, mask: Array) -> Array:
    return np.array([value for value, chosen in np.broadcast(x, mask) if chosen])


def masked_select_grad(x: Array, mask: Array, out_grad: Array) -> Array:
    spread = np.zeros(np.broadcast_shapes(x.shape, mask.shape), out_grad.dtype)
    spread[np.broadcast_to(mask, spread.shape)] = out_grad
    return sum_to(spread, x.shape)


def non_zero_infer_meta(condition: Meta) -> Meta:
    return Meta((UNKNOWN, condition.ndim), dtypes.int64)


@moves_data
def nonzero(condition: Array) -> Array:
    return np.ascontiguousarray(np.argwhere(condition), np.int64)


def nonzero_reference(condition: Array) -> Array:
    found = [i for i, value in np.ndenumerate(condition) if value]
    return np.reshape(found, (len(found), condition.ndim))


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


def bincount(x: Array, weights: Array | None, minlength: int) -> Array:
    if x.size and (low := x.min()) < 0:
        raise ValueError(f"x holds {low}, but bins are numbered from 0")
    bins = x.astype(np.intp, copy=False)
    if weights is None:
        return np.bincount(bins, None, minlength).astype(np.int64, copy=False)
    sums = np.bincount(bins, weights.astype(np.float64, copy=False), minlength)
    return sums.astype(
        weights.dtype if dtypes.is_inexact(weights.dtype) else np.float64, copy=False
    )


def bincount_reference(x: Array, weights: Array | None, minlength: int) -> Array:
    terms = (([bin], 1 if weights is None else weights[k]) for k, bin in enumerate(x))
    return summed([max([minlength, *x + 1])], terms)
