"""Comparisons, tests and logic."""

from __future__ import annotations

import numpy as np

from ..meta import Array, computes_in_float32

__all__ = [
    "allclose",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "equal",
    "equal_all",
    "greater_equal",
    "greater_than",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "less_equal",
    "less_than",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
]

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
bitwise_and = np.bitwise_and
bitwise_or = np.bitwise_or
bitwise_xor = np.bitwise_xor
bitwise_not = np.invert


@computes_in_float32
def isclose(x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    return np.isclose(x, y, rtol, atol, equal_nan)


@computes_in_float32
def allclose(x: Array, y: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    return np.array(np.allclose(x, y, rtol, atol, equal_nan))


def equal_all(x: Array, y: Array) -> Array:
    return np.array(np.array_equal(x, y))
