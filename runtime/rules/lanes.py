"""Rules of sorts and scans, which need each lane along one dim whole."""

from __future__ import annotations

from typing import Any

from ..meta import Meta
from ..sharding.rule import Rule
from ._terms import dims_except

__all__ = [
    "cum_sum_infer_spmd_dynamic",
    "kthvalue_rule",
    "lanes_rule",
    "lanes_with_indices_rule",
    "linear_scan_rule",
    "searchsorted_rule",
    "topk_rule",
]


def lanes_rule(x: Meta, axis: int, *attributes: Any) -> Rule:
    term = dims_except(x.ndim, axis)
    return Rule([term], [term])


def lanes_with_indices_rule(x: Meta, axis: int, *attributes: Any) -> Rule:
    term = dims_except(x.ndim, axis)
    return Rule([term], [term, term])


def cum_sum_infer_spmd_dynamic(x: Meta, axis: int, flatten: bool, *attributes: Any) -> Rule:
    return Rule([(None,) * x.ndim], [(None,)]) if flatten else lanes_rule(x, axis)


def linear_scan_rule(factor: Meta, term: Meta, axis: int, reverse: bool) -> Rule:
    dims = dims_except(term.ndim, axis)
    return Rule([dims, dims], [dims])


def topk_rule(x: Meta, k: int, axis: int, *attributes: Any) -> Rule:
    return lanes_with_indices_rule(x, axis)


def kthvalue_rule(x: Meta, k: int, axis: int, keepdim: bool) -> Rule:
    term = dims_except(x.ndim, axis)
    out = [factor for factor in term if keepdim or factor is not None]
    return Rule([term], [out, out])


def searchsorted_rule(sorted_sequence: Meta, values: Meta, *attributes: Any) -> Rule:
    term = dims_except(values.ndim)
    return Rule([dims_except(sorted_sequence.ndim, -1), term], [term])
