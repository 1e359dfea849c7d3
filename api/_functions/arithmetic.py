"""Elementwise functions, reductions, scans, sorting and products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.oplib._axes import normalize_axes
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.core.arguments import DTypeLike, Ints, as_ints


def _as(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if dtype is None else ops.cast(x, dtype)


def _for_totals(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Unless a dtype is asked for, narrow integers are widened, as `sum` widens them."""
    if dtype is None and isinstance(x, Tensor) and x.dtype.kind in "biu" and x.dtype.itemsize < 8:
        dtype = "int64"
    return _as(x, dtype)


def pow(x: Tensor, y: Any) -> Tensor:
    """x to the power of a number or a tensor."""
    return ops.elementwise_pow(x, y)


def mod(x: Tensor, y: Any) -> Tensor:
    """The remainder, with the sign of y."""
    return ops.remainder(x, y)


def _limits(x: Tensor, low: Any, high: Any) -> tuple[Any, Any]:
    widest = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
    if low is None:
        low = -math.inf if widest is None else widest.min
    if high is None:
        high = math.inf if widest is None else widest.max
    return low, high


def clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """x limited to [min, max]. A bound is a number, a tensor or None."""
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        x = x if min is None else ops.maximum(x, min)
        return x if max is None else ops.minimum(x, max)
    is_float = any(isinstance(bound, (float, np.floating)) for bound in (min, max))
    if is_float and isinstance(x, Tensor) and dtypes.category(x.dtype) == dtypes.INTEGER:
        x = ops.cast(x, dtypes.DEFAULTS[dtypes.FLOAT])
    return ops.clip(x, *_limits(x, min, max))


def clip_(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """`clip`, in place."""
    return ops.clip_(x, *_limits(x, min, max))


def logit(x: Tensor, eps: float | None = None) -> Tensor:
    """log(x / (1 - x)). With eps, x is first limited to [eps, 1 - eps]."""
    return ops.logit(x, eps or 0.0)


def logit_(x: Tensor, eps: float | None = None) -> Tensor:
    """`logit`, in place."""
    return ops.logit_(x, eps or 0.0)


def add_n(inputs: Any) -> Tensor:
    """The sum of a list of tensors of one shape, or a copy of one tensor."""
    return ops.add_n([inputs] if isinstance(inputs, Tensor) else inputs)


def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike = None) -> Tensor:
    """exp(x), scaled to sum to 1 along an axis."""
    return ops.softmax(x if dtype is None else _as(x, dtype), axis)


def log_softmax(x: Tensor, axis: int = -1, dtype: DTypeLike = None) -> Tensor:
    """The logarithm of the softmax."""
    return ops.log_softmax(_as(x, dtype), axis)


def prod(x: Tensor, axis: Ints = None, keepdim: bool = False, dtype: DTypeLike = None) -> Tensor:
    """The product over some axes, or all."""
    return ops.prod(_as(x, dtype), axis, keepdim, False)


