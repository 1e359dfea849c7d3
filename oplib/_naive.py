"""Slow and plain ways to state an op's mathematics. References use them, and kernels never do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims

Function = Callable[..., Any]
Side = tuple[range, int, int]


def table(shape: Sequence[int], element: Callable[[Dims], Any]) -> Array:
    """The array that holds `element(i)` at each index `i`."""
    return np.array([element(i) for i in np.ndindex(*shape)]).reshape(shape)


def summed(shape: Sequence[int], terms: Iterable[tuple[Any, Any]]) -> Array:
    """Zeros, to which each value is added at its index."""
    totals: dict[Dims, Any] = defaultdict(int)
    for i, value in terms:
        totals[tuple(i)] += value
    return table(shape, totals.__getitem__)


def at(x: Array, i: Sequence[int]) -> Any:
    """An element of `x`, once broadcast, as a Python number."""
    pairs = zip(i[len(i) - x.ndim :], x.shape, strict=True)
    return x.item(tuple(0 if size == 1 else k for k, size in pairs))


def put(i: Sequence[int], axis: int, *new: int) -> Dims:
    """An index or a shape, with `new` in the place of one entry."""
    return (*i[:axis], *new, *i[axis:][1:])


def mapped(function: Function, *args: Any) -> Array:
    """A function of Python numbers, on each element of the arrays. Attributes are passed on."""
    shape = np.broadcast_shapes(*map(np.shape, args))

    def element(i: Dims) -> Any:
        return function(*(at(a, i) if isinstance(a, np.ndarray) else a for a in args))

    return table(shape, element)


def pointwise(function: Function) -> Function:
    return lambda *args: mapped(function, *args)


def by_matrices(function: Function) -> Function:
    """A function of one matrix, on each of a batch. Attributes are passed on."""

    def batched(x: Array, *attributes: Any) -> Any:
        if x.ndim == 2:
            return function(x, *attributes)
        results = [batched(part, *attributes) for part in x]
        is_several = isinstance(results[0], tuple)
        return tuple(map(np.array, zip(*results, strict=True))) if is_several else np.array(results)

    return batched


def along(function: Function, x: Array, axis: int) -> Array:
    """A function from lists to lists, on each lane."""
    return np.apply_along_axis(lambda lane: function(lane.tolist()), axis, x)


def over(
    function: Function, x: Array, axis: Dims = (), keepdim: bool = False, everything: bool = False
) -> Array:
    """A function from lists to numbers, on the elements that a reduction brings together."""
    dims = tuple(d % x.ndim for d in axis) if axis and not everything else tuple(range(x.ndim))
    groups = defaultdict(list)
    for i in np.ndindex(x.shape):
        groups[tuple(0 if d in dims else k for d, k in enumerate(i))].append(x.item(i))
    shape = [1 if d in dims else size for d, size in enumerate(x.shape)]
    return table(shape, lambda i: function(groups[i])).squeeze(() if keepdim else dims)


def reduction(function: Function) -> Function:
    return lambda *args: over(function, *args)


def channels_first(x: Array, data_format: str) -> Array:
    return x if data_format[1] == "C" else np.moveaxis(x, -1, 1)


def in_format(x: Array, data_format: str) -> Array:
    return x if data_format[1] == "C" else np.moveaxis(x, 1, -1)


def sides(
    image: Dims, kernel: Dims, strides: Dims, paddings: Dims, dilations: Dims, algorithm: str
) -> Iterator[Side]:
    """For each side of an image: the first window's positions, the stride, the padding after."""
    for d, size in enumerate(image):
        taps, stride, gap, padding = (v[d % len(v)] for v in (kernel, strides, dilations, paddings))
        has_both = len(paddings) == 2 * len(image)
        before, after = paddings[2 * d : 2 * d + 2] if has_both else (padding, padding)
        if algorithm == "VALID":
            before = after = 0
        elif algorithm == "SAME":
            total = max(range(0, size, stride)[-1] + taps - size, 0)
            gap, before, after = 1, total // 2, (total + 1) // 2
        yield range(-before, taps * gap - before, gap), stride, after


def steps(image: Dims, both: Sequence[Side]) -> Dims:
    """How many windows fit along each side."""
    pairs = zip(image, both, strict=True)
    return tuple(len(range(first[-1], n + after, stride)) for n, (first, stride, after) in pairs)


def covered(image: Dims, both: Sequence[Side], count: Dims) -> Iterator[tuple[Dims, Dims, Dims]]:
    """Each window and tap that meets the image, with the pixel where it does."""
    for step in np.ndindex(*count):
        for tap in np.ndindex(*(len(first) for first, _, _ in both)):
            pixel = tuple(first[tap[d]] + step[d] * by for d, (first, by, _) in enumerate(both))
            if all(0 <= k < size for k, size in zip(pixel, image, strict=True)):
                yield step, tap, pixel
