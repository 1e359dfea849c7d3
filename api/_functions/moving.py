"""Functions that move elements without changing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.oplib._axes import normalize_axis
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import Ints, as_ints, show


def t(input: Tensor, *, name: str | None = None) -> Tensor:
    """The transpose of a tensor of at most two dims."""
    if input.ndim > 2:
        raise ValueError(f"t takes at most 2 dims, not {input.ndim}; use transpose")
    return input.T


def swapaxes(x: Tensor, axis1: int, axis2: int, *, name: str | None = None) -> Tensor:
    """A view with two dims exchanged."""
    a, b = normalize_axis(axis1, x.ndim), normalize_axis(axis2, x.ndim)
    return ops.transpose(x, [{a: b, b: a}.get(dim, dim) for dim in range(x.ndim)])


def moveaxis(x: Tensor, source: Ints, destination: Ints, *, name: str | None = None) -> Tensor:
    """A view with some dims at new places, and the others in their order."""
    old, new = ([normalize_axis(a, x.ndim) for a in as_ints(v)] for v in (source, destination))
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise ValueError(
            f"moveaxis: source {old} and destination {new} must have one length and repeat no dim"
        )
    order = [dim for dim in range(x.ndim) if dim not in old]
    for place, dim in sorted(zip(new, old, strict=True)):
        order.insert(place, dim)
    return ops.transpose(x, order)


def split(
    x: Tensor, num_or_sections: int | Sequence[int], axis: int = 0, *, name: str | None = None
) -> list[Tensor]:
    """That many equal pieces, or pieces of those sizes, one of which may be -1."""
    if isinstance(num_or_sections, Sequence) or getattr(num_or_sections, "ndim", 0) > 0:
        return ops.split(x, num_or_sections, axis)
    return ops.split_with_num(x, num_or_sections, axis)


def repeat_interleave(
    x: Tensor, repeats: int | Tensor, axis: int | None = None, *, name: str | None = None
) -> Tensor:
    """Each element repeated along an axis, or in the flattened tensor.

    A vector of repeats gives each position its own count.
    """
    x, axis = (ops.flatten(x, 0, -1), 0) if axis is None else (x, axis)
    if not isinstance(repeats, Tensor) or repeats.size == 1:
        return ops.repeat_interleave(
            x, repeats.item() if isinstance(repeats, Tensor) else repeats, axis
        )
    counts, size = repeats.numpy(), x.shape[normalize_axis(axis, x.ndim)]
    if counts.dtype.kind not in "iu" or counts.shape != (size,) or (counts < 0).any():
        raise ValueError(
            f"repeat_interleave: repeats {show(repeats)} must hold {size} integers, none negative"
        )
    return ops.gather(x, Tensor(np.repeat(np.arange(size), counts.astype(np.intp))), axis)


def meshgrid(*args: Any, name: str | None = None) -> list[Tensor]:
    """A grid for each of some vectors, given singly or as a list."""
    return ops.meshgrid(args[0] if len(args) == 1 and not isinstance(args[0], Tensor) else args)


def masked_fill(x: Tensor, mask: Tensor, value: Any, *, name: str | None = None) -> Tensor:
    """x with value where the mask holds."""
    return ops.where(mask, _like(value, x), x)


def masked_fill_(x: Tensor, mask: Tensor, value: Any, *, name: str | None = None) -> Tensor:
    """`masked_fill`, in place."""
    return x.copy_(masked_fill(x, mask, value))


def _like(value: Any, x: Tensor) -> Tensor:
    if not isinstance(value, Tensor):
        return Tensor(value, x.dtype)
    return value if value.dtype == x.dtype else ops.cast(value, x.dtype)


def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Any,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    *,
    name: str | None = None,
) -> Tensor:
    """arr with values, which may be a number, written or combined at indices along an axis."""
    return ops.put_along_axis(arr, indices, _like(values, arr), axis, reduce, include_self)
