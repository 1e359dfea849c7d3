"""Gamma, Bessel and other special functions. SciPy is imported on first use, as that is slow."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from gradsmith.runtime import Array, Meta, moves_data

from . import helper
from ._checks import require_integer, require_positive
from ._naive import pointwise
from .common import elementwise_infer_meta, real_infer_meta

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66}


def erfinv(x: Array) -> Array:
    from scipy import special

    return special.erfinv(x)


erfinv_reference = pointwise(lambda x: NormalDist(0, 0.5**0.5).inv_cdf((x + 1) / 2))


def gammaln(x: Array) -> Array:
    from scipy import special

    return special.gammaln(x)


gammaln_reference = pointwise(math.lgamma)


@helper
def half_steps(p: int) -> list[float]:
    """What the multivariate gamma function of dimension `p` takes from x in each factor."""
    require_positive(p, "p")
    return [k / 2 for k in range(p)]


@pointwise
def multigammaln_reference(x: float, p: int) -> float:
    return sum(math.lgamma(x - k / 2) + k / 2 * math.log(math.pi) for k in range(p))


def digamma(x: Array) -> Array:
    from scipy import special

    return special.digamma(x)


def digamma_reference(x: Array) -> Array:
    return polygamma_reference(x, 0)


def polygamma(x: Array, n: int) -> Array:
    from scipy import special

    if n < 0:
        raise ValueError(f"n counts derivatives, so it must be at least 0, not {n}")
    return np.asarray(special.polygamma(n, x.astype(np.float64)), x.dtype) if n else digamma(x)


@pointwise
def polygamma_reference(x: float, n: int) -> float:
    """By the recurrence up to a large x, and the asymptotic series there."""
    steps, factorial = max(math.ceil(40 - x), 0), math.factorial
    far = x + steps
    total = factorial(n - 1) / far**n if n else -math.log(far)
    total += factorial(n) * (sum((x + k) ** (-n - 1) for k in range(steps)) + far ** (-n - 1) / 2)
    total += sum(
        b * factorial(k + n - 1) / factorial(k) / far ** (k + n) for k, b in _BERNOULLI.items()
    )
    return total * (-1) ** (n + 1)


def gammainc(x: Array, y: Array) -> Array:
    from scipy import special

    return special.gammainc(x, y)


def gammaincc(x: Array, y: Array) -> Array:
    from scipy import special

    return special.gammaincc(x, y)


def _gamma_shares(a: float, y: float) -> tuple[float, float]:
    """Below y and above it. The smaller comes from its power series or its continued fraction."""
    front = math.exp(a * math.log(y) - y - math.lgamma(a)) if y else 0.0
    tail = 0.0
    for k in range(300, 0, -1):
        tail = y / (a + k) * (1 + tail) if y < a + 1 else k * (a - k) / (y + 2 * k + 1 - a + tail)
    share = front * (1 + tail) / a if y < a + 1 else front / (y + 1 - a + tail)
    return (share, 1 - share) if y < a + 1 else (1 - share, share)


gammainc_reference = pointwise(lambda x, y: _gamma_shares(x, y)[0])
gammaincc_reference = pointwise(lambda x, y: _gamma_shares(x, y)[1])


def i0(x: Array) -> Array:
    from scipy import special

    return special.i0(x)


def i0e(x: Array) -> Array:
    from scipy import special

    return special.i0e(x)


def i1(x: Array) -> Array:
    from scipy import special

    return special.i1(x)


def i1e(x: Array) -> Array:
    from scipy import special

    return special.i1e(x)


def _scaled_bessel(x: float, order: int) -> float:
    """Bessel's integral by the midpoint rule, which is very accurate for a periodic function."""
    angles = (np.arange(256) + 0.5) * math.pi / 256
    return np.mean(np.exp(x * np.cos(angles) - abs(x)) * np.cos(order * angles)) if x else 1 - order


i0_reference = pointwise(lambda x: _scaled_bessel(x, 0) * np.exp(abs(x)))
i0e_reference = pointwise(lambda x: _scaled_bessel(x, 0))
i1_reference = pointwise(lambda x: _scaled_bessel(x, 1) * np.exp(abs(x)))
i1e_reference = pointwise(lambda x: _scaled_bessel(x, 1))


def heaviside(x: Array, y: Array) -> Array:
    return np.where(x == 0, y, x > 0)


heaviside_reference = pointwise(lambda x, y: 1 if x > 0 else y if x == 0 else 0)


@moves_data  # or half precision would take a step of float32, and round back
def nextafter(x: Array, y: Array) -> Array:
    return np.nextafter(x, y)


def nextafter_reference(x: Array, y: Array) -> Array:
    """Floats of one sign are ordered as their bits are."""
    x, y = np.broadcast_arrays(x, y)
    bits = np.array(np.abs(x)).view(f"i{x.itemsize}")
    bits += np.where(((y > x) == (x > 0)) | (x == 0), 1, -1)
    return np.where(x == y, y, np.copysign(bits.view(x.dtype), np.where(x == 0, y, x)))


def bitwise_shift_infer_meta(x: Meta, y: Meta, is_arithmetic: bool) -> Meta:
    require_integer(real_infer_meta(x, y), "x and y")
    return elementwise_infer_meta(x, y)


def bitwise_left_shift(x: Array, y: Array, is_arithmetic: bool) -> Array:
    return np.left_shift(x, y)


def bitwise_left_shift_reference(x: Array, y: Array, is_arithmetic: bool) -> Array:
    width, low = 8 * x.itemsize, int(np.iinfo(x.dtype).min)
    return pointwise(lambda x, y: (x * 2**y - low) % 2**width + low if y >= 0 else 0)(x, y)


def bitwise_right_shift(x: Array, y: Array, is_arithmetic: bool) -> Array:
    if is_arithmetic:
        return np.right_shift(x, y)
    dtype = np.result_type(x, y)
    unsigned = f"u{dtype.itemsize}"
    return np.right_shift(x.astype(unsigned), y.astype(unsigned)).astype(dtype)


def bitwise_right_shift_reference(x: Array, y: Array, is_arithmetic: bool) -> Array:
    width = 8 * x.itemsize

    def element(x: int, y: int) -> int:
        return (x if is_arithmetic or not y else x % 2**width) // 2 ** (y if y >= 0 else width)

    return pointwise(element)(x, y)
