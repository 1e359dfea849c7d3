"""New tensors, constant or random."""

from __future__ import annotations

from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.generated.python import randn
from gradsmith.oplib.common import or_float
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.callers import warn
from gradsmith.runtime.core.arguments import DTypeLike, Ints, show
from gradsmith.runtime.core.tensor import to_tensor


def full(
    shape: Ints, fill_value: Any, dtype: DTypeLike = None, *, name: str | None = None
) -> Tensor:
    """A tensor of one value. Without a dtype, integers give floats too."""
    if dtype is None and isinstance(fill_value, (bool, complex)):
        dtype = "bool" if isinstance(fill_value, bool) else "complex64"
    return ops.full(shape, fill_value, or_float(dtype))


def is_tensor(x: object) -> bool:
    return isinstance(x, Tensor)


def as_tensor(
    data: Any, dtype: DTypeLike = None, device: str | None = None, requires_grad: bool = False
) -> Tensor:
    """`to_tensor`, with PyTorch's names for the arguments."""
    return to_tensor(data, dtype, not requires_grad, place=device)


def log_normal(
    mean: Any = 1.0, std: Any = 2.0, shape: Ints = None, *, name: str | None = None
) -> Tensor:
    """Random numbers whose logarithms are `normal`."""
    return ops.exp(normal(mean, std, shape))


def rank(input: Tensor, *, name: str | None = None) -> Tensor:
    """The number of dims, as an int32 tensor."""
    return Tensor(input.ndim, "int32")


def _exact(number: Any) -> Tensor:
    return number if isinstance(number, Tensor) else Tensor(np.asarray(number))


def arange(
    start: Any = 0,
    end: Any = None,
    step: Any = 1,
    dtype: DTypeLike = None,
    *,
    name: str | None = None,
) -> Tensor:
    """The numbers from start up to, and without, end. They are int64 if all three are integers."""
    bounds = [_exact(n) for n in ((0, start, step) if end is None else (start, end, step))]
    if dtype is None and not any(dtypes.is_inexact(bound.dtype) for bound in bounds):
        dtype = "int64"
    return ops.arange(bounds[0], bounds[1], bounds[2], or_float(dtype))


def linspace(
    start: Any, stop: Any, num: Any, dtype: DTypeLike = None, *, name: str | None = None
) -> Tensor:
    """num evenly spaced numbers from start to stop."""
    return ops.linspace(_exact(start), _exact(stop), _exact(num), or_float(dtype), "cpu")


def assign(x: Any, output: Tensor | None = None, *, name: str | None = None) -> Tensor:
    """A copy of a tensor or an array, written into output if there is one."""
    if output is not None:
        source = x if isinstance(x, Tensor) else np.asarray(x)
        is_cut = dtypes.category(source.dtype) > dtypes.category(output.dtype)
        if is_cut or tuple(source.shape) != output.shape:
            warn(
                f"assign: the output keeps its dtype and shape, {show(output)}, where Paddle's "
                f"would take those of {show(source)}; to convert and broadcast, call copy_"
            )
        return output.copy_(x)
    return ops.assign(x) if isinstance(x, Tensor) else Tensor(x)


def normal(
    mean: Any = 0.0, std: Any = 1.0, shape: Ints = None, *, name: str | None = None
) -> Tensor:
    """Normal random numbers. A mean or std that is a tensor sets the shape."""
    if not (isinstance(mean, Tensor) or isinstance(std, Tensor)):
        return ops.gaussian(shape, mean, std, 0, or_float(None))
    like = mean + std
    return randn(like.shape, like.dtype) * std + mean
