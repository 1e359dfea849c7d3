"""Constant tensors and ranges."""

from __future__ import annotations

from math import ceil, isfinite
from typing import Any

import numpy as np

from .. import buffers, dtypes
from ..meta import Array, Dims, DType

__all__ = ["arange_tensor", "eye", "fill", "full", "full_like", "linspace"]


def full(shape: Dims, value: Any, dtype: DType | None) -> Array:
    out = buffers.empty(shape, dtypes.float32 if dtype is None else dtype)
    try:
        out.fill(int(value) if out.dtype.kind in "iu" else value)
    except (OverflowError, TypeError, ValueError):
        raise ValueError(f"{value} does not fit {out.dtype}; use another dtype") from None
    return out


def full_like(x: Array, value: Any, dtype: DType | None) -> Array:
    return full(x.shape, value, x.dtype if dtype is None else dtype)


def fill(x: Array, value: Any) -> Array:
    return full(x.shape, value, x.dtype)


def eye(num_rows: int, num_columns: int, dtype: DType | None) -> Array:
    columns = num_rows if num_columns == -1 else num_columns
    return np.eye(num_rows, columns, dtype=dtypes.float32 if dtype is None else dtype)


def arange_tensor(start: Array, end: Array, step: Array, dtype: DType | None = None) -> Array:
    common = dtypes.promote(start.dtype, end.dtype, step.dtype)
    first, last, stride = start.item(), end.item(), step.item()
    if not stride or not all(map(isfinite, (first, last, stride))):
        raise ValueError(f"cannot count from {first} to {last} in steps of {stride}")
    if dtypes.is_inexact(common):
        # Rounded to the bounds' precision, float32's 0.3 / 0.1 is 3 steps and not a little more.
        steps = dtypes.promote(common, dtypes.float32).type((last - first) / stride)
        out = first + stride * np.arange(ceil(steps), dtype=np.float64)
    else:
        out = np.arange(int(first), int(last), int(stride))
    return out.astype(common if dtype is None else dtype, copy=False)


def linspace(start: Array, stop: Array, number: Array, dtype: DType | None) -> Array:
    if number.item() < 0:
        raise ValueError(f"number is {number.item()}, and must not be negative")
    out = np.linspace(start.item(), stop.item(), number.item())
    return out.astype(dtypes.float32 if dtype is None else dtype, copy=False)
