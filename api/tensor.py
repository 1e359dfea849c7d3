"""As in Paddle, both a second home of the top-level functions and, when called, `as_tensor`."""

import sys
from types import ModuleType
from typing import Any

from gradsmith._functions.making import as_tensor
from gradsmith._left_out import is_left_out, missing
from gradsmith._names import find


class _Callable(ModuleType):
    __call__ = staticmethod(as_tensor)


def __getattr__(name: str) -> Any:
    try:
        return find(name)
    except (AttributeError, ImportError):
        if is_left_out(f"gradsmith.{name}") and not is_left_out(f"{__name__}.{name}"):
            raise
        raise missing(__name__, name, lambda: find("__all__")) from None


sys.modules[__name__].__class__ = _Callable
