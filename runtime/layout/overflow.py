"""The range of float16 is so narrow that a term of a pending sum can leave it, and the sum not.

A forward pass refuses such a term. In a backward pass it stays infinite, so every rank gets a total
that is not finite and never a wrong number: the sign on which loss scaling skips a step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from .spec import Spec, members

in_backward = ContextVar("in_backward", default=False)


def as_backward(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function that works on gradients."""
    token = in_backward.set(True)
    try:
        return function(*args)
    finally:
        in_backward.reset(token)


def has_narrow_terms(spec: Spec | None) -> bool:
    return bool(spec and spec.layout and spec.layout.partial_axes and spec.dtype == np.float16)


def _all_finite(values: Iterable[Any]) -> bool:
    return all(np.isfinite(value).all() for value in members(values) if type(value) is np.ndarray)


def check_terms(terms: Iterable[Any], sources: Iterable[Any], cause: str) -> None:
    """Refuse terms that are not finite, unless what they were made from was not."""
    if not in_backward.get() and not _all_finite(terms) and _all_finite(sources):
        raise ValueError(
            f"{cause}: a rank's term of a pending sum does not fit float16, so the total cannot be "
            "known; cast to float32 or bfloat16 first, or reshard to Replicate"
        )
