"""The windows of a pooling, and so its shape."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..meta import Array, Dims, Meta
from ._checks import require_choice
from ._windows import Slide, as_nchw, pair, require_room, slides
from .elementwise import require_float, require_real

__all__ = ["pool2d_infer_meta"]


class Ranges(NamedTuple):
    """For each window along one dim: the elements that it covers, and what its mean divides by."""

    starts: Array
    ends: Array
    counts: Array


class Pooling(NamedTuple):
    dims: tuple[int, int]
    down: Ranges
    across: Ranges
    is_max: bool


def _adaptive(size: int, windows: int) -> Ranges:
    edges = np.arange(windows + 1) * size
    starts, ends = edges[:-1] // windows, -(-edges[1:] // windows)
    return Ranges(starts, ends, ends - starts)


def _sliding(slide: Slide, ceil_mode: bool, exclusive: bool) -> Ranges:
    if max(slide.before, slide.after) >= slide.taps:
        raise ValueError(f"paddings must be less than the kernel's size, {slide.taps}")
    reach = slide._replace(after=slide.after + (slide.stride - 1) * ceil_mode)
    starts = np.arange(require_room([reach])[0].steps) * slide.stride - slide.before
    starts = starts[starts < slide.size]  # rounding up adds no window that misses the image
    # Paddle counts no more padding after the image than there is before it.
    ends = np.minimum(starts + slide.taps, slide.size + slide.before)
    inside = np.maximum(starts, 0), np.minimum(ends, slide.size)
    return Ranges(*inside, inside[1] - inside[0] if exclusive else ends - starts)


@lru_cache(maxsize=256)
def pooling(
    shape: Dims,
    kernel_size: Dims,
    strides: Dims,
    paddings: Dims,
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
) -> Pooling:
    require_choice(pooling_type, "pooling_type", "max", "avg")
    image = as_nchw(shape, data_format)[2:]
    if 0 in image:
        raise ValueError(f"an image of {list(image)} has nothing to pool")
    if global_pooling or adaptive:
        sizes = (1, 1) if global_pooling else pair(kernel_size, "the output's size")
        down, across = map(_adaptive, image, sizes)
    else:
        found = slides(image, kernel_size, strides, paddings, padding_algorithm, (1,))
        down, across = (_sliding(slide, ceil_mode, exclusive) for slide in found)
    return Pooling(as_nchw(range(4), data_format)[2:], down, across, pooling_type == "max")


def pool2d_infer_meta(x: Meta, *attributes: Any) -> Meta:
    found = pooling(x.shape, *attributes)
    (require_real if found.is_max else require_float)(x)
    shape = list(x.shape)
    shape[found.dims[0]], shape[found.dims[1]] = len(found.down.starts), len(found.across.starts)
    return Meta(tuple(shape), x.dtype)
