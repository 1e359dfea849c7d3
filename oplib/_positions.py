"""Index tensors as checked positions in a flattened array."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from gradsmith.runtime import Array, Dims


def checked(index: Array, size: int, dim: int) -> Array:
    """`index` with negative entries counted from the end. One out of range is an IndexError."""
    index = np.asarray(index)
    if not index.size:
        return index.astype(np.intp)
    low, high = int(np.minimum.reduce(index, None)), int(np.maximum.reduce(index, None))
    if low < -size or high >= size:
        bad = high if high >= size else low
        raise IndexError(f"index {bad} is out of range for dim {dim}, which has size {size}")
    index = index.astype(np.intp, copy=False)
    return np.where(index < 0, index + size, index) if low < 0 else index


def rows_of(shape: Dims, indices: Sequence[Array]) -> tuple[Array, int]:
    """Advanced indices as row numbers, once the dims that they cover are merged; and that count."""
    rows, depth = np.zeros((), np.intp), 0
    for index in indices:
        if index.dtype.kind == "b":
            part, span, covered = np.flatnonzero(index), index.size, index.ndim
        else:
            part, span, covered = checked(index, shape[depth], depth), shape[depth], 1
        try:
            rows = rows * span + part
        except ValueError:
            raise IndexError(
                f"indices that pick {list(rows.shape)} and {list(part.shape)} elements "
                "do not broadcast together"
            ) from None
        depth += covered
    return rows, depth


def rows_of_coordinates(shape: Dims, index: Array) -> tuple[Array, int]:
    """`rows_of` for one tensor whose last dim holds the coordinates."""
    if not index.shape[-1]:
        return np.zeros(index.shape[:-1], np.intp), 0
    return rows_of(shape, [index[..., dim] for dim in range(index.shape[-1])])


def as_table(x: Array, depth: int) -> Array:
    return x.reshape(prod(x.shape[:depth]), *x.shape[depth:])


def along_axis(shape: Dims, indices: Array, axis: int) -> Array:
    """The flat positions that `indices` name along one dim. The other dims broadcast."""
    if not shape:
        return checked(indices, 1, 0)
    axis %= len(shape)
    lanes, stride = np.zeros((), np.intp), 1
    for dim in reversed(range(len(shape))):
        if dim != axis:
            steps = np.arange(shape[dim]) * stride
            lanes = lanes + steps.reshape(shape[dim], *(1,) * (len(shape) - 1 - dim))
        stride *= shape[dim]
    return lanes + checked(indices, shape[axis], axis) * prod(shape[axis + 1 :])


def add_at(target: Array, rows: Array, values: Array, axis: int = 0) -> Array:
    """Add slices into a C-contiguous `target`, by flat positions: `add.at` is fast only on them."""
    outer, inner = prod(target.shape[:axis]), prod(target.shape[axis + 1 :])
    flat = rows.reshape(-1)
    if outer != 1:
        flat = np.arange(outer)[:, None] * target.shape[axis] + flat
    if inner != 1:
        flat = flat[..., None] * inner + np.arange(inner)
    np.add.at(target.reshape(-1), flat.reshape(-1), values.reshape(-1))
    return target


def sum_to(values: Array, shape: Dims) -> Array:
    """Undo the broadcasting of an array that had `shape`."""
    if values.shape == shape:
        return values
    sizes = ((1,) * values.ndim + shape)[len(shape) :]
    dims = tuple(dim for dim, size in enumerate(sizes) if size == 1)
    return np.add.reduce(values, dims).reshape(shape)
