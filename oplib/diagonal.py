"""Ops that read or build diagonals, or keep one side of them."""

from __future__ import annotations

import numpy as np

from gradsmith.runtime import Array, Block, Meta, Rule, ShardInfo, dtypes, moves_data

from ._arrays import with_diagonal
from ._axes import distinct_axes, reduced_shape
from ._checks import require_ndim
from ._naive import table
from ._terms import adjoint, matrix_terms
from .choose import zero_unless


def diagonal_infer_meta(x: Meta, offset: int, axis1: int, axis2: int) -> Meta:
    require_ndim(x, "x", 2)
    row, column = distinct_axes((axis1, axis2), x.ndim)
    length = max(0, min(x.shape[row] + min(offset, 0), x.shape[column] - max(offset, 0)))
    return Meta((*reduced_shape(x.shape, (row, column), False), length), x.dtype)


def diagonal_rule(x: Meta, offset: int, axis1: int, axis2: int) -> Rule:
    matrices, diagonals = matrix_terms(x.ndim, axis1, axis2)
    return Rule([matrices], [diagonals])


@moves_data
def diagonal(x: Array, offset: int, axis1: int, axis2: int) -> Array:
    return x.diagonal(offset, axis1, axis2).copy()


def diagonal_reference(x: Array, offset: int, axis1: int, axis2: int) -> Array:
    x = np.moveaxis(x, (axis1, axis2), (-2, -1))
    rows = [row for row in range(x.shape[-2]) if 0 <= row + offset < x.shape[-1]]
    return x[..., rows, [row + offset for row in rows]]


def diagonal_grad_rule(x: Meta, out_grad: Meta, offset: int, axis1: int, axis2: int) -> Rule:
    matrices, diagonals = matrix_terms(x.ndim, axis1, axis2)
    return adjoint([matrices], diagonals)


@moves_data
def diagonal_grad(x: Array, out_grad: Array, offset: int, axis1: int, axis2: int) -> Array:
    return with_diagonal(np.zeros(x.shape, out_grad.dtype), out_grad, offset, axis1, axis2)


def diag_embed_infer_meta(input: Meta, offset: int, dim1: int, dim2: int) -> Meta:
    require_ndim(input, "input", 1)
    *shape, length = input.shape
    for dim in sorted(distinct_axes((dim1, dim2), input.ndim + 1, "dim")):
        shape.insert(dim, length + abs(offset))
    return Meta(tuple(shape), input.dtype)


def diag_embed_rule(input: Meta, offset: int, dim1: int, dim2: int) -> Rule:
    matrices, diagonals = matrix_terms(input.ndim + 1, dim1, dim2)
    return Rule([diagonals], [matrices])


@moves_data
def diag_embed(input: Array, offset: int, dim1: int, dim2: int) -> Array:
    shape = diag_embed_infer_meta(Meta(input.shape, input.dtype), offset, dim1, dim2).shape
    return with_diagonal(np.zeros(shape, input.dtype), input, offset, dim1, dim2)


def diag_embed_reference(x: Array, offset: int, dim1: int, dim2: int, fill: float = 0) -> Array:
    shape = (*x.shape[:-1], *[x.shape[-1] + abs(offset)] * 2)
    out = table(shape, lambda i: x[*i[:-2], min(i[-2:])] if i[-1] - i[-2] == offset else fill)
    return np.moveaxis(out, (-2, -1), (dim1, dim2))


def diag_infer_meta(x: Meta, offset: int, padding_value: float) -> Meta:
    require_ndim(x, "x", 0, 2)
    if x.ndim == 2:
        return diagonal_infer_meta(x, offset, 0, 1)
    return Meta((x.size + abs(offset),) * 2, x.dtype)


@moves_data
def diag_rule(x: Meta, offset: int, padding_value: float) -> Rule:
    is_linear = x.ndim == 2 or not padding_value
    return Rule([(None,) * x.ndim], [(None,) * (1 if x.ndim == 2 else 2)], linear=[0] * is_linear)


def diag(x: Array, offset: int, padding_value: float) -> Array:
    if x.ndim == 2:
        return diagonal(x, offset, 0, 1)
    size = x.size + abs(offset)
    return with_diagonal(np.full((size, size), padding_value, x.dtype), x, offset, 0, 1)


def diag_reference(x: Array, offset: int, padding_value: float) -> Array:
    if x.ndim == 2:
        return diagonal_reference(x, offset, 0, 1)
    return diag_embed_reference(x.reshape(-1), offset, 0, 1, padding_value)


def trace_infer_meta(x: Meta, offset: int, axis1: int, axis2: int) -> Meta:
    shape = diagonal_infer_meta(x, offset, axis1, axis2).shape[:-1]
    return Meta(shape, dtypes.int64 if x.dtype == dtypes.bool_ else x.dtype)


def trace_rule(x: Meta, offset: int, axis1: int, axis2: int) -> Rule:
    """Each rank sums the part of the diagonal that crosses its block."""
    batch = matrix_terms(x.ndim, axis1, axis2)[1][:-1]
    return Rule([range(x.ndim)], [batch], sum=[axis1 % x.ndim, axis2 % x.ndim])


def _local_offset(block: Block, offset: int, axis1: int, axis2: int) -> int:
    """Which diagonal of a rank's block lies on the given diagonal of the whole."""
    return offset + block.offset[axis1] - block.offset[axis2]


def trace(x: Array, offset: int, axis1: int, axis2: int, *, shard: ShardInfo) -> Array:
    values = x.diagonal(_local_offset(shard.inputs[0], offset, axis1, axis2), axis1, axis2)
    return np.add.reduce(values, -1, np.int64 if x.dtype.kind == "b" else x.dtype)


trace_reference = np.trace


@moves_data
def trace_grad(
    x: Array, out_grad: Array, offset: int, axis1: int, axis2: int, *, shard: ShardInfo
) -> Array:
    offset = _local_offset(shard.outputs[0], offset, axis1, axis2)
    return diagonal_grad(x, np.asarray(out_grad)[..., None], offset, axis1, axis2)


def tril_infer_meta(x: Meta, diagonal: int) -> Meta:
    if x.ndim < 2:
        raise ValueError(f"x must have at least 2 dims, but its shape is {list(x.shape)}")
    return x


def _on_or_below(diagonal: int, shard: ShardInfo) -> Array:
    block = shard.inputs[0]
    (top, left), (rows, columns) = block.offset[-2:], block.shape[-2:]
    return np.tri(rows, columns, max(-rows, min(diagonal + top - left, columns)), dtype=bool)


@moves_data
def tril(x: Array, diagonal: int, *, shard: ShardInfo) -> Array:
    return zero_unless(x, _on_or_below(diagonal, shard))


tril_reference = np.tril


triu_infer_meta = tril_infer_meta


@moves_data
def triu(x: Array, diagonal: int, *, shard: ShardInfo) -> Array:
    return zero_unless(x, ~_on_or_below(diagonal - 1, shard))


triu_reference = np.triu
