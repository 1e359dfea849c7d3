"""Python's operators, from the ops that the registry gives them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.tensor import Tensor
from .in_place import augment

_OPERANDS = (Tensor, int, float, complex, np.ndarray, np.number, np.bool_, list, tuple)


def operator_method(name: str, form: str, function: Any) -> Any:
    """`form` is `r` for the reflected operator, `i` for the augmented one, and else empty."""
    if form == "r":
        return lambda y, x: function(x, y)
    if form == "i":
        return lambda x, y: augment(x, function(x, y))
    if name in ("eq", "ne"):  # `tensor == None` and `tensor in ["a"]` are False, not errors
        return lambda x, y: function(x, y) if isinstance(y, _OPERANDS) else NotImplemented
    return function
