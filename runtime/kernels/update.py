"""Optimizer steps. They write in place, a block at a time, so that their passes stay in cache."""

from __future__ import annotations

from collections.abc import Iterator
from math import sqrt
from typing import Any

import numpy as np

from .. import dtypes
from ..meta import Array

__all__ = ["adam_update", "momentum_update", "sgd_update"]

_BLOCK_BYTES = 1 << 17


def _blocks(param: Array, grad: Array, l2: float, *state: Array | None) -> Iterator[list[Any]]:
    """Pieces of the parameter, its gradient with L2 decay, a scratch array, and its state.

    Those of a half-precision parameter are float32, and are rounded back after their turn.
    """
    dtype = dtypes.float32 if dtypes.is_half(param.dtype) else param.dtype
    arrays, size = [param, grad, *state], _BLOCK_BYTES // dtype.itemsize
    pieces = [arrays]
    if param.size > size and all(a is None or a.flags.c_contiguous for a in (param, *state)):
        flat = [None if a is None else a.reshape(-1) for a in arrays]
        starts = range(0, param.size, size)
        pieces = [[None if a is None else a[at : at + size] for a in flat] for at in starts]
    scratch = None
    for stored, slope, *rest in pieces:
        assert stored is not None and slope is not None
        if scratch is None or scratch.shape != stored.shape:
            scratch = np.empty(stored.shape, dtype)
        value, slope = stored.astype(dtype, copy=False), slope.astype(dtype, copy=False)
        yield [value, slope + l2 * value if l2 else slope, scratch, *rest]
        if value is not stored:
            stored[...] = value


def sgd_update(param: Array, grad: Array, rate: Array, rate_ratio: float, l2: float) -> Array:
    step = rate.item() * rate_ratio
    for value, slope, scratch in _blocks(param, grad, l2):
        value -= np.multiply(slope, step, scratch)
    return param


def momentum_update(
    param: Array,
    grad: Array,
    rate: Array,
    velocity: Array,
    rate_ratio: float,
    l2: float,
    momentum: float,
    nesterov: bool,
) -> tuple[Array, Array]:
    step = rate.item() * rate_ratio
    for value, slope, scratch, speed in _blocks(param, grad, l2, velocity):
        speed *= momentum
        speed += slope
        if nesterov:
            speed = np.add(np.multiply(speed, momentum, scratch), slope, scratch)
        value -= np.multiply(speed, step, scratch)
    return param, velocity


def adam_update(
    param: Array,
    grad: Array,
    rate: Array,
    steps: Array,
    moment1: Array,
    moment2: Array,
    moment2_max: Array | None,
    rate_ratio: float,
    l2: float,
    decay: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> tuple[Array, Array, Array, Array | None]:
    step, count = rate.item() * rate_ratio, int(steps) + 1
    root = sqrt(1 - beta2**count)
    blocks = _blocks(param, grad, l2, moment1, moment2, moment2_max)
    for value, slope, scratch, mean, square, peak in blocks:
        mean *= beta1
        mean += np.multiply(slope, 1 - beta1, scratch)
        square *= beta2
        square += np.multiply(np.square(slope, scratch), 1 - beta2, scratch)
        np.sqrt(square if peak is None else np.maximum(peak, square, out=peak), scratch)
        scratch += epsilon * root
        np.divide(mean, scratch, scratch)
        scratch *= step * root / (1 - beta1**count)
        if decay:
            value *= 1 - step * decay
        value -= scratch
    return param, moment1, moment2, moment2_max
