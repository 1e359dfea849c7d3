"""Softmax and its logarithm, which need the normalised dim whole."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from gradsmith.runtime import (
    LARGE,
    Array,
    Meta,
    Rule,
    Shortcut,
    empty,
    with_shortcut,
)

from ._arrays import by_rows
from ._axes import distinct_axes, normalize_axis
from ._checks import require_float
from ._naive import along, mapped
from ._reductions import is_last, lane_dot, lane_sum, shifted

# The exponential of a number below 32, or 2 in float64, needs no shift. These tables turn the
# highest byte of such a number, and of no other, into an ASCII one.
_MODEST_BYTES = {
    name: bytes(0 if byte & 0x7F < limit else 0xFF for byte in range(256))
    for name, limit in (("float32", 0x42), ("float64", 0x40))
}


def softmax_infer_meta(x: Meta, axis: int) -> Meta:
    require_float(x)
    normalize_axis(axis, x.ndim)
    return x


def softmax_infer_spmd(x: Meta, axis: int) -> Rule:
    return Rule([range(x.ndim)], [range(x.ndim)], whole=distinct_axes((axis,), x.ndim))


def _softmax(x: Array, axis: int) -> Array:
    out = shifted(x, axis)
    np.exp(out, out)
    out /= lane_sum(out, axis)
    return out


def _small_softmax(x: Meta, axis: int) -> Shortcut | None:
    if x.ndim > 2 or not is_last(axis, x) or x.shape[-1] > 32 or x.dtype.name not in _MODEST_BYTES:
        return None
    # A product with this puts each row's sum in all its places, so nothing need be broadcast.
    ones = np.ones((x.shape[-1], x.shape[-1]), x.dtype)
    exp, divide, step = np.exp, np.divide, x.dtype.itemsize
    highest = slice(step - 1 if np.little_endian else 0, None, step)
    modest = _MODEST_BYTES[x.dtype.name]

    def shortcut(x: Array) -> Array:
        # A look at the bytes that hold the exponents takes a third of the time of any reduction.
        if x.tobytes()[highest].translate(modest).isascii():
            out = exp(x)
            return divide(out, out.dot(ones))
        return _softmax(x, axis)

    return shortcut


def _softmax_rows(x: Array, out: Array) -> None:
    # Maxima of short rows cost more than the exponentials, so only rows that need it are shifted.
    total = lane_sum(np.exp(x, out), 1)
    out /= total
    redone = np.flatnonzero(~((total > 1e-3) & (total < 1e30)))
    if redone.size:
        out[redone] = _softmax(x[redone], 1)


@with_shortcut(_small_softmax)
def softmax(x: Array, axis: int) -> Array:
    if x.size >= LARGE and is_last(axis, x):
        return by_rows(_softmax_rows, x)
    return _softmax(x, axis)


def softmax_reference(x: Array, axis: int) -> Array:
    return along(lambda lane: [1 / sum(math.exp(b - a) for b in lane) for a in lane], x, axis)


def _softmax_grad_rows(out: Array, out_grad: Array, x_grad: Array) -> None:
    np.subtract(out_grad, lane_dot(out, out_grad, 1), x_grad)
    x_grad *= out


def softmax_grad(out: Array, out_grad: Array, axis: int) -> Array:
    if out.size >= LARGE and is_last(axis, out):
        return by_rows(_softmax_grad_rows, out, out_grad)
    x_grad = out_grad - lane_dot(out, out_grad, axis)
    x_grad *= out
    return x_grad


def _log_softmax(axis: int, x: Array, out: Array | None = None) -> Array:
    out = shifted(x, axis, out)
    out -= np.log(lane_sum(np.exp(out, empty(x.shape, x.dtype)), axis))
    return out


def log_softmax(x: Array, axis: int) -> Array:
    if x.size >= LARGE and is_last(axis, x):
        return by_rows(partial(_log_softmax, 1), x)
    return _log_softmax(axis, x)


def log_softmax_reference(x: Array, axis: int) -> Array:
    return mapped(math.log, softmax_reference(x, axis))
