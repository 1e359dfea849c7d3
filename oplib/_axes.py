"""Dims named by an op's attributes: negative ones count from the end."""

from __future__ import annotations

from collections.abc import Sequence

from gradsmith.runtime import Array, Dims, Meta


def normalize_axis(axis: int, ndim: int, name: str = "axis") -> int:
    """The dim in `range(ndim)` that `axis` names. A 0-D tensor accepts 0 and -1, and gives 0."""
    if isinstance(axis, bool) or not isinstance(axis, int):
        raise TypeError(f"{name} must be an integer, not {axis!r}")
    rank = ndim or 1
    if not -rank <= axis < rank:
        raise ValueError(
            f"{name} {axis} is out of range for {ndim} dims; use one from {-rank} to {rank - 1}"
        )
    return axis % rank


def distinct_axes(axes: Sequence[int], ndim: int, name: str = "axis") -> Dims:
    """The dims that `axes` name, in their order. A 0-D tensor has none."""
    dims = tuple(normalize_axis(axis, ndim, name) for axis in axes)
    if len(set(dims)) < len(dims):
        raise ValueError(f"{name} {list(axes)} names a dim twice; list each dim once")
    return dims if ndim else ()


def normalize_axes(axes: Sequence[int], ndim: int, reduce_all: bool = False) -> Dims:
    """The dims that a reduction removes, sorted. An empty list means all of them."""
    if reduce_all or not axes:
        return tuple(range(ndim))
    return tuple(sorted(distinct_axes(axes, ndim)))


def reduced_shape(shape: Dims, dims: Sequence[int], keepdim: bool) -> Dims:
    """What is left of a shape after a reduction over normalized `dims`."""
    if keepdim:
        return tuple(1 if dim in dims else size for dim, size in enumerate(shape))
    return tuple(size for dim, size in enumerate(shape) if dim not in dims)


def broadcast_shapes(*shapes: Dims) -> Dims:
    """The shape that all of `shapes` broadcast to."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size not in (1, result[dim]):
                listed = " and ".join(str(list(each)) for each in shapes)
                raise ValueError(
                    f"shapes {listed} do not broadcast; counted from the last dim, "
                    "sizes must be equal or 1"
                )
    return tuple(result)


def with_size(shape: Dims, dim: int, *sizes: int) -> Dims:
    """`shape` with `sizes` in the place of one dim."""
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


def unsqueezed(ndim: int, axis: Dims) -> list[int | None]:
    """The old dims, with None for a new one inserted at each axis in turn."""
    result: list[int | None] = list(range(ndim))
    for each in axis:
        result.insert(normalize_axis(each, len(result) + 1), None)
    return result


def numpy_axes(x: Array | Meta, axis: Dims, reduce_all: bool = False) -> Dims | None:
    """The axes as NumPy takes them."""
    return axis if axis and x.ndim and not reduce_all else None