def logsumexp(x: Tensor, axis: Ints = None, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))) over some axes, or all, without overflow."""
    return ops.logsumexp(x, axis, keepdim, False)


def var(x: Tensor, axis: Ints = None, unbiased: bool = True, keepdim: bool = False) -> Tensor:
    """The variance over some axes, or all."""
    if isinstance(x, Tensor) and dtypes.is_half(x.dtype):  # the squares would overflow
        return ops.cast(var(ops.cast(x, "float32"), axis, unbiased, keepdim), x.dtype)
    centered = x - ops.mean(x, axis, True)
    squares = ops.square(ops.abs(centered) if x.dtype.kind == "c" else centered)
    count = math.prod(x.shape[dim] for dim in normalize_axes(as_ints(axis), x.ndim))
    spread = ops.mean(squares, axis, keepdim)
    return spread * (count / (count - 1) if count > 1 else math.nan) if unbiased else spread


def std(x: Tensor, axis: Ints = None, unbiased: bool = True, keepdim: bool = False) -> Tensor:
    """The standard deviation over some axes, or all."""
    if isinstance(x, Tensor) and dtypes.is_half(x.dtype):
        return ops.cast(std(ops.cast(x, "float32"), axis, unbiased, keepdim), x.dtype)
    return ops.sqrt(var(x, axis, unbiased, keepdim))


def count_nonzero(x: Tensor, axis: Ints = None, keepdim: bool = False) -> Tensor:
    """How many elements are not zero."""
    return ops.sum(ops.not_equal(x, 0), axis, "int64", keepdim)


def norm(
    x: Tensor, p: float | str | None = None, axis: Ints = None, keepdim: bool = False
) -> Tensor:
    """The p-norm of all elements or along one axis, or a matrix norm over two axes."""
    axes = as_ints(axis)
    if p is None or p == "fro":
        return ops.frobenius_norm(x, axes, keepdim, not axes)
    if not isinstance(p, str) and len(axes) < 2:
        return ops.p_norm(x, p, axes[0] if axes else -1, 1e-12, keepdim, not axes)
    if len(axes) != 2 or p not in (1, -1, math.inf, -math.inf):
        raise ValueError(
            f"norm: p={p!r} over the axes {list(axes)} is not supported; "
            "a matrix norm takes two axes and 'fro', 1, -1, inf or -inf"
        )
    summed, compared = axes if p in (1, -1) else axes[::-1]
    extreme = ops.max if p in (1, math.inf) else ops.min
    out = extreme(ops.sum(ops.abs(x), summed, None, True), compared, True)
    return out if keepdim else ops.squeeze(out, axes)


def argmax(
    x: Tensor, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64"
) -> Tensor:
    """The index of the first maximum along an axis, or in the flattened tensor."""
    return ops.argmax(x, axis or 0, keepdim, axis is None, dtype)


def argmin(
    x: Tensor, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64"
) -> Tensor:
    """The index of the first minimum along an axis, or in the flattened tensor."""
    return ops.argmin(x, axis or 0, keepdim, axis is None, dtype)


def _along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (ops.flatten(x, 0, -1), 0) if axis is None else (x, axis)


def cumsum(x: Tensor, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """Running sums along an axis, or of the flattened tensor."""
    return ops.cumsum(*_along(_for_totals(x, dtype), axis))


def cumprod(x: Tensor, dim: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """Running products along a dim, or of the flattened tensor."""
    return ops.cumprod(*_along(_for_totals(x, dtype), dim))


def logcumsumexp(x: Tensor, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """A running logsumexp along an axis, or of the flattened tensor."""
    return ops.logcumsumexp(*_along(_as(x, dtype), axis))


def cummax(x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64") -> tuple[Tensor, Tensor]:
    """Running maxima and their indices."""
    return ops.cummax(*_along(x, axis), dtype)


def cummin(x: Tensor, axis: int | None = None, dtype: DTypeLike = "int64") -> tuple[Tensor, Tensor]:
    """Running minima and their indices."""
    return ops.cummin(*_along(x, axis), dtype)


def sort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The sorted values."""
    return ops.argsort(x, axis, descending, stable)[0]


def argsort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort x."""
    return ops.argsort(x, axis, descending, stable)[1]


def topk(
    x: Tensor, k: int, axis: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The k largest or smallest values along an axis, by default the last, and their indices."""
    return ops.topk(x, k, -1 if axis is None else axis, largest, sorted)


def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer occurs, or the sum of its weights."""
    return ops.bincount(x, weights, minlength)


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The matrix product."""
    return ops.matmul(input, mat2)


def outer(x: Tensor, y: Tensor) -> Tensor:
    """Each element of x times each element of y, as a matrix."""
    return ops.reshape(x, (x.size, 1)) * ops.reshape(y, (1, y.size))


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """A sum of products, in Einstein's notation."""
    return ops.einsum(operands, equation)
