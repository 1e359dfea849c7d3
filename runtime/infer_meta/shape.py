"""Shapes of ops that rearrange or repeat the elements of one tensor."""

from __future__ import annotations

from math import prod

import numpy as np

from .. import dtypes
from ..axes import distinct_axes, normalize_axis
from ..meta import Dims, Meta

__all__ = [
    "expand_as_infer_meta",
    "expand_infer_meta",
    "flatten_infer_meta",
    "flip_infer_meta",
    "grad_same_with_x_infer_meta",
    "numel_infer_meta",
    "reshape_infer_meta",
    "shape_infer_meta",
    "squeeze_infer_meta",
    "tile_infer_meta",
    "transpose_infer_meta",
    "tril_infer_meta",
    "triu_infer_meta",
    "unsqueeze_infer_meta",
]


def resolve_shape(old: Dims, shape: Dims) -> Dims:
    """Fill in the -1 of a new shape, and each 0, which copies a dim.

    For an empty tensor a 0 is a size, unless a -1 would then be ambiguous.
    """
    if shape.count(-1) > 1 or any(size < -1 for size in shape):
        raise ValueError(f"shape {list(shape)} may hold one -1, and no other negative size")
    copies = -1 in shape or 0 not in old
    copied = [dim for dim, size in enumerate(shape) if copies and size == 0]
    if copied and copied[-1] >= len(old):
        raise ValueError(f"a 0 in {list(shape)} copies dim {copied[-1]}, which {list(old)} lacks")
    rest = prod(size for dim, size in enumerate(old) if dim not in copied)
    free = rest // prod(size for size in shape if size > 0)
    new = tuple(old[d] if d in copied else free if n == -1 else n for d, n in enumerate(shape))
    if prod(new) != prod(old):
        raise ValueError(f"the {prod(old)} elements of {list(old)} do not fill {list(shape)}")
    return new


def unsqueezed(ndim: int, axis: Dims) -> list[int | None]:
    """The old dims, with None for a new one inserted at each axis in turn."""
    result: list[int | None] = list(range(ndim))
    for each in axis:
        result.insert(normalize_axis(each, len(result) + 1), None)
    return result


def expanded_shape(old: Dims, shape: Dims) -> Dims:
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


def align_repeats(shape: Dims, repeat_times: Dims) -> list[tuple[int, int]]:
    """The repeats and the size of each dim of a tiling. The shorter list gets leading ones."""
    extra = len(repeat_times) - len(shape)
    return list(zip((*(1,) * -extra, *repeat_times), (*(1,) * extra, *shape), strict=True))


def reshape_infer_meta(x: Meta, shape: Dims) -> Meta:
    return Meta(resolve_shape(x.shape, shape), x.dtype)


def grad_same_with_x_infer_meta(x: Meta, out_grad: Meta) -> Meta:
    if x.size != out_grad.size:
        raise ValueError(f"{list(out_grad.shape)} cannot take the shape {list(x.shape)}")
    return Meta(x.shape, out_grad.dtype)


def flatten_infer_meta(x: Meta, start_axis: int, stop_axis: int) -> Meta:
    start = normalize_axis(start_axis, x.ndim, "start_axis")
    stop = normalize_axis(stop_axis, x.ndim, "stop_axis") + 1
    if start >= stop:
        raise ValueError(f"start_axis {start_axis} comes after stop_axis {stop_axis}; swap them")
    return Meta((*x.shape[:start], prod(x.shape[start:stop]), *x.shape[stop:]), x.dtype)


def squeeze_infer_meta(x: Meta, axis: Dims) -> Meta:
    dims = {normalize_axis(each, x.ndim) for each in axis} or range(x.ndim)
    return Meta(tuple(n for dim, n in enumerate(x.shape) if n != 1 or dim not in dims), x.dtype)


def unsqueeze_infer_meta(x: Meta, axis: Dims) -> Meta:
    return Meta(tuple(1 if d is None else x.shape[d] for d in unsqueezed(x.ndim, axis)), x.dtype)


def transpose_infer_meta(x: Meta, perm: Dims) -> Meta:
    if len(perm) != x.ndim:
        raise ValueError(f"perm {list(perm)} must list each of the {x.ndim} dims once")
    return Meta(tuple(x.shape[dim] for dim in distinct_axes(perm, x.ndim, "perm")), x.dtype)


def expand_infer_meta(x: Meta, shape: Dims) -> Meta:
    return Meta(expanded_shape(x.shape, shape), x.dtype)


def expand_as_infer_meta(x: Meta, y: Meta | None, target_shape: Dims) -> Meta:
    if y is not None and target_shape and target_shape != y.shape:
        raise ValueError(f"y is {list(y.shape)} but target_shape {list(target_shape)}; give one")
    return expand_infer_meta(x, target_shape if y is None else y.shape)


def tile_infer_meta(x: Meta, repeat_times: Dims) -> Meta:
    if min(repeat_times, default=0) < 0:
        raise ValueError(f"repeat_times {list(repeat_times)} must not be negative")
    return Meta(tuple(times * n for times, n in align_repeats(x.shape, repeat_times)), x.dtype)


def flip_infer_meta(x: Meta, axis: Dims) -> Meta:
    distinct_axes(axis, x.ndim)
    return x


def tril_infer_meta(x: Meta, diagonal: int) -> Meta:
    if x.ndim < 2:
        raise ValueError(f"x must have at least 2 dims, but its shape is {list(x.shape)}")
    return x


def numel_infer_meta(x: Meta) -> Meta:
    return Meta((), dtypes.int64)


def shape_infer_meta(x: Meta) -> Meta:
    return Meta((x.ndim,), np.dtype("int32"))


triu_infer_meta = tril_infer_meta
