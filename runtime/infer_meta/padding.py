"""Shapes of padded tensors. A negative padding crops."""

from __future__ import annotations

from ..meta import Dims, Meta
from ._checks import require_choice, require_ndim

__all__ = ["pad3d_infer_meta", "pad_infer_meta"]


def pad_infer_meta(x: Meta, paddings: Dims, pad_value: complex) -> Meta:
    if len(paddings) != 2 * x.ndim:
        raise ValueError(
            f"paddings must hold two sizes for each of {x.ndim} dims, not {list(paddings)}"
        )
    if isinstance(pad_value, complex) and x.dtype.kind != "c":
        raise TypeError(f"a {x.dtype} tensor cannot be padded with {pad_value}")
    sides = list(zip(paddings[::2], x.shape, paddings[1::2], strict=True))
    for dim, (before, size, after) in enumerate(sides):
        if min(before, 0) + size + min(after, 0) < 0:
            raise ValueError(f"paddings {before} and {after} crop more than dim {dim} has, {size}")
    return Meta(tuple(map(sum, sides)), x.dtype)


def volume_paddings(paddings: Dims, data_format: str) -> Dims:
    """The paddings of `pad3d`, which start at the width, as `pad` lists them."""
    require_choice(data_format, "data_format", "NCDHW", "NDHWC")
    if len(paddings) != 6:
        raise ValueError(
            f"paddings must be left, right, top, bottom, front and back, not {list(paddings)}"
        )
    spatial = (*paddings[4:], *paddings[2:4], *paddings[:2])
    return (0, 0, 0, 0, *spatial) if data_format == "NCDHW" else (0, 0, *spatial, 0, 0)


def pad3d_infer_meta(
    x: Meta, paddings: Dims, mode: str, pad_value: float, data_format: str
) -> Meta:
    require_ndim(x, "x", 5, 5)
    require_choice(mode, "mode", "constant", "reflect", "replicate", "circular")
    margins = volume_paddings(paddings, data_format)
    for dim, size in enumerate(x.shape):
        widest = max(margins[2 * dim : 2 * dim + 2])
        needed = {"constant": 0, "reflect": widest + 1}.get(mode, 1)
        if widest > 0 and size < needed:
            raise ValueError(
                f"{mode} padding of {widest} needs a size of at least {needed} in dim {dim}, "
                f"not {size}"
            )
    return pad_infer_meta(x, margins, pad_value)
