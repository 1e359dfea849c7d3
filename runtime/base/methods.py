"""The one table of Tensor's methods: a base class, so that it can be filled before NumPy loads.

Importing any part of gradsmith fills it with the built-in methods. A user's package comes later,
and gets the names that are left.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

WHEN_TENSOR_LOADS: list[Callable[[], None]] = []


class Absent:
    """Holds names that only raise an error which says why. `__getattr__` would slow every op."""

    __slots__ = ()


class Methods(Absent):
    __slots__ = ()

    def __init_subclass__(cls) -> None:
        while WHEN_TENSOR_LOADS:
            WHEN_TENSOR_LOADS.pop()()

    def __dir__(self) -> list[str]:
        names = super().__dir__()
        return [name for name in names if name not in vars(Absent) or hasattr(self, name)]


class _OnFirstUse:
    """Loads a method or a property when it is first looked up, and then steps aside."""

    def __init__(self, name: str, load: Callable[[], Any]) -> None:
        self.name, self.load = name, load

    def __get__(self, tensor: object, owner: type | None = None) -> Any:
        member = self.load()
        setattr(Methods, self.name, member)
        return member.__get__(tensor, owner)


def add_method(name: str, load: Callable[[], Any]) -> bool:
    """Whether the name was free. If it was not, it stays as it is."""
    is_free = name not in vars(Methods)
    if is_free:
        setattr(Methods, name, _OnFirstUse(name, load))
    return is_free
