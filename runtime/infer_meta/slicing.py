"""Shapes of slices, which follow NumPy's rules."""

from __future__ import annotations

from typing import NamedTuple

from ..axes import distinct_axes
from ..meta import Dims, Meta
from .elementwise import unchanged_infer_meta

__all__ = [
    "set_value_infer_meta",
    "set_value_with_tensor_infer_meta",
    "slice_raw_infer_meta",
    "strided_slice_infer_meta",
]


class Region(NamedTuple):
    """What a slice selects from a tensor."""

    shape: Dims
    sources: tuple[int | None, ...]  # for each of its dims, the tensor's dim if that is taken whole


def region(
    shape: Dims,
    axes: Dims,
    starts: Dims,
    ends: Dims,
    steps: Dims,
    dropped: Dims = (),
    added: Dims = (),
) -> Region:
    """Slice, then remove the dims `dropped` and put a new one before each of the dims `added`."""
    if not len(axes) == len(starts) == len(ends) == len(steps):
        raise ValueError(f"{len(axes)} axes need as many starts, ends and steps")
    if 0 in steps:
        raise ValueError(f"the steps {list(steps)} must not hold 0")
    if not shape and (axes or dropped):
        raise IndexError("a 0-D tensor has no dim to slice; unsqueeze it first")
    if any(not 0 <= dim <= len(shape) for dim in added):
        raise ValueError(f"the new axes {list(added)} must lie between 0 and {len(shape)}")
    picked = [range(size) for size in shape]
    for dim, *bounds in zip(distinct_axes(axes, len(shape)), starts, ends, steps, strict=True):
        picked[dim] = picked[dim][slice(*bounds)]
    dropped = distinct_axes(dropped, len(shape))
    dims: list[tuple[int, int | None]] = []
    for dim, indices in enumerate(picked):
        dims += [(1, None)] * added.count(dim)
        if dim not in dropped:
            dims.append((len(indices), dim if indices == range(shape[dim]) else None))
        elif len(indices) != 1:
            raise (ValueError if indices else IndexError)(
                f"dim {dim}, of size {shape[dim]}, is dropped, so its slice must select one "
                f"element, not {len(indices)}"
            )
    dims += [(1, None)] * added.count(len(shape))
    return Region(tuple(size for size, _ in dims), tuple(source for _, source in dims))


def slice_raw_infer_meta(
    x: Meta, axes: Dims, starts: Dims, ends: Dims, infer_flags: Dims, decrease_axis: Dims
) -> Meta:
    return Meta(region(x.shape, axes, starts, ends, (1,) * len(axes), decrease_axis).shape, x.dtype)


def strided_slice_infer_meta(x: Meta, axes: Dims, starts: Dims, ends: Dims, strides: Dims) -> Meta:
    return Meta(region(x.shape, axes, starts, ends, strides).shape, x.dtype)


def set_value_with_tensor_infer_meta(
    x: Meta,
    values: Meta,
    starts: Dims,
    ends: Dims,
    steps: Dims,
    axes: Dims,
    decrease_axes: Dims,
    none_axes: Dims,
) -> Meta:
    shape = region(x.shape, axes, starts, ends, steps, decrease_axes, none_axes).shape
    room = (*(1,) * values.ndim, *shape)[len(shape) :]
    if any(size not in (1, fit) for size, fit in zip(values.shape, room, strict=True)):
        raise ValueError(f"values {list(values.shape)} do not broadcast to the slice {list(shape)}")
    return x


set_value_infer_meta = unchanged_infer_meta
