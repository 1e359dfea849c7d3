"""Kernels that read at the positions that a tensor holds, and their gradients."""

from __future__ import annotations

import numpy as np

from ..dtypes import is_inexact
from ..meta import Array, computes_in_float32
from ._positions import add_at, along_axis, as_rows, checked, rows_of_coordinates, sum_to

__all__ = [
    "bincount",
    "gather",
    "gather_grad",
    "gather_nd",
    "gather_nd_grad",
    "index_sample",
    "index_select",
    "masked_select",
    "masked_select_grad",
    "nonzero",
    "take_along_axis",
    "take_along_axis_grad",
]


def gather(x: Array, index: Array, axis: int) -> Array:
    if index.ndim == 2:
        index = index[:, 0]
    if index.dtype.kind == "u" or not x.size:  # `take` would wrap the first and skip the second
        index = checked(index, x.shape[axis], axis)
    return x.take(index, axis)


index_select = gather


@computes_in_float32
def gather_grad(x: Array, index: Array, out_grad: Array, axis: int) -> Array:
    axis %= x.ndim
    rows = checked(index, x.shape[axis], axis)
    return add_at(np.zeros(x.shape, out_grad.dtype), rows, out_grad, axis)


def gather_nd(x: Array, index: Array) -> Array:
    rows, depth = rows_of_coordinates(x.shape, index)
    return as_rows(x, depth).take(rows, 0)


@computes_in_float32
def gather_nd_grad(x: Array, index: Array, out_grad: Array) -> Array:
    rows, depth = rows_of_coordinates(x.shape, index)
    x_grad = np.zeros(x.shape, out_grad.dtype)
    add_at(as_rows(x_grad, depth), rows, out_grad)
    return x_grad


def take_along_axis(arr: Array, indices: Array, axis: int) -> Array:
    return arr.take(along_axis(arr.shape, indices, axis))


@computes_in_float32
def take_along_axis_grad(arr: Array, indices: Array, out_grad: Array, axis: int) -> Array:
    arr_grad = np.zeros(arr.shape, out_grad.dtype)
    add_at(arr_grad.reshape(-1), along_axis(arr.shape, indices, axis), out_grad)
    return arr_grad


def index_sample(x: Array, index: Array) -> Array:
    return take_along_axis(x, index, 1)


def masked_select(x: Array, mask: Array) -> Array:
    if x.shape != mask.shape:
        x, mask = np.broadcast_arrays(x, mask)
    return x[mask]


@computes_in_float32
def masked_select_grad(x: Array, mask: Array, out_grad: Array) -> Array:
    spread = np.zeros(np.broadcast_shapes(x.shape, mask.shape), out_grad.dtype)
    spread[np.broadcast_to(mask, spread.shape)] = out_grad
    return sum_to(spread, x.shape)


def nonzero(condition: Array) -> Array:
    return np.ascontiguousarray(np.argwhere(condition), np.int64)


def bincount(x: Array, weights: Array | None, minlength: int) -> Array:
    if x.size and (low := x.min()) < 0:
        raise ValueError(f"x holds {low}, but bins are numbered from 0")
    bins = x.astype(np.intp, copy=False)
    if weights is None:
        return np.bincount(bins, None, minlength).astype(np.int64, copy=False)
    sums = np.bincount(bins, weights.astype(np.float64, copy=False), minlength)
    return sums.astype(weights.dtype if is_inexact(weights.dtype) else np.float64, copy=False)
