"""Optimizer steps. They write in place, a block at a time, so that their passes stay in cache."""

from __future__ import annotations

from collections.abc import Callable
from math import sqrt
from typing import Any

import numpy as np

from gradsmith.runtime import LARGE, Array, Meta, dtypes, empty, in_blocks

from ._checks import require_integer, require_shape
from ._loops import loops_for
from ._naive import mapped, pointwise


def _require_floats(param: Meta, rate: Meta, **alike: Meta | None) -> None:
    for name, meta in {"param": param, "rate": rate, **alike}.items():
        if meta is not None and dtypes.category(meta.dtype) != dtypes.FLOAT:
            raise TypeError(f"{name} must be a real float, not {meta.dtype}; cast it first")
        require_shape(meta, name, () if name == "rate" else param.shape)


def sgd_update_infer_meta(param: Meta, grad: Meta, rate: Meta) -> Meta:
    _require_floats(param, rate, grad=grad)
    return param


def _run(
    update: Callable[..., None], param: Array, grad: Array, l2: float, *state: Array | None
) -> None:
    """Call `update` with blocks of the parameter, its gradient with L2 decay, scratch and state.

    Those of a half-precision parameter are float32, and are rounded back after their turn.
    """
    dtype = dtypes.float32 if dtypes.is_half(param.dtype) else param.dtype

    def block(stored: Array, slope: Array, *rest: Array | None) -> None:
        value, slope = stored.astype(dtype, copy=False), slope.astype(dtype, copy=False)
        slope, scratch = slope + l2 * value if l2 else slope, empty(stored.shape, dtype)
        if value is stored:
            return update(value, slope, scratch, *rest)
        wide = [a.astype(dtype) if a is not None and a.itemsize == 2 else a for a in rest]
        update(value, slope, scratch, *wide)
        for kept, new in zip((stored, *rest), (value, *wide), strict=True):
            if kept is not None and kept is not new:
                kept[...] = new

    if param.size < LARGE:
        block(param, grad, *state)
    else:
        in_blocks(block, param, grad, *state)


def sgd_update(param: Array, grad: Array, rate: Array, rate_ratio: float, l2: float) -> Array:
    step = rate.item() * rate_ratio

    def update(value: Array, slope: Array, scratch: Array) -> None:
        value -= np.multiply(slope, step, scratch)

    _run(update, param, grad, l2)
    return param


sgd_update_reference = pointwise(lambda p, g, rate, ratio, l2: p - rate * ratio * (g + l2 * p))


def momentum_update_infer_meta(
    param: Meta, grad: Meta, rate: Meta, velocity: Meta
) -> tuple[Meta, Meta]:
    _require_floats(param, rate, grad=grad, velocity=velocity)
    return param, velocity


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

    def update(value: Array, slope: Array, scratch: Array, speed: Array) -> None:
        speed *= momentum
        speed += slope
        if nesterov:
            speed = np.add(np.multiply(speed, momentum, scratch), slope, scratch)
        value -= np.multiply(speed, step, scratch)

    _run(update, param, grad, l2, velocity)
    return param, velocity


def momentum_update_reference(param: Array, grad: Array, rate: Array, *rest: Any) -> Any:
    velocity, rate_ratio, l2, momentum, nesterov = rest
    grad = grad + l2 * param
    velocity = momentum * velocity + grad
    step = grad + momentum * velocity if nesterov else velocity
    return param - rate * rate_ratio * step, velocity


def adam_update_infer_meta(
    param: Meta,
    grad: Meta,
    rate: Meta,
    steps: Meta,
    moment1: Meta,
    moment2: Meta,
    moment2_max: Meta | None,
) -> tuple[Meta, Meta, Meta, Meta | None]:
    moments = {"moment1": moment1, "moment2": moment2, "moment2_max": moment2_max}
    _require_floats(param, rate, grad=grad, **moments)
    require_integer(steps, "steps")
    require_shape(steps, "steps", ())
    return param, moment1, moment2, moment2_max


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
    floor, size, kept = epsilon * root, step * root / (1 - beta1**count), 1 - step * decay

    def update(
        value: Array, slope: Array, scratch: Array, mean: Array, square: Array, peak: Array | None
    ) -> None:
        if peak is None and (loops := loops_for(value, slope, mean, square)):
            factors = np.array([beta1, 1 - beta1, beta2, 1 - beta2, floor, size, kept], np.float32)
            return loops.adam(value.ravel(), slope.ravel(), mean.ravel(), square.ravel(), factors)
        mean *= beta1
        mean += np.multiply(slope, 1 - beta1, scratch)
        square *= beta2
        square += np.multiply(np.square(slope, scratch), 1 - beta2, scratch)
        np.sqrt(square if peak is None else np.maximum(peak, square, out=peak), scratch)
        scratch += floor
        np.divide(mean, scratch, scratch)
        scratch *= size
        if decay:
            value *= kept
        value -= scratch

    _run(update, param, grad, l2, moment1, moment2, moment2_max)
    return param, moment1, moment2, moment2_max


def adam_update_reference(param: Array, grad: Array, rate: Array, t: Array, *rest: Any) -> Any:
    m, v, peak, rate_ratio, l2, decay, beta1, beta2, epsilon = rest
    grad = grad + l2 * param
    m, v = beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * grad**2
    peak = None if peak is None else mapped(max, peak, v)
    m_hat = m / (1 - beta1 ** (t + 1))
    v_hat = (v if peak is None else peak) / (1 - beta2 ** (t + 1))
    return param - rate * rate_ratio * (decay * param + m_hat / (v_hat**0.5 + epsilon)), m, v, peak
