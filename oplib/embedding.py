"""Table look-ups. A rank that holds some of a table's rows gives zeros for the others."""

from __future__ import annotations

import numpy as np

from gradsmith.runtime import Array, Block, Meta, Rule, ShardInfo, dtypes, moves_data

from ._arrays import zeros
from ._checks import check_indices, require_integer, require_numbers
from ._naive import table


def embedding_infer_meta(x: Meta, weight: Meta, padding_idx: int) -> Meta:
    require_integer(x, "x")
    require_numbers(weight)
    if weight.ndim != 2:
        raise ValueError(f"weight must be a table of 2 dims, not {list(weight.shape)}")
    if not -1 <= padding_idx < weight.shape[0]:
        raise ValueError(
            f"padding_idx {padding_idx} is not one of the {weight.shape[0]} rows; -1 means none"
        )
    return Meta((*x.shape, weight.shape[1]), weight.dtype)


def embedding_infer_spmd(x: Meta, weight: Meta, padding_idx: int) -> Rule:
    """A look-up is a product of one-hot rows and the table."""
    return Rule.parse("..., vh -> ...h", sum="v")


embedding_infer_spmd_unsupport_vocab_parallel = embedding_infer_spmd


def _local_rows(x: Array, table: Block, padding_idx: int) -> tuple[Array, Array]:
    """The flat indices counted from this shard's first row, and which of them it serves."""
    rows = x.reshape(-1).astype(np.intp) - table.offset[0]
    return rows, (rows >= 0) & (rows < table.shape[0]) & (rows != padding_idx - table.offset[0])


@moves_data
def embedding(x: Array, weight: Array, padding_idx: int, *, shard: ShardInfo) -> Array:
    table = shard.inputs[1]
    check_indices(x, table.global_shape[0], "x", "rows")
    if padding_idx == -1 and table.shape[0] == table.global_shape[0]:
        return weight.take(x.astype(np.intp, copy=False), 0)
    rows, served = _local_rows(x, table, padding_idx)
    out = np.zeros((x.size, weight.shape[1]), weight.dtype)
    out[served] = weight[rows[served]]
    return out.reshape(*x.shape, weight.shape[1])


def embedding_reference(x: Array, weight: Array, padding_idx: int, sparse: bool) -> Array:
    shape = (*x.shape, weight.shape[1])
    return table(shape, lambda i: 0 if x[i[:-1]] == padding_idx else weight[x[i[:-1]], i[-1]])


def embedding_grad_infer_spmd(x: Meta, weight: Meta, out_grad: Meta, padding_idx: int) -> Rule:
    rows = range(x.ndim)
    return Rule([rows, "vh", (*rows, "h")], ["vh"], sum=rows)


def embedding_grad(
    x: Array, weight: Array, out_grad: Array, padding_idx: int, *, shard: ShardInfo
) -> Array:
    table = shard.inputs[1]
    height, width = table.shape
    rows, served = _local_rows(x, table, padding_idx)
    updates = out_grad.reshape(x.size, width)
    if not served.all():
        rows, updates = rows[served], updates[served]
    flat = zeros((height * width,), out_grad.dtype)  # np.add.at is much faster in one dim
    np.add.at(flat, (rows[:, None] * width + np.arange(width)).reshape(-1), updates.reshape(-1))
    return flat.reshape(height, width)


def one_hot_infer_meta(x: Meta, num_classes: int) -> Meta:
    require_integer(x, "x")
    if not isinstance(num_classes, int) or num_classes < 1:
        raise ValueError(f"num_classes is {num_classes}, and must be a positive integer")
    return Meta((*x.shape, num_classes), dtypes.float32)


def one_hot_infer_spmd_dynamic(x: Meta, num_classes: int) -> Rule:
    return Rule.parse("... -> ..._")


def one_hot(x: Array, num_classes: int) -> Array:
    check_indices(x, num_classes, "x", "classes")
    out = np.zeros((x.size, num_classes), dtypes.float32)
    out[np.arange(x.size), x.reshape(-1)] = 1
    return out.reshape(*x.shape, num_classes)


def one_hot_reference(x: Array, num_classes: int) -> Array:
    return table((*x.shape, num_classes), lambda i: x[i[:-1]] == i[-1])
