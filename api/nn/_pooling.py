"""Poolings of sequences, images and volumes. A mask holds positions within the flat sides."""

from __future__ import annotations

from math import prod
from typing import Any

import gradsmith.generated as ops
from gradsmith.oplib._windows import parts_of
from gradsmith.oplib.conv import explicit_paddings
from gradsmith.runtime import Dims, Tensor
from gradsmith.runtime.core.arguments import Ints

from ._sides import FORMATS, checked_format, each_side, paddings_of

_Windows = tuple[Dims, Dims, Dims, str, str]


def _windows(sides: int, size: Ints, stride: Ints, padding: Any, order: str) -> _Windows:
    steps = each_side(size if stride is None else stride, sides)
    return each_side(size, sides), steps, *paddings_of(padding, checked_format(order, sides)), order


def _max(x: Tensor, windows: _Windows, return_mask: bool, ceil_mode: bool) -> Any:
    size, steps, pads, how, order = windows
    if not return_mask:
        return ops.pool2d(x, size, steps, pads, ceil_mode, True, order, "max", False, False, how)
    if order[1] != "C":
        raise ValueError(f"return_mask needs the channels in dim 1, not the data_format {order!r}")
    pads = explicit_paddings(parts_of(x.shape, order)[2], (0, 0, *size), steps, pads, how)
    return ops.max_pool2d_with_index(x, size, steps, pads, False, False, ceil_mode)


def _mean(x: Tensor, windows: _Windows, ceil: bool, exclusive: bool, divisor: Any = None) -> Tensor:
    size, steps, pads, how, order = windows
    if divisor is not None and (isinstance(divisor, str) or divisor <= 0):
        raise ValueError(f"divisor_override must be a number above 0, not {divisor!r}")
    out = ops.pool2d(x, size, steps, pads, ceil, exclusive, order, "avg", False, False, how)
    return out if divisor is None else out * (prod(size) / divisor)


def _norm(x: Tensor, windows: _Windows, ceil_mode: bool, p: float) -> Tensor:
    size, steps, pads, how, order = windows
    return ops.lp_pool2d(x, size, steps, pads, ceil_mode, True, order, "lp", False, False, how, p)


def _output_size(x: Tensor, size: Any, order: str) -> Dims:
    whole = parts_of(x.shape, order)[2]
    if isinstance(size, (list, tuple)) and len(size) == len(whole):
        size = [own if new is None else new for new, own in zip(size, whole, strict=True)]
    return each_side(size, len(whole))


def _adaptive(x: Tensor, kind: str, size: Any, order: str, return_mask: bool = False) -> Any:
    size = _output_size(x, size, order)
    if return_mask:
        return ops.max_pool2d_with_index(x, size, adaptive=True)
    return ops.pool2d(x, size, (1,), (0,), False, True, order, kind, False, True, "EXPLICIT")


def _fractional(sides: int, x: Tensor, size: Any, kernel: Ints, u: float | None) -> Any:
    size = _output_size(x, size, FORMATS[sides][0])
    return ops.fractional_max_pool2d(x, size, kernel or 0, u or 0.0)


def _unpool(x: Tensor, indices: Tensor, windows: _Windows, output_size: Ints) -> Tensor:
    size, steps, pads, how, order = windows
    if how == "SAME":
        raise ValueError("the padding 'SAME' cannot be undone; give its sizes")
    return ops.unpool(x, indices, size, steps, pads, output_size, order)


def max_pool1d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    *,
    name: str | None = None,
) -> Any:
    """The maximum of each window and, with return_mask, its position."""
    return _max(x, _windows(1, kernel_size, stride, padding, "NCL"), return_mask, ceil_mode)


def max_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    *,
    name: str | None = None,
) -> Any:
    """The maximum of each window and, with return_mask, its position."""
    return _max(x, _windows(2, kernel_size, stride, padding, data_format), return_mask, ceil_mode)


def max_pool3d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    *,
    name: str | None = None,
) -> Any:
    """The maximum of each window and, with return_mask, its position."""
    return _max(x, _windows(3, kernel_size, stride, padding, data_format), return_mask, ceil_mode)


