"""Shapes of ops that join several tensors, or cut one into several."""

from __future__ import annotations

from .. import dtypes
from ..axes import normalize_axis
from ..meta import Dims, DType, Meta

__all__ = [
    "add_n_infer_meta",
    "concat_infer_meta",
    "split_infer_meta",
    "split_with_num_infer_meta",
    "stack_infer_meta",
    "unbind_infer_meta",
    "unstack_infer_meta",
]


def _common_dtype(tensors: list[Meta]) -> DType:
    if not tensors:
        raise ValueError("the list of tensors is empty; pass at least one")
    return dtypes.promote(*(x.dtype for x in tensors))


def _existing_dim(x: Meta, axis: int) -> int:
    if not x.ndim:
        raise ValueError("a 0-D tensor has no dim to join or cut along; unsqueeze it first")
    return normalize_axis(axis, x.ndim)


def _resized(shape: Dims, dim: int, *sizes: int) -> Dims:
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


def section_sizes(size: int, sections: Dims) -> Dims:
    """The sizes of the parts of a dim, where one -1 takes what is left."""
    rest = size - sum(n for n in sections if n != -1)
    sizes = tuple(rest if n == -1 else n for n in sections)
    if sections.count(-1) > 1 or min(sizes, default=-1) < 0 or sum(sizes) != size:
        raise ValueError(f"sections {list(sections)} must add up to {size}; one of them may be -1")
    return sizes


def add_n_infer_meta(inputs: list[Meta]) -> Meta:
    dtype = _common_dtype(inputs)
    for index, x in enumerate(inputs):
        if x.shape != inputs[0].shape:
            raise ValueError(
                f"tensor {index} is {list(x.shape)} and tensor 0 is {list(inputs[0].shape)}; "
                "all must have one shape"
            )
    return Meta(inputs[0].shape, dtype)


def concat_infer_meta(x: list[Meta], axis: int) -> Meta:
    dtype = _common_dtype(x)
    first, dim = x[0], _existing_dim(x[0], axis)
    for index, each in enumerate(x):
        if each.ndim != first.ndim or _resized(each.shape, dim) != _resized(first.shape, dim):
            raise ValueError(
                f"tensor {index} is {list(each.shape)} and tensor 0 is {list(first.shape)}; "
                f"they may differ in dim {dim} only"
            )
    return Meta(_resized(first.shape, dim, sum(each.shape[dim] for each in x)), dtype)


def stack_infer_meta(x: list[Meta], axis: int) -> Meta:
    shape, dtype = add_n_infer_meta(x)
    dim = normalize_axis(axis, len(shape) + 1)
    return Meta((*shape[:dim], len(x), *shape[dim:]), dtype)


def split_infer_meta(x: Meta, sections: Dims, axis: int) -> list[Meta]:
    dim = _existing_dim(x, axis)
    return [Meta(_resized(x.shape, dim, n), x.dtype) for n in section_sizes(x.shape[dim], sections)]


def split_with_num_infer_meta(x: Meta, num: int, axis: int) -> list[Meta]:
    size = x.shape[_existing_dim(x, axis)]
    if num < 1 or size % num:
        raise ValueError(f"a dim of size {size} has no {num} equal parts; list the sizes instead")
    return split_infer_meta(x, (size // num,) * num, axis)


def unbind_infer_meta(x: Meta, axis: int) -> list[Meta]:
    dim = _existing_dim(x, axis)
    return [Meta(_resized(x.shape, dim), x.dtype)] * x.shape[dim]


def unstack_infer_meta(x: Meta, axis: int, num: int) -> list[Meta]:
    parts = unbind_infer_meta(x, axis)
    if num not in (0, len(parts)):
        raise ValueError(f"num is {num}, but axis {axis} has size {len(parts)}; leave num out")
    return parts
