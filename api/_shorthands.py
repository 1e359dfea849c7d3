"""The Tensor methods that Paddle shares with PyTorch, each short for another call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import gradsmith as gs
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import data_of
from gradsmith.runtime.core.arguments import DTypeLike, Ints, as_ints


def _to(dtype: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.to(dtype)


to_bool, to_int, to_long = _to("bool"), _to("int32"), _to("int64")
to_half, to_bfloat16 = _to("float16"), _to("bfloat16")
to_float, to_double = _to("float32"), _to("float64")


def type_as(x: Tensor, other: Tensor) -> Tensor:
    return x.to(other.dtype)


def new_full(
    x: Tensor,
    size: Ints,
    fill_value: Any,
    *,
    dtype: DTypeLike = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A dense tensor of one value, by default in the dtype of x."""
    made = gs.full(size, fill_value, x.dtype if dtype is None else dtype).to(device or "cpu")
    return requires_grad_(made, requires_grad)


def new_zeros(x: Tensor, size: Any, *more: int, **options: Any) -> Tensor:
    return new_full(x, (size, *more) if more else size, 0, **options)


def new_ones(x: Tensor, size: Any, *more: int, **options: Any) -> Tensor:
    return new_full(x, (size, *more) if more else size, 1, **options)


new_empty = new_zeros


def repeat(x: Tensor, repeats: Any, *more: int) -> Tensor:
    """`tile`, with the counts as a list or as several integers."""
    return x.tile((repeats, *more) if more else repeats)


def split_with_sizes(x: Tensor, split_sizes: Ints, dim: int = 0) -> list[Tensor]:
    return x.split(as_ints(split_sizes), dim)


def requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    x.stop_gradient = not requires_grad
    return x


def detach_(x: Tensor) -> Tensor:
    return requires_grad_(x, False)


def is_contiguous(x: Tensor) -> bool:
    """Whether `contiguous()` would give x itself."""
    array = data_of(x)
    return type(array) is not np.ndarray or array.flags.c_contiguous


def apply(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    return func(x)
