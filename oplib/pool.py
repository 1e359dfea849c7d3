"""Pooling of any number of sides, one dim at a time. The attributes are those of `_pooling`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import product, repeat
from typing import Any, NamedTuple

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule, random

from . import helper
from ._checks import require_choice, require_float, require_ndim, require_real
from ._naive import channels_first, in_format, sides, table
from ._windows import Slide, image_term, parts_of, per_side, require_room, slides

_FEW_TAPS = 8


class _Ranges(NamedTuple):
    """For each window along one dim: the elements that it covers, and what its mean divides by."""

    starts: Array
    ends: Array
    counts: Array


class _Pooling(NamedTuple):
    dims: Dims
    ranges: tuple[_Ranges, ...]
    is_max: bool


def _adaptive(size: int, windows: int) -> _Ranges:
    edges = np.arange(windows + 1) * size
    starts, ends = edges[:-1] // windows, -(-edges[1:] // windows)
    return _Ranges(starts, ends, ends - starts)


def _sliding(slide: Slide, ceil_mode: bool, exclusive: bool) -> _Ranges:
    if max(slide.before, slide.after) >= slide.taps:
        raise ValueError(f"paddings must be less than the kernel's size, {slide.taps}")
    reach = slide._replace(after=slide.after + (slide.stride - 1) * ceil_mode)
    starts = np.arange(require_room([reach])[0].steps) * slide.stride - slide.before
    starts = starts[starts < slide.size]  # rounding up adds no window that misses the image
    # Paddle counts no more padding after the image than there is before it.
    ends = np.minimum(starts + slide.taps, slide.size + slide.before)
    inside = np.maximum(starts, 0), np.minimum(ends, slide.size)
    return _Ranges(*inside, inside[1] - inside[0] if exclusive else ends - starts)


@lru_cache(maxsize=256)
def _pooling(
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
) -> _Pooling:
    require_choice(pooling_type, "pooling_type", "max", "avg", "sum")
    image = parts_of(shape, data_format)[2]
    if 0 in image:
        raise ValueError(f"an image of {list(image)} has nothing to pool")
    if global_pooling or adaptive:
        sizes = per_side((1,) if global_pooling else kernel_size, len(image), "the output's size")
        ranges = tuple(map(_adaptive, image, sizes))
    else:
        found = slides(image, kernel_size, strides, paddings, padding_algorithm, (1,))
        ranges = tuple(_sliding(slide, ceil_mode, exclusive) for slide in found)
    if pooling_type == "sum":
        ranges = tuple(each._replace(counts=np.ones_like(each.counts)) for each in ranges)
    return _Pooling(parts_of(range(len(shape)), data_format)[2], ranges, pooling_type == "max")


def pool2d_infer_meta(x: Meta, *attributes: Any) -> Meta:
    found = _pooling(x.shape, *attributes)
    (require_real if found.is_max else require_float)(x)
    shape = list(x.shape)
    for dim, ranges in _sides(found):
        shape[dim] = len(ranges.starts)
    return Meta(tuple(shape), x.dtype)


def _image_rule(tensors: int, attributes: Sequence[Any], linear: Sequence[int] = ()) -> Rule:
    _kernel_size, _strides, _paddings, _ceil_mode, _exclusive, data_format, *_ = attributes
    term = image_term("c", data_format)
    return Rule([term] * tensors, [term], linear=linear)


def pool2d_rule(x: Meta, *attributes: Any) -> Rule:
    *_, data_format, pooling_type, global_pooling, _adaptive, _padding_algorithm = attributes
    if global_pooling and pooling_type == "max" and x.size:
        term = image_term("c", data_format)
        sides = [dim for dim, factor in enumerate(term) if factor is None]
        return Rule([term], [term], rows=[f"S{dim} -> P(max)" for dim in sides])
    return _image_rule(1, attributes, linear=[] if pooling_type == "max" else [0])


def _sides(found: _Pooling) -> zip[tuple[int, _Ranges]]:
    return zip(found.dims, found.ranges, strict=True)


def _taps(starts: Array, ends: Array) -> tuple[Array, Array]:
    """A [tap, window] table of elements, and where a short window only repeats its last one."""
    table = starts + np.arange(max((ends - starts).max(), 1))[:, None]
    return np.minimum(table, ends - 1), table >= ends


def _windows(x: Array, table: Array, dim: int) -> Array:
    """The elements that a table names along one dim, with the taps as a new first dim."""
    if len(table) > _FEW_TAPS:
        return np.moveaxis(x.take(table, dim), dim, 0)
    # Taps that lie apart in memory are combined in long runs.
    out = np.empty((len(table), *x.shape[:dim], table.shape[1], *x.shape[dim + 1 :]), x.dtype)
    for tap, row in zip(out, table, strict=True):
        x.take(row, dim, tap, "clip")  # the default mode would buffer the result
    return out


def _sum_ranges(x: Array, starts: Array, ends: Array, dim: int) -> Array:
    table, repeated = _taps(starts, ends)
    windows = _windows(x, table, dim)
    if repeated.any():
        np.moveaxis(windows, dim + 1, 1)[repeated] = 0
    return np.add.reduce(windows)


def _counts(found: _Pooling, like: Array) -> Array:
    counts = reduce(np.multiply.outer, [each.counts for each in found.ranges]).astype(like.dtype)
    return counts if found.dims[0] == 2 else counts[..., None]


def _average(x: Array, found: _Pooling) -> Array:
    for dim, (starts, ends, _) in _sides(found):
        x = _sum_ranges(x, starts, ends, dim)
    return x / _counts(found, x)


def pool2d(x: Array, *attributes: Any) -> Array:
    found = _pooling(x.shape, *attributes)
    if not found.is_max:
        return _average(x, found)
    for dim, (starts, ends, _) in _sides(found):
        x = np.maximum.reduce(_windows(x, _taps(starts, ends)[0], dim))
    return x


def pool2d_reference(x: Array, kernel: Dims, strides: Dims, paddings: Dims, *rest: Any) -> Array:
    ceil_mode, exclusive, data_format, kind, is_global, adaptive, algorithm = rest
    x, windows = channels_first(x, data_format), []
    both = sides(x.shape[2:], kernel, strides, paddings, (1,), algorithm)
    for size, (first, stride, after) in zip(x.shape[2:], both, strict=True):
        if is_global or adaptive:
            n = 1 if is_global else len(first)
            windows.append([range(k * size // n, math.ceil((k + 1) * size / n)) for k in range(n)])
        else:
            count = (math.ceil if ceil_mode else math.floor)((size + after - first.stop) / stride)
            starts = range(first[0], size, stride)[: count + 1]
            windows.append([range(s, min(s + len(first), size - first[0])) for s in starts])

    def element(i: Dims) -> Any:
        spans = [along[k] for along, k in zip(windows, i[2:], strict=True)]
        part = x[i[:2]][tuple(slice(max(span[0], 0), span.stop) for span in spans)]
        count = 1 if kind == "sum" else part.size if exclusive else math.prod(map(len, spans))
        return max(part.flat) if kind == "max" else sum(part.flat) / count

    return in_format(table((*x.shape[:2], *map(len, windows)), element), data_format)


def pool2d_grad_rule(x: Meta, out: Meta, out_grad: Meta, *attributes: Any) -> Rule:
    return _image_rule(3, attributes)


def _winners(x: Array, found: _Pooling) -> Array:
    """The flat position in `x` of each window's first maximum."""
    # A pixel scores by how early it is, so the best score among the maxima names the first.
    pixels = math.prod(x.shape[dim] for dim in found.dims)
    scores = np.arange(pixels, 0, -1, dtype=np.min_scalar_type(pixels))
    scores = scores.reshape([size if dim in found.dims else 1 for dim, size in enumerate(x.shape)])
    best = x
    for dim, (starts, ends, _) in _sides(found):
        table, _ = _taps(starts, ends)
        windows = _windows(best, table, dim)
        best = np.maximum.reduce(windows)
        hits = windows == best
        if np.isnan(best).any():
            hits |= np.isnan(windows)
        scores = np.maximum.reduce(hits * _windows(scores, table, dim))
    lanes = [1 if dim in found.dims else size for dim, size in enumerate(x.shape)]
    inner = lanes[-1]  # the channels, if they come last
    lane = np.arange(np.prod(lanes)).reshape(lanes)
    ends = (lane // inner + 1) * (pixels * inner) + lane % inner
    return ends - scores.astype(np.intp) * inner


def pool2d_grad(x: Array, out: Array, out_grad: Array, *attributes: Any) -> Array:
    found = _pooling(x.shape, *attributes)
    if found.is_max:
        x_grad = np.zeros(x.size, out_grad.dtype)
        np.add.at(x_grad, _winners(x, found).reshape(-1), out_grad.reshape(-1))
        return x_grad.reshape(x.shape)
    shares = out_grad / _counts(found, out_grad)
    for dim, (starts, ends, _) in reversed(list(_sides(found))):
        # The windows that hold an element are a range too.
        at = np.arange(x.shape[dim])
        first, stop = ends.searchsorted(at, "right"), starts.searchsorted(at, "right")
        shares = _sum_ranges(shares, first, stop, dim)
    return shares


def pool2d_tangent(x: Array, out: Array, x_grad_grad: Array, *attributes: Any) -> Array:
    """The derivative of the pooling at `x`, in the direction of `x_grad_grad`."""
    found = _pooling(x.shape, *attributes)
    return x_grad_grad.take(_winners(x, found)) if found.is_max else _average(x_grad_grad, found)


def _max_pooling(ndim: int, *attributes: Any) -> tuple[Any, ...]:
    kernel_size, strides, paddings, global_pooling, adaptive, ceil_mode = attributes
    kind = {3: "NCL", 5: "NCDHW"}.get(ndim, "NCHW"), "max", global_pooling, adaptive, "EXPLICIT"
    return kernel_size, strides, paddings, ceil_mode, True, *kind


def max_pool_with_index_infer_meta(x: Meta, *attributes: Any) -> tuple[Meta, Meta]:
    out = pool2d_infer_meta(x, *_max_pooling(x.ndim, *attributes))
    return out, Meta(out.shape, np.dtype("int32"))


def max_pool_with_index_rule(x: Meta, *attributes: Any) -> Rule:
    term = ("n", "c", *[None] * (x.ndim - 2))
    return Rule([term], [term, term])


def _maxima(x: Array, found: _Pooling) -> tuple[Array, Array]:
    winners = _winners(x, found)
    return x.take(winners), (winners % math.prod(x.shape[2:])).astype(np.int32)


def max_pool2d_with_index(x: Array, *attributes: Any) -> tuple[Array, Array]:
    return _maxima(x, _pooling(x.shape, *_max_pooling(x.ndim, *attributes)))


def max_pool2d_with_index_reference(x: Array, *attributes: Any) -> tuple[Array, Array]:
    *windows, is_global, adaptive, ceil_mode = attributes
    # Ranks order the pixels as their values do, with the earlier of equals ahead.
    order = np.argsort(-x.reshape(*x.shape[:2], -1), kind="stable")
    kind = "NCHW", "max", is_global, adaptive, "EXPLICIT"
    best = pool2d_reference(-order.argsort().reshape(x.shape), *windows, ceil_mode, True, *kind)
    mask = table(best.shape, lambda i: order[i[:2]][-best[i]])
    return table(mask.shape, lambda i: x[i[:2]].flat[mask[i]]), mask


def lp_pool2d_reference(x: Array, *attributes: Any) -> Array:
    *windows, _, is_global, adaptive, algorithm, p = attributes
    if p == math.inf:
        return pool2d_reference(x, *windows, "max", is_global, adaptive, algorithm)
    powers = x.astype(np.float64) ** p
    return pool2d_reference(powers, *windows, "sum", is_global, adaptive, algorithm) ** (1 / p)


def fractional_max_pool_infer_meta(
    x: Meta, output_size: Dims, kernel_size: Dims, random_u: float, return_mask: bool
) -> tuple[Meta, Meta]:
    require_ndim(x, "x", 4, 5)
    require_real(x)
    size = per_side(output_size, x.ndim - 2, "output_size")
    kernel = per_side(kernel_size, x.ndim - 2, "kernel_size", 0)
    if not 0 <= random_u < 1:
        raise ValueError(f"random_u must lie between 0 and 1, not {random_u}")
    if any(side < n + max(k, 1) - 1 for side, n, k in zip(x.shape[2:], size, kernel, strict=True)):
        raise ValueError(f"{list(size)} windows do not fit in an image of {list(x.shape[2:])}")
    return Meta((*x.shape[:2], *size), x.dtype), Meta((*x.shape[:2], *size), np.dtype("int32"))


def _fractional(size: int, windows: int, taps: int, u: Any) -> _Ranges:
    """Without taps, the windows tile the side. Paddle's edges come from float32, so these do."""
    step = np.float32(size - taps) / max(windows - bool(taps), 1)
    if not taps:
        short = size // windows
        u = u * min((short + 2) / step - 1, (size + 1 - short) / step - (windows - 1))
    edges = ((np.arange(windows + 1, dtype=np.float32) + u) * step).astype(np.intp)
    edges -= edges[0]
    starts, ends = edges[:-1], np.minimum(edges[:-1] + taps if taps else edges[1:], size)
    return _Ranges(starts, ends, ends - starts)


def fractional_max_pool(x: Array, *attributes: Any, draw: int) -> tuple[Array, Array]:
    output_size, kernel_size, random_u, _ = attributes
    u = np.float32(random_u or random.mix(draw, 0) % 2**20 / 2**20)
    size = per_side(output_size, x.ndim - 2, "output_size")
    kernel = per_side(kernel_size, x.ndim - 2, "kernel_size", 0)
    ranges = tuple(map(_fractional, x.shape[2:], size, kernel, repeat(u)))
    return _maxima(x, _Pooling(tuple(range(2, x.ndim)), ranges, True))


def fractional_max_pool_reference(x: Array, size: Dims, kernel: Dims, u: float, _: bool) -> Any:
    if u == 0:
        return NotImplemented

    def window(d: int, k: int) -> range:
        side, n, taps = x.shape[2 + d], size[d % len(size)], kernel[d % len(kernel)]
        step = (side - taps) / max(n - 1, 1) if taps else side / n
        most = 1 if taps else min((side // n + 2) / step - 1, (side + 1 - side // n) / step - n + 1)
        start, end = (int((j + u * most) * step) - int(u * most * step) for j in (k, k + 1))
        return range(start, min(start + taps if taps else end, side))

    def place(i: Dims) -> Any:
        pixels = product(*(window(d, k) for d, k in enumerate(i[2:])))
        return np.ravel_multi_index(max(pixels, key=x[i[:2]].__getitem__), x.shape[2:])

    mask = table((*x.shape[:2], *np.broadcast_to(size, x.ndim - 2)), place)
    return table(mask.shape, lambda i: x[i[:2]].flat[mask[i]]), mask


@helper
def unpooled_shape(shape: Dims, windows: Sequence[Dims], size: Dims, data_format: str) -> Dims:
    """What the pooling with this kernel, strides and paddings took, unless `size` tells."""
    require_choice(data_format, "data_format", "NCHW", "NCL", "NCDHW")
    n, c, image = parts_of(tuple(shape), data_format)
    if any(size):
        return n, c, *per_side(size[-len(image) :], len(image), "output_size")
    found = slides(image, windows[0], windows[1], windows[2], "EXPLICIT", (1,))
    return n, c, *((s.size - 1) * s.stride + s.taps - s.before - s.after for s in found)


def unpool_reference(x: Array, indices: Array, *attributes: Any) -> Array:
    kernel, strides, paddings, size, _ = attributes
    usual = (np.array(x.shape[2:]) - 1) * strides + kernel - 2 * np.array(paddings)
    out = np.zeros((*x.shape[:2], *(size[2 - x.ndim :] if any(size) else usual)), x.dtype)
    for i in np.ndindex(x.shape):
        out[i[:2]].flat[indices[i]] = x[i]
    return out
