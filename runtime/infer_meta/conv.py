"""Shapes and dtypes of convolutions, and of cutting images into patches."""

from __future__ import annotations

from .. import dtypes
from ..meta import Dims, DType, Meta
from ._checks import require_ndim, require_positive, require_shape
from ._windows import Slide, as_nchw, from_nchw, pair, require_room, slides

__all__ = [
    "conv2d_transpose_infer_meta",
    "conv2d_weight_infer_meta",
    "conv_infer_meta",
    "fold_infer_meta",
    "unfold_infer_meta",
]


def _check_filter(x: Meta, filter: Meta, groups: int) -> DType:
    require_ndim(filter, "filter", 4, 4)
    require_positive(groups, "groups")
    if filter.shape[0] % groups:
        raise ValueError(f"{groups} groups do not divide the filter's first dim, {filter.shape[0]}")
    dtype = dtypes.promote(x.dtype, filter.dtype)
    if dtype == dtypes.bool_:
        raise TypeError("bools cannot be convolved; cast them first")
    return dtype


def conv_infer_meta(
    input: Meta,
    filter: Meta,
    strides: Dims,
    paddings: Dims,
    padding_algorithm: str,
    dilations: Dims,
    groups: int,
    data_format: str,
) -> Meta:
    n, channels, *image = as_nchw(input.shape, data_format)
    dtype = _check_filter(input, filter, groups)
    if channels != filter.shape[1] * groups:
        raise ValueError(
            f"input has {channels} channels as {data_format}, but the filter takes "
            f"{filter.shape[1]} in each of {groups} groups"
        )
    found = slides(image, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    down, across = require_room(found)
    return Meta(from_nchw(n, filter.shape[0], down.steps, across.steps, data_format), dtype)


def conv2d_weight_infer_meta(
    input: Meta,
    filter: Meta,
    response: Meta,
    strides: Dims,
    paddings: Dims,
    dilations: Dims,
    groups: int,
    data_format: str,
) -> Meta:
    out = conv_infer_meta(
        input, filter, strides, paddings, "EXPLICIT", dilations, groups, data_format
    )
    require_shape(response, "response", out.shape)
    return Meta(filter.shape, dtypes.promote(input.dtype, response.dtype))


def _transposed_size(slide: Slide, extra: int, wanted: int | None) -> int:
    least = (slide.size - 1) * slide.stride + slide.span - slide.before - slide.after
    if extra >= max(slide.stride, slide.dilation):
        raise ValueError(f"output_padding {extra} must be less than the stride or the dilation")
    if wanted is not None and not least <= wanted < least + slide.stride:
        raise ValueError(
            f"output_size {wanted} is out of reach; use one from {least} to "
            f"{least + slide.stride - 1}"
        )
    size = least + extra if wanted is None else wanted
    if min(size, slide.size) < 1:
        raise ValueError(f"a side of {slide.size} leaves no output after the paddings are cut off")
    return size


def conv2d_transpose_infer_meta(
    x: Meta,
    filter: Meta,
    strides: Dims,
    paddings: Dims,
    output_padding: Dims,
    output_size: Dims,
    padding_algorithm: str,
    groups: int,
    dilations: Dims,
    data_format: str,
) -> Meta:
    n, channels, *image = as_nchw(x.shape, data_format)
    dtype = _check_filter(x, filter, groups)
    if channels != filter.shape[0]:
        raise ValueError(
            f"x has {channels} channels as {data_format}, but the filter takes {filter.shape[0]}"
        )
    found = slides(image, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    extra = pair(output_padding or (0,), "output_padding", 0)
    wanted = pair(output_size, "output_size") if output_size else (None, None)
    height, width = map(_transposed_size, found, extra, wanted)
    return Meta(from_nchw(n, filter.shape[1] * groups, height, width, data_format), dtype)


def patch_slides(
    image: Dims, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims
) -> list[Slide]:
    """The slides of `unfold` and `fold`, whose four paddings are top, left, bottom and right."""
    margins = (*paddings[::2], *paddings[1::2])
    return require_room(slides(image, kernel_sizes, strides, margins, "EXPLICIT", dilations))


def unfold_infer_meta(
    x: Meta, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims
) -> Meta:
    require_ndim(x, "x", 4, 4)
    down, across = patch_slides(x.shape[2:], kernel_sizes, strides, paddings, dilations)
    n, channels = x.shape[:2]
    return Meta((n, channels * down.taps * across.taps, down.steps * across.steps), x.dtype)


def fold_infer_meta(
    x: Meta, output_sizes: Dims, kernel_sizes: Dims, strides: Dims, paddings: Dims, dilations: Dims
) -> Meta:
    require_ndim(x, "x", 3, 3)
    image = pair(output_sizes, "output_sizes", 0)
    down, across = patch_slides(image, kernel_sizes, strides, paddings, dilations)
    taps, patches = down.taps * across.taps, down.steps * across.steps
    if x.shape[1] % taps or x.shape[2] != patches:
        raise ValueError(
            f"x must have shape [n, channels * {taps}, {patches}], not {list(x.shape)}"
        )
    return Meta((x.shape[0], x.shape[1] // taps, *image), x.dtype)
