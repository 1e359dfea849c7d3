"""Finds the names of the top level and of the other namespaces, each when it is first used."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from gradsmith._left_out import missing
from gradsmith.runtime.base.dtypes import as_dtype

_DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
# Paddle's second names. `import *` leaves them out, since one would hide Python's `float`.
_ALIASES = {
    **{"half": "float16", "float": "float32", "double": "float64", "long": "int64"},
    **{"cfloat": "complex64", "cdouble": "complex128", "manual_seed": "seed", "ger": "outer"},
    **{"clamp": "clip", "clamp_": "clip_", "swapdims": "swapaxes"},
    **{"view_as_complex": "as_complex", "view_as_real": "as_real"},
    "take_along_dim": "take_along_axis",
}


def _public(module: ModuleType) -> list[str]:
    """Its `__all__`, or else the functions that it defines without an underscore."""
    members = vars(module)
    own = (n for n, v in members.items() if getattr(v, "__module__", None) == module.__name__)
    return members.get("__all__") or [name for name in own if not name.startswith("_")]


def _find(owner: str, name: str, homes: Iterable[str], more: Iterable[str] = ()) -> Any:
    modules = map(import_module, homes)
    if name == "__all__":
        return sorted({*more, *(each for module in modules for each in _public(module))})
    for module in () if name.startswith("_") else modules:
        if name in _public(module):
            return getattr(module, name)
    raise missing(owner, name, sys.modules[owner].__dir__)


def serve(owner: str, *homes: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a module that offers the public names of `homes`."""

    def load(name: str) -> Any:
        value = _find(owner, name, (f"gradsmith.{home}" for home in homes))
        if name != "__all__":  # the owner may be a home too, which offers only its own functions
            setattr(sys.modules[owner], name, value)
        return value

    return load, lambda: load("__all__")


def _imports() -> Iterator[tuple[str, str]]:
    """Each name that `_static` imports, with its module. To run it would load them all."""
    for node in ast.parse(Path(__file__).with_name("_static.py").read_bytes()).body:
        if isinstance(node, ast.ImportFrom):
            yield from ((alias.name, str(node.module)) for alias in node.names)


_IMPORTS = list(_imports())
_NAMED = {name: module for name, module in _IMPORTS if name != "*"}
_STARRED = [module for name, module in _IMPORTS if name == "*"]


def find(name: str) -> Any:
    """A name of the top level."""
    if name in _NAMED:
        return getattr(import_module(_NAMED[name]), name)
    if name in _DTYPES:
        return as_dtype(name)
    if name in _ALIASES:
        return find(_ALIASES[name])
    return _find("gradsmith", name, _STARRED, (*_NAMED, *_DTYPES))
