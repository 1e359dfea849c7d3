"""Discrete Fourier transforms, under Paddle's names. Most come from the registry."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gradsmith._names import serve
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.core.arguments import DTypeLike
from gradsmith.runtime.core.tensor import to_tensor

if TYPE_CHECKING:
    from gradsmith.generated.python_fft import *  # noqa: F403

__getattr__, __dir__ = serve(__name__, "fft", "generated.python_fft")


def fftfreq(n: int, d: float = 1.0, dtype: DTypeLike = None, *, name: str | None = None) -> Tensor:
    """The frequency of each element of `fft`'s result, for n samples that are d apart."""
    _check_sampling("fftfreq", n, d)
    return to_tensor(
        np.fft.fftfreq(n, d), dtypes.DEFAULTS[dtypes.FLOAT] if dtype is None else dtype
    )


def rfftfreq(n: int, d: float = 1.0, dtype: DTypeLike = None, *, name: str | None = None) -> Tensor:
    """The frequency of each element of `rfft`'s result, for n samples that are d apart."""
    _check_sampling("rfftfreq", n, d)
    return to_tensor(
        np.fft.rfftfreq(n, d), dtypes.DEFAULTS[dtypes.FLOAT] if dtype is None else dtype
    )


def _check_sampling(function: str, n: int, d: float) -> None:
    if n < 1 or not d:
        raise ValueError(f"{function}: n must be at least 1 and d must not be 0; got {n} and {d}")
