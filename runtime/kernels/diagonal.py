"""Kernels that read or build diagonals."""

from __future__ import annotations

import numpy as np

from ..infer_meta.diagonal import diag_embed_infer_meta
from ..meta import Array, Block, Meta, ShardInfo, computes_in_float32

__all__ = ["diag", "diag_embed", "diagonal", "diagonal_grad", "trace", "trace_grad"]


def _with_diagonal(out: Array, values: Array, offset: int, axis1: int, axis2: int) -> Array:
    view = out.diagonal(offset, axis1, axis2)
    view.flags.writeable = True
    view[...] = values
    return out


def _local_offset(block: Block, offset: int, axis1: int, axis2: int) -> int:
    """Which diagonal of a rank's block lies on the given diagonal of the whole."""
    return offset + block.offset[axis1] - block.offset[axis2]


def diagonal(x: Array, offset: int, axis1: int, axis2: int) -> Array:
    return x.diagonal(offset, axis1, axis2).copy()


def diagonal_grad(x: Array, out_grad: Array, offset: int, axis1: int, axis2: int) -> Array:
    return _with_diagonal(np.zeros(x.shape, out_grad.dtype), out_grad, offset, axis1, axis2)


def diag_embed(input: Array, offset: int, dim1: int, dim2: int) -> Array:
    shape = diag_embed_infer_meta(Meta(input.shape, input.dtype), offset, dim1, dim2).shape
    return _with_diagonal(np.zeros(shape, input.dtype), input, offset, dim1, dim2)


def diag(x: Array, offset: int, padding_value: float) -> Array:
    if x.ndim == 2:
        return diagonal(x, offset, 0, 1)
    size = x.size + abs(offset)
    return _with_diagonal(np.full((size, size), padding_value, x.dtype), x, offset, 0, 1)


@computes_in_float32
def trace(x: Array, offset: int, axis1: int, axis2: int, *, shard: ShardInfo) -> Array:
    values = x.diagonal(_local_offset(shard.inputs[0], offset, axis1, axis2), axis1, axis2)
    return np.add.reduce(values, -1, np.int64 if x.dtype.kind == "b" else x.dtype)


def trace_grad(
    x: Array, out_grad: Array, offset: int, axis1: int, axis2: int, *, shard: ShardInfo
) -> Array:
    offset = _local_offset(shard.outputs[0], offset, axis1, axis2)
    return diagonal_grad(x, np.asarray(out_grad)[..., None], offset, axis1, axis2)