def avg_pool1d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The mean of each window. If exclusive, padding does not count."""
    return _mean(x, _windows(1, kernel_size, stride, padding, "NCL"), ceil_mode, exclusive)


def avg_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    *,
    name: str | None = None,
) -> Tensor:
    """The mean of each window. If exclusive, padding does not count."""
    windows = _windows(2, kernel_size, stride, padding, data_format)
    return _mean(x, windows, ceil_mode, exclusive, divisor_override)


def avg_pool3d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    *,
    name: str | None = None,
) -> Tensor:
    """The mean of each window. If exclusive, padding does not count."""
    windows = _windows(3, kernel_size, stride, padding, data_format)
    return _mean(x, windows, ceil_mode, exclusive, divisor_override)


def lp_pool1d(
    x: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
    *,
    name: str | None = None,
) -> Tensor:
    """The p-th root of each window's sum of p-th powers."""
    return _norm(x, _windows(1, kernel_size, stride, padding, data_format), ceil_mode, norm_type)


def lp_pool2d(
    x: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    *,
    name: str | None = None,
) -> Tensor:
    """The p-th root of each window's sum of p-th powers."""
    return _norm(x, _windows(2, kernel_size, stride, padding, data_format), ceil_mode, norm_type)


def adaptive_avg_pool1d(x: Tensor, output_size: Any, *, name: str | None = None) -> Tensor:
    """The means of the windows that give an output of that size, where None keeps a dim."""
    return _adaptive(x, "avg", output_size, "NCL")


def adaptive_avg_pool2d(
    x: Tensor, output_size: Any, data_format: str = "NCHW", *, name: str | None = None
) -> Tensor:
    """The means of the windows that give an output of that size, where None keeps a dim."""
    return _adaptive(x, "avg", output_size, checked_format(data_format, 2))


def adaptive_avg_pool3d(
    x: Tensor, output_size: Any, data_format: str = "NCDHW", *, name: str | None = None
) -> Tensor:
    """The means of the windows that give an output of that size, where None keeps a dim."""
    return _adaptive(x, "avg", output_size, checked_format(data_format, 3))


def adaptive_max_pool1d(
    x: Tensor, output_size: Any, return_mask: bool = False, *, name: str | None = None
) -> Any:
    """The maxima of the windows that give an output of that size, and their positions if asked."""
    return _adaptive(x, "max", output_size, "NCL", return_mask)


def adaptive_max_pool2d(
    x: Tensor, output_size: Any, return_mask: bool = False, *, name: str | None = None
) -> Any:
    """The maxima of the windows that give an output of that size, and their positions if asked."""
    return _adaptive(x, "max", output_size, "NCHW", return_mask)


def adaptive_max_pool3d(
    x: Tensor, output_size: Any, return_mask: bool = False, *, name: str | None = None
) -> Any:
    """The maxima of the windows that give an output of that size, and their positions if asked."""
    return _adaptive(x, "max", output_size, "NCDHW", return_mask)


def fractional_max_pool2d(
    x: Tensor,
    output_size: Any,
    kernel_size: Ints = None,
    random_u: float | None = None,
    return_mask: bool = False,
    *,
    name: str | None = None,
) -> Any:
    """The maxima of windows that are spaced unevenly, by random_u or at random."""
    found = _fractional(2, x, output_size, kernel_size, random_u)
    return found if return_mask else found[0]


def fractional_max_pool3d(
    x: Tensor,
    output_size: Any,
    kernel_size: Ints = None,
    random_u: float | None = None,
    return_mask: bool = False,
    *,
    name: str | None = None,
) -> Any:
    """The maxima of windows that are spaced unevenly, by random_u or at random."""
    found = _fractional(3, x, output_size, kernel_size, random_u)
    return found if return_mask else found[0]


def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    data_format: str = "NCL",
    output_size: Ints = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Zeros, with each maximum back at its position."""
    return _unpool(x, indices, _windows(1, kernel_size, stride, padding, data_format), output_size)


def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    data_format: str = "NCHW",
    output_size: Ints = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Zeros, with each maximum back at its position."""
    return _unpool(x, indices, _windows(2, kernel_size, stride, padding, data_format), output_size)


def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints = None,
    padding: Any = 0,
    data_format: str = "NCDHW",
    output_size: Ints = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Zeros, with each maximum back at its position."""
    return _unpool(x, indices, _windows(3, kernel_size, stride, padding, data_format), output_size)
