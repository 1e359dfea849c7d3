"""Constant tensors and ranges."""

from __future__ import annotations

from itertools import count, takewhile
from math import ceil, isfinite
from typing import Any

import numpy as np

from gradsmith.runtime import UNKNOWN, Array, Dims, DType, Meta, dtypes, empty, moves_data

from ._checks import require_integer, require_single
from ._naive import pointwise, table


def create_infer_meta(shape: Dims, dtype: DType | None) -> Meta:
    if any(not isinstance(size, int) or size < 0 for size in shape):
        raise ValueError(f"the sizes {list(shape)} must be integers, none of them negative")
    return Meta(shape, dtypes.float32 if dtype is None else dtype)


def full(shape: Dims, value: Any, dtype: DType | None) -> Array:
    out = empty(shape, dtypes.float32 if dtype is None else dtype)
    try:
        out.fill(int(value) if out.dtype.kind in "iu" else value)
    except (OverflowError, TypeError, ValueError):
        raise ValueError(f"{value} does not fit {out.dtype}; use another dtype") from None
    return out


def full_reference(shape: Dims, value: Any, dtype: DType | None, place: Any) -> Array:
    return table(shape, lambda i: value).astype(dtype or "float32")


def zeros_reference(shape: Dims, *attributes: Any) -> Array:
    return table(shape, lambda i: 0)


def ones_reference(shape: Dims, *attributes: Any) -> Array:
    return table(shape, lambda i: 1)


def create_like_infer_meta(x: Meta, dtype: DType | None) -> Meta:
    return x if dtype is None else Meta(x.shape, dtype)


@moves_data
def full_like(x: Array, value: Any, dtype: DType | None) -> Array:
    return full(x.shape, value, x.dtype if dtype is None else dtype)


@moves_data
def fill(x: Array, value: Any) -> Array:
    return full(x.shape, value, x.dtype)


def full_like_reference(x: Array, value: Any, dtype: Any = None, place: Any = None) -> Array:
    return full_reference(x.shape, value, dtype or x.dtype, place)


fill_reference = full_like_reference
zeros_like_reference = pointwise(lambda *args: 0)
ones_like_reference = pointwise(lambda *args: 1)


def eye_infer_meta(num_rows: int, num_columns: int, dtype: DType | None) -> Meta:
    return create_infer_meta((num_rows, num_rows if num_columns == -1 else num_columns), dtype)


def eye(num_rows: int, num_columns: int, dtype: DType | None) -> Array:
    columns = num_rows if num_columns == -1 else num_columns
    return np.eye(num_rows, columns, dtype=dtypes.float32 if dtype is None else dtype)


def eye_reference(rows: int, columns: int, *attributes: Any) -> Array:
    return table((rows, rows if columns == -1 else columns), lambda i: i[0] == i[1])


def arange_tensor_infer_meta(
    start: Meta, end: Meta, step: Meta, dtype: DType | None = None
) -> Meta:
    require_single(start=start, end=end, step=step)
    common = dtypes.promote(start.dtype, end.dtype, step.dtype)
    return Meta((UNKNOWN,), common if dtype is None else dtype)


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


def arange_reference(start: Array, end: Array, step: Array, *attributes: Any) -> Array:
    numbers = count(start.item(), step.item())
    return np.array([*takewhile(lambda number: (end.item() - number) * step.item() > 0, numbers)])


def linspace_infer_meta(start: Meta, stop: Meta, number: Meta, dtype: DType | None) -> Meta:
    require_single(start=start, stop=stop, number=number)
    require_integer(number, "number")
    return Meta((UNKNOWN,), dtypes.float32 if dtype is None else dtype)


def linspace(start: Array, stop: Array, number: Array, dtype: DType | None) -> Array:
    if number.item() < 0:
        raise ValueError(f"number is {number.item()}, and must not be negative")
    out = np.linspace(start.item(), stop.item(), number.item())
    return out.astype(dtypes.float32 if dtype is None else dtype, copy=False)


def linspace_reference(start: Array, stop: Array, number: Array, *attributes: Any) -> Array:
    step = (stop.item() - start.item()) / max(number.item() - 1, 1)
    return table([number.item()], lambda i: start.item() + i[0] * step)


def logspace_infer_meta(
    start: Meta, stop: Meta, num: Meta, base: Meta, dtype: DType | None
) -> Meta:
    require_single(base=base)
    return linspace_infer_meta(start, stop, num, dtype)


def logspace(start: Array, stop: Array, num: Array, base: Array, dtype: DType | None) -> Array:
    out = np.power(base.item(), linspace(start, stop, num, dtypes.float64))
    return out.astype(dtypes.float32 if dtype is None else dtype, copy=False)


def logspace_reference(start: Array, stop: Array, num: Array, base: Array, *rest: Any) -> Array:
    return np.logspace(start.item(), stop.item(), num.item(), base=base.item())


def full_with_tensor_reference(value: Array, shape: Dims, dtype: DType | None) -> Array:
    return full_reference(shape, value.item(), dtype, None)
