"""First values for parameters. Random ones depend on the seed alone, not on any mesh."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod, sqrt
from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith._left_out import explain_missing
from gradsmith.runtime import Tensor
from gradsmith.runtime.base.meta import Dims
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import DTypeLike

__all__ = [
    "Assign",
    "Constant",
    "Dirac",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]


class Initializer:
    """Subclass it and override `values`, or `__call__`. Calling one fills a parameter in place."""

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        if type(self).__call__ is Initializer.__call__:
            raise NotImplementedError(f"{type(self).__name__} must define values(shape, dtype)")
        filled = ops.zeros(shape, dtype)
        self(filled)
        return filled

    def __call__(self, param: Tensor, block: object = None) -> None:
        param.set_value(self.values(tuple(param.shape), param.dtype))


@dataclass
class Constant(Initializer):
    """One value everywhere."""

    value: float = 0.0

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        return ops.full(shape, self.value, dtype)


@dataclass
class Assign(Initializer):
    """A copy of a tensor, an array or a list."""

    value: Any
    name: str | None = field(default=None, kw_only=True, repr=False, compare=False)

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        values = Tensor(self.value, dtype)
        if values.shape != shape:
            raise ValueError(f"Assign holds {type_of(values)}, but the parameter is {list(shape)}")
        return values


@dataclass
class Normal(Initializer):
    """Normal random numbers."""

    mean: float = 0.0
    std: float = 1.0
    name: str | None = field(default=None, kw_only=True, repr=False, compare=False)

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        return ops.gaussian(shape, self.mean, self.std, 0, dtype)


@dataclass
class TruncatedNormal(Normal):
    """Normal random numbers that lie between a and b."""

    a: float = -2.0
    b: float = 2.0

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        return ops.truncated_gaussian_random(shape, self.mean, self.std, 0, self.a, self.b, dtype)


@dataclass
class Uniform(Initializer):
    """Uniform random numbers."""

    low: float = -1.0
    high: float = 1.0
    name: str | None = field(default=None, kw_only=True, repr=False, compare=False)

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        return ops.uniform(shape, dtype, self.low, self.high, 0)


def _fans(shape: Dims) -> tuple[int, int]:
    """A matrix is [in, out], and a filter [out, in, ...]."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return shape[1] * prod(shape[2:]), shape[0] * prod(shape[2:])


def _uniform_with(std: float) -> Uniform:
    return Uniform(-std * sqrt(3), std * sqrt(3))


@dataclass
class _Xavier(Initializer):
    fan_in: float | None = None
    fan_out: float | None = None
    gain: float = 1.0
    name: str | None = field(default=None, kw_only=True, repr=False, compare=False)

    def _std(self, shape: Dims) -> float:
        fan_in, fan_out = _fans(shape)
        return self.gain * sqrt(2 / ((self.fan_in or fan_in) + (self.fan_out or fan_out) or 1))


class XavierNormal(_Xavier):
    """Normal, with variance 2 / (fan_in + fan_out)."""

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        return Normal(0.0, self._std(shape)).values(shape, dtype)


class XavierUniform(_Xavier):
    """Uniform, with variance 2 / (fan_in + fan_out)."""

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        return _uniform_with(self._std(shape)).values(shape, dtype)


@dataclass
class _Kaiming(Initializer):
    fan_in: float | None = None
    negative_slope: float = 0.0
    nonlinearity: str = "relu"

    def _std(self, shape: Dims) -> float:
        gain = calculate_gain(self.nonlinearity, self.negative_slope)
        return gain / sqrt(self.fan_in or _fans(shape)[0] or 1)


class KaimingNormal(_Kaiming):
    """Normal, with variance gain ** 2 / fan_in."""

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        return Normal(0.0, self._std(shape)).values(shape, dtype)


class KaimingUniform(_Kaiming):
    """Uniform, with variance gain ** 2 / fan_in."""

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        return _uniform_with(self._std(shape)).values(shape, dtype)


@dataclass
class Orthogonal(Initializer):
    """A random orthonormal matrix of the first dim by the others, times gain."""

    gain: float = 1.0
    name: str | None = field(default=None, kw_only=True, repr=False, compare=False)

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal needs 2 dims or more, not the shape {list(shape)}")
        sides = shape[0], prod(shape[1:])
        q, r = ops.qr(ops.gaussian((max(sides), min(sides)), 0.0, 1.0, 0, "float64"))
        q = q * ops.sign(ops.diagonal(r)) * self.gain  # the signs make every q equally likely
        return ops.cast(ops.reshape(q.T if sides[0] < sides[1] else q, shape), dtype)


@dataclass
class Dirac(Initializer):
    """Filters that pass as many channels of each group through as they can."""

    groups: int = 1
    name: str | None = field(default=None, kw_only=True, repr=False, compare=False)

    def values(self, shape: Dims, dtype: DTypeLike) -> Tensor:
        if not 3 <= len(shape) <= 5 or self.groups < 1 or shape[0] % self.groups:
            raise ValueError(f"{list(shape)} is no shape of a filter with {self.groups} groups")
        filters, passing = np.zeros(shape), np.eye(shape[0] // self.groups, shape[1])
        middle: Any = (..., *(side // 2 for side in shape[2:]))
        filters[middle] = np.tile(passing, (self.groups, 1))
        return Tensor(filters, dtype)


_overrides: list[Initializer | None] = [None, None]  # for weights, and for biases


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """Use these for all later parameters whose attr names no initializer. None ends that."""
    for given in (weight_init, bias_init):
        if not isinstance(given, Initializer | None):
            raise TypeError(f"expected an initializer or None, not {given!r}")
    _overrides[:] = weight_init, bias_init


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through an activation. `param` is leaky_relu's slope."""
    slope = 0.01 if param is None else param
    gains = {"tanh": 5 / 3, "relu": sqrt(2), "leaky_relu": sqrt(2 / (1 + slope**2)), "selu": 0.75}
    convolutions = (f"conv{n}d{kind}" for kind in ("", "_transpose") for n in (1, 2, 3))
    gains |= dict.fromkeys(("linear", "sigmoid", *convolutions), 1.0)
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity must be one of {', '.join(gains)}, not {nonlinearity!r}")
    return gains[nonlinearity]


explain_missing(__name__)
