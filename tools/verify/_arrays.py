"""Arithmetic on arrays that the checks share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gradsmith.runtime import dtypes
from gradsmith.runtime.base.meta import Array, Dims, DType


def noise(rng: np.random.Generator, like: Array) -> Array:
    """Values of either sign with a size in [0.5, 1.5), so that no element goes unseen."""

    def part() -> Any:
        return rng.uniform(0.5, 1.5, like.shape) * (2 * rng.integers(0, 2, like.shape) - 1)

    return np.asarray(part() + 1j * part() if like.dtype.kind == "c" else part())


def weights_for(outputs: Sequence[Array], seed: int) -> list[Array]:
    """Random weights, which are zero where an output is not finite."""
    drawn = _noises(seed, *((out.shape, out.dtype.kind == "c") for out in outputs))
    pairs = zip(drawn, outputs, strict=True)
    return [np.asarray(weight * np.isfinite(out)).astype(out.dtype) for weight, out in pairs]


@lru_cache(64)
def _noises(seed: int, *kinds: tuple[Dims, bool]) -> list[Array]:
    rng = np.random.default_rng([seed, 1])  # another stream than any sample's
    return [noise(rng, np.empty(shape, "D" if is_complex else "d")) for shape, is_complex in kinds]


def widest(dtype: DType) -> DType:
    if not dtypes.is_inexact(dtype):
        return dtype
    return np.dtype(np.complex128) if dtype.kind == "c" else dtypes.float64


def wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def largest(array: Array) -> float:
    """The largest finite magnitude, or 0 for integers."""
    if not dtypes.is_inexact(array.dtype):
        return 0.0
    sizes = np.abs(wide(array))
    return float(np.maximum.reduce(sizes, None, initial=0.0, where=np.isfinite(sizes)))


def coarsest(arrays: Iterable[Array]) -> int:
    """The bytes of the least precise real number among the arrays."""
    inexact = (array.dtype for array in arrays if dtypes.is_inexact(array.dtype))
    return min((d.itemsize // 2 if d.kind == "c" else d.itemsize for d in inexact), default=8)


def all_finite(arrays: Iterable[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)
