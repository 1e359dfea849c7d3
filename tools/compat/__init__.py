"""Keeps alive the module paths that released pickles and generated packages name.

Its hook also explains the import of a module that only Paddle has.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Frozen: each old path, and the module that has its names now.
_MOVED = {
    "gradsmith._functions": "gradsmith",
    "gradsmith._functions.arithmetic": "gradsmith",
    "gradsmith._functions.creation": "gradsmith",
    "gradsmith._functions.files": "gradsmith",
    "gradsmith._functions.shaping": "gradsmith",
    "gradsmith.runtime.meta": "gradsmith.runtime.base.meta",
    "gradsmith.runtime.modes": "gradsmith.runtime.core.modes",
    "gradsmith.runtime.sharding": "gradsmith.runtime.layout",
    "gradsmith.runtime.sharding.layout": "gradsmith.runtime.layout.placements",
    "gradsmith.runtime.sharding.mesh": "gradsmith.runtime.layout.mesh",
    "gradsmith.runtime.sharding.rule": "gradsmith.runtime.layout.rule",
    "gradsmith.runtime.spec": "gradsmith.runtime.layout.spec",
    "gradsmith.runtime.state": "gradsmith.runtime.core.state",
    "gradsmith.runtime.support": "gradsmith._compat.packages",
    "gradsmith.runtime.tensor": "gradsmith.runtime.core.tensor",
}


class _OldPaths:
    """An import hook. It stands last, so it is asked only for modules that do not exist."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name.startswith("gradsmith.") and name not in _MOVED:
            from gradsmith._left_out import is_left_out, saying

            if is_left_out(name):
                raise ModuleNotFoundError(saying(name), name=name)
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = import_module(_MOVED[module.__name__])
        vars(module)["__getattr__"] = lambda name: getattr(home, name)


sys.meta_path.append(_OldPaths())
