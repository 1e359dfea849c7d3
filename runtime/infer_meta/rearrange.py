"""Shapes of ops that move or repeat elements."""

from __future__ import annotations

from ..axes import broadcast_shapes, normalize_axis
from ..meta import Dims, Meta
from ._checks import require_ndim, require_positive, with_size
from ._windows import as_nchw, from_nchw

__all__ = [
    "broadcast_tensors_infer_meta",
    "meshgrid_infer_meta",
    "pixel_shuffle_infer_meta",
    "pixel_unshuffle_infer_meta",
    "repeat_interleave_infer_meta",
    "roll_infer_meta",
]


def roll_infer_meta(x: Meta, shifts: Dims, axis: Dims) -> Meta:
    for each in axis:
        normalize_axis(each, x.ndim)
    if len(shifts) != max(len(axis), 1):
        raise ValueError(
            f"shifts {list(shifts)} must hold one shift for each of axis {list(axis)}, "
            "or one for the flattened tensor"
        )
    return x


def repeat_interleave_infer_meta(x: Meta, repeats: int, axis: int) -> Meta:
    if repeats < 0:
        raise ValueError(f"repeats must be at least 0, not {repeats}")
    shape, dim = x.shape or (1,), normalize_axis(axis, x.ndim)
    return Meta(with_size(shape, dim, shape[dim] * repeats), x.dtype)


def meshgrid_infer_meta(inputs: list[Meta]) -> list[Meta]:
    for i, x in enumerate(inputs):
        require_ndim(x, f"inputs[{i}]", 0, 1)
    shape = tuple(x.size for x in inputs)
    return [Meta(shape, x.dtype) for x in inputs]


def broadcast_tensors_infer_meta(input: list[Meta]) -> list[Meta]:
    shape = broadcast_shapes(*(x.shape for x in input))
    return [Meta(shape, x.dtype) for x in input]


def pixel_shuffle_infer_meta(x: Meta, factor: int, data_format: str) -> Meta:
    n, c, h, w = as_nchw(x.shape, data_format)
    require_positive(factor, "upscale_factor")
    if c % factor**2:
        raise ValueError(f"{c} channels are not a multiple of {factor} squared")
    return Meta(from_nchw(n, c // factor**2, h * factor, w * factor, data_format), x.dtype)


def pixel_unshuffle_infer_meta(x: Meta, factor: int, data_format: str) -> Meta:
    n, c, h, w = as_nchw(x.shape, data_format)
    require_positive(factor, "downscale_factor")
    if h % factor or w % factor:
        raise ValueError(f"the sides of an image of {[h, w]} are not multiples of {factor}")
    return Meta(from_nchw(n, c * factor**2, h // factor, w // factor, data_format), x.dtype)
