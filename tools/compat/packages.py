"""Runs a package of format 1 without a change to its folder.

Its `__init__.py` and `methods.py` call the two public names here. Its other modules are never run:
each is generated again in memory, from the package's `registry.json`, when it is first imported.
"""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Mapping
from functools import cached_property
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gradsmith.runtime import package

if TYPE_CHECKING:
    from gradsmith.codegen.model import Registry

__all__ = ["Package", "add_methods"]

_IMPORT = re.compile(
    r"^from (?!gradsmith\b|typing |builtins |collections\.abc )(\w[\w.]*) import", re.M
)


class Package(package.Package):
    """It is the import hook for its own modules."""

    def __init__(self, name: str, format: int, modules: Mapping[str, str]) -> None:
        super().__init__(name, package.FORMAT, " ".join(modules), " ".join(modules.values()))
        self._folder = Path(sys.modules[name].__path__[0])
        sys.meta_path.insert(0, self)

    @cached_property
    def _registry(self) -> Registry:
        from gradsmith.codegen.frontend import load_stored

        # Only the old modules' imports tell which modules were given to --bind.
        texts = (path.read_text("utf-8") for path in sorted(self._folder.glob("_*.py")))
        bind = dict.fromkeys(module for text in texts for module in _IMPORT.findall(text))
        return load_stored(self._folder / "registry.json", bind)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        parent, entry = name.rpartition("._")[::2]
        is_own = parent == self.name and entry in self.modules
        is_current = is_own and getattr(sys.modules.get(parent), "_package", None) is self
        return ModuleSpec(name, self) if is_current else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from gradsmith.codegen.emit import render_entry

        entry = self._registry.entries[module.__name__.rpartition("._")[2]]
        text, place = render_entry(entry, self._registry), f"{module.__name__} (generated again)"
        linecache.cache[place] = len(text), None, text.splitlines(keepends=True), place
        exec(compile(text, place, "exec"), vars(module))


def add_methods(module: str, methods: Mapping[str, str], operators: Mapping[str, str]) -> None:
    owner: Any = sys.modules[module.rpartition(".")[0]]
    owner._package.add_methods("", methods, operators)
