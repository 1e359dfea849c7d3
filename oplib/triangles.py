"""The positions of a triangle, and ops that overwrite a diagonal."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith.runtime import (
    Array,
    DType,
    Meta,
    Rule,
    ShardInfo,
    changes_a_copy,
    copy_to_change,
    dtypes,
    moves_data,
)

from ._arrays import with_diagonal
from ._checks import require_integer, require_ndim, require_shape
from ._naive import table
from ._terms import matrix_terms
from .creation import create_infer_meta, full
from .diagonal import diagonal_infer_meta


def _count_below(rows: int, columns: int, offset: int) -> int:
    """How many elements lie on or below a diagonal: four triangles, added and taken away."""
    sides = (offset + rows, offset, offset + rows - columns, offset - columns)
    a, b, c, d = (max(side, 0) * (side + 1) // 2 for side in sides)
    return a - b - c + d


def tril_indices_infer_meta(rows: int, cols: int, offset: int, dtype: DType | None) -> Meta:
    matrix = create_infer_meta((rows, cols), dtypes.int64 if dtype is None else dtype)
    require_integer(matrix, "the result")
    if max(rows, cols) - 1 > np.iinfo(matrix.dtype).max:
        raise ValueError(f"the positions do not fit {dtype}; use a wider dtype")
    return Meta((2, _count_below(rows, cols, offset)), matrix.dtype)


def tril_indices(rows: int, cols: int, offset: int, dtype: DType | None) -> Array:
    return np.array(np.tril_indices(rows, min(max(offset, -rows), cols), cols), dtype)


def tril_indices_reference(rows: int, cols: int, offset: int, *attributes: Any) -> Array:
    return np.argwhere(table((rows, cols), lambda i: i[1] - i[0] <= offset)).T


def triu_indices_infer_meta(row: int, col: int, offset: int, dtype: DType | None) -> Meta:
    return tril_indices_infer_meta(col, row, -offset, dtype)


def triu_indices(row: int, col: int, offset: int, dtype: DType | None) -> Array:
    return np.array(np.triu_indices(row, min(max(offset, -row), col), col), dtype)


def triu_indices_reference(row: int, col: int, offset: int, *attributes: Any) -> Array:
    return np.argwhere(table((row, col), lambda i: i[1] - i[0] >= offset)).T


def fill_diagonal_infer_meta(x: Meta, value: float, offset: int, wrap: bool) -> Meta:
    require_ndim(x, "x", 2)
    if x.ndim > 2 and len(set(x.shape)) > 1:
        raise ValueError(f"with over 2 dims all must have one size, unlike {list(x.shape)}")
    full((), value, x.dtype)  # refuses a value that does not fit
    return x


@moves_data
@changes_a_copy
def fill_diagonal(x: Array, value: float, offset: int, wrap: bool, *, shard: ShardInfo) -> Array:
    block = shard.inputs[0]
    height, width = block.global_shape[0], block.global_shape[-1]
    rows = np.arange(height if wrap else min(height, width))
    rows = rows[rows % (width + 1) < width]  # an empty row comes before each new start
    places = np.stack([*[rows] * (x.ndim - 1), rows % (width + 1) + offset], 1) - block.offset
    out = copy_to_change(x)
    out[tuple(places[((places >= 0) & (places < x.shape)).all(1)].T)] = value
    return out


def fill_diagonal_reference(x: Array, value: float, offset: int, wrap: bool) -> Array:
    main = np.zeros(x.shape, bool)
    np.fill_diagonal(main, True, wrap)
    chosen = {(*i[:-1], i[-1] + offset) for i in np.argwhere(main).tolist()}
    return table(x.shape, lambda i: value if i in chosen else x[i])


def fill_diagonal_tensor_infer_meta(x: Meta, y: Meta, offset: int, dim1: int, dim2: int) -> Meta:
    shape = diagonal_infer_meta(x, offset, dim1, dim2).shape
    # Paddle's function passes the diagonal of one matrix as a row.
    require_shape(y, "y", (1, *shape) if x.ndim == y.ndim == 2 else shape)
    return x


def fill_diagonal_tensor_rule(x: Meta, y: Meta, offset: int, dim1: int, dim2: int) -> Rule:
    matrices, diagonals = matrix_terms(x.ndim, dim1, dim2)
    return Rule([matrices, (None, None) if x.ndim == y.ndim else diagonals], [matrices])


@moves_data
@changes_a_copy
def fill_diagonal_tensor(x: Array, y: Array, offset: int, dim1: int, dim2: int) -> Array:
    return with_diagonal(copy_to_change(x), y, offset, dim1, dim2)


def fill_diagonal_tensor_reference(x: Array, y: Array, offset: int, dim1: int, dim2: int) -> Array:
    x = np.moveaxis(x, (dim1, dim2), (-2, -1))
    y = y.reshape(*x.shape[:-2], -1)
    out = table(x.shape, lambda i: y[*i[:-2], min(i[-2:])] if i[-1] - i[-2] == offset else x[i])
    return np.moveaxis(out, (-2, -1), (dim1, dim2))
