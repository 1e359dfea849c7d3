"""Views that read a tensor's memory in another pattern, or as another dtype.

Each sees its input's own elements in row-major order and nothing else, whatever storage they lie
in. So none can leave the input, and a sharded tensor gives what a dense one does.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from numbers import Integral

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradsmith.runtime import Array, Dims, DType, Meta, Rule, Tensor, Term

from . import helper
from ._axes import normalize_axis, with_size
from ._checks import require_ndim, require_positive
from ._naive import put, table
from ._terms import adjoint, dims_except
from .convert import cast_infer_meta
from .creation import create_infer_meta


@helper
def in_elements(offset: int, dtype: DType) -> int:
    """An offset that is given in bytes."""
    if offset % dtype.itemsize:
        raise ValueError(
            f"offset counts bytes, so for {dtype} it must be a multiple of {dtype.itemsize}"
        )
    return offset // dtype.itemsize


def strided_view_infer_meta(x: Meta, dims: Dims, stride: Dims, start: int) -> Meta:
    out = create_infer_meta(dims, x.dtype)
    if len(dims) != len(stride):
        raise ValueError(f"the shape {list(dims)} needs one stride for each dim: {list(stride)}")
    spans = [(size - 1) * step for size, step in zip(dims, stride, strict=True)]
    low, high = (start + sum(end(span, 0) for span in spans) for end in (min, max))
    if out.size and (low < 0 or high >= x.size):
        raise ValueError(f"the view reads elements {low} to {high}, but there are only {x.size}")
    return out


def _may_overlap(dims: Dims, stride: Dims) -> bool:
    reach = 0
    for step, size in sorted(zip(map(abs, stride), dims, strict=True)):
        if size > 1 and step <= reach:
            return True
        reach += step * (size - 1)
    return False


def strided_view(x: Array, dims: Dims, stride: Dims, start: int) -> Array:
    if 0 in dims:
        return np.empty(dims, x.dtype)
    steps = [step * x.itemsize * (size > 1) for size, step in zip(dims, stride, strict=True)]
    # Unlike as_strided, this constructor checks the bounds once more.
    out: Array = np.ndarray(dims, x.dtype, np.ascontiguousarray(x), start * x.itemsize, steps)
    if _may_overlap(dims, stride):  # a write would depend on the order of its elements
        out.flags.writeable = False
    return out


def strided_view_reference(x: Array, dims: Dims, stride: Dims, start: int) -> Array:
    return table(dims, lambda i: x.flat[start + sum(map(prod, zip(i, stride, strict=True)))])


def as_strided_reference(x: Array, dims: Dims, stride: Dims, offset: int) -> Array:
    return strided_view_reference(x, dims, stride, offset // x.itemsize)


def strided_view_grad(x: Array, out_grad: Array, dims: Dims, stride: Dims, start: int) -> Array:
    out = np.zeros(x.size, out_grad.dtype)
    np.add.at(out, strided_view(np.arange(x.size), dims, stride, start), out_grad)
    return out.reshape(x.shape)


def windows_infer_meta(input: Meta, axis: int, size: int, step: int) -> Meta:
    require_ndim(input, "input", 1)
    require_positive(step, "step")
    dim = normalize_axis(axis, input.ndim)
    if not 0 <= size <= input.shape[dim]:
        raise ValueError(f"a window of size {size} does not fit a dim of {input.shape[dim]}")
    count = (input.shape[dim] - size) // step + 1
    return Meta((*with_size(input.shape, dim, count), size), input.dtype)


def _window_terms(input: Meta, axis: int) -> tuple[Term, Term]:
    term = dims_except(input.ndim, axis)
    return term, (*term, None)


def windows_rule(input: Meta, axis: int, size: int, step: int) -> Rule:
    whole, cut = _window_terms(input, axis)
    return Rule([whole], [cut])


def _windows(x: Array, axis: int, size: int, step: int, writeable: bool) -> Array:
    every = sliding_window_view(x, size, axis, writeable=writeable)
    return every[(*[slice(None)] * (axis % x.ndim), slice(None, None, step))]


def windows(input: Array, axis: int, size: int, step: int) -> Array:
    overlap = step < size <= input.shape[axis] - step
    return _windows(input, axis, size, step, not overlap)


def tensor_unfold_reference(x: Array, axis: int, size: int, step: int) -> Array:
    starts = range(0, x.shape[axis] - size + 1, step)
    shape = (*put(x.shape, axis, len(starts)), size)
    return table(shape, lambda i: x[put(i[:-1], axis, starts[i[:-1][axis]] + i[-1])])


def windows_grad_rule(input: Meta, out_grad: Meta, axis: int, size: int, step: int) -> Rule:
    whole, cut = _window_terms(input, axis)
    return adjoint([whole], cut)


def windows_grad(input: Array, out_grad: Array, axis: int, size: int, step: int) -> Array:
    out = np.zeros(input.shape, out_grad.dtype)
    places = _windows(out, axis, size, step, True)
    for at in range(0, size, step):  # no two windows meet within one step
        places[..., at : at + step] += out_grad[..., at : at + step]
    return out


def reinterpret_infer_meta(input: Meta, dtype: DType | None) -> Meta:
    out = cast_infer_meta(input, dtype)
    old, new = input.dtype.itemsize, out.dtype.itemsize
    if old == new:
        return out
    if not input.ndim or input.shape[-1] * old % new:
        raise ValueError(f"{dtype} needs a last dim that holds a multiple of {new} bytes")
    return Meta((*input.shape[:-1], input.shape[-1] * old // new), out.dtype)


def _has_single_last(input: Meta, dtype: DType) -> bool:
    """A rule would take a last dim of 1, before or after, for a broadcast."""
    sizes = input.dtype.itemsize, dtype.itemsize
    return bool(input.shape) and input.shape[-1] * sizes[0] in sizes


def reinterpret_rule(input: Meta, dtype: DType) -> Rule:
    """The last dim may change its size, and is then split only where the cuts are proportional."""
    term = dims_except(input.ndim, *[-1] * _has_single_last(input, dtype))
    return Rule([term], [term])


def reinterpret(input: Array, dtype: DType) -> Array:
    has_gaps = input.itemsize != dtype.itemsize and input.strides[-1] != input.itemsize
    return (input.copy() if has_gaps else input).view(dtype)


def view_dtype_reference(x: Array, dtype: DType) -> Array:
    return np.frombuffer(x.tobytes(), dtype).reshape(*x.shape[:-1], -1)


@helper
def is_shape(value: object) -> bool:
    """Whether it gives sizes, and so no dtype."""
    return isinstance(value, (Sequence, Integral, Tensor)) and not isinstance(value, str)
