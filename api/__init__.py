"""gradsmith: tensors with autograd and sharding, whose ops are generated from a registry."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from . import _compat, _method_table  # noqa: F401

from . import _logger  # noqa: F401  # isort: skip

__version__ = "0.1.0"

_SUBMODULES = (
    *("amp", "autograd", "base", "debug", "distributed", "fft", "framework", "incubate"),
    *("io", "linalg", "metric", "nn", "ops", "optimizer", "program", "pytorch"),
    *("regularizer", "report", "signal", "tensor", "text", "verify"),
)

if _TYPE_CHECKING:
    from ._static import *  # noqa: F403


# Names load on first use, so that the generator runs while `generated` is absent.
def __getattr__(name: str) -> _Any:
    if name in _SUBMODULES:
        return _import_module(f"{__name__}.{name}")
    if name.startswith("_") and name != "__all__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = _import_module(f"{__name__}._names").find(name)
    return value


def __dir__() -> list[str]:
    # What walks `dir`, such as `help`, must not import an optional extra.
    return [*__getattr__("__all__"), *(name for name in _SUBMODULES if name != "pytorch")]
