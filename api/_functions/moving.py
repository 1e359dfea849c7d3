"""Functions that move elements without changing them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.oplib._axes import normalize_axis
from gradsmith.oplib.arranging import covered
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.arguments import Ints, as_ints, show


def t(input: Tensor, *, name: str | None = None) -> Tensor:
    """The transpose of a tensor of at most two dims."""
    if input.ndim > 2:
        raise ValueError(f"t takes at most 2 dims, not {input.ndim}; use transpose")
    return input.T


def t_(input: Tensor, *, name: str | None = None) -> Tensor:
    """`t`, in place."""
    return ops.transpose_(input, [1, 0]) if t(input).ndim == 2 else input


def permute(input: Tensor, dims: Any, *more: int, name: str | None = None) -> Tensor:
    """`transpose`, with the order as a list or as several integers."""
    return ops.transpose(input, (dims, *more) if more else dims)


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
    broadcast: bool = True,
    *,
    name: str | None = None,
) -> Tensor:
    """arr with values, which may be a number, written or combined at indices along an axis.

    Without `broadcast`, indices may be shorter than arr and values, whose first parts then count.
    """
    values = _like(values, arr)
    if broadcast:
        return ops.put_along_axis(arr, indices, values, axis, reduce, include_self)
    axes, ends = covered(arr.shape, indices.shape, axis)
    if values.ndim == indices.ndim:
        values = values[tuple(map(slice, indices.shape))]
    starts, steps = [0] * len(axes), [1] * len(axes)
    part = ops.slice(arr, axes, starts, ends, (), ())
    part = ops.put_along_axis(part, indices, values, axis, reduce, include_self)
    return ops.set_value_with_tensor(arr, part, starts, ends, steps, axes, (), ()) if axes else part


def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    name: str | None = None,
) -> Tensor:
    """`put_along_axis` without broadcasting, by "sum", "prod", "mean", "amax" or "amin"."""
    reduce = {"sum": "add", "prod": "mul"}.get(reduce, reduce)
    return put_along_axis(input, index, src, dim, reduce, include_self, False)


def scatter_add(
    input: Tensor, dim: int, index: Tensor, src: Tensor, *, name: str | None = None
) -> Tensor:
    """`scatter_reduce` by "sum"."""
    return scatter_reduce(input, dim, index, src, "sum")


def combinations(
    x: Tensor, r: int = 2, with_replacement: bool = False, *, name: str | None = None
) -> Tensor:
    """A row for each choice of r elements of a vector."""
    if x.ndim != 1 or r < 0:
        raise ValueError(f"combinations takes a vector and r >= 0, not {show(x)} and {r}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    chosen = np.array(list(choose(range(len(x)), r)), np.int64)
    return x[Tensor(chosen.reshape((len(chosen), r) if r else 0))]


def _at_least(ndim: int, inputs: Sequence[Any]) -> Any:
    if len(inputs) == 1 and isinstance(inputs[0], (list, tuple)) and inputs[0]:
        inputs = inputs[0] if all(isinstance(x, Tensor) for x in inputs[0]) else inputs
    tensors = [x if isinstance(x, Tensor) else Tensor(x) for x in inputs]
    # As in NumPy, a vector becomes a row, and a third dim comes last.
    added = [[*range(min(ndim, 2) - x.ndim), *[2] * (x.ndim < ndim == 3)] for x in tensors]
    outs = [ops.unsqueeze(x, axes) if axes else x for x, axes in zip(tensors, added, strict=True)]
    return outs[0] if len(outs) == 1 else outs


def atleast_1d(*inputs: Any, name: str | None = None) -> Any:
    """Each input as a tensor of one dim or more. Several give a list."""
    return _at_least(1, inputs)


def atleast_2d(*inputs: Any, name: str | None = None) -> Any:
    """Each input as a tensor of two dims or more. Several give a list."""
    return _at_least(2, inputs)


def atleast_3d(*inputs: Any, name: str | None = None) -> Any:
    """Each input as a tensor of three dims or more. Several give a list."""
    return _at_least(3, inputs)
