"""As in Paddle, both a second home of the top-level functions and, when called, `as_tensor`."""

import sys
from types import ModuleType
from typing import Any

from gradsmith._functions.making import as_tensor
from gradsmith._names import find


class _Callable(ModuleType):
    __call__ = staticmethod(as_tensor)


def __getattr__(name: str) -> Any:
    return find(name)


sys.modules[__name__].__class__ = _Callable
