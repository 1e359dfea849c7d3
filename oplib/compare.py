"""Comparisons, tests and logic."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith.runtime import Array, Meta, Rule, computes_in_float32, dtypes

from ._axes import broadcast_shapes
from .common import elementwise_infer_meta


def compare_infer_meta(*tensors: Meta) -> Meta:
    return Meta(broadcast_shapes(*(x.shape for x in tensors)), dtypes.bool_)


isfinite_infer_meta = value_compare_infer_meta = compare_infer_meta
logical_binary_infer_meta = logical_not_infer_meta = compare_infer_meta
equal = np.equal
not_equal = np.not_equal
less_than = np.less
less_equal = np.less_equal
greater_than = np.greater
greater_equal = np.greater_equal
isfinite = np.isfinite
isinf = np.isinf
isnan = np.isnan
logical_and = np.logical_and
logical_or = np.logical_or
logical_xor = np.logical_xor
logical_not = np.logical_not


def bitwise_infer_meta(*tensors: Meta) -> Meta:
    out = elementwise_infer_meta(*tensors)
    if dtypes.is_inexact(out.dtype):
        raise TypeError(f"expected bools or integers, not {out.dtype}; cast or compare first")
    return out


bitwise_and = np.bitwise_and
bitwise_or = np.bitwise_or
bitwise_xor = np.bitwise_xor
bitwise_not = np.invert


@computes_in_float32
def isclose(x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    return np.isclose(x, y, rtol, atol, equal_nan)


def all_value_compare_infer_meta(x: Meta, y: Meta) -> Meta:
    broadcast_shapes(x.shape, y.shape)
    return Meta((), dtypes.bool_)


def allclose_infer_spmd(x: Meta, y: Meta, *attributes: Any) -> Rule:
    dims = range(len(broadcast_shapes(x.shape, y.shape)))
    return Rule([dims[len(dims) - x.ndim :], dims[len(dims) - y.ndim :]], [()], min=dims)


@computes_in_float32
def allclose(x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    return np.array(np.allclose(x, y, rtol, atol, equal_nan))


def compare_all_infer_meta(x: Meta, y: Meta) -> Meta:
    return Meta((), dtypes.bool_)


def equal_all_infer_spmd(x: Meta, y: Meta) -> Rule | None:
    return allclose_infer_spmd(x, y) if x.shape == y.shape else None


def equal_all(x: Array, y: Array) -> Array:
    return np.array(np.array_equal(x, y))
