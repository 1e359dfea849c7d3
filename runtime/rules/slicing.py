"""Rules for slices: a dim that is taken whole may be sharded."""

from __future__ import annotations

from ..infer_meta.slicing import Region, region
from ..meta import Dims, Meta
from ..sharding.rule import Rule, Term

__all__ = [
    "set_value_infer_spmd",
    "slice_infer_spmd_dynamic",
    "strided_slice_grad_infer_spmd_dynamic",
    "strided_slice_infer_spmd_dynamic",
]


def _term(x: Meta, part: Region) -> Term:
    return tuple(dim if dim in part.sources else None for dim in range(x.ndim))


def slice_infer_spmd_dynamic(
    x: Meta, axes: Dims, starts: Dims, ends: Dims, infer_flags: Dims, decrease_axis: Dims
) -> Rule:
    part = region(x.shape, axes, starts, ends, (1,) * len(axes), decrease_axis)
    return Rule([_term(x, part)], [part.sources])


def strided_slice_infer_spmd_dynamic(
    x: Meta, axes: Dims, starts: Dims, ends: Dims, strides: Dims
) -> Rule:
    term = region(x.shape, axes, starts, ends, strides).sources
    return Rule([term], [term])


def strided_slice_grad_infer_spmd_dynamic(
    x: Meta, out_grad: Meta, axes: Dims, starts: Dims, ends: Dims, strides: Dims
) -> Rule:
    term = region(x.shape, axes, starts, ends, strides).sources
    return Rule([term, term], [term])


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
    part = region(x.shape, axes, starts, ends, steps, decrease_axes, none_axes)
    aligned = (*(None,) * values.ndim, *part.sources)[len(part.sources) :]
    return Rule([_term(x, part), aligned], [_term(x, part)])
