"""Attributes for the gradients of convolutions."""

from __future__ import annotations

from ..infer_meta._windows import as_nchw, from_nchw, pair, slides
from ..meta import Dims

__all__ = ["explicit_paddings", "image_size", "spilled_steps"]


def image_size(shape: Dims, data_format: str) -> Dims:
    return as_nchw(shape, data_format)[2:]


def explicit_paddings(
    image: Dims, filter_shape: Dims, strides: Dims, paddings: Dims, algorithm: str
) -> Dims:
    """The top, bottom, left and right paddings that an algorithm gives an image."""
    down, across = slides(image, tuple(filter_shape)[2:], strides, paddings, algorithm, (1,))
    return down.before, down.after, across.before, across.after


def spilled_steps(output_padding: Dims, output_size: Dims, strides: Dims, data_format: str) -> Dims:
    """Paddings for `pad`: the whole strides in a transposed convolution's output padding.

    Empty if there is none, as is usual.
    """
    if output_size or not output_padding:
        return ()
    extra, steps = pair(output_padding, "output_padding", 0), pair(strides, "strides")
    spill = from_nchw(0, 0, extra[0] // steps[0], extra[1] // steps[1], data_format)
    return tuple(size for after in spill for size in (0, after)) if any(spill) else ()
