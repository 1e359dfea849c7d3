"""Ops that write at the positions that a tensor holds. Of two assignments the later wins."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gradsmith.runtime import (
    UNKNOWN,
    Array,
    Dims,
    Each,
    Meta,
    Rule,
    Term,
    changes_a_copy,
    copy_to_change,
    dtypes,
    moves_data,
)

from ._axes import with_size
from ._checks import require_broadcast, require_choice, require_integer, require_real, require_shape
from ._naive import at, put, table
from ._positions import add_at, along_axis, as_table, checked, rows_of, rows_of_coordinates, sum_to
from ._terms import dims_except, gather_nd_terms, gather_terms
from .indexing import gather_infer_meta, gather_nd_infer_meta, take_along_axis_infer_meta

_COMBINE: dict[str, np.ufunc] = {
    "add": np.add,
    "mean": np.add,
    "mul": np.multiply,
    "multiply": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}


def index_add_infer_meta(x: Meta, index: Meta, add_value: Meta, axis: int) -> Meta:
    require_shape(add_value, "add_value", gather_infer_meta(x, index, axis).shape)
    return x


def _writing(x: Term, index: Term, values: Term) -> Rule:
    """Only the dims that the values share with `x` split: each rank does all the writes."""
    shared = [factor if factor in x else None for factor in values]
    return Rule([x, [None] * len(index), shared], [x])


def _adding(pairs: Iterable[tuple[int, int]]) -> list[str]:
    """Additions split along these dims of the index and the values, if one rank holds `x`."""
    return [f"P, S{index}, S{values} -> P" for index, values in pairs]


def index_add_rule(x: Meta, index: Meta, add_value: Meta, axis: int) -> Rule:
    inputs, values = gather_terms(x, index, axis)
    pairs = [(0, axis % x.ndim)] if index.ndim else []
    return _writing(inputs[0], inputs[1], values).extended(_adding(pairs))


@changes_a_copy
def index_add(x: Array, index: Array, add_value: Array, axis: int) -> Array:
    axis %= x.ndim
    return add_at(copy_to_change(x), checked(index, x.shape[axis], axis), add_value, axis)


def index_add_reference(x: Array, index: Array, add_value: Array, axis: int) -> Array:
    for i, value in np.ndenumerate(add_value):
        x[put(i, axis, index.item(i[axis]))] += value
    return x


def scatter_nd_add_infer_meta(x: Meta, index: Meta, updates: Meta) -> Meta:
    require_shape(updates, "updates", gather_nd_infer_meta(x, index).shape)
    return x


def scatter_nd_add_infer_spmd(x: Meta, index: Meta, updates: Meta) -> Rule:
    inputs, values = gather_nd_terms(x, index)
    pairs = ((dim, dim) for dim in range(index.ndim - 1))
    return _writing(inputs[0], inputs[1], values).extended(_adding(pairs))


def scatter_nd_add(x: Array, index: Array, updates: Array) -> Array:
    rows, depth = rows_of_coordinates(x.shape, index)
    out = np.array(x, order="C")
    add_at(as_table(out, depth), rows, updates)
    return out


def scatter_nd_add_reference(x: Array, index: Array, updates: Array) -> Array:
    for i in np.ndindex(index.shape[:-1]):
        x[*index[i]] += updates[i]
    return x


def scatter_infer_meta(x: Meta, index: Meta, updates: Meta, overwrite: bool) -> Meta:
    require_shape(updates, "updates", gather_infer_meta(x, index, 0).shape)
    return x


def scatter_infer_spmd(x: Meta, index: Meta, updates: Meta, *attributes: Any) -> Rule:
    inputs, values = gather_terms(x, index, 0)
    return _writing(inputs[0], inputs[1], values)


def _assign(target: Array, rows: Array, values: Array) -> None:
    # NumPy writes in order only for a flat index.
    target[rows.ravel()] = values.reshape(rows.size, *target.shape[1:])


def scatter(x: Array, index: Array, updates: Array, overwrite: bool) -> Array:
    rows, out = checked(index, len(x), 0), x.copy()
    if overwrite:
        _assign(out, rows, updates)
        return out
    out[rows] = 0
    return add_at(out, rows, updates)


def scatter_reference(x: Array, index: Array, updates: Array, overwrite: bool) -> Array:
    for row in range(len(x)):
        if hits := [updates[k] for k, to in enumerate(index.flat) if to % len(x) == row]:
            x[row] = hits[-1] if overwrite else sum(hits)
    return x


def scatter_grad_infer_meta(
    index: Meta, updates: Meta, out_grad: Meta, overwrite: bool
) -> tuple[Meta, Meta]:
    return out_grad, Meta(updates.shape, out_grad.dtype)


def _last_writes(out_grad: Array, rows: Array) -> Array:
    """The rows of `out_grad` for each write, with zeros where a later write replaced it."""
    flat, order = rows.ravel(), np.arange(rows.size)
    last = np.empty(len(out_grad), np.intp)
    last[flat] = order
    picked = out_grad.take(flat, 0)
    picked[last[flat] != order] = 0
    return picked.reshape(rows.shape + out_grad.shape[1:])


@moves_data
def scatter_grad(
    index: Array, updates: Array, out_grad: Array, overwrite: bool
) -> tuple[Array, Array]:
    rows, x_grad = checked(index, len(out_grad), 0), out_grad.copy()
    x_grad[rows] = 0
    picked = _last_writes(out_grad, rows) if overwrite else out_grad.take(rows, 0)
    return x_grad, picked.reshape(updates.shape)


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


def _last(term: Term, ndim: int) -> Term:
    """The term of a tensor that broadcasts against the last dims of `term`."""
    return ((None,) * ndim + term)[len(term) :]


def index_put_rule(x: Meta, indices: list[Meta], value: Meta, accumulate: bool) -> Rule:
    masks = [index.dtype.kind == "b" for index in indices]
    depth = sum(index.ndim if mask else 1 for index, mask in zip(indices, masks, strict=True))
    values = _last(tuple(range(depth, x.ndim)), value.ndim)
    same_for_all = all(size == 1 for size, f in zip(value.shape, values, strict=True) if f is None)
    if masks == [True] and same_for_all:
        # One value under one mask is a choice element by element, so the mask splits too.
        return Rule([range(x.ndim), range(depth), values], [range(x.ndim)])
    term = dims_except(x.ndim, *range(depth))
    shapes = {index.shape for index in indices}
    # Other indices broadcast, or pick a count of elements that depends on their values.
    picks = len(shapes.pop()) if accumulate and len(shapes) == 1 and not any(masks) else 0
    lacking = picks + x.ndim - depth - value.ndim
    rows = _adding((dim, dim - lacking) for dim in range(max(lacking, 0), picks))
    return Rule(
        [term, Each([(None,) * index.ndim for index in indices]), values], [term], rows=rows
    )


def _spread(value: Array, shape: Dims) -> Array:
    if value.shape == shape:
        return value
    try:
        return np.broadcast_to(value, (1,) * (value.ndim - len(shape)) + shape).reshape(shape)
    except ValueError:
        raise ValueError(
            f"value of shape {list(value.shape)} does not broadcast to the {list(shape)} "
            "elements that the indices pick"
        ) from None


@changes_a_copy
def index_put(x: Array, indices: list[Array], value: Array, accumulate: bool) -> Array:
    rows, depth = rows_of(x.shape, indices)
    out, write = copy_to_change(x), add_at if accumulate else _assign
    write(as_table(out, depth), rows, _spread(value, rows.shape + x.shape[depth:]))
    return out


def index_put_reference(x: Array, indices: list[Array], value: Array, accumulate: bool) -> Array:
    places = np.arange(x.size).reshape(x.shape)[*indices]
    for place, new in np.broadcast(places, value):
        x.flat[place] = x.flat[place] + new if accumulate else new
    return x


def index_put_grad(
    x: Array, indices: list[Array], value: Array, out_grad: Array, accumulate: bool
) -> tuple[Array, Array]:
    rows, depth = rows_of(x.shape, indices)
    x_grad = np.array(out_grad, order="C")
    table = as_table(x_grad, depth)
    if accumulate:
        return x_grad, sum_to(table.take(rows, 0), value.shape)
    picked = _last_writes(table, rows)
    table[rows] = 0
    return x_grad, sum_to(picked, value.shape)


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


def put_along_axis_rule(
    arr: Meta, indices: Meta, values: Meta, axis: int, reduce: str, include_self: bool
) -> Rule:
    term = dims_except(arr.ndim, axis)
    linear: list[tuple[int, ...]] = [(0, 2)] if reduce in ("assign", "add", "mean") else []
    linear += [(0,)] if reduce in ("mul", "multiply") and include_self else []
    linear = linear if dtypes.is_inexact(arr.dtype) or reduce != "mean" else []  # it rounds down
    rows, dim = [], axis % arr.ndim - arr.ndim
    if include_self and indices.size and reduce in ("add", "amax", "amin"):
        held, out = ("P", "P") if reduce == "add" else ("R", f"P({reduce[1:]})")
        rows = [f"{held}, S{dim}, S{dim} -> {out}"]
    return Rule([term, term, _last(term, values.ndim)], [term], linear=linear, rows=rows)


def put_along_axis(
    arr: Array, indices: Array, values: Array, axis: int, reduce: str, include_self: bool
) -> Array:
    positions = along_axis(arr.shape, indices, axis)
    at, values = positions.ravel(), _spread(values, positions.shape).ravel()
    out = arr.flatten()
    if reduce == "assign":
        out[at] = values
        return out.reshape(arr.shape)
    combine = _COMBINE[reduce]
    if not include_self:
        # A maximum has no identity, but any of its own operands will do.
        out[at] = values if combine.identity is None else combine.identity
    combine.at(out, at, values)
    if reduce == "mean":
        counts = np.bincount(at)[at] + include_self
        out[at] = out[at] / counts if out.dtype.kind in "fc" else out[at] // counts
    return out.reshape(arr.shape)


def put_along_axis_reference(arr: Array, indices: Array, values: Array, *attributes: Any) -> Array:
    axis, reduce, include_self = attributes
    ways: dict[str, Any] = {"assign": lambda v: v[-1], "add": sum, "mean": np.mean}
    ways |= {"mul": math.prod, "multiply": math.prod, "amax": max, "amin": min}

    def element(i: Dims) -> Any:
        lane = [put(i, axis, k) for k in range(indices.shape[axis])]
        hits = [at(values, j) for j in lane if at(indices, j) % arr.shape[axis] == i[axis]]
        return ways[reduce]([arr[i]] * include_self + hits) if hits else arr[i]

    return table(arr.shape, element)
