"""Where the windows of a convolution or a pooling lie in an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gradsmith.runtime import Array, Dims, Term

from ._checks import require_choice

_T = TypeVar("_T")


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


def as_nchw(items: Sequence[_T], data_format: str) -> tuple[_T, _T, _T, _T]:
    """What belongs to the batch, the channels, the height and the width of an image."""
    require_choice(data_format, "data_format", "NCHW", "NHWC")
    if len(items) != 4:
        raise ValueError(f"expected the 4 dims {data_format}, not {list(items)}")
    n, a, b, c = items
    return (n, a, b, c) if data_format == "NCHW" else (n, c, a, b)


def from_nchw(n: _T, c: _T, h: _T, w: _T, data_format: str) -> tuple[_T, _T, _T, _T]:
    return (n, c, h, w) if data_format == "NCHW" else (n, h, w, c)


def pair(values: Sequence[int], name: str, lowest: int = 1) -> tuple[int, int]:
    """A value for the height and one for the width. A single one serves both."""
    if len(values) not in (1, 2) or min(values) < lowest:
        raise ValueError(f"{name} must be one or two integers from {lowest} up, not {list(values)}")
    return values[0], values[-1]


def _margins(paddings: Sequence[int]) -> Dims:
    if len(paddings) not in (1, 2, 4) or min(paddings) < 0:
        raise ValueError(f"paddings must be 1, 2 or 4 integers from 0 up, not {list(paddings)}")
    return tuple(size for size in paddings for _ in range(4 // len(paddings)))


def slides(
    image: Sequence[int],
    kernel: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    algorithm: str,
    dilations: Sequence[int],
) -> list[Slide]:
    """The slides down and across an image. Four paddings are top, bottom, left and right."""
    require_choice(algorithm, "padding_algorithm", "EXPLICIT", "SAME", "VALID")
    margins = _margins(paddings) if algorithm == "EXPLICIT" else (0, 0, 0, 0)
    kernel, strides = pair(kernel, "the kernel's size"), pair(strides, "strides")
    found = []
    for dim, dilation in enumerate(pair(dilations, "dilations")):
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


def _canvas(like: Array, down: Slide, across: Slide) -> tuple[Array, Array]:
    """Two views of a zeroed, padded image: its inside, and [channels, *taps, *steps, batch]."""
    channels, batch = like.shape[0], like.shape[-1]
    canvas = np.zeros((channels, down.padded, across.padded, batch), like.dtype)
    c, h, w, n = canvas.strides
    windows = as_strided(
        canvas,
        (channels, down.taps, across.taps, down.steps, across.steps, batch),
        (c, h * down.dilation, w * across.dilation, h * down.stride, w * across.stride, n),
    )
    return canvas[:, down.before :, across.before :][:, : down.size, : across.size], windows


def patches_of(image: Array, down: Slide, across: Slide) -> Array:
    inside, windows = _canvas(image, down, across)
    inside[...] = image
    return np.ascontiguousarray(windows)


def overlap_add(patches: Array, down: Slide, across: Slide) -> Array:
    """The image in which patches are summed where they came from."""
    inside, windows = _canvas(patches, down, across)
    windows = windows[:, :, :, : patches.shape[3], : patches.shape[4]]
    if down.taps * across.taps > down.steps * across.steps:  # loop over whichever are fewer
        windows, patches = (a.transpose(0, 3, 4, 1, 2, 5) for a in (windows, patches))
    for i, j in np.ndindex(windows.shape[1:3]):
        target = windows[:, i, j]
        target += patches[:, i, j]
    return inside


def image_term(channels: str | None, data_format: str) -> Term:
    return from_nchw("n", channels, None, None, data_format)
