"""Ops that move or repeat elements. A dim that they leave alone may be sharded."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Each, Meta, Rule, Tensor, empty, moves_data, rotate

from . import composite
from ._axes import broadcast_shapes, distinct_axes, normalize_axis, with_size
from ._checks import require_ndim
from ._naive import along, at, mapped, table
from ._terms import dims_except


def _expanded_shape(old: Dims, shape: Dims) -> Dims:
    """The shape that `old` is broadcast to, where -1 keeps a dim."""
    extra = len(shape) - len(old)
    if extra >= 0:
        kept = tuple(have if n == -1 else n for have, n in zip(old, shape[extra:], strict=True))
        new = (*shape[:extra], *kept)
        if min(new, default=0) >= 0 and all(a in (1, b) for a, b in zip(old, kept, strict=True)):
            return new
    raise ValueError(
        f"{list(old)} cannot be expanded to {list(shape)}; "
        "only dims of size 1 grow, and new dims come first"
    )


def expand_infer_meta(x: Meta, shape: Dims) -> Meta:
    return Meta(_expanded_shape(x.shape, shape), x.dtype)


def _broadcast(x: Array, shape: Dims) -> Array:
    out = empty(shape, x.dtype)
    out[...] = x
    return out


@moves_data
def expand(x: Array, shape: Dims) -> Array:
    return _broadcast(x, _expanded_shape(x.shape, shape) if -1 in shape else shape)


def expand_reference(x: Array, shape: Dims) -> Array:
    sizes = [x.shape[d] if size == -1 else size for d, size in enumerate(shape, -len(shape))]
    return table(sizes, lambda i: at(x, i))


def expand_as_infer_meta(x: Meta, y: Meta | None, target_shape: Dims) -> Meta:
    if y is not None and target_shape and target_shape != y.shape:
        raise ValueError(f"y is {list(y.shape)} but target_shape {list(target_shape)}; give one")
    return expand_infer_meta(x, target_shape if y is None else y.shape)


@moves_data
def expand_as(x: Array, y: Array | None, target_shape: Dims) -> Array:
    return expand(x, target_shape) if y is None else _broadcast(x, y.shape)


def expand_as_reference(x: Array, y: Array | None, target_shape: Dims) -> Array:
    return expand_reference(x, target_shape if y is None else y.shape)


def _align_repeats(shape: Dims, repeat_times: Dims) -> list[tuple[int, int]]:
    """The repeats and the size of each dim of a tiling. The shorter list gets leading ones."""
    extra = len(repeat_times) - len(shape)
    return list(zip((*(1,) * -extra, *repeat_times), (*(1,) * extra, *shape), strict=True))


def tile_infer_meta(x: Meta, repeat_times: Dims) -> Meta:
    if min(repeat_times, default=0) < 0:
        raise ValueError(f"repeat_times {list(repeat_times)} must not be negative")
    return Meta(tuple(times * n for times, n in _align_repeats(x.shape, repeat_times)), x.dtype)


def tile_infer_spmd_dynamic(x: Meta, repeat_times: Dims) -> Rule:
    repeats = _align_repeats(x.shape, repeat_times)
    extra = len(repeats) - x.ndim
    term = [dim if times == 1 and dim >= extra else None for dim, (times, _) in enumerate(repeats)]
    return Rule([term[extra:]], [term])


@moves_data
def tile(x: Array, repeat_times: Dims) -> Array:
    return np.tile(x, repeat_times)


def tile_reference(x: Array, repeat_times: Dims) -> Array:
    x = np.array(x, ndmin=len(repeat_times))
    for dim, times in enumerate(repeat_times, -len(repeat_times)):
        x = x.take([*range(x.shape[dim])] * times, dim)
    return x


@composite
def tile_grad(x: Any, out_grad: Any, repeat_times: Dims) -> Any:
    """Add up the copies, one dim at a time, so that the other dims keep their sharding."""
    for dim, (times, size) in enumerate(_align_repeats(tuple(x.shape), repeat_times)):
        if times != 1:
            shape = tuple(out_grad.shape)
            out_grad = out_grad.reshape((*shape[:dim], times, size, *shape[dim + 1 :])).sum(dim)
    return out_grad.reshape(tuple(x.shape))


def flip_infer_meta(x: Meta, axis: Dims) -> Meta:
    distinct_axes(axis, x.ndim)
    return x


def flip_infer_spmd(x: Meta, axis: Dims) -> Rule:
    return Rule([range(x.ndim)], [range(x.ndim)], whole=distinct_axes(axis, x.ndim))


@moves_data
def flip(x: Array, axis: Dims) -> Array:
    return np.flip(x, axis) if x.ndim else x


def flip_reference(x: Array, axis: Dims) -> Array:
    return flip_reference(along(lambda lane: lane[::-1], x, axis[0]), axis[1:]) if axis else x


def roll_infer_meta(x: Meta, shifts: Dims, axis: Dims) -> Meta:
    for each in axis:
        normalize_axis(each, x.ndim)
    if len(shifts) != max(len(axis), 1):
        raise ValueError(
            f"shifts {list(shifts)} must hold one shift for each of axis {list(axis)}, "
            "or one for the flattened tensor"
        )
    return x


def roll_rule(x: Meta, shifts: Dims, axis: Dims) -> Rule:
    term = dims_except(x.ndim, *(axis or range(x.ndim)))
    return Rule([term], [term])


@moves_data
def roll(x: Array, shifts: Dims, axis: Dims) -> Array:
    return np.roll(x, shifts, axis or None) if x.ndim else x.copy()


def roll_impl(x: Tensor, shifts: Dims, axis: Dims) -> Tensor:
    if not axis:
        return rotate(x, shifts[: x.ndim])
    steps = [(normalize_axis(dim, x.ndim), step) for dim, step in zip(axis, shifts, strict=True)]
    return rotate(x, tuple(sum(n for at, n in steps if at == dim) for dim in range(x.ndim)))


def roll_reference(x: Array, shifts: Dims, axis: Dims) -> Array:
    out = x if axis else x.reshape(-1)
    for shift, dim in zip(shifts, axis or (0,), strict=True):
        out = out.take([(k - shift) % out.shape[dim] for k in range(out.shape[dim])], dim)
    return out.reshape(x.shape)


def repeat_interleave_infer_meta(x: Meta, repeats: int, axis: int) -> Meta:
    if repeats < 0:
        raise ValueError(f"repeats must be at least 0, not {repeats}")
    shape, dim = x.shape or (1,), normalize_axis(axis, x.ndim)
    return Meta(with_size(shape, dim, shape[dim] * repeats), x.dtype)


def repeat_interleave_rule(x: Meta, repeats: int, axis: int) -> Rule:
    if not x.ndim:
        return Rule([()], [(None,)])
    # The repeated dim splits too, unless its one element would be taken for a broadcast.
    splits = x.shape[axis] > 1 and repeats > 0
    term = dims_except(x.ndim) if splits else dims_except(x.ndim, axis)
    return Rule([term], [term])


@moves_data
def repeat_interleave(x: Array, repeats: int, axis: int) -> Array:
    return x.repeat(repeats, axis)


def repeat_interleave_reference(x: Array, repeats: int, axis: int) -> Array:
    return along(lambda lane: [value for value in lane for _ in range(repeats)], x, axis)


def meshgrid_infer_meta(inputs: list[Meta]) -> list[Meta]:
    for i, x in enumerate(inputs):
        require_ndim(x, f"inputs[{i}]", 0, 1)
    shape = tuple(x.size for x in inputs)
    return [Meta(shape, x.dtype) for x in inputs]


def meshgrid_rule(inputs: list[Meta]) -> Rule:
    grid = [i if x.ndim else None for i, x in enumerate(inputs)]
    return Rule([Each([(i,) * x.ndim for i, x in enumerate(inputs)])], [grid])


@moves_data
def meshgrid(inputs: list[Array]) -> list[Array]:
    return list(np.meshgrid(*inputs, indexing="ij"))


def meshgrid_reference(inputs: list[Array]) -> list[Array]:
    shape = [x.size for x in inputs]
    return [x.reshape(-1)[np.indices(shape)[dim]] for dim, x in enumerate(inputs)]


def broadcast_tensors_infer_meta(input: list[Meta]) -> list[Meta]:
    shape = broadcast_shapes(*(x.shape for x in input))
    return [Meta(shape, x.dtype) for x in input]


@moves_data
def broadcast_tensors(input: list[Array]) -> list[Array]:
    return [x.copy() for x in np.broadcast_arrays(*input)]


def broadcast_tensors_reference(input: list[Array]) -> list[Array]:
    return [mapped(lambda first, *others: first, x, *input) for x in input]
