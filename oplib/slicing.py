"""Reading and writing slices, which follow NumPy's rules.

Bounds that cover a dim cover any shard of it. The `masked_` rules also split the other dims.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gradsmith.runtime import (
    Array,
    Block,
    Dims,
    Meta,
    Rule,
    ShardInfo,
    Term,
    changes_a_copy,
    copy_to_change,
    moves_data,
)

from . import helper
from ._arrays import zeros
from ._axes import distinct_axes
from ._masking import masked, masked_adjoint, part_of
from .common import unchanged_infer_meta


class _Region(NamedTuple):
    """What a slice selects from a tensor."""

    shape: Dims
    sources: tuple[int | None, ...]  # for each of its dims, the tensor's dim if that is taken whole


def _region(
    shape: Dims,
    axes: Dims,
    starts: Dims,
    ends: Dims,
    steps: Dims,
    dropped: Dims = (),
    added: Dims = (),
) -> _Region:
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
    return _Region(tuple(size for size, _ in dims), tuple(source for _, source in dims))


def strided_slice_infer_meta(x: Meta, axes: Dims, starts: Dims, ends: Dims, strides: Dims) -> Meta:
    return Meta(_region(x.shape, axes, starts, ends, strides).shape, x.dtype)


def strided_slice_infer_spmd_dynamic(
    x: Meta, axes: Dims, starts: Dims, ends: Dims, strides: Dims
) -> Rule:
    term = _region(x.shape, axes, starts, ends, strides).sources
    return Rule([term], [term])


def masked_strided_slice_rule(x: Meta, axes: Dims, starts: Dims, ends: Dims, strides: Dims) -> Rule:
    return masked(strided_slice_infer_spmd_dynamic(x, axes, starts, ends, strides), x)


class _Share(NamedTuple):
    """What a block holds of a slice: as an index into the block, and into the slice."""

    held: tuple[slice, ...]
    place: tuple[slice, ...]
    shape: Dims  # of the slice on this rank


def _share(block: Block, axes: Dims, starts: Dims, ends: Dims, strides: Dims) -> _Share | None:
    """None unless the block lacks some of a dim that the slice does not take whole."""
    shape, is_cut = list(block.shape), False
    held, place = [slice(None)] * len(shape), [slice(None)] * len(shape)
    for dim, *bounds in zip(axes, starts, ends, strides, strict=True):
        size, low = block.global_shape[dim], block.offset[dim]
        picked, high = range(size)[slice(*bounds)], low + block.shape[dim]
        if picked == range(size):
            continue
        # The picks before each edge of the block, in the slice's direction.
        edges = (low, high) if picked.step > 0 else (high - 1, low - 1)
        place[dim] = slice(*(len(range(picked.start, edge, picked.step)) for edge in edges))
        own = picked[place[dim]]
        stop = own.stop - low if own.stop >= low else None
        held[dim] = slice(own.start - low, stop, own.step) if own else slice(0)
        shape[dim], is_cut = len(picked), is_cut or block.shape[dim] < size
    return _Share(tuple(held), tuple(place), tuple(shape)) if is_cut else None


def strided_slice(
    x: Array, axes: Dims, starts: Dims, ends: Dims, strides: Dims, *, shard: ShardInfo | None = None
) -> Array:
    if (block := part_of(shard)) and (share := _share(block, axes, starts, ends, strides)):
        out = np.zeros(share.shape, x.dtype)
        out[share.place] = x[share.held]
        return out
    index: list[Any] = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, strides, strict=True):
        index[axis] = slice(start, end, step)
    return x[(*index, ...)]


def strided_slice_reference(x: Array, axes: Dims, starts: Dims, ends: Dims, strides: Dims) -> Array:
    for axis, start, end, step in zip(axes, starts, ends, strides, strict=True):
        x = x.take(range(x.shape[axis])[start:end:step], axis)
    return x


def strided_slice_grad_infer_spmd_dynamic(
    x: Meta, out_grad: Meta, axes: Dims, starts: Dims, ends: Dims, strides: Dims
) -> Rule:
    term = _region(x.shape, axes, starts, ends, strides).sources
    return Rule([term, term], [term])


def masked_strided_slice_grad_rule(
    x: Meta, out_grad: Meta, axes: Dims, starts: Dims, ends: Dims, strides: Dims
) -> Rule:
    rule = strided_slice_grad_infer_spmd_dynamic(x, out_grad, axes, starts, ends, strides)
    return masked_adjoint(rule, x)


@moves_data
def strided_slice_grad(
    x: Array,
    out_grad: Array,
    axes: Dims,
    starts: Dims,
    ends: Dims,
    strides: Dims,
    *,
    shard: ShardInfo | None = None,
) -> Array:
    x_grad = zeros(x.shape, out_grad.dtype)
    if (block := part_of(shard)) and (share := _share(block, axes, starts, ends, strides)):
        x_grad[share.held] = out_grad[share.place]
    else:
        strided_slice(x_grad, axes, starts, ends, strides)[...] = out_grad
    return x_grad


def slice_raw_infer_meta(
    x: Meta, axes: Dims, starts: Dims, ends: Dims, infer_flags: Dims, decrease_axis: Dims
) -> Meta:
    return Meta(
        _region(x.shape, axes, starts, ends, (1,) * len(axes), decrease_axis).shape, x.dtype
    )


def _term(x: Meta, part: _Region) -> Term:
    return tuple(dim if dim in part.sources else None for dim in range(x.ndim))


def slice_infer_spmd_dynamic(
    x: Meta, axes: Dims, starts: Dims, ends: Dims, infer_flags: Dims, decrease_axis: Dims
) -> Rule:
    part = _region(x.shape, axes, starts, ends, (1,) * len(axes), decrease_axis)
    return Rule([_term(x, part)], [part.sources])


def masked_slice_rule(
    x: Meta, axes: Dims, starts: Dims, ends: Dims, infer_flags: Dims, decrease_axis: Dims
) -> Rule:
    return masked(slice_infer_spmd_dynamic(x, axes, starts, ends, infer_flags, decrease_axis), x)


def slice_(
    x: Array,
    axes: Dims,
    starts: Dims,
    ends: Dims,
    infer_flags: Dims,
    decrease_axis: Dims,
    *,
    shard: ShardInfo | None = None,
) -> Array:
    out = strided_slice(x, axes, starts, ends, (1,) * len(axes), shard=shard)
    return out.squeeze(decrease_axis) if decrease_axis else out


def slice_reference(x: Array, axes: Dims, starts: Dims, ends: Dims, _: Dims, drop: Dims) -> Array:
    return np.squeeze(strided_slice_reference(x, axes, starts, ends, (1,) * len(axes)), drop)


set_value_infer_meta = unchanged_infer_meta


def set_value_infer_spmd(
    x: Meta,
    values: Meta,
    starts: Dims,
    ends: Dims,
    steps: Dims,
    axes: Dims,
    decrease_axes: Dims,
    none_axes: Dims,
) -> Rule:
    part = _region(x.shape, axes, starts, ends, steps, decrease_axes, none_axes)
    aligned = (*(None,) * values.ndim, *part.sources)[len(part.sources) :]
    return Rule([_term(x, part), aligned], [_term(x, part)])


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
    shape = _region(x.shape, axes, starts, ends, steps, decrease_axes, none_axes).shape
    room = (*(1,) * values.ndim, *shape)[len(shape) :]
    if any(size not in (1, fit) for size, fit in zip(values.shape, room, strict=True)):
        raise ValueError(f"values {list(values.shape)} do not broadcast to the slice {list(shape)}")
    return x


@moves_data
@changes_a_copy
def set_value_with_tensor(
    x: Array,
    values: Array,
    starts: Dims,
    ends: Dims,
    steps: Dims,
    axes: Dims,
    decrease_axes: Dims,
    none_axes: Dims,
) -> Array:
    out = copy_to_change(x)
    index: list[Any] = [slice(None)] * x.ndim
    for axis in decrease_axes:
        index[axis] = 0
    for axis in sorted(none_axes, reverse=True):
        index.insert(axis, None)
    strided_slice(out, axes, starts, ends, steps)[(*index, ...)] = values
    return out


def set_value_with_tensor_reference(x: Array, values: Array, *attributes: Dims) -> Array:
    starts, ends, strides, axes, dropped, added = attributes
    places = np.arange(x.size).reshape(x.shape)
    places = strided_slice_reference(places, axes, starts, ends, strides)
    shape: list[int] = []
    for dim in range(x.ndim + 1):
        shape += [1] * added.count(dim) + [*places.shape[dim : dim + 1]] * (dim not in dropped)
    np.put(x, places, np.broadcast_to(values, shape))
    return x


def set_value_rule(x: Meta, *attributes: Any) -> Rule:
    """Every rank has all the numbers, so a dim along which they vary stays whole."""
    starts, ends, steps, axes, dropped, added, shape, _values = attributes
    part = _region(x.shape, axes, starts, ends, steps, dropped, added)
    pairs = zip(reversed(part.sources), reversed(shape), strict=False)
    varying = [dim for dim, size in pairs if size != 1]
    term = [None if dim in varying else dim for dim in _term(x, part)]
    return Rule([term], [term])


@moves_data
def set_value(x: Array, *attributes: Any) -> Array:
    *where, shape, values = attributes
    numbers = np.array(values).astype(x.dtype).reshape(shape)
    set_value_with_tensor_infer_meta(Meta(x.shape, x.dtype), Meta(shape, x.dtype), *where)
    return set_value_with_tensor(x, numbers, *where)


def set_value_reference(x: Array, *attributes: Any) -> Array:
    *where, shape, values = attributes
    return set_value_with_tensor_reference(x, np.reshape(values, shape), *where)


@helper
def assigned_shape(
    shape: Dims,
    ndim: int,
    starts: Dims,
    ends: Dims,
    steps: Dims,
    axes: Dims,
    decrease_axes: Dims,
    none_axes: Dims,
) -> Dims:
    """The shape that values of `ndim` dims are broadcast to when they are written to a slice."""
    part = _region(tuple(shape), axes, starts, ends, steps, decrease_axes, none_axes).shape
    return (*(1,) * (ndim - len(part)), *part)
