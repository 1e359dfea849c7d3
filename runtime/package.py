"""What makes a generated folder a package: ops loaded on first use, and Tensor methods."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from .autograd.writes import augment
from .comm.events import LIBRARY_PACKAGES
from .op import Op
from .tensor import Tensor

FORMAT = 1
"""The version of what generated code expects of the runtime."""

_OPERANDS = (Tensor, int, float, complex, np.ndarray, np.number, np.bool_, list, tuple)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")  # Python reflects these by itself
_UNARY = ("neg", "abs", "invert")


class Package:
    """`modules` maps the name of each function to the entry whose module defines it."""

    def __init__(self, name: str, format: int, modules: Mapping[str, str]) -> None:
        if format != FORMAT:
            raise ImportError(f"{name} was made by another version of gradsmith; generate it again")
        self.name, self.modules = name, modules
        LIBRARY_PACKAGES.add(name)

    def load(self, name: str) -> Any:
        if name not in self.modules:
            raise AttributeError(f"{self.name} has no op {name!r}")
        function = getattr(import_module(f"{self.name}._{self.modules[name]}"), name)
        setattr(sys.modules[self.name], name, function)
        return function

    def op(self, name: str) -> Op:
        """The record of the entry with that name."""
        if self.modules.get(name) != name:
            raise ValueError(f"{self.name} has no op {name!r}")
        module = vars(import_module(f"{self.name}._{name}"))
        return next(value for value in module.values() if isinstance(value, Op))

    def listing(self, name: str) -> dict[str, Any]:
        return self._listings[name]

    @cached_property
    def _listings(self) -> dict[str, dict[str, Any]]:
        import json
        from importlib.resources import files

        registry = json.loads(files(self.name).joinpath("registry.json").read_bytes())
        return {listing["name"]: listing for listing in registry["entries"]}


def package_of(module: str) -> Any:
    """The generated package that a module belongs to, whatever its folder is called."""
    return sys.modules[module.rpartition(".")[0]]


class _OnFirstUse:
    """Loads an op when its method is first looked up, and then steps aside."""

    def __init__(self, name: str, package: Any, op: str, adapt: Callable[[Any], Any]) -> None:
        self.name, self.package, self.op, self.adapt = name, package, op, adapt

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Any:
        method = self.adapt(getattr(self.package, self.op))
        setattr(Tensor, self.name, method)
        return method.__get__(tensor, owner)


def _as_it_is(function: Any) -> Any:
    return function


def _equality(function: Any) -> Any:
    # `tensor == None` and `tensor in ["a"]` are False, not errors.
    return lambda x, y: function(x, y) if isinstance(y, _OPERANDS) else NotImplemented


def _reflected(function: Any) -> Any:
    return lambda y, x: function(x, y)


def _augmented(function: Any) -> Any:
    return lambda x, y: augment(x, function(x, y))


def add_methods(module: str, methods: Mapping[str, str], operators: Mapping[str, str]) -> None:
    """Give Tensor the ops of a package. A name that it has already stays as it is."""
    wanted = [(name, op, _as_it_is) for name, op in methods.items()]
    for name, op in operators.items():
        wanted.append((f"__{name}__", op, _equality if name in ("eq", "ne") else _as_it_is))
        if name not in _COMPARISONS + _UNARY:
            wanted += [(f"__r{name}__", op, _reflected), (f"__i{name}__", op, _augmented)]
    package = package_of(module)
    for name, op, adapt in wanted:
        if name not in vars(Tensor):
            setattr(Tensor, name, _OnFirstUse(name, package, op, adapt))
