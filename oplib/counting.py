"""Ops on labels, lengths and counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith.runtime import UNKNOWN, Array, Dims, DType, Meta, dtypes, moves_data

from ._axes import normalize_axis, with_size
from ._checks import check_indices, require_integer, require_ndim, require_real, require_shape
from ._naive import along, pointwise, table


def unique_infer_meta(
    x: Meta, index: bool, inverse: bool, counts: bool, axis: Dims, dtype: DType | None
) -> tuple[Meta | None, ...]:
    require_real(x)
    positions = Meta((UNKNOWN,), dtypes.int64 if dtype is None else dtype)
    require_integer(positions, "dtype")
    if len(axis) > 1:
        raise ValueError(f"axis may name one dim, or none for all elements, not {list(axis)}")
    shape = x.shape if axis and x.ndim else (x.size,)
    dim = normalize_axis(axis[0], x.ndim) if axis else 0
    return (
        Meta(with_size(shape, dim, UNKNOWN), x.dtype),
        positions if index else None,
        Meta((shape[dim],), positions.dtype) if inverse else None,
        positions if counts else None,
    )


def unique(
    x: Array, index: bool, inverse: bool, counts: bool, axis: Dims, dtype: DType | None
) -> tuple[Array | None, ...]:
    if axis and x.ndim:  # swapped and not moved, which decides the order among slices
        out, *found = np.unique(x.swapaxes(0, axis[0]), True, True, True, 0)
        out = out.swapaxes(0, axis[0])
    else:
        out, *found = np.unique(x, True, True, True, equal_nan=False)
    pairs = zip(found, (index, inverse, counts), strict=True)
    kind = dtypes.int64 if dtype is None else dtype
    return out, *(array.reshape(-1).astype(kind) if wanted else None for array, wanted in pairs)


def unique_reference(x: Array, index: bool, inverse: bool, counts: bool, *rest: Any) -> Any:
    axis = rest[0]
    items = (x.swapaxes(0, axis[0]) if axis else x.ravel()).tolist()
    kept = sorted(item for i, item in enumerate(items) if items.index(item) == i)
    return (
        np.swapaxes(np.array(kept), 0, axis[0] if axis else 0),
        np.array([items.index(item) for item in kept]) if index else None,
        np.array([kept.index(item) for item in items]) if inverse else None,
        np.array([items.count(item) for item in kept]) if counts else None,
    )


def sequence_mask_scalar_infer_meta(x: Meta, max_len: int, out_dtype: DType | None) -> Meta:
    require_real(x)
    width = UNKNOWN if max_len < 0 else int(max_len)
    return Meta((*x.shape, width), dtypes.int64 if out_dtype is None else out_dtype)


def sequence_mask_scalar(x: Array, max_len: int, out_dtype: DType | None) -> Array:
    mask = np.arange(int(x.max(initial=0) if max_len < 0 else max_len)) < x[..., None]
    return mask.astype(dtypes.int64 if out_dtype is None else out_dtype)


def sequence_mask_reference(x: Array, max_len: int, out_dtype: DType | None) -> Array:
    return table((*x.shape, max(x.flat) if max_len < 0 else max_len), lambda i: i[-1] < x[i[:-1]])


def shard_index_infer_meta(
    input: Meta, index_num: int, nshards: int, shard_id: int, ignore_value: int
) -> Meta:
    require_integer(input, "input")
    if index_num < 1 or not 0 <= shard_id < nshards:
        raise ValueError("index_num must be at least 1, and shard_id from 0 to nshards - 1")
    return input


def shard_index(
    input: Array, index_num: int, nshards: int, shard_id: int, ignore_value: int
) -> Array:
    check_indices(input, index_num, "input", "indices")
    owner, offset = np.divmod(input.astype(np.int64), -(-index_num // nshards))
    return np.where(owner == shard_id, offset, ignore_value).astype(input.dtype)


def _index_in_shard(index: int, count: int, shards: int, shard: int, ignored: int) -> int:
    size = (count + shards - 1) // shards
    return index - shard * size if shard * size <= index < (shard + 1) * size else ignored


shard_index_reference = pointwise(_index_in_shard)


def repeat_interleave_with_tensor_index_infer_meta(x: Meta, repeats: Meta, axis: int) -> Meta:
    require_ndim(x, "x", 1)
    require_integer(repeats, "repeats")
    dim = normalize_axis(axis, x.ndim)
    require_shape(repeats, "repeats", (x.shape[dim],))
    return Meta(with_size(x.shape, dim, UNKNOWN), x.dtype)


@moves_data
def repeat_interleave_with_tensor_index(x: Array, repeats: Array, axis: int) -> Array:
    if (repeats < 0).any():
        raise ValueError(f"repeats holds {repeats.min()}, and none may be negative")
    return x.repeat(repeats, axis)


def repeat_interleave_with_tensor_index_reference(x: Array, repeats: Array, axis: int) -> Array:
    return along(lambda v: [v[i] for i, n in enumerate(repeats) for _ in range(n)], x, axis)


def accuracy_reference(x: Array, indices: Array, label: Array) -> Any:
    correct = sum(wanted in row for row, wanted in zip(indices.tolist(), label.flat, strict=True))
    return np.float32(correct / len(x)), np.array(correct), np.array(len(x))
