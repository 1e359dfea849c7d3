"""Finds the Python functions that a registry names, and checks that they fit their calls."""

from __future__ import annotations

import importlib
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from types import ModuleType
from typing import Any, NamedTuple

from .diagnostics import Report, Severity
from .functions import RUNTIME, Purpose, Signature, signature_of
from .model import Function, Position
from .names import counted, loose, misplaced
from .parse.nodes import Word

_FILLED_IN = frozenset({"shard", "draw"})
_LIBRARIES = frozenset(
    {"gradsmith", "numpy", "scipy", "ml_dtypes", "torch", *sys.stdlib_module_names}
)
_LISTED_MISSING = 10
_TENSOR_ANNOTATION = re.compile(r"(\w+\.)*(Array|ndarray|NDArray|Meta)(\[.*\])?( \| None)?")
_ATTRIBUTE_ANNOTATION = re.compile(r"bool|int|float|str|tuple\[int, \.\.\.\]")


class Found:
    """A Python callable, or just its signature, and where to import it from."""

    def __init__(
        self, module: str, attribute: str, value: Callable[..., Any] | Signature, is_builtin: bool
    ) -> None:
        self.module, self.attribute, self.is_builtin = module, attribute, is_builtin
        self._value = value

    @cached_property
    def signature(self) -> Signature:
        return self._value if isinstance(self._value, Signature) else signature_of(self._value)

    def function(self, name: Word) -> Function:
        keywords = self.signature.keywords
        return Function(name.text, name.position, self.module, self.attribute, keywords)

    def __str__(self) -> str:
        return f"{self.module}.{self.attribute}{self.signature.text}"


class Call(NamedTuple):
    """The arguments that an entry passes to a function."""

    names: Sequence[str]
    tensors: Sequence[bool]
    same_order: bool = False  # whether a name that the function has too must be in its place


@dataclass(slots=True)
class _Shelf:
    """Functions by name, as written and loosely."""

    exact: dict[str, Found] = field(default_factory=dict)
    similar: dict[str, list[Found]] = field(default_factory=dict)

    def add(self, found: Found) -> None:
        if self.exact.setdefault(found.attribute, found) is found and found.attribute[0] != "_":
            similar = self.similar.setdefault(loose(found.attribute), [])
            similar.append(found)
            similar.sort(key=lambda each: not each.attribute.islower())

    def matches(self, name: str) -> list[Found]:
        exact = [self.exact[name]] if name in self.exact else []
        return exact + self.similar.get(loose(name), [])


@cache
def _builtins(purpose: Purpose) -> _Shelf:
    shelf = _Shelf()
    for module, name, signature in RUNTIME.result().functions[purpose]:
        shelf.add(Found(module, name, signature, True))
    return shelf


