"""The dtypes that tensors may have, and how they combine."""

from __future__ import annotations

from functools import cache, reduce
from typing import Any

import numpy as np

from .meta import DType

__all__ = [
    "BOOL",
    "INTEGER",
    "FLOAT",
    "COMPLEX",
    "DEFAULTS",
    "bool_",
    "int64",
    "float32",
    "float64",
    "complex64",
    "as_dtype",
    "category",
    "is_half",
    "is_inexact",
    "promote",
    "promote_number",
]

BOOL, INTEGER, FLOAT, COMPLEX = range(4)
_CATEGORIES = {"b": BOOL, "i": INTEGER, "u": INTEGER, "f": FLOAT, "c": COMPLEX}
_WIDEST = {BOOL: 1, INTEGER: 8, FLOAT: 8, COMPLEX: 16}

bool_ = np.dtype("bool")
int64 = np.dtype("int64")
float32 = np.dtype("float32")
float64 = np.dtype("float64")
complex64 = np.dtype("complex64")
DEFAULTS: dict[int, DType] = {BOOL: bool_, INTEGER: int64, FLOAT: float32, COMPLEX: complex64}


@cache
def category(dtype: DType) -> int:
    """BOOL, INTEGER, FLOAT or COMPLEX. Any other dtype is a TypeError."""
    found = FLOAT if dtype.name == "bfloat16" else _CATEGORIES.get(dtype.kind)
    if found is None or dtype.itemsize > _WIDEST[found]:
        raise TypeError(
            f"dtype {dtype} is not supported; use a bool, integer, float or complex one"
        )
    return found


def is_inexact(dtype: DType) -> bool:
    return category(dtype) >= FLOAT


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and category(dtype) == FLOAT


def as_dtype(value: Any) -> DType:
    """The dtype that a name, a NumPy dtype or a type stands for."""
    if isinstance(value, str) and value == "bfloat16":
        import ml_dtypes  # only programs that use it pay for the import

        return np.dtype(ml_dtypes.bfloat16)
    if not isinstance(value, (str, np.dtype, type)):
        raise TypeError(f"{value!r} is not a dtype; use a name such as 'float32'")
    try:
        dtype: DType = np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        raise TypeError(f"{value!r} is not a dtype; use a name such as 'float32'") from None
    category(dtype)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@cache
def _promote_pair(a: DType, b: DType) -> DType:
    if a == b:
        return a
    low, high = sorted((a, b), key=category)
    if category(low) < FLOAT <= category(high):
        return high
    if category(high) < FLOAT:
        common = np.promote_types(low, high)
        return common if category(common) == INTEGER else int64
    return np.promote_types(float32 if is_half(low) else low, float32 if is_half(high) else high)


def promote(*dtypes: DType) -> DType:
    """The common dtype of tensors. An integer never widens a float."""
    return reduce(_promote_pair, dtypes)


def promote_number(dtype: DType, number: complex) -> DType:
    """The common dtype of a tensor and a Python number, which counts only by its category."""
    if isinstance(number, int):
        kind = BOOL if isinstance(number, bool) else INTEGER
    else:
        kind = FLOAT if isinstance(number, float) else COMPLEX
    return dtype if kind <= category(dtype) else _promote_pair(dtype, DEFAULTS[kind])
