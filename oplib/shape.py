"""Ops that give the elements of one tensor another shape, or tell its shape."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from gradsmith.runtime import Array, Block, Dims, Meta, Rule, ShardInfo, Term, dtypes

from ._arrays import reshaped
from ._axes import distinct_axes, normalize_axis, unsqueezed
from ._naive import summed


def _resolve_shape(old: Dims, shape: Dims) -> Dims:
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


def reshape_infer_meta(x: Meta, shape: Dims) -> Meta:
    return Meta(_resolve_shape(x.shape, shape), x.dtype)


def _regrouping(old: Dims, new: Dims) -> tuple[Term, Term]:
    """Terms that offer each old dim to each new one, the likeliest pairs first."""

    def strangeness(pair: tuple[int, int]) -> tuple[bool, bool, int]:
        i, j = pair
        return prod(old[:i]) != prod(new[:j]), (old[i] == 1) != (new[j] == 1), abs(i - j)

    pairs = sorted(product(range(len(old)), range(len(new))), key=strangeness)

    def term(side: int, ndim: int) -> Term:
        offers = ([pair for pair in pairs if pair[side] == dim] for dim in range(ndim))
        return tuple(tuple(f"{i}>{j}" for i, j in offer) or None for offer in offers)

    return term(0, len(old)), term(1, len(new))


def _elements(block: Block) -> tuple[int, list[tuple[int, int]]] | None:
    """A block's flat positions in a normal form: the first, and the (stride, count) of each run."""
    if 0 in block.shape:
        return None
    first, stride = 0, 1
    runs: list[tuple[int, int]] = []
    for dim in reversed(range(len(block.shape))):
        first += block.offset[dim] * stride
        count = block.shape[dim]
        if runs and prod(runs[-1]) == stride:
            runs[-1] = (runs[-1][0], runs[-1][1] * count)
        elif count > 1:
            runs.append((stride, count))
        stride *= block.global_shape[dim]
    return first, runs


def _same_elements(blocks: Sequence[Block]) -> bool:
    return _elements(blocks[-2]) == _elements(blocks[-1])


def _reshaping(x: Meta, out: Meta) -> Rule:
    source, result = _regrouping(x.shape, out.shape)
    return Rule([source], [result], fits=_same_elements)


def reshape_infer_spmd(x: Meta, shape: Dims) -> Rule:
    return _reshaping(x, reshape_infer_meta(x, shape))


def reshape(x: Array, shape: Dims) -> Array:
    return reshaped(x, _resolve_shape(x.shape, shape) if 0 in shape else shape)


def reshape_reference(x: Array, shape: Dims) -> Array:
    return np.array([*x.flat]).reshape([size or x.shape[d] for d, size in enumerate(shape)])


def grad_same_with_x_infer_meta(x: Meta, out_grad: Meta) -> Meta:
    if x.size != out_grad.size:
        raise ValueError(f"{list(out_grad.shape)} cannot take the shape {list(x.shape)}")
    return Meta(x.shape, out_grad.dtype)


def reshape_grad_infer_spmd(x: Meta, out_grad: Meta) -> Rule:
    source, result = _regrouping(out_grad.shape, x.shape)
    return Rule([result, source], [result], fits=_same_elements)


def reshape_grad(x: Array, out_grad: Array) -> Array:
    return reshaped(out_grad, x.shape)


def flatten_infer_meta(x: Meta, start_axis: int, stop_axis: int) -> Meta:
    start = normalize_axis(start_axis, x.ndim, "start_axis")
    stop = normalize_axis(stop_axis, x.ndim, "stop_axis") + 1
    if start >= stop:
        raise ValueError(f"start_axis {start_axis} comes after stop_axis {stop_axis}; swap them")
    return Meta((*x.shape[:start], prod(x.shape[start:stop]), *x.shape[stop:]), x.dtype)


def flatten_infer_spmd(x: Meta, start_axis: int, stop_axis: int) -> Rule:
    return _reshaping(x, flatten_infer_meta(x, start_axis, stop_axis))


def flatten(x: Array, start_axis: int, stop_axis: int, *, shard: ShardInfo) -> Array:
    return reshaped(x, shard.outputs[0].shape)


def flatten_reference(x: Array, start_axis: int, stop_axis: int) -> Array:
    return reshape_reference(x, (*x.shape[:start_axis], -1, *x.shape[stop_axis:][1:]))


def squeeze_infer_meta(x: Meta, axis: Dims) -> Meta:
    dims = {normalize_axis(each, x.ndim) for each in axis} or range(x.ndim)
    return Meta(tuple(n for dim, n in enumerate(x.shape) if n != 1 or dim not in dims), x.dtype)


def squeeze_infer_spmd(x: Meta, axis: Dims) -> Rule:
    return _reshaping(x, squeeze_infer_meta(x, axis))


def squeeze(x: Array, axis: Dims, *, shard: ShardInfo) -> Array:
    return x.reshape(shard.outputs[0].shape)


def squeeze_reference(x: Array, axis: Dims) -> Array:
    return np.squeeze(x, tuple(d for d in axis if x.shape[d] == 1) if axis else None)


def unsqueeze_infer_meta(x: Meta, axis: Dims) -> Meta:
    return Meta(tuple(1 if d is None else x.shape[d] for d in unsqueezed(x.ndim, axis)), x.dtype)


def unsqueeze_infer_spmd(x: Meta, axis: Dims) -> Rule:
    return Rule([range(x.ndim)], [unsqueezed(x.ndim, axis)])


def unsqueeze(x: Array, axis: Dims) -> Array:
    if not axis:
        return x
    sizes = list(x.shape)
    for each in axis:
        sizes.insert(each % (len(sizes) + 1), 1)
    return x.reshape(sizes)


def unsqueeze_reference(x: Array, axis: Dims) -> Array:
    return unsqueeze_reference(np.expand_dims(x, axis[0]), axis[1:]) if axis else x


def transpose_infer_meta(x: Meta, perm: Dims) -> Meta:
    if len(perm) != x.ndim:
        raise ValueError(f"perm {list(perm)} must list each of the {x.ndim} dims once")
    return Meta(tuple(x.shape[dim] for dim in distinct_axes(perm, x.ndim, "perm")), x.dtype)


def transpose_infer_spmd(x: Meta, perm: Dims) -> Rule:
    return Rule([range(x.ndim)], [distinct_axes(perm, x.ndim)])


def transpose(x: Array, perm: Dims) -> Array:
    return x.transpose(perm)


def transpose_reference(x: Array, perm: Dims) -> Array:
    terms = (([i[d] for d in perm], x.item(i)) for i in np.ndindex(x.shape))
    return summed([x.shape[d] for d in perm], terms)


def numel_infer_meta(x: Meta) -> Meta:
    return Meta((), dtypes.int64)


def numel_infer_spmd(x: Meta) -> None:
    """The kernel counts the elements that it is given, so it needs the global shape."""


def numel(x: Array) -> Array:
    return np.array(x.size, np.int64)


numel_reference = np.size


def shape_infer_meta(x: Meta) -> Meta:
    return Meta((x.ndim,), np.dtype("int32"))


def shape(x: Array) -> Array:
    return np.array(x.shape, np.int32)


def shape_reference(x: Array) -> Array:
    return np.array([len(x), *shape_reference(x[0])] if x.ndim else [])
