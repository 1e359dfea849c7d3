"""Rules for ops that rearrange, repeat, join or cut tensors: untouched dims may be sharded."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

from ..axes import distinct_axes, normalize_axis
from ..infer_meta import shape as shapes
from ..meta import Block, Dims, Meta
from ..sharding.rule import Rule, Term

__all__ = [
    "concat_infer_spmd_dynamic",
    "flatten_infer_spmd",
    "flip_infer_spmd",
    "reshape_grad_infer_spmd",
    "reshape_infer_spmd",
    "split_infer_spmd_dynamic",
    "split_with_num_infer_spmd_dynamic",
    "squeeze_infer_spmd",
    "stack_infer_spmd",
    "tile_infer_spmd_dynamic",
    "transpose_infer_spmd",
    "unbind_infer_spmd_dynamic",
    "unsqueeze_infer_spmd",
]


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


def _reshaping(x: Meta, out: Meta) -> Rule:
    source, result = _regrouping(x.shape, out.shape)
    return Rule([source], [result], fits=_same_elements)


def reshape_infer_spmd(x: Meta, shape: Dims) -> Rule:
    return _reshaping(x, shapes.reshape_infer_meta(x, shape))


def reshape_grad_infer_spmd(x: Meta, out_grad: Meta) -> Rule:
    source, result = _regrouping(out_grad.shape, x.shape)
    return Rule([result, source], [result], fits=_same_elements)


def flatten_infer_spmd(x: Meta, start_axis: int, stop_axis: int) -> Rule:
    return _reshaping(x, shapes.flatten_infer_meta(x, start_axis, stop_axis))


def squeeze_infer_spmd(x: Meta, axis: Dims) -> Rule:
    return _reshaping(x, shapes.squeeze_infer_meta(x, axis))


def unsqueeze_infer_spmd(x: Meta, axis: Dims) -> Rule:
    return Rule([range(x.ndim)], [shapes.unsqueezed(x.ndim, axis)])


def transpose_infer_spmd(x: Meta, perm: Dims) -> Rule:
    return Rule([range(x.ndim)], [distinct_axes(perm, x.ndim)])


def tile_infer_spmd_dynamic(x: Meta, repeat_times: Dims) -> Rule:
    repeats = shapes.align_repeats(x.shape, repeat_times)
    extra = len(repeats) - x.ndim
    term = [dim if times == 1 and dim >= extra else None for dim, (times, _) in enumerate(repeats)]
    return Rule([term[extra:]], [term])


def flip_infer_spmd(x: Meta, axis: Dims) -> Rule:
    return Rule([range(x.ndim)], [range(x.ndim)], whole=distinct_axes(axis, x.ndim))


def _along(x: Meta, axis: int) -> Rule:
    term = [None if dim == normalize_axis(axis, x.ndim) else dim for dim in range(x.ndim)]
    return Rule([term], [term])


def concat_infer_spmd_dynamic(x: list[Meta], axis: int) -> Rule:
    return _along(x[0], axis)


def split_infer_spmd_dynamic(x: Meta, sections: Dims | int, axis: int) -> Rule:
    return _along(x, axis)


def stack_infer_spmd(x: list[Meta], axis: int) -> Rule:
    return unsqueeze_infer_spmd(x[0], (axis,))


def unbind_infer_spmd_dynamic(x: Meta, axis: int, num: int = 0) -> Rule:
    return Rule([shapes.unsqueezed(x.ndim - 1, (axis,))], [range(x.ndim - 1)])


split_with_num_infer_spmd_dynamic = split_infer_spmd_dynamic
