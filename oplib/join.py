"""Ops that join several tensors, or cut one into several."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate, pairwise
from operator import add
from typing import Any

import numpy as np

from gradsmith.runtime import (
    LARGE,
    Array,
    Dims,
    DType,
    Meta,
    Rule,
    copy,
    dtypes,
    empty,
    moves_data,
)

from ._axes import normalize_axis, unsqueezed, with_size
from ._naive import mapped
from .shape import unsqueeze_infer_spmd


def _common_dtype(tensors: list[Meta]) -> DType:
    if not tensors:
        raise ValueError("the list of tensors is empty; pass at least one")
    return dtypes.promote(*(x.dtype for x in tensors))


def add_n_infer_meta(inputs: list[Meta]) -> Meta:
    dtype = _common_dtype(inputs)
    for index, x in enumerate(inputs):
        if x.shape != inputs[0].shape:
            raise ValueError(
                f"tensor {index} is {list(x.shape)} and tensor 0 is {list(inputs[0].shape)}; "
                "all must have one shape"
            )
    return Meta(inputs[0].shape, dtype)


def add_n(inputs: list[Array]) -> Array:
    out = copy(inputs[0])
    for x in inputs[1:]:
        out += x
    return out


def add_n_reference(inputs: list[Array]) -> Array:
    return mapped(lambda *values: sum(values), *inputs)


def add_n_impl(inputs: list[Any]) -> Any:
    add_n_infer_meta([Meta(tuple(x.shape), x.dtype) for x in inputs])
    return reduce(add, inputs) if len(inputs) > 1 else inputs[0].assign()


def _existing_dim(x: Meta, axis: int) -> int:
    if not x.ndim:
        raise ValueError("a 0-D tensor has no dim to join or cut along; unsqueeze it first")
    return normalize_axis(axis, x.ndim)


def concat_infer_meta(x: list[Meta], axis: int) -> Meta:
    dtype = _common_dtype(x)
    first, dim = x[0], _existing_dim(x[0], axis)
    for index, each in enumerate(x):
        if each.ndim != first.ndim or with_size(each.shape, dim) != with_size(first.shape, dim):
            raise ValueError(
                f"tensor {index} is {list(each.shape)} and tensor 0 is {list(first.shape)}; "
                f"they may differ in dim {dim} only"
            )
    return Meta(with_size(first.shape, dim, sum(each.shape[dim] for each in x)), dtype)


def _along(x: Meta, axis: int) -> Rule:
    term = [None if dim == normalize_axis(axis, x.ndim) else dim for dim in range(x.ndim)]
    return Rule([term], [term])


def concat_infer_spmd_dynamic(x: list[Meta], axis: int) -> Rule:
    return _along(x[0], axis) if len(x) > 1 else Rule([[...]], [[...]])


@moves_data
def concat(x: list[Array], axis: int) -> Array:
    if x[0].size < LARGE:
        return np.concatenate(x, axis)
    shape = list(x[0].shape)
    shape[axis] = sum(part.shape[axis] for part in x)
    return np.concatenate(x, axis, empty(tuple(shape), np.result_type(*x)))


def concat_reference(x: list[Array], axis: int) -> Array:
    return stack_reference([cut for part in x for cut in unbind_reference(part, axis)], axis)


def stack_infer_meta(x: list[Meta], axis: int) -> Meta:
    shape, dtype = add_n_infer_meta(x)
    dim = normalize_axis(axis, len(shape) + 1)
    return Meta((*shape[:dim], len(x), *shape[dim:]), dtype)


def stack_infer_spmd(x: list[Meta], axis: int) -> Rule:
    return unsqueeze_infer_spmd(x[0], (axis,))


@moves_data
def stack(x: list[Array], axis: int) -> Array:
    if x[0].size < LARGE:
        return np.stack(x, axis)
    return concat([np.expand_dims(part, axis) for part in x], axis)


def stack_reference(x: list[Array], axis: int) -> Array:
    return np.moveaxis(np.array(x), 0, axis)


def _section_sizes(size: int, sections: Dims) -> Dims:
    """The sizes of the parts of a dim, where one -1 takes what is left."""
    rest = size - sum(n for n in sections if n != -1)
    sizes = tuple(rest if n == -1 else n for n in sections)
    if sections.count(-1) > 1 or min(sizes, default=-1) < 0 or sum(sizes) != size:
        raise ValueError(f"sections {list(sections)} must add up to {size}; one of them may be -1")
    return sizes


def split_infer_meta(x: Meta, sections: Dims, axis: int) -> list[Meta]:
    dim = _existing_dim(x, axis)
    return [
        Meta(with_size(x.shape, dim, n), x.dtype) for n in _section_sizes(x.shape[dim], sections)
    ]


def split_infer_spmd_dynamic(x: Meta, sections: Dims | int, axis: int) -> Rule:
    return _along(x, axis)


def _before(x: Array, axis: int) -> tuple[Any, ...]:
    return (slice(None),) * (axis % x.ndim)


@moves_data
def split(x: Array, sections: Dims, axis: int) -> list[Array]:
    before = _before(x, axis)
    cuts = accumulate(_section_sizes(x.shape[axis], sections), initial=0)
    return [x[(*before, slice(start, stop))] for start, stop in pairwise(cuts)]


def split_reference(x: Array, sections: Dims, axis: int) -> list[Array]:
    sizes = [x.shape[axis] - sum(sections) - 1 if size == -1 else size for size in sections]
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def split_with_num_infer_meta(x: Meta, num: int, axis: int) -> list[Meta]:
    size = x.shape[_existing_dim(x, axis)]
    if num < 1 or size % num:
        raise ValueError(f"a dim of size {size} has no {num} equal parts; list the sizes instead")
    return split_infer_meta(x, (size // num,) * num, axis)


split_with_num_infer_spmd_dynamic = split_infer_spmd_dynamic


@moves_data
def split_with_num(x: Array, num: int, axis: int) -> list[Array]:
    return split(x, (x.shape[axis] // num,) * num, axis)


def split_with_num_reference(x: Array, num: int, axis: int) -> list[Array]:
    return np.split(x, num, axis)


def unbind_infer_meta(x: Meta, axis: int) -> list[Meta]:
    dim = _existing_dim(x, axis)
    return [Meta(with_size(x.shape, dim), x.dtype)] * x.shape[dim]


def unbind_infer_spmd_dynamic(x: Meta, axis: int, num: int = 0) -> Rule:
    return Rule([unsqueezed(x.ndim - 1, (axis,))], [range(x.ndim - 1)])


@moves_data
def unbind(x: Array, axis: int) -> list[Array]:
    before = _before(x, axis)
    return [x[(*before, index, ...)] for index in range(x.shape[axis])]


def unstack_infer_meta(x: Meta, axis: int, num: int) -> list[Meta]:
    parts = unbind_infer_meta(x, axis)
    if num not in (0, len(parts)):
        raise ValueError(f"num is {num}, but axis {axis} has size {len(parts)}; leave num out")
    return parts


@moves_data
def unstack(x: Array, axis: int, num: int) -> list[Array]:
    return unbind(x, axis)


def unbind_reference(x: Array, axis: int, num: int = 0) -> list[Array]:
    return list(np.moveaxis(x, axis, 0))


unstack_reference = unbind_reference
