"""What makes a generated folder a package: ops loaded on first use, and Tensor methods.

The built-in package is made whenever gradsmith is imported, so this module loads no NumPy.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .base.callers import LIBRARY_PACKAGES
from .base.methods import Methods, add_method

if TYPE_CHECKING:
    from .core.op import Op

FORMAT = 2
"""The version of what generated code expects of the runtime: see the module `v2`."""

_BUILT_IN = "gradsmith.generated"
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")  # Python reflects these by itself
_UNARY = ("neg", "abs", "invert")
_NAMES_SHOWN = 6


def built_in() -> Package:
    return sys.modules[_BUILT_IN]._package


def package_of(module: str) -> Package:
    return sys.modules[module.rpartition(".")[0]]._package


class Package:
    """Names come as words in a text. `ops` are the public functions, and `entries` the modules.

    Only the built-in package has `homes`: the functions that each module of the op library defines.
    """

    def __init__(
        self, name: str, format: int, ops: str, entries: str, homes: Mapping[str, str] | None = None
    ) -> None:
        if format != FORMAT:
            raise ImportError(f"{name} was made by another version of gradsmith; generate it again")
        self.name, self.ops, self._homes = name, ops.split(), homes or {}
        # The entry that defines each function. One that is no entry's own is an in-place form.
        self.modules = {op: op[:-1] for op in self.ops} | {e: e for e in entries.split()}
        self.records: dict[str, Op] = {}  # those that have been loaded
        LIBRARY_PACKAGES.add(name)

    def load(self, name: str) -> Any:
        if name not in self.modules:
            raise AttributeError(f"{self.name} has no op {name!r}")
        function = getattr(import_module(f"{self.name}._{self.modules[name]}"), name)
        setattr(sys.modules[self.name], name, function)
        return function

    def serve(
        self, module: str, renamed: Mapping[str, str]
    ) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
        """`__getattr__` and `__dir__` for a namespace. What it lists and lacks is an op."""
        names = vars(sys.modules[module])

        def load(name: str) -> Any:
            if name not in names["__all__"]:
                raise AttributeError(f"module {module!r} has no attribute {name!r}")
            return names.setdefault(name, self.load(renamed.get(name, name)))

        return load, names["__all__"].copy

    def op(self, name: str) -> Op:
        """The record of the entry with that name."""
        if self.modules.get(name) != name:
            raise ValueError(f"{self.name} has no op {name!r}")
        self.load(name)
        return self.records[name]

    def function(self, name: str) -> Callable[..., Any]:
        """A user's function, as `module.name`, or a built-in one by its name alone."""
        module, _, attribute = name.rpartition(".")
        return getattr(import_module(module or built_in()._home_of(name)), attribute)

    def _home_of(self, name: str) -> str:
        for module, names in self._homes.items():
            if name in names.split():
                return module
        raise ImportError(f"gradsmith has no built-in function {name!r}; generate the ops again")

    def listing(self, name: str) -> dict[str, Any]:
        return self._listings[name]

    @cached_property
    def _listings(self) -> dict[str, dict[str, Any]]:
        import json
        from importlib.resources import files

        registry = json.loads(files(self.name).joinpath("registry.json").read_bytes())
        return {listing["name"]: listing for listing in registry["entries"]}

    def add_methods(
        self, ops: str, aliases: Mapping[str, str], operators: Mapping[str, str], python: str = ""
    ) -> None:
        """Give Tensor these ops and Python functions. A name that it has already stays as it is."""
        methods = {op: op for op in f"{ops} {python}".split()} | dict(aliases)
        loaders = dict(self._loaders(methods, operators, set(python.split())))
        if self.name != _BUILT_IN:
            from .core.tensor import Tensor

            taken = [name for name in loaders if name in vars(Tensor) or name in vars(Methods)]
            self._warn([name for name in taken if name in methods or name[2:-2] in operators])
            loaders = {name: load for name, load in loaders.items() if name not in taken}
        for name, load in loaders.items():
            add_method(name, load)

    def _loaders(
        self, methods: Mapping[str, str], operators: Mapping[str, str], python: set[str]
    ) -> Iterator[tuple[str, Callable[[], Any]]]:
        for name, op in methods.items():
            yield name, partial(self._python if op in python else self.load, op)
        for name, op in operators.items():
            forms = ("",) if name in _COMPARISONS + _UNARY else ("", "r", "i")
            for form in forms:
                yield f"__{form}{name}__", partial(self._operator, name, form, op)

    def _python(self, name: str) -> Any:
        return getattr(import_module(f"{self.name}.python"), name)

    def _operator(self, name: str, form: str, op: str) -> Any:
        record: Any = self.op(op)
        return record.operator_method(name, form, self.load(op))

    def _warn(self, taken: list[str]) -> None:
        if taken:
            shown = ", ".join(taken[:_NAMES_SHOWN])
            more = f" and {len(taken) - _NAMES_SHOWN} more" if len(taken) > _NAMES_SHOWN else ""
            warnings.warn(
                f"Tensor has {shown}{more} already, which {self.name} leaves as they are; "
                f"call its ops as {self.name}.NAME(x), or give them another name with `method`",
                stacklevel=3,
            )
