"""Where the windows of a convolution or a pooling lie in an image of one to three sides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gradsmith.runtime import Array, Dims, Term

from ._checks import require_choice

_T = TypeVar("_T")
_FORMATS = "NCHW", "NHWC", "NCL", "NLC", "NCDHW", "NDHWC"


class Slide(NamedTuple):
    """A window that slides along one dim of `size` elements, padded `before` and `after`."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def steps(self) -> int:
        return (self.padded - self.span) // self.stride + 1


def parts_of(items: Sequence[_T], data_format: str) -> tuple[_T, _T, tuple[_T, ...]]:
    """What belongs to the batch, to the channels and to the sides of an image."""
    require_choice(data_format, "data_format", *_FORMATS)
    if len(items) != len(data_format):
        raise ValueError(f"expected the {len(data_format)} dims {data_format}, not {list(items)}")
    if data_format[1] == "C":
        return items[0], items[1], tuple(items[2:])
    return items[0], items[-1], tuple(items[1:-1])


def from_parts(n: _T, c: _T, sides: Iterable[_T], data_format: str) -> tuple[_T, ...]:
    return (n, c, *sides) if data_format[1] == "C" else (n, *sides, c)


def as_nchw(items: Sequence[_T], data_format: str) -> tuple[_T, _T, _T, _T]:
    """The parts of an image that must have two sides."""
    require_choice(data_format, "data_format", "NCHW", "NHWC")
    n, c, (h, w) = parts_of(items, data_format)
    return n, c, h, w


def from_nchw(n: _T, c: _T, h: _T, w: _T, data_format: str) -> tuple[_T, ...]:
    return from_parts(n, c, (h, w), data_format)


def per_side(values: Sequence[int], sides: int, name: str, lowest: int = 1) -> Dims:
    """A value for each side. A single one serves all."""
    if len(values) not in (1, sides) or min(values) < lowest:
        counts = ("one integer", "one or two integers", "one or three integers")[sides - 1]
        raise ValueError(f"{name} must be {counts} from {lowest} up, not {list(values)}")
    return tuple(values) * (sides // len(values))


def _margins(paddings: Sequence[int], sides: int) -> Dims:
    if len(paddings) not in (1, sides, 2 * sides) or min(paddings) < 0:
        counts = f"1, {sides} or {2 * sides}" if sides > 1 else "1 or 2"
        raise ValueError(f"paddings must be {counts} integers from 0 up, not {list(paddings)}")
    return tuple(size for size in paddings for _ in range(2 * sides // len(paddings)))


def slides(
    image: Sequence[int],
    kernel: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    algorithm: str,
    dilations: Sequence[int],
) -> list[Slide]:
    """A slide along each side of an image. Two paddings for a side are its before and after."""
    require_choice(algorithm, "padding_algorithm", "EXPLICIT", "SAME", "VALID")
    sides = len(image)
    margins = _margins(paddings, sides) if algorithm == "EXPLICIT" else (0, 0) * sides
    kernel = per_side(kernel, sides, "the kernel's size")
    strides = per_side(strides, sides, "strides")
    found = []
    for dim, dilation in enumerate(per_side(dilations, sides, "dilations")):
        size, taps, stride = image[dim], kernel[dim], strides[dim]
        before, after = margins[2 * dim : 2 * dim + 2]
        if algorithm == "SAME":  # which, in Paddle, also turns dilation off
            total = max((size - 1) // stride * stride + taps - size, 0)
            dilation, before, after = 1, total // 2, total - total // 2
        found.append(Slide(size, taps, stride, dilation, before, after))
    return found


def require_room(found: list[Slide]) -> list[Slide]:
    if any(slide.steps < 1 for slide in found):
        raise ValueError(
            f"a window that spans {[slide.span for slide in found]} does not fit in the padded "
            f"image of {[slide.padded for slide in found]}; pad more or use a smaller kernel"
        )
    return found


def _canvas(like: Array, found: Sequence[Slide]) -> tuple[Array, Array]:
    """Two views of a zeroed, padded image: its inside, and [channels, *taps, *steps, batch]."""
    channels, batch = like.shape[0], like.shape[-1]
    canvas = np.zeros((channels, *[slide.padded for slide in found], batch), like.dtype)
    c, *gaps, n = canvas.strides
    taps = [(slide.taps, gap * slide.dilation) for slide, gap in zip(found, gaps, strict=True)]
    steps = [(slide.steps, gap * slide.stride) for slide, gap in zip(found, gaps, strict=True)]
    shape, strides = zip((channels, c), *taps, *steps, (batch, n), strict=True)
    inside = [slice(slide.before, slide.before + slide.size) for slide in found]
    return canvas[(slice(None), *inside)], as_strided(canvas, shape, strides)


def patches_of(image: Array, *found: Slide) -> Array:
    inside, windows = _canvas(image, found)
    inside[...] = image
    return np.ascontiguousarray(windows)


def overlap_add(patches: Array, *found: Slide) -> Array:
    """The image in which patches are summed where they came from."""
    inside, windows = _canvas(patches, found)
    windows = windows[tuple(map(slice, patches.shape))]
    taps, steps = range(1, len(found) + 1), range(len(found) + 1, patches.ndim - 1)
    # Loop over whichever are fewer.
    few, many = sorted((taps, steps), key=lambda dims: prod(patches.shape[dim] for dim in dims))
    windows, patches = (a.transpose(*few, 0, *many, -1) for a in (windows, patches))
    for i in np.ndindex(patches.shape[: len(found)]):
        target = windows[i]
        target += patches[i]
    return inside


def image_term(channels: str | None, data_format: str) -> Term:
    return from_parts("n", channels, [None] * (len(data_format) - 2), data_format)
