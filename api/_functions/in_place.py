"""In-place forms of functions that are no single op. Autograd does not see the random ones."""

from __future__ import annotations

from math import pi
from typing import Any

import gradsmith.generated as ops
from gradsmith._methods import normal_, set_value
from gradsmith.generated import python
from gradsmith.runtime import Tensor

from .moving import scatter_add

__all__ = [
    "bernoulli_",
    "cauchy_",
    "geometric_",
    "index_fill_",
    "log_normal_",
    "masked_scatter_",
    "nan_to_num_",
    "normal_",
    "scatter_add_",
]


def index_fill_(
    x: Tensor, index: Tensor, axis: int, value: Any, *, name: str | None = None
) -> Tensor:
    """`index_fill`, in place."""
    return x.copy_(python.index_fill(x, index, axis, value))


def masked_scatter_(x: Tensor, mask: Tensor, value: Tensor, *, name: str | None = None) -> Tensor:
    """`masked_scatter`, in place."""
    return x.copy_(python.masked_scatter(x, mask, value))


def nan_to_num_(
    x: Tensor,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """`nan_to_num`, in place."""
    return x.copy_(python.nan_to_num(x, nan, posinf, neginf))


def scatter_add_(
    input: Tensor, dim: int, index: Tensor, src: Tensor, *, name: str | None = None
) -> Tensor:
    """`scatter_add`, in place."""
    return input.copy_(scatter_add(input, dim, index, src))


def _unit(x: Tensor) -> Tensor:
    return python.rand_like(x, dtype="float64")


def _filled(x: Tensor, values: Tensor) -> Tensor:
    set_value(x, values)
    return x


def bernoulli_(x: Tensor, p: float | Tensor = 0.5, *, name: str | None = None) -> Tensor:
    """Overwrite x with ones, each with the probability p, and zeros."""
    if not isinstance(p, Tensor) and not 0 <= p <= 1:
        raise ValueError(f"bernoulli_: p must lie from 0 to 1, not at {p}")
    return _filled(x, _unit(x) < p)


def cauchy_(x: Tensor, loc: float = 0, scale: float = 1, *, name: str | None = None) -> Tensor:
    """Overwrite x with draws from a Cauchy distribution."""
    return _filled(x, ops.tan((_unit(x) - 0.5) * pi) * scale + loc)


def geometric_(x: Tensor, probs: float | Tensor, *, name: str | None = None) -> Tensor:
    """Overwrite x with the numbers of trials up to a first success, from 1 on."""
    if not isinstance(probs, Tensor) and not 0 < probs <= 1:
        raise ValueError(f"geometric_: probs must lie above 0 and up to 1, not at {probs}")
    unit = _unit(x)
    return _filled(x, ops.floor(ops.log1p(-unit) / ops.log1p(ops.zeros_like(unit) - probs)) + 1)


def log_normal_(
    x: Tensor, mean: float = 1.0, std: float = 2.0, *, name: str | None = None
) -> Tensor:
    """Overwrite x with numbers whose logarithms are normal."""
    return _filled(x, ops.exp(python.randn_like(x, "float64") * std + mean))
