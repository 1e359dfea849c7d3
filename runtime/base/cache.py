"""A bounded cache whose hits cost no more than a dict's."""

from __future__ import annotations

from collections.abc import Callable
from threading import Lock
from typing import Any, TypeVar

_Value = TypeVar("_Value")
_lock = Lock()


class Cache(dict[Any, _Value]):
    """Computes what is missing. When full it drops its oldest item, so hits need no bookkeeping."""

    __slots__ = ("_compute", "_limit")

    def __init__(self, compute: Callable[[Any], _Value], limit: int) -> None:
        self._compute, self._limit = compute, limit

    def __missing__(self, key: Any) -> _Value:
        value = self._compute(key)
        with _lock:
            if len(self) >= self._limit:
                del self[next(iter(self))]
            self[key] = value
        return value
