"""Running sums, products and extremes along one dim."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, DType, Meta, Rule, dtypes

from ._axes import normalize_axis
from ._checks import require_float, require_real, require_shape
from ._naive import Function, along, put, table
from ._terms import dims_except
from .common import lanes_rule


def cum_scalar_axis_infer_meta(x: Meta, axis: int, flatten: bool, *attributes: Any) -> Meta:
    """Bools are counted in int64. Any other dtype stays."""
    if not flatten:
        normalize_axis(axis, x.ndim)
    dtype = dtypes.int64 if x.dtype == dtypes.bool_ else x.dtype
    return Meta((x.size,) if flatten else x.shape, dtype)


def cum_sum_infer_spmd_dynamic(x: Meta, axis: int, flatten: bool, *attributes: Any) -> Rule:
    return Rule([(None,) * x.ndim], [(None,)]) if flatten else lanes_rule(x, axis)


def cumprod_rule(x: Meta, axis: int, *attributes: Any) -> Rule:
    return Rule([range(x.ndim)], [range(x.ndim)], merge=[normalize_axis(axis, x.ndim)])


def cumsum_rule(x: Meta, axis: int, flatten: bool, *attributes: Any) -> Rule:
    if flatten and x.ndim != 1:
        return cum_sum_infer_spmd_dynamic(x, axis, flatten)
    return cumprod_rule(x, 0 if flatten else axis)


def _lanes(x: Array, axis: int, reverse: bool) -> Array:
    """A view whose first dim runs in the direction of the scan."""
    lanes = x.swapaxes(0, axis) if x.ndim else x.reshape(1)
    return lanes[::-1] if reverse else lanes


def _scan(combine: np.ufunc, x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    out = np.empty(x.shape, x.dtype)
    source, target = _lanes(x, axis, reverse), _lanes(out, axis, reverse)
    if exclusive:
        target[:1] = combine.identity
        source, target = source[:-1], target[1:]
    combine.accumulate(source, 0, x.dtype, target)
    return out


def cumsum(x: Array, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    if x.dtype.kind == "b":
        x = x.astype(np.int64)
    if flatten:
        x, axis = x.reshape(-1), 0
    return _scan(np.add, x, axis, exclusive, reverse)


def _on_prefixes(
    function: Function, x: Array, axis: int, flatten: bool, exclusive: bool, reverse: bool
) -> Array:
    """For references: a function of the list of elements that a scan has passed."""

    def scan(lane: list[Any]) -> list[Any]:
        lane = lane[::-1] if reverse else lane
        out = [function(lane[: k if exclusive else k + 1]) for k in range(len(lane))]
        return out[::-1] if reverse else out

    return along(scan, x.reshape(-1), 0) if flatten else along(scan, x, axis)


def cumsum_reference(*args: Any) -> Array:
    return _on_prefixes(sum, *args)


def cumprod(x: Array, dim: int, exclusive: bool, reverse: bool) -> Array:
    return _scan(np.multiply, x, dim, exclusive, reverse)


def cumprod_reference(x: Array, dim: int, exclusive: bool, reverse: bool) -> Array:
    return _on_prefixes(math.prod, x, dim, False, exclusive, reverse)


def cum_infer_meta(x: Meta, axis: int, flatten: bool, *attributes: Any) -> Meta:
    require_float(x)
    return cum_scalar_axis_infer_meta(x, axis, flatten)


def logcumsumexp(x: Array, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Array:
    if flatten:
        x, axis = x.reshape(-1), 0
    return _scan(np.logaddexp, x, axis, exclusive, reverse)


def logcumsumexp_reference(x: Array, *attributes: Any) -> Array:
    return np.log(cumsum_reference(np.exp(x), *attributes))


def cum_with_indices_infer_meta(x: Meta, axis: int, dtype: DType | None) -> tuple[Meta, Meta]:
    require_real(x)
    normalize_axis(axis, x.ndim)
    if dtype is None or dtype.name not in ("int32", "int64"):
        raise TypeError(f"the dtype of the indices must be int32 or int64, not {dtype}")
    return x, Meta(x.shape, dtype)


def _running(extreme: np.ufunc, x: Array, axis: int, dtype: DType) -> tuple[Array, Array]:
    out = _scan(extreme, x, axis, False, False)
    records = np.array((x == out) | np.isnan(x), dtype)
    lanes = _lanes(records, axis, False).T
    lanes *= np.arange(lanes.shape[-1], dtype=dtype)
    return out, _scan(np.maximum, records, axis, False, False)


def cummax(x: Array, axis: int, dtype: DType) -> tuple[Array, Array]:
    return _running(np.maximum, x, axis, dtype)


def cummax_reference(x: Array, axis: int, dtype: DType) -> tuple[Array, Array]:
    def latest(seen: list[float]) -> int:
        return max(k for k, value in enumerate(seen) if value == max(seen))

    values, indices = (_on_prefixes(f, x, axis, False, False, False) for f in (max, latest))
    return values, indices


def cummin(x: Array, axis: int, dtype: DType) -> tuple[Array, Array]:
    return _running(np.minimum, x, axis, dtype)


def cummin_reference(x: Array, axis: int, dtype: DType) -> tuple[Array, Array]:
    values, indices = cummax_reference(-x, axis, dtype)
    return -values, indices


def linear_scan_infer_meta(factor: Meta, term: Meta, axis: int, reverse: bool) -> Meta:
    require_shape(term, "term", factor.shape)
    normalize_axis(axis, factor.ndim)
    return Meta(factor.shape, dtypes.promote(factor.dtype, term.dtype))


def linear_scan_rule(factor: Meta, term: Meta, axis: int, reverse: bool) -> Rule:
    dims = dims_except(term.ndim, axis)
    return Rule([dims, dims], [dims])


def _recur(factor: Array, term: Array, state: Array) -> None:
    """Fill `state[i] = factor[i] * state[i - 1] + term[i]`, by merging the steps in pairs."""
    state[:1] = term[:1]
    if len(term) > 1:
        second = factor[1::2]
        _recur(second * factor[:-1:2], second * term[:-1:2] + term[1::2], state[1::2])
        state[2::2] = factor[2::2] * state[1:-1:2] + term[2::2]


def linear_scan(factor: Array, term: Array, axis: int, reverse: bool) -> Array:
    out = np.zeros(term.shape, term.dtype)
    steps = _lanes(factor, axis, reverse)[:-1], _lanes(term, axis, reverse)[:-1]
    _recur(*steps, _lanes(out, axis, reverse)[1:])
    return out


def linear_scan_reference(factor: Array, term: Array, axis: int, reverse: bool) -> Array:
    def state(i: Dims) -> Any:
        last = put(i, axis, i[axis] + 1 if reverse else i[axis] - 1)
        return factor[last] * state(last) + term[last] if 0 <= last[axis] < term.shape[axis] else 0

    return table(term.shape, state)
