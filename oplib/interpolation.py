"""Resizing, one spatial dim at a time. Each is a product with a sparse matrix of weights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gradsmith.runtime import UNKNOWN, Array, Dims, DType, Meta, Rule

from . import helper
from ._checks import require_choice, require_float, require_integer, require_ndim, require_real
from ._naive import along

_METHODS = ("nearest", "linear", "bilinear", "trilinear", "bicubic", "area")
_FORMATS = ("NCW", "NCL", "NCHW", "NCDHW", "NWC", "NLC", "NHWC", "NDHWC")
_IN_SINGLE = ("bilinear", "trilinear")  # whose centred positions Paddle rounds to float32
_SHARPNESS = -0.75  # of the cubic kernel


def _spatial(ndim: int, data_format: str) -> range:
    require_choice(data_format, "data_format", *_FORMATS)
    return range(2, ndim) if data_format[1] == "C" else range(1, ndim - 1)


def _for_each(values: Sequence[Any], name: str, count: int) -> list[Any]:
    if len(values) not in (1, count) or not all(0 < value < math.inf for value in values):
        raise ValueError(f"{name} must hold one number above 0, or {count}, not {list(values)}")
    return list(values) * (count // len(values))


def _resized(
    image: Dims, sizes: Sequence[int], scale: Sequence[float], fallback: Sequence[int]
) -> tuple[list[int], list[float]]:
    """The new sizes, and the factors where these were given."""
    factors = _for_each(scale, "scale", len(image)) if any(f > 0 for f in scale) else []
    scaled = [int(size * factor) for size, factor in zip(image, factors, strict=False)]
    sizes = sizes or scaled or fallback[-len(image) :]
    return _for_each(sizes, "the output's size", len(image)), factors


def interpolate_infer_meta(
    x: Meta, out_size: Meta | None, size_tensor: Any, scale_tensor: Meta | None, *attributes: Any
) -> Meta:
    data_format, *fallback, scale, method, _align_corners, align_mode = attributes
    require_ndim(x, "x", 3, 5)
    require_choice(method, "interp_method", *_METHODS)
    (require_real if method == "nearest" else require_float)(x)
    if align_mode not in (0, 1):
        raise ValueError(f"align_mode must be 0 or 1, not {align_mode}")
    dims = _spatial(x.ndim, data_format)
    image = x.shape[dims.start : dims.stop]
    if 0 in image:
        raise ValueError(f"an image of {list(image)} has nothing to resize")
    for size in filter(None, [out_size, *(size_tensor or ())]):
        require_integer(size, "a size")
    is_known = out_size is None and not size_tensor and scale_tensor is None
    sizes = _resized(image, (), scale, fallback)[0] if is_known else [UNKNOWN] * len(dims)
    return Meta((*x.shape[: dims.start], *sizes, *x.shape[dims.stop :]), x.dtype)


def interpolate_rule(x: Meta, out_size: Any, size_tensor: Any, scale: Any, *rest: Any) -> Rule:
    dims = _spatial(x.ndim, rest[0])
    term = [None if dim in dims else dim for dim in range(x.ndim)]
    return Rule([term, "_", "_", "_"], [term])


def _cubic(distance: Array) -> Array:
    d, a = np.abs(distance), _SHARPNESS
    return np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)


def _taps(old: int, new: int, factor: float, method: str, corners: bool, mode: int) -> Any:
    """[output, tap] tables of the positions that are read, and of their weights."""
    at = np.arange(new)[:, None]
    if method == "area":
        starts, ends = at * old // new, -(-(at + 1) * old // new)
        taps = starts + np.arange((ends - starts).max())
        return taps, (taps < ends) / (ends - starts)
    # Paddle rounds the step to float32, and most positions too. Doing the same
    # gives its values in float64, and its choice at a pixel's very edge.
    step = np.float32((old - 1) / max(new - 1, 1) if corners else 1 / (factor or new / old))
    source = at.astype(np.float32) * step
    if method == "nearest":
        return (source + np.float64(0.5 * corners)).astype(int), np.ones((new, 1))
    if not corners and (mode == 0 or method == "bicubic"):
        source = (at + 0.5).astype("float32" if method in _IN_SINGLE else "float64") * step - 0.5
    low, rest = np.divmod(source, 1)
    if method == "bicubic":
        return low.astype(int) + np.arange(-1, 3), _cubic(rest - np.arange(-1, 3))
    return low.astype(int) + np.arange(2), np.hstack([1 - rest, rest])


@lru_cache(maxsize=64)
def _matrix(dtype: DType, old: int, new: int, *how: Any) -> Any:
    from scipy import sparse

    taps, weights = _taps(old, new, *how)
    places = np.arange(new).repeat(taps.shape[1]), taps.clip(0, old - 1).reshape(-1)
    matrix = sparse.csr_array((weights.reshape(-1), places), (new, old)).astype(dtype)
    matrix.eliminate_zeros()  # or an infinite neighbour would give NaN
    return matrix


def _matrices(
    shape: Dims, dtype: DType, out_size: Any, size_tensor: Any, scale_tensor: Any, *attributes: Any
) -> Iterator[tuple[int, Any]]:
    data_format, *fallback, scale, method, corners, mode = attributes
    dims = _spatial(len(shape), data_format)
    sizes = [] if out_size is None else out_size.reshape(-1).tolist()
    scale = scale if scale_tensor is None else scale_tensor.reshape(-1).tolist()
    if size_tensor:
        sizes, scale = [size.item() for size in size_tensor], ()
    image = shape[dims.start : dims.stop]
    sizes, factors = _resized(image, sizes, scale, fallback)
    if tuple(sizes) != image:
        for dim, new, factor in zip(dims, sizes, factors or [0] * len(dims), strict=True):
            yield dim, _matrix(dtype, shape[dim], new, factor, method, corners, mode)


def _applied(matrix: Any, x: Array, dim: int) -> Array:
    lanes = np.moveaxis(x, dim, 0)
    out = matrix @ lanes.reshape(len(lanes), math.prod(lanes.shape[1:]))
    return np.moveaxis(out.reshape(len(out), *lanes.shape[1:]), 0, dim)


def interpolate(x: Array, *arguments: Any) -> Array:
    for dim, matrix in _matrices(x.shape, x.dtype, *arguments):
        x = _applied(matrix, x, dim)
    return np.ascontiguousarray(x)


def interpolate_grad(
    x: Array, out_size: Any, size_tensor: Any, scale_tensor: Any, grad: Array, *attributes: Any
) -> Array:
    sizes = out_size, size_tensor, scale_tensor
    for dim, matrix in _matrices(x.shape, grad.dtype, *sizes, *attributes):
        grad = _applied(matrix.T, grad, dim)
    return np.ascontiguousarray(grad)


def interpolate_reference(x: Array, out_size: Any, size_tensor: Any, *rest: Any) -> Array:
    scale_tensor, data_format, *sizes, scale, method, corners, mode = rest
    count, first = x.ndim - 2, 2 if data_format[1] == "C" else 1
    scale = [] if size_tensor else list(scale if scale_tensor is None else scale_tensor)

    def value(lane: list[float], i: int, new: int, step: float) -> float:
        if method == "area":
            return float(np.mean(lane[i * len(lane) // new : math.ceil((i + 1) * len(lane) / new)]))
        if method == "nearest":
            return lane[min(int(i * step + corners / 2), len(lane) - 1)]
        where = float(np.float32(i * step))
        if not (corners or (mode and method != "bicubic")):
            where = (i + 0.5) * step
            where = float(np.float32(where) - 0.5) if method in _IN_SINGLE else where - 0.5
        if method != "bicubic":
            return float(np.interp(where, range(len(lane)), lane))
        low, t = divmod(where, 1)
        a, b, c, d = (lane[min(max(int(low) + k, 0), len(lane) - 1)] for k in (-1, 0, 1, 2))
        left, right = 0.75 * (c - a), 0.75 * (d - b)  # the slopes of a Hermite spline
        return b + (c - b) * t * t * (3 - 2 * t) + t * (1 - t) * (left * (1 - t) - right * t)

    for k, old in enumerate(x.shape[first : first + count]):
        factor = scale[k % len(scale)] if scale else 0
        new = int(old * factor) or sizes[k - count]
        new = size_tensor[k].item() if size_tensor else new if out_size is None else out_size[k]
        step = (old - 1) / (new - 1 or 1) if corners else 1 / (factor or new / old)
        step = step if method == "nearest" else float(np.float32(step))
        x = along(lambda v, n=new, s=step: [value(v, i, n, s) for i in range(n)], x, first + k)
    return x


def _numbers(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [number for item in value for number in _numbers(item)]
    return np.ravel(value).tolist()


@helper
def resizing(
    shape: Dims, size: Any, scale_factor: Any, data_format: str | None, recompute: bool | None
) -> tuple[Any, ...]:
    """The attributes from `data_format` to `scale`, for the arguments of `F.interpolate`."""
    if not 3 <= len(shape) <= 5:
        raise ValueError(f"interpolate: x must have 3 to 5 dims, but has shape {list(shape)}")
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ValueError("interpolate: give either size, or scale_factor and its recompute flag")
    data_format = (data_format or "NCHW").upper()
    dims = _spatial(len(shape), data_format)
    factors: list[float] = []
    if size is not None:
        sizes = _for_each(_numbers(size), "size", len(dims))
    else:
        scale = _for_each(_numbers(scale_factor), "scale_factor", len(dims))
        sizes, factors = _resized(tuple(shape)[dims.start : dims.stop], (), scale, ())
    return data_format, *[0] * (3 - len(dims)), *map(int, sizes), [] if recompute else factors


@helper
def resizing_method(mode: str, align_corners: bool) -> str:
    require_choice(mode.lower(), "mode", *_METHODS)
    if align_corners and mode.lower() == "nearest":
        raise ValueError("interpolate: align_corners has no meaning for the mode 'nearest'")
    return mode.lower()
