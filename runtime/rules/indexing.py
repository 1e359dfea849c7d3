"""Rules of ops that read or write at given positions. An indexed dim stays whole."""

from __future__ import annotations

from typing import Any

from ..meta import Meta
from ..sharding.rule import Each, Rule, Term
from ._terms import adjoint, dims_except

__all__ = [
    "gather_grad_rule",
    "gather_nd_grad_rule",
    "gather_nd_infer_spmd",
    "gather_rule",
    "index_add_rule",
    "index_put_rule",
    "put_along_axis_rule",
    "scatter_infer_spmd",
    "scatter_nd_add_infer_spmd",
    "take_along_axis_grad_rule",
    "take_along_axis_rule",
]


def _gather_terms(x: Meta, index: Meta, axis: int) -> tuple[list[Term], Term]:
    axis %= x.ndim
    term, picks = dims_except(x.ndim, axis), ("pick", None)[: index.ndim]
    return [term, picks], (*term[:axis], *picks[:1], *term[axis + 1 :])


def _gather_nd_terms(x: Meta, index: Meta) -> tuple[list[Term], Term]:
    depth = index.shape[-1]
    term = dims_except(x.ndim, *range(depth))
    picks = tuple(f"pick{dim}" for dim in range(index.ndim - 1))
    return [term, (*picks, None)], (*picks, *term[depth:])


def _along_axis_terms(arr: Meta, indices: Meta, axis: int) -> tuple[list[Term], Term]:
    # A dim in which `arr` is broadcast gets no factor, so that its gradient is a sum there.
    broadcast = [dim for dim, size in enumerate(arr.shape) if size == 1 != indices.shape[dim]]
    out = dims_except(arr.ndim)
    return [dims_except(arr.ndim, axis, *broadcast), out], out


def _writing(x: Term, index: Term, values: Term) -> Rule:
    """Only the dims that the values share with `x` split: each rank does all the writes."""
    shared = [factor if factor in x else None for factor in values]
    return Rule([x, [None] * len(index), shared], [x])


def gather_rule(x: Meta, index: Meta, axis: int) -> Rule:
    inputs, out = _gather_terms(x, index, axis)
    return Rule(inputs, [out])


def gather_grad_rule(x: Meta, index: Meta, out_grad: Meta, axis: int) -> Rule:
    return adjoint(*_gather_terms(x, index, axis))


def gather_nd_infer_spmd(x: Meta, index: Meta) -> Rule:
    inputs, out = _gather_nd_terms(x, index)
    return Rule(inputs, [out])


def gather_nd_grad_rule(x: Meta, index: Meta, out_grad: Meta) -> Rule:
    return adjoint(*_gather_nd_terms(x, index))


def take_along_axis_rule(arr: Meta, indices: Meta, axis: int) -> Rule:
    inputs, out = _along_axis_terms(arr, indices, axis)
    return Rule(inputs, [out])


def take_along_axis_grad_rule(arr: Meta, indices: Meta, out_grad: Meta, axis: int) -> Rule:
    return adjoint(*_along_axis_terms(arr, indices, axis))


def index_add_rule(x: Meta, index: Meta, add_value: Meta, axis: int) -> Rule:
    inputs, values = _gather_terms(x, index, axis)
    return _writing(inputs[0], inputs[1], values)


def scatter_infer_spmd(x: Meta, index: Meta, updates: Meta, *attributes: Any) -> Rule:
    return index_add_rule(x, index, updates, 0)


def scatter_nd_add_infer_spmd(x: Meta, index: Meta, updates: Meta) -> Rule:
    inputs, values = _gather_nd_terms(x, index)
    return _writing(inputs[0], inputs[1], values)


def _last(term: Term, ndim: int) -> Term:
    """The term of a tensor that broadcasts against the last dims of `term`."""
    return ((None,) * ndim + term)[len(term) :]


def index_put_rule(x: Meta, indices: list[Meta], value: Meta, accumulate: bool) -> Rule:
    masks = [index.dtype.kind == "b" for index in indices]
    depth = sum(index.ndim if mask else 1 for index, mask in zip(indices, masks, strict=True))
    values = _last(tuple(range(depth, x.ndim)), value.ndim)
    same_for_all = all(size == 1 for size, f in zip(value.shape, values, strict=True) if f is None)
    if masks == [True] and same_for_all:
        # One value under one mask is a choice element by element, so the mask splits too.
        return Rule([range(x.ndim), range(depth), values], [range(x.ndim)])
    term = dims_except(x.ndim, *range(depth))
    return Rule([term, Each([(None,) * index.ndim for index in indices]), values], [term])


def put_along_axis_rule(
    arr: Meta, indices: Meta, values: Meta, axis: int, reduce: str, include_self: bool
) -> Rule:
    term = dims_except(arr.ndim, axis)
    linear = [(0, 2)] if reduce in ("assign", "add") else []
    return Rule([term, term, _last(term, values.ndim)], [term], linear=linear)
