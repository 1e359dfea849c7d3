"""Kernels that write at the positions that a tensor holds. Of two assignments the later wins."""

from __future__ import annotations

import numpy as np

from ..meta import Array, Dims, computes_in_float32
from ._positions import add_at, along_axis, as_rows, checked, rows_of, rows_of_coordinates, sum_to

__all__ = [
    "index_add",
    "index_put",
    "index_put_grad",
    "put_along_axis",
    "scatter",
    "scatter_grad",
    "scatter_nd_add",
]

_COMBINE: dict[str, np.ufunc] = {
    "add": np.add,
    "mean": np.add,
    "mul": np.multiply,
    "multiply": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}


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


def _assign(target: Array, rows: Array, values: Array) -> None:
    # NumPy writes in order only for a flat index.
    target[rows.ravel()] = values.reshape(rows.size, *target.shape[1:])


def _last_writes(out_grad: Array, rows: Array) -> Array:
    """The rows of `out_grad` for each write, with zeros where a later write replaced it."""
    flat, order = rows.ravel(), np.arange(rows.size)
    last = np.empty(len(out_grad), np.intp)
    last[flat] = order
    picked = out_grad.take(flat, 0)
    picked[last[flat] != order] = 0
    return picked.reshape(rows.shape + out_grad.shape[1:])


@computes_in_float32
def index_add(x: Array, index: Array, add_value: Array, axis: int) -> Array:
    axis %= x.ndim
    return add_at(x.copy(), checked(index, x.shape[axis], axis), add_value, axis)


@computes_in_float32
def scatter_nd_add(x: Array, index: Array, updates: Array) -> Array:
    rows, depth = rows_of_coordinates(x.shape, index)
    out = np.array(x, order="C")
    add_at(as_rows(out, depth), rows, updates)
    return out


@computes_in_float32
def scatter(x: Array, index: Array, updates: Array, overwrite: bool) -> Array:
    rows, out = checked(index, len(x), 0), x.copy()
    if overwrite:
        _assign(out, rows, updates)
        return out
    out[rows] = 0
    return add_at(out, rows, updates)


def scatter_grad(
    index: Array, updates: Array, out_grad: Array, overwrite: bool
) -> tuple[Array, Array]:
    rows, x_grad = checked(index, len(out_grad), 0), out_grad.copy()
    x_grad[rows] = 0
    picked = _last_writes(out_grad, rows) if overwrite else out_grad.take(rows, 0)
    return x_grad, picked.reshape(updates.shape)


@computes_in_float32
def index_put(x: Array, indices: list[Array], value: Array, accumulate: bool) -> Array:
    rows, depth = rows_of(x.shape, indices)
    out = np.array(x, order="C")
    write = add_at if accumulate else _assign
    write(as_rows(out, depth), rows, _spread(value, rows.shape + x.shape[depth:]))
    return out


@computes_in_float32
def index_put_grad(
    x: Array, indices: list[Array], value: Array, out_grad: Array, accumulate: bool
) -> tuple[Array, Array]:
    rows, depth = rows_of(x.shape, indices)
    x_grad = np.array(out_grad, order="C")
    table = as_rows(x_grad, depth)
    if accumulate:
        return x_grad, sum_to(table.take(rows, 0), value.shape)
    picked = _last_writes(table, rows)
    table[rows] = 0
    return x_grad, sum_to(picked, value.shape)


@computes_in_float32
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
