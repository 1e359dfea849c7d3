"""A box cut from a tensor, rows picked from several, a buffer for several, and a counter."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, DType, Meta, Rule, moves_data

from . import helper
from ._checks import check_indices, require_integer, require_ndim, require_numbers, require_shape
from ._naive import pointwise, table


@helper
def box_corners(whole: Dims, shape: Dims, offsets: Dims) -> tuple[Dims, Dims]:
    """Where a box starts and ends. A size of -1 reaches the end, as all do if none is given."""
    starts, sizes = offsets or (0,) * len(whole), shape or (-1,) * len(whole)
    if len(starts) == len(sizes) == len(whole):
        triples = zip(starts, sizes, whole, strict=True)
        ends = tuple(n if size == -1 else start + size for start, size, n in triples)
        if all(0 <= a <= b <= n for a, b, n in zip(starts, ends, whole, strict=True)):
            return starts, ends
    raise ValueError(f"a box of shape {list(sizes)} at {list(starts)} does not fit {list(whole)}")


def crop_reference(x: Array, shape: Dims, offsets: Dims) -> Array:
    rest = x[tuple(slice(start, None) for start in offsets)]
    return rest[tuple(slice(None if size == -1 else size) for size in shape)]


def multiplex_infer_meta(inputs: list[Meta], index: Meta) -> Meta:
    if not inputs:
        raise ValueError("inputs is empty; give at least one tensor")
    first = inputs[0]
    require_ndim(first, "each input", 1)
    for x in inputs:
        require_shape(x, "each input", first.shape)
        if x.dtype != first.dtype:
            raise TypeError(f"the inputs hold {first.dtype} and {x.dtype}; cast them to one dtype")
    require_integer(index, "index")
    require_shape(index, "index", (first.shape[0], 1))
    return first


def multiplex_rule(inputs: list[Meta], index: Meta) -> Rule:
    term = range(inputs[0].ndim)
    return Rule([term, (0, None)], [term])


@moves_data
def multiplex(inputs: list[Array], index: Array) -> Array:
    check_indices(index, len(inputs), "index", "inputs")
    out = np.empty_like(inputs[0], order="C")
    for number, x in enumerate(inputs):
        rows = index[:, 0] == number
        out[rows] = x[rows]
    return out


def multiplex_reference(inputs: list[Array], index: Array) -> Array:
    return table(inputs[0].shape, lambda i: inputs[index[i[0], 0]][i])


def increment_infer_meta(x: Meta, value: float) -> Meta:
    require_numbers(x)
    return x


def increment(x: Array, value: float) -> Array:
    return x + (int(value) if x.dtype.kind in "iu" else value)


increment_reference = pointwise(lambda x, value: x + type(x)(value))


def is_empty_reference(x: Array) -> Array:
    return np.array(0 in x.shape)


@helper
def aligned_starts(sizes: Sequence[int], itemsize: int, alignment: int) -> Dims:
    """Where each tensor starts in one buffer, and where that ends, given an alignment in bytes."""
    if itemsize < 1 or alignment % itemsize:
        raise ValueError(f"an alignment of {alignment} does not suit elements of {itemsize} bytes")
    unit = max(alignment // itemsize, 1)
    return (0, *accumulate(size + -size % unit for size in sizes))


@helper
def bytes_of(dtype: DType | None) -> int:
    if dtype is None:
        raise TypeError("dtype is None; name one, such as 'float32'")
    return dtype.itemsize


def coalesce_tensor_reference(xs: list[Array], dtype: DType, *rest: Any) -> tuple[Any, Array]:
    copies, fills, _, constant, aligns, alignment, itemsize, *_ = rest
    alignment = alignment if alignment > 0 else 4096
    itemsize = itemsize if itemsize > 0 else dtype.itemsize
    blank = constant if fills and not copies else 0
    xs = [x if copies else np.full(x.shape, blank) for x in xs]
    flat: list[Any] = []
    for x in xs:
        flat += x.flat
        while aligns and len(flat) * itemsize % alignment:
            flat.append(blank)
    return xs, np.array(flat)
