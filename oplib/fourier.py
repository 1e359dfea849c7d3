"""Discrete Fourier transforms, and the frames of a signal."""

from __future__ import annotations

from collections.abc import Sequence
from math import log2, prod
from typing import Any

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule, moves_data

from . import helper
from ._axes import distinct_axes, with_size
from ._checks import (
    complex_dtype,
    real_dtype,
    require_choice,
    require_ndim,
    require_positive,
    require_real,
)
from ._naive import put, summed, table
from ._terms import dims_except


def _transformed_dims(x: Meta, axes: Dims, normalization: str) -> Dims:
    require_choice(normalization, "norm", "backward", "ortho", "forward")
    require_ndim(x, "x", 1)
    dims = distinct_axes(axes, x.ndim)
    if not dims:
        raise ValueError("axes is empty; name the dims to transform")
    for dim in dims:
        require_positive(x.shape[dim], f"the size of dim {dim}")
    return dims


def fft_c2c_infer_meta(x: Meta, axes: Dims, normalization: str, forward: bool) -> Meta:
    _transformed_dims(x, axes, normalization)
    return Meta(x.shape, complex_dtype(x.dtype))


def fft_r2c_infer_meta(
    x: Meta, axes: Dims, normalization: str, forward: bool, onesided: bool
) -> Meta:
    require_real(x)
    last = _transformed_dims(x, axes, normalization)[-1]
    shape = with_size(x.shape, last, x.shape[last] // 2 + 1) if onesided else x.shape
    return Meta(shape, complex_dtype(x.dtype))


def fft_c2r_infer_meta(
    x: Meta, axes: Dims, normalization: str, forward: bool, last_dim_size: int
) -> Meta:
    last = _transformed_dims(x, axes, normalization)[-1]
    size = last_dim_size or 2 * (x.shape[last] - 1)
    require_positive(size, "the length of the result")
    return Meta(with_size(x.shape, last, size), real_dtype(complex_dtype(x.dtype)))


def fft_rule(x: Meta, axes: Dims, *attributes: Any) -> Rule:
    term = dims_except(x.ndim, *axes)
    return Rule([term], [term])


@helper
def fft_flops(shape: Dims, axes: Dims) -> int:
    """The customary 5 n log2(n) for each transform of n complex numbers."""
    return round(5 * prod(shape) * log2(max(prod(shape[dim] for dim in axes), 1)))


def fft_c2c(x: Array, axes: Dims, normalization: str, forward: bool) -> Array:
    from scipy import fft

    return (fft.fftn if forward else fft.ifftn)(x, None, axes, normalization)


def fft_r2c(x: Array, axes: Dims, normalization: str, forward: bool, onesided: bool) -> Array:
    from scipy import fft

    if not onesided:
        return fft_c2c(x, axes, normalization, forward)
    return (fft.rfftn if forward else fft.ihfftn)(x, None, axes, normalization)


def fft_c2r(x: Array, axes: Dims, normalization: str, forward: bool, last_dim_size: int) -> Array:
    from scipy import fft

    sizes = [*(x.shape[dim] for dim in axes[:-1]), last_dim_size or 2 * (x.shape[axes[-1]] - 1)]
    return (fft.hfftn if forward else fft.irfftn)(x, sizes, axes, normalization)


def fft_c2c_reference(x: Array, axes: Sequence[int], normalization: str, forward: bool) -> Array:
    count = prod(x.shape[dim] for dim in axes)
    for dim in axes:
        k = np.arange(x.shape[dim])
        waves = np.exp((-2j if forward else 2j) * np.pi * np.outer(k, k) / len(k))
        x = (x.swapaxes(dim, -1) @ waves).swapaxes(dim, -1)
    return x / count ** (
        0.5 if normalization == "ortho" else forward == (normalization == "forward")
    )


def fft_r2c_reference(x: Array, axes: Dims, norm: str, forward: bool, onesided: bool) -> Array:
    out = fft_c2c_reference(x, axes, norm, forward)
    return out.take(range(x.shape[axes[-1]] // 2 + 1), axes[-1]) if onesided else out


def _resized(x: Array, sizes: Sequence[int], axes: Sequence[int]) -> Array:
    shape = x.shape
    for size, dim in zip(sizes, axes, strict=False):
        shape = put(shape, dim, size)
    return table(shape, lambda i: x[i] if np.less(i, x.shape).all() else 0)


def fft_c2r_reference(x: Array, axes: Dims, norm: str, forward: bool, size: int) -> Array:
    """Each frequency that has a mirror image counts twice, and that image not at all."""
    last = axes[-1]
    size = size or 2 * (x.shape[last] - 1)
    x = _resized(x, [size], [last])
    counts = table(x.shape, lambda i: 1 + np.sign(size - 2 * i[last]) if i[last] else 1)
    return fft_c2c_reference(x * counts, axes, norm, forward).real


@helper
def fft_axes(ndim: int, s: Sequence[int], axes: Sequence[int]) -> Dims:
    """The dims to transform: those named, or else the last for each size, or else all."""
    if s and axes and len(s) != len(axes):
        raise ValueError(f"s is {list(s)}, but needs a size for each of the axes {list(axes)}")
    for size in s:
        require_positive(size, "the length of a transform")
    return distinct_axes(axes or range(-(len(s) or ndim), 0), ndim)


@helper
def listed_axes(ndim: int, axes: Any) -> Dims:
    """The dims that one axis or several name. None names all."""
    return distinct_axes(range(ndim) if axes is None else np.ravel(axes).tolist(), ndim)


@helper
def paddings_to(shape: Dims, sizes: Sequence[int], axes: Sequence[int], before: int = 0) -> Dims:
    """For `pad`, to bring dims to these sizes: `before` in front, and the rest behind."""
    paddings = [(0, 0)] * len(shape)
    for size, dim in zip(sizes, axes, strict=True):
        paddings[dim] = before, size - shape[dim] - before
    return sum(paddings, ())


def fourier_reference(x: Array, s: Dims, axes: Dims, norm: str, forward: bool, kind: str) -> Array:
    axes = axes or tuple(range(-(len(s) or x.ndim), 0))
    if kind == "c2r":
        return fft_c2r_reference(_resized(x, s[:-1], axes), axes, norm, forward, s[-1] if s else 0)
    return fft_r2c_reference(_resized(x, s, axes), axes, norm, forward, kind == "r2c")


def _check_hop(hop_length: int, axis: int) -> None:
    require_positive(hop_length, "hop_length")
    if axis not in (0, -1):
        raise ValueError(f"axis must be 0 or -1, not {axis}")


def frame_infer_meta(x: Meta, frame_length: int, hop_length: int, axis: int) -> Meta:
    require_ndim(x, "x", 1)
    _check_hop(hop_length, axis)
    if not 1 <= frame_length <= x.shape[axis]:
        raise ValueError(
            f"frame_length must be from 1 to the signal's length, {x.shape[axis]}, "
            f"not {frame_length}"
        )
    count = (x.shape[axis] - frame_length) // hop_length + 1
    shape = (*x.shape[:-1], frame_length, count) if axis else (count, frame_length, *x.shape[1:])
    return Meta(shape, x.dtype)


def frame_rule(x: Meta, frame_length: int, hop_length: int, axis: int) -> Rule:
    return Rule.parse("..._ -> ...__" if axis else "_... -> __...")


@moves_data
def frame(x: Array, frame_length: int, hop_length: int, axis: int) -> Array:
    starts = np.arange(0, x.shape[axis] - frame_length + 1, hop_length)
    positions = starts[:, None] + np.arange(frame_length)
    return x.take(positions.T if axis else positions, axis)


def frame_reference(x: Array, length: int, hop: int, axis: int) -> Array:
    starts = range(0, x.shape[axis] - length + 1, hop)
    return np.stack([x.take(range(start, start + length), axis) for start in starts], axis)


def overlap_add_infer_meta(x: Meta, hop_length: int, axis: int) -> Meta:
    require_ndim(x, "x", 2)
    _check_hop(hop_length, axis)
    require_positive(x.shape[axis], "the number of frames")
    size = (x.shape[axis] - 1) * hop_length + x.shape[-2 if axis else 1]
    return Meta((*x.shape[:-2], size) if axis else (size, *x.shape[2:]), x.dtype)


def overlap_add_rule(x: Meta, hop_length: int, axis: int) -> Rule:
    return Rule.parse("...__ -> ..._" if axis else "__... -> _...")


def overlap_add(x: Array, hop_length: int, axis: int) -> Array:
    frames = x.T if axis else x
    count, length, *rest = frames.shape
    hops = -(-length // hop_length)
    # All frames at once, a hop's worth of each at a time: those parts never overlap.
    out = np.zeros((count + hops, hop_length, *rest), x.dtype)
    for hop in range(hops):
        part = frames[:, hop * hop_length : (hop + 1) * hop_length]
        out[hop : hop + count, : part.shape[1]] += part
    out = out.reshape((count + hops) * hop_length, *rest)[: (count - 1) * hop_length + length]
    return np.ascontiguousarray(out.T) if axis else out


def overlap_add_reference(x: Array, hop: int, axis: int) -> Array:
    if axis:
        return overlap_add_reference(x.T, hop, 0).T
    shape = (len(x) - 1) * hop + x.shape[1], *x.shape[2:]
    return summed(shape, (((i[0] * hop + i[1], *i[2:]), x[i]) for i in np.ndindex(x.shape)))


def stft_reference(
    x: Array, window: Array, n_fft: int, hop: int, normalized: bool, onesided: bool
) -> Array:
    frames = frame_reference(x, n_fft, hop, -1) * window[:, None]
    return fft_r2c_reference(frames, (-2,), "ortho" if normalized else "backward", True, onesided)
