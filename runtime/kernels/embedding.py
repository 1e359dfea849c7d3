"""Table look-ups. A rank that holds some of a table's rows gives zeros for the others."""

from __future__ import annotations

import numpy as np

from .. import buffers, dtypes
from ..meta import Array, Block, ShardInfo, computes_in_float32

__all__ = ["embedding", "embedding_grad", "one_hot"]


def check_indices(indices: Array, count: int, name: str, things: str) -> None:
    outside = (indices < 0) | (indices >= count)
    if np.count_nonzero(outside):
        raise IndexError(
            f"{name} holds {indices[outside][0]}, which is out of range for {count} {things}"
        )


def _local_rows(x: Array, table: Block, padding_idx: int) -> tuple[Array, Array]:
    """The flat indices counted from this shard's first row, and which of them it serves."""
    rows = x.reshape(-1).astype(np.intp) - table.offset[0]
    return rows, (rows >= 0) & (rows < table.shape[0]) & (rows != padding_idx - table.offset[0])


def embedding(x: Array, weight: Array, padding_idx: int, *, shard: ShardInfo) -> Array:
    table = shard.inputs[1]
    check_indices(x, table.global_shape[0], "x", "rows")
    if padding_idx == -1 and table.shape[0] == table.global_shape[0]:
        return weight.take(x.astype(np.intp, copy=False), 0)
    rows, served = _local_rows(x, table, padding_idx)
    out = np.zeros((x.size, weight.shape[1]), weight.dtype)
    out[served] = weight[rows[served]]
    return out.reshape(*x.shape, weight.shape[1])


@computes_in_float32
def embedding_grad(
    x: Array, weight: Array, out_grad: Array, padding_idx: int, *, shard: ShardInfo
) -> Array:
    table = shard.inputs[1]
    height, width = table.shape
    rows, served = _local_rows(x, table, padding_idx)
    updates = out_grad.reshape(x.size, width)
    if not served.all():
        rows, updates = rows[served], updates[served]
    flat = buffers.zeros((height * width,), out_grad.dtype)  # np.add.at is much faster in one dim
    np.add.at(flat, (rows[:, None] * width + np.arange(width)).reshape(-1), updates.reshape(-1))
    return flat.reshape(height, width)


def one_hot(x: Array, num_classes: int) -> Array:
    check_indices(x, num_classes, "x", "classes")
    out = np.zeros((x.size, num_classes), dtypes.float32)
    out[np.arange(x.size), x.reshape(-1)] = 1
    return out.reshape(*x.shape, num_classes)
