"""Ops that pad. A negative padding crops."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule, moves_data

from ._checks import require_choice, require_ndim
from ._naive import channels_first, in_format, table
from ._positions import add_at
from ._terms import dims_except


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


def _padding(paddings: Dims, linear: bool) -> Rule:
    padded = [i // 2 for i, size in enumerate(paddings) if size]
    term = dims_except(len(paddings) // 2, *padded)
    return Rule([term], [term], linear=[0] if linear else [])


def pad_rule(x: Meta, paddings: Dims, pad_value: complex) -> Rule:
    return _padding(paddings, pad_value == 0)


def pad_infer_spmd_dynamic(x: Meta, paddings: Dims, *attributes: Any) -> Rule:
    return _padding(paddings, False)


@moves_data
def pad(x: Array, paddings: Dims, pad_value: complex) -> Array:
    shape, source, target = [], [], []
    for before, size, after in zip(paddings[::2], x.shape, paddings[1::2], strict=True):
        shape.append(before + size + after)
        source.append(slice(max(-before, 0), size + min(after, 0)))
        target.append(slice(max(before, 0), before + size + min(after, 0)))
    out = np.full(shape, pad_value, x.dtype)
    out[tuple(target)] = x[tuple(source)]
    return out


def pad_reference(x: Array, paddings: Dims, pad_value: complex) -> Array:
    shape = [size + sum(paddings[2 * d : 2 * d + 2]) for d, size in enumerate(x.shape)]
    moved = {tuple(np.add(i, paddings[::2])): value for i, value in np.ndenumerate(x)}
    return table(shape, lambda i: moved.get(i, pad_value))


def _volume_paddings(paddings: Dims, data_format: str) -> Dims:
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
    margins = _volume_paddings(paddings, data_format)
    for dim, size in enumerate(x.shape):
        widest = max(margins[2 * dim : 2 * dim + 2])
        needed = {"constant": 0, "reflect": widest + 1}.get(mode, 1)
        if widest > 0 and size < needed:
            raise ValueError(
                f"{mode} padding of {widest} needs a size of at least {needed} in dim {dim}, "
                f"not {size}"
            )
    return pad_infer_meta(x, margins, pad_value)


def pad3d_rule(x: Meta, paddings: Dims, mode: str, pad_value: float, data_format: str) -> Rule:
    return _padding(_volume_paddings(paddings, data_format), mode != "constant" or pad_value == 0)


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


@moves_data
def pad3d(x: Array, paddings: Dims, mode: str, pad_value: float, data_format: str) -> Array:
    margins = _volume_paddings(paddings, data_format)
    if mode == "constant" or not any(margins):
        return pad(x, margins, pad_value)
    for dim, source in _sources(x.shape, margins, mode):
        x = x.take(source, dim)
    return x


def pad3d_reference(x: Array, paddings: Dims, mode: str, value: float, data_format: str) -> Array:
    widths = [(0, 0), (0, 0), paddings[4:], paddings[2:4], paddings[:2]]
    how: dict[str, Any] = {"mode": {"replicate": "edge", "circular": "wrap"}.get(mode, mode)}
    how |= {"constant_values": value} if mode == "constant" else {}
    return in_format(np.pad(channels_first(x, data_format), widths, **how), data_format)


def pad3d_grad(
    x: Array, out_grad: Array, paddings: Dims, mode: str, pad_value: float, data_format: str
) -> Array:
    margins = _volume_paddings(paddings, data_format)
    if mode == "constant" or not any(margins):
        return pad(out_grad, tuple(-size for size in margins), 0)
    for dim, source in _sources(x.shape, margins, mode):
        shape = (*out_grad.shape[:dim], x.shape[dim], *out_grad.shape[dim + 1 :])
        out_grad = add_at(np.zeros(shape, out_grad.dtype), source, out_grad, dim)
    return out_grad
