"""Rules for reductions. Each dim's factor is its own index."""

from __future__ import annotations

from typing import Any

from .. import dtypes
from ..axes import broadcast_shapes, normalize_axes
from ..meta import Dims, DType, Meta
from ..sharding.rule import Rule

__all__ = [
    "allclose_infer_spmd",
    "argmax_infer_spmd_dynamic",
    "equal_all_infer_spmd",
    "logsumexp_infer_spmd",
    "numel_infer_spmd",
    "p_norm_infer_spmd",
    "positions_infer_spmd",
    "reduce_as_infer_spmd",
    "reduction_all_infer_spmd_dynamic",
    "reduction_max_infer_spmd_dynamic",
    "reduction_mean_infer_spmd_dynamic",
    "reduction_min_infer_spmd_dynamic",
    "reduction_sum_infer_spmd_dynamic",
    "reduction_whole_infer_spmd",
    "squared_l2_norm_infer_spmd",
]


def _reduction(x: Meta, axis: Dims, keepdim: bool, how: str) -> Rule:
    """`how` is the key of the rule that lists the reduced factors."""
    reduced = normalize_axes(axis, x.ndim)
    out = [None if d in reduced else d for d in range(x.ndim) if keepdim or d not in reduced]
    if any(x.shape[dim] == 0 for dim in reduced):
        # Only the kernel knows what no elements reduce to: a mean is NaN, not a sum of zeros.
        return Rule([[None if dim in reduced else dim for dim in range(x.ndim)]], [out])
    keys: dict[str, Any] = {how: reduced}
    return Rule([range(x.ndim)], [out], **keys)


def reduction_sum_infer_spmd_dynamic(
    x: Meta, axis: Dims, dtype: DType | None, keepdim: bool
) -> Rule:
    is_logical = dtype is not None and dtype == dtypes.bool_
    return _reduction(x, axis, keepdim, "max" if is_logical else "sum")


def reduction_mean_infer_spmd_dynamic(x: Meta, axis: Dims = (), keepdim: bool = False) -> Rule:
    return _reduction(x, axis, keepdim, "sum")


def reduction_max_infer_spmd_dynamic(x: Meta, axis: Dims, keepdim: bool) -> Rule:
    return _reduction(x, axis, keepdim, "max")


def reduction_min_infer_spmd_dynamic(x: Meta, axis: Dims, keepdim: bool) -> Rule:
    return _reduction(x, axis, keepdim, "min")


def reduction_whole_infer_spmd(x: Meta, axis: Dims, keepdim: bool, reduce_all: bool) -> Rule:
    return _reduction(x, () if reduce_all else axis, keepdim, "whole")


def argmax_infer_spmd_dynamic(
    x: Meta, axis: int, keepdims: bool, flatten: bool, dtype: DType | None
) -> Rule:
    return reduction_whole_infer_spmd(x, (axis,), keepdims, flatten)


def p_norm_infer_spmd(
    x: Meta, porder: float, axis: int, epsilon: float, keepdim: bool, asvector: bool
) -> Rule:
    return reduction_whole_infer_spmd(x, (axis,), keepdim, asvector)


def squared_l2_norm_infer_spmd(x: Meta) -> Rule:
    return Rule([range(x.ndim)], ["_"], sum=range(x.ndim))


def reduce_as_infer_spmd(x: Meta, target: Meta) -> Rule:
    sizes = enumerate(target.shape, x.ndim - target.ndim)
    kept = [dim if size == x.shape[dim] else None for dim, size in sizes]
    return Rule([range(x.ndim), kept], [kept], sum=[d for d in range(x.ndim) if d not in kept])


def allclose_infer_spmd(x: Meta, y: Meta, *attributes: Any) -> Rule:
    dims = range(len(broadcast_shapes(x.shape, y.shape)))
    return Rule([dims[len(dims) - x.ndim :], dims[len(dims) - y.ndim :]], [()], min=dims)


def equal_all_infer_spmd(x: Meta, y: Meta) -> Rule | None:
    return allclose_infer_spmd(x, y) if x.shape == y.shape else None


def positions_infer_spmd(x: Meta, axis: Dims) -> Rule:
    counted = normalize_axes(axis, x.ndim)
    term = [dim if dim in counted else None for dim in range(x.ndim)]
    return Rule([term], [term])


def numel_infer_spmd(x: Meta) -> None:
    """The kernel counts the elements that it is given, so it needs the global shape."""


reduction_all_infer_spmd_dynamic = reduction_min_infer_spmd_dynamic
logsumexp_infer_spmd = reduction_whole_infer_spmd
