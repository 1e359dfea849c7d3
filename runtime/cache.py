"""A bounded cache whose hits cost no more than a dict's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class Cache(dict[Any, _Value]):
    """Computes what is missing. It starts afresh when full, which needs no bookkeeping on hits."""

    __slots__ = ("_compute", "_limit")

    def __init__(self, compute: Callable[[Any], _Value], limit: int) -> None:
        self._compute, self._limit = compute, limit

    def __missing__(self, key: Any) -> _Value:
        value = self._compute(key)
        if len(self) >= self._limit:
            self.clear()
        self[key] = value
        return value