class Binder:
    """Looks in the `--bind` modules, then among the built-ins."""

    def __init__(self, modules: Iterable[str], report: Report, option: str = "--bind") -> None:
        self.report = report
        self.is_complete = True  # after a failed import, any name might have been in that module
        self._own = _Shelf()
        # What a module imports from a library for its own use must not hide a built-in.
        self._imported: dict[str, Found] = {}
        self._missing: dict[tuple[Purpose, str], tuple[Position, str]] = {}
        self._has_modules = False
        for name in modules:
            self._has_modules = True
            if (module := _import(name, report, option)) is None:
                self.is_complete = False
            else:
                self._shelve(name, module)

    def _shelve(self, name: str, module: ModuleType) -> None:
        exported = getattr(module, "__all__", ())
        for attribute, value in vars(module).items():
            if not callable(value) or isinstance(value, type) or not attribute.isascii():
                continue
            found = Found(name, attribute, value, False)
            origin = getattr(value, "__module__", None) or type(value).__module__
            is_foreign = origin != name and origin.partition(".")[0] in _LIBRARIES
            is_alias = getattr(value, "__name__", attribute) != attribute
            if is_foreign and not is_alias and attribute not in exported:
                self._imported.setdefault(attribute, found)
            else:
                self._own.add(found)

    def find(self, purpose: Purpose, name: str, besides: Found | None = None) -> Found | None:
        """`besides` is the entry's kernel, which cannot serve it in a second way."""
        for found in self._own.matches(name):
            if found is not besides:
                return found
        last = self._imported.get(name)
        return next(iter(_builtins(purpose).matches(name)), None if last is besides else last)

    def signatures(self) -> object:
        """All that the output can depend on in the `--bind` modules."""
        shelves = self._own.exact, self._imported
        return [[(name, f.module, f.signature) for name, f in each.items()] for each in shelves]

    def own(self, name: str) -> Found | None:
        """The function of that name in the modules, where no built-in can stand in."""
        return next(iter(self._own.matches(name)), None)

    def names(self, purpose: Purpose) -> list[str]:
        return [*self._own.exact, *_builtins(purpose).exact]

    def bind(
        self, purpose: Purpose, name: Word, found: Found | None, call: Call | None
    ) -> Function:
        """`found` as a Function, or a missing one when it is absent or does not fit `call`."""
        if found is None:
            return self.missing(purpose, name)
        if call is not None and (reason := _misfit(purpose, found, call)):
            return self.refuse(purpose, name, found, reason)
        return found.function(name)

    def missing(self, purpose: Purpose, name: Word) -> Function:
        message = f"no {purpose.noun} named '{name.text}'"
        if self.report.lenient:
            self._missing.setdefault((purpose, name.text), (name.position, message))
        elif self.is_complete:
            valid = self.names(purpose)
            if name.text[0].isupper():  # suggest a name in the style that the user writes
                valid = [known.title().replace("_", "") for known in valid]
            valid = [known for known in valid if known != name.text]
            way_out = "define it in a module, and name that module with --bind"
            if not self._has_modules:  # the likeliest cause, so a near name must not hide it
                message += " is built in, and no --bind module was given"
                way_out = ""
            elif self._own.matches(name.text):
                valid, way_out = [], "the function of that name is this entry's kernel"
            self.report.unknown(name.position, message, name.text, valid, otherwise=way_out)
        return Function(name.text, name.position)

    def refuse(self, purpose: Purpose, name: Word, found: Found, reason: str) -> Function:
        message = f"{purpose.noun} {found} {reason}"
        if self.report.lenient and found.is_builtin:
            self._missing.setdefault((purpose, name.text), (name.position, message))
        elif self.is_complete or not found.is_builtin:
            self.report.tolerate(name.position, message)
        return Function(name.text, name.position)

    def report_missing(self) -> None:
        """A few missing functions get a warning each, and many get one note."""
        if not self.is_complete:
            return
        if len(self._missing) <= _LISTED_MISSING:
            for at, message in self._missing.values():
                self.report.warning(at, message)
            return
        purposes = [purpose for purpose, _ in self._missing]
        counts = ", ".join(counted(purposes.count(p), p.noun) for p in Purpose if p in purposes)
        message = f"{counts} are missing, starting here; without --allow-missing each is listed"
        self.report.add(Severity.NOTE, min(at for at, _ in self._missing.values()), message)


def _misfit(purpose: Purpose, found: Found, call: Call) -> str | None:
    passed, signature = f"({', '.join(call.names)})", found.signature
    filled = signature.keywords & _FILLED_IN if purpose is Purpose.KERNEL else ()
    if not signature.takes(len(call.names), filled):
        return f"cannot be called with {passed}"
    names = signature.positional
    index = misplaced(call.names, names)
    if index is not None and call.same_order:
        return f"would get '{call.names[index]}' as '{names[index]}', being called with {passed}"
    pairs = zip(call.names, call.tensors, names, signature.annotations, strict=False)
    for name, is_tensor, parameter, text in pairs:
        if (_ATTRIBUTE_ANNOTATION if is_tensor else _TENSOR_ANNOTATION).fullmatch(text):
            what = "tensor" if is_tensor else "attribute"
            return f"takes '{parameter}: {text}' where it would get the {what} '{name}'"
    return None


def _import(name: str, report: Report, option: str) -> ModuleType | None:
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        stem = os.path.basename(name).removesuffix(".py")
        report.error(None, f"{option} takes an import name such as {stem!r}, not {name!r}")
        return None
    folder = os.getcwd()
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            report.error(None, f"{option}: no module '{name}' in the current folder or installed")
        else:
            reason = error.msg if isinstance(error, SyntaxError) else error
            message = f"importing '{name}' failed: {type(error).__name__}: {reason}"
            report.error(_place_of(error, folder, report.sources), message)
        return None
    finally:
        sys.path.remove(folder)


def _place_of(error: BaseException, folder: str, sources: dict[str, list[str]]) -> Position | None:
    """The last line of the user's own code that the error passed through."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    places = [(f.filename, f.lineno, (f.colno or 0) + 1) for f in frames if f.filename != __file__]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno, error.offset or 1))
    places = [place for place in places if os.path.isfile(place[0])]
    local = [place for place in places if os.path.dirname(place[0]) == folder]
    if not places:
        return None
    file, line, column = (local or places)[-1]
    path = os.path.relpath(file, folder) if local else file
    sources[path] = [text.rstrip("\n") for text in linecache.getlines(file)]
    return Position(path, line or 1, column)
