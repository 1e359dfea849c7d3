"""The built-in ops, with the registry's signatures."""

from typing import Any as _Any

import gradsmith.generated as _generated

__all__ = list(_generated.__all__)


def __getattr__(name: str) -> _Any:
    if name not in __all__:
        raise AttributeError(f"there is no built-in op {name!r}")
    function = globals()[name] = getattr(_generated, name)
    return function


def __dir__() -> _Any:
    return __all__
