"""Reading and writing slices.

Only a dim that is taken whole may be sharded, and bounds that cover a dim cover any shard of it.
"""

from __future__ import annotations

from typing import Any

from .. import buffers
from ..meta import Array, Dims

__all__ = ["set_value_with_tensor", "slice_", "strided_slice", "strided_slice_grad"]


def strided_slice(x: Array, axes: Dims, starts: Dims, ends: Dims, strides: Dims) -> Array:
    index: list[Any] = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, strides, strict=True):
        index[axis] = slice(start, end, step)
    return x[(*index, ...)]


def slice_(
    x: Array, axes: Dims, starts: Dims, ends: Dims, infer_flags: Dims, decrease_axis: Dims
) -> Array:
    out = strided_slice(x, axes, starts, ends, (1,) * len(axes))
    return out.squeeze(decrease_axis) if decrease_axis else out


def strided_slice_grad(
    x: Array, out_grad: Array, axes: Dims, starts: Dims, ends: Dims, strides: Dims
) -> Array:
    x_grad = buffers.zeros(x.shape, out_grad.dtype)
    strided_slice(x_grad, axes, starts, ends, strides)[...] = out_grad
    return x_grad


def set_value_with_tensor(
    x: Array,
    values: Array,
    starts: Dims,
    ends: Dims,
    steps: Dims,
    axes: Dims,
    decrease_axes: Dims,
    none_axes: Dims,
) -> Array:
    out = buffers.copy(x)
    index: list[Any] = [slice(None)] * x.ndim
    for axis in decrease_axes:
        index[axis] = 0
    for axis in sorted(none_axes, reverse=True):
        index.insert(axis, None)
    strided_slice(out, axes, starts, ends, steps)[(*index, ...)] = values
    return out
