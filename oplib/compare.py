"""Comparisons, tests and logic."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Meta, Rule, dtypes

from ._axes import broadcast_shapes
from ._naive import pointwise
from .common import elementwise_infer_meta


def compare_infer_meta(*tensors: Meta) -> Meta:
    return Meta(broadcast_shapes(*(x.shape for x in tensors)), dtypes.bool_)


isfinite_infer_meta = value_compare_infer_meta = compare_infer_meta
logical_binary_infer_meta = logical_not_infer_meta = compare_infer_meta
equal = np.equal
equal_reference = pointwise(operator.eq)
not_equal = np.not_equal
not_equal_reference = pointwise(operator.ne)
less_than = np.less
less_than_reference = pointwise(operator.lt)
less_equal = np.less_equal
less_equal_reference = pointwise(operator.le)
greater_than = np.greater
greater_than_reference = pointwise(operator.gt)
greater_equal = np.greater_equal
greater_equal_reference = pointwise(operator.ge)
isfinite = np.isfinite
isfinite_reference = pointwise(math.isfinite)
isinf = np.isinf
isinf_reference = pointwise(math.isinf)
isnan = np.isnan
isnan_reference = pointwise(math.isnan)
logical_and = np.logical_and
logical_and_reference = pointwise(lambda x, y: bool(x and y))
logical_or = np.logical_or
logical_or_reference = pointwise(lambda x, y: bool(x or y))
logical_xor = np.logical_xor
logical_xor_reference = pointwise(lambda x, y: bool(x) != bool(y))
logical_not = np.logical_not
logical_not_reference = pointwise(operator.not_)


def bitwise_infer_meta(*tensors: Meta) -> Meta:
    out = elementwise_infer_meta(*tensors)
    if dtypes.is_inexact(out.dtype):
        raise TypeError(f"expected bools or integers, not {out.dtype}; cast or compare first")
    return out


bitwise_and = np.bitwise_and
bitwise_and_reference = pointwise(operator.and_)
bitwise_or = np.bitwise_or
bitwise_or_reference = pointwise(operator.or_)
bitwise_xor = np.bitwise_xor
bitwise_xor_reference = pointwise(operator.xor)
bitwise_not = np.invert
bitwise_not_reference = pointwise(lambda x: not x if isinstance(x, bool) else -1 - x)


def isclose(x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    return np.isclose(x, y, rtol, atol, equal_nan)


@pointwise
def isclose_reference(x: float, y: float, rtol: float, atol: float, equal_nan: bool) -> bool:
    if math.isfinite(x) and math.isfinite(y):
        return abs(x - y) <= atol + rtol * abs(y)
    return x == y or (equal_nan and math.isnan(x) and math.isnan(y))


def all_value_compare_infer_meta(x: Meta, y: Meta) -> Meta:
    broadcast_shapes(x.shape, y.shape)
    return Meta((), dtypes.bool_)


def allclose_infer_spmd(x: Meta, y: Meta, *attributes: Any) -> Rule:
    dims = range(len(broadcast_shapes(x.shape, y.shape)))
    return Rule([dims[len(dims) - x.ndim :], dims[len(dims) - y.ndim :]], [()], min=dims)


def allclose(x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    return np.array(np.allclose(x, y, rtol, atol, equal_nan))


def allclose_reference(*args: Any) -> bool:
    return all(isclose_reference(*args).flat)


def compare_all_infer_meta(x: Meta, y: Meta) -> Meta:
    return Meta((), dtypes.bool_)


def equal_all_infer_spmd(x: Meta, y: Meta) -> Rule | None:
    return allclose_infer_spmd(x, y) if x.shape == y.shape else None


def equal_all(x: Array, y: Array) -> Array:
    return np.array(np.array_equal(x, y))


def equal_all_reference(x: Array, y: Array) -> bool:
    return x.shape == y.shape and x.tolist() == y.tolist()
