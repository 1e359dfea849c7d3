"""New tensors, constant or random."""

from __future__ import annotations

from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.meta import DType
from gradsmith.runtime.core.arguments import DTypeLike, Ints, number_spec
from gradsmith.runtime.core.state import current_state


def get_default_dtype() -> str:
    """The dtype of Python floats, of new float tensors and of parameters."""
    return dtypes.DEFAULTS[dtypes.FLOAT].name


def set_default_dtype(d: DTypeLike) -> None:
    """Choose, for the whole process, the dtype that `get_default_dtype` gives."""
    dtype = dtypes.as_dtype(d)
    if dtypes.category(dtype) != dtypes.FLOAT:
        raise TypeError(f"the default dtype must be a float, not {dtype}")
    dtypes.DEFAULTS[dtypes.FLOAT] = dtype
    number_spec.cache_clear()


def get_device() -> str:
    return "cpu"


def set_device(device: str) -> str:
    """Only "cpu" exists."""
    if device != "cpu":
        raise ValueError(f"gradsmith runs on 'cpu' only, not on {device!r}")
    return device


def is_tensor(x: object) -> bool:
    return isinstance(x, Tensor)


def _or_float(dtype: DTypeLike) -> DType:
    return dtypes.DEFAULTS[dtypes.FLOAT] if dtype is None else dtypes.as_dtype(dtype)


def zeros(shape: Ints, dtype: DTypeLike = None) -> Tensor:
    """A tensor of zeros."""
    return ops.zeros(shape, _or_float(dtype))


def ones(shape: Ints, dtype: DTypeLike = None) -> Tensor:
    """A tensor of ones."""
    return ops.ones(shape, _or_float(dtype))


def empty(shape: Ints, dtype: DTypeLike = None) -> Tensor:
    """A tensor whose values are unspecified."""
    return zeros(shape, dtype)


def empty_like(x: Tensor, dtype: DTypeLike = None) -> Tensor:
    """A tensor like x whose values are unspecified."""
    return ops.zeros_like(x, dtype)


def full(shape: Ints, fill_value: Any, dtype: DTypeLike = None) -> Tensor:
    """A tensor of one value. Without a dtype, integers give floats too."""
    if dtype is None and isinstance(fill_value, (bool, complex)):
        dtype = "bool" if isinstance(fill_value, bool) else "complex64"
    return ops.full(shape, fill_value, _or_float(dtype))


def full_like(x: Tensor, fill_value: Any, dtype: DTypeLike = None) -> Tensor:
    """A tensor of one value, with the shape and layout of x."""
    return ops.full_like(x, fill_value, dtype)


def eye(num_rows: int, num_columns: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """Ones on the diagonal and zeros elsewhere."""
    return ops.eye(num_rows, num_rows if num_columns is None else num_columns, _or_float(dtype))


def _exact(number: Any) -> Tensor:
    return number if isinstance(number, Tensor) else Tensor(np.asarray(number))


def arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: DTypeLike = None) -> Tensor:
    """The numbers from start up to, and without, end. They are int64 if all three are integers."""
    bounds = [_exact(n) for n in ((0, start, step) if end is None else (start, end, step))]
    if dtype is None and not any(dtypes.is_inexact(bound.dtype) for bound in bounds):
        dtype = "int64"
    return ops.arange(bounds[0], bounds[1], bounds[2], _or_float(dtype))


def linspace(start: Any, stop: Any, num: Any, dtype: DTypeLike = None) -> Tensor:
    """num evenly spaced numbers from start to stop."""
    return ops.linspace(_exact(start), _exact(stop), _exact(num), _or_float(dtype), "cpu")


def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor or an array, written into output if there is one."""
    if output is not None:
        return output.copy_(x)
    return ops.assign(x) if isinstance(x, Tensor) else Tensor(x)


def uniform(
    shape: Ints, dtype: DTypeLike = None, min: float = -1.0, max: float = 1.0, seed: int = 0
) -> Tensor:
    """Uniform random numbers in [min, max)."""
    return ops.uniform(shape, _or_float(dtype), min, max, seed)


def rand(shape: Ints, dtype: DTypeLike = None) -> Tensor:
    """Uniform random numbers in [0, 1)."""
    return uniform(shape, dtype, 0.0, 1.0)


def randn(shape: Ints, dtype: DTypeLike = None) -> Tensor:
    """Standard normal random numbers."""
    return ops.gaussian(shape, 0.0, 1.0, 0, _or_float(dtype))


def normal(mean: Any = 0.0, std: Any = 1.0, shape: Ints = None) -> Tensor:
    """Normal random numbers. A mean or std that is a tensor sets the shape."""
    if not (isinstance(mean, Tensor) or isinstance(std, Tensor)):
        return ops.gaussian(shape, mean, std, 0, _or_float(None))
    like = mean + std
    return randn(like.shape, like.dtype) * std + mean


def randint(
    low: int = 0, high: int | None = None, shape: Ints = (1,), dtype: DTypeLike = None
) -> Tensor:
    """Random integers in [low, high), or in [0, low) without high."""
    low, high = (0, low) if high is None else (low, high)
    return ops.randint(low, high, shape, "int64" if dtype is None else dtype)


def randperm(n: int, dtype: DTypeLike = "int64") -> Tensor:
    """The integers below n in a random order."""
    return ops.cast(ops.argsort(rand([n], "float64"))[1], dtype)


def _check_weights(weights: Tensor, needed: int) -> None:
    if current_state().dry:
        return
    is_valid = ops.all(ops.isfinite(weights) & (weights >= 0))
    is_valid = is_valid & ops.all(ops.sum(weights > 0, -1) >= needed)
    layout = is_valid._spec.layout
    if not all(is_valid.local_shards().values() if layout and layout.is_local else [is_valid]):
        raise ValueError(
            f"multinomial: each row of {weights._spec} needs finite weights, none negative and "
            f"at least {needed} above zero"
        )


def multinomial(x: Tensor, num_samples: int = 1, replacement: bool = False) -> Tensor:
    """Indices into the last dim of x, drawn with probabilities proportional to its values."""
    weights = ops.cast(x, "float64").detach()
    _check_weights(weights, 1 if replacement else num_samples)
    if replacement:
        bounds = ops.cumsum(weights, -1)
        points = rand([*x.shape[:-1], num_samples], "float64") * bounds[..., -1:]
        return ops.searchsorted(bounds, points, False, True)
    # Each index arrives after an exponential wait whose rate is its weight.
    return ops.topk(weights / -ops.log(rand(x.shape, "float64")), num_samples)[1]
