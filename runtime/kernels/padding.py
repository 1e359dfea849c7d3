"""Kernels that pad. A negative padding crops."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..infer_meta.padding import volume_paddings
from ..meta import Array, Dims, computes_in_float32
from ._positions import add_at

__all__ = ["pad", "pad3d", "pad3d_grad"]


def pad(x: Array, paddings: Dims, pad_value: complex) -> Array:
    shape, source, target = [], [], []
    for before, size, after in zip(paddings[::2], x.shape, paddings[1::2], strict=True):
        shape.append(before + size + after)
        source.append(slice(max(-before, 0), size + min(after, 0)))
        target.append(slice(max(before, 0), before + size + min(after, 0)))
    out = np.full(shape, pad_value, x.dtype)
    out[tuple(target)] = x[tuple(source)]
    return out


def _sources(shape: Dims, margins: Dims, mode: str) -> Iterator[tuple[int, Array]]:
    """Each padded dim, with the element that each of its positions copies."""
    for dim, size in enumerate(shape):
        before, after = margins[2 * dim : 2 * dim + 2]
        if before or after:
            at = np.arange(-before, size + after)
            if mode == "reflect":
                yield dim, size - 1 - abs(size - 1 - abs(at))
            else:
                yield dim, at % size if mode == "circular" else at.clip(0, size - 1)


def pad3d(x: Array, paddings: Dims, mode: str, pad_value: float, data_format: str) -> Array:
    margins = volume_paddings(paddings, data_format)
    if mode == "constant" or not any(margins):
        return pad(x, margins, pad_value)
    for dim, source in _sources(x.shape, margins, mode):
        x = x.take(source, dim)
    return x


@computes_in_float32
def pad3d_grad(
    x: Array, out_grad: Array, paddings: Dims, mode: str, pad_value: float, data_format: str
) -> Array:
    margins = volume_paddings(paddings, data_format)
    if mode == "constant" or not any(margins):
        return pad(out_grad, tuple(-size for size in margins), 0)
    for dim, source in _sources(x.shape, margins, mode):
        shape = (*out_grad.shape[:dim], x.shape[dim], *out_grad.shape[dim + 1 :])
        out_grad = add_at(np.zeros(shape, out_grad.dtype), source, out_grad, dim)
    return out_grad
