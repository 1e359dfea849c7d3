"""Loops that numba compiles, each for a block of a kernel that takes NumPy many passes.

The NumPy code beside each call is their reference. They keep NaN and infinity, which loss scaling
depends on, so they take no `fastmath` flag that assumes finite values.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from gradsmith.runtime import Array

_loop = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
_sums = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc"})
f32 = np.float32
ONE = f32(1)


@_loop
def _logistic(z: np.float32) -> np.float32:
    """1 / (1 + exp(-z)), by a series, because calls of the C library's `exp` are not vectorised."""
    z = -z if z > f32(-88.8) else f32(88.8)  # from here on, the power below is infinite
    z = z if z > f32(-87) else f32(-87)
    n = np.floor(z * f32(1.44269504) + f32(0.5))
    r = z - n * f32(0.693359375) + n * f32(2.12194440e-4)  # log(2), in two parts
    series = f32(1 / 24) + r * (f32(1 / 120) + r * (f32(1 / 720) + r * f32(1 / 5040)))
    series = ONE + r * (ONE + r * (f32(0.5) + r * (f32(1 / 6) + r * series)))
    return ONE / (ONE + series * np.int32((np.int32(n) + 127) << 23).view(np.float32))


@_loop
def tanh_gelu(x: Array, out: Array, linear: np.float32, cubic: np.float32) -> None:
    for i in range(x.size):
        out[i] = x[i] * _logistic(x[i] * (linear + cubic * x[i] * x[i]))


@_loop
def tanh_gelu_grad(
    x: Array, grad: Array, out: Array, linear: np.float32, cubic: np.float32
) -> None:
    for i in range(x.size):
        bent = cubic * x[i] * x[i]
        gate = _logistic(x[i] * (linear + bent))
        out[i] = grad[i] * (gate + x[i] * ((linear + f32(3) * bent) * gate * (ONE - gate)))


@_sums
def normalize(
    x: Array, scale: Array, bias: Array, epsilon: np.float32, out: Array
) -> tuple[Array, Array, Array]:
    rows, width = x.shape
    means, variances = np.empty(rows, f32), np.empty(rows, f32)
    for i in range(rows):
        mean = variance = f32(0)
        for j in range(width):
            mean += x[i, j]
        mean /= f32(width)
        for j in range(width):
            variance += (x[i, j] - mean) * (x[i, j] - mean)
        means[i], variances[i] = mean, variance / f32(width)
        inverse = ONE / np.sqrt(variances[i] + epsilon)
        for j in range(width):
            out[i, j] = (x[i, j] - mean) * inverse * scale[j] + bias[j]
    return out, means, variances


@_sums
def normalize_grad(
    x: Array, scale: Array, means: Array, inverses: Array, grad: Array, x_grad: Array
) -> Array:
    rows, width = x.shape
    scale_grad = np.zeros(width, f32)
    for i in range(rows):
        mean, inverse = means[i, 0], inverses[i, 0]
        along = total = f32(0)
        for j in range(width):
            unit = (x[i, j] - mean) * inverse
            scale_grad[j] += grad[i, j] * unit
            along += grad[i, j] * scale[j] * unit
            total += grad[i, j] * scale[j]
        along, total = along / f32(width), total / f32(width)
        for j in range(width):
            unit = (x[i, j] - mean) * inverse
            x_grad[i, j] = (grad[i, j] * scale[j] - total - unit * along) * inverse
    return scale_grad


@_loop
def adam(value: Array, slope: Array, mean: Array, square: Array, factors: Array) -> None:
    beta1, rest1, beta2, rest2, floor, step, kept = factors
    for i in range(value.size):
        mean[i] = mean[i] * beta1 + slope[i] * rest1
        square[i] = square[i] * beta2 + slope[i] * slope[i] * rest2
        value[i] = value[i] * kept - mean[i] / (np.sqrt(square[i]) + floor) * step
