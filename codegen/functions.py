"""Python functions as plain data, and what the generator needs to know of the runtime.

Importing the runtime, and NumPy with it, takes as long as parsing a registry. As data, its facts
can be gathered in another process meanwhile.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import pkgutil
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from inspect import Parameter
from typing import Any, NamedTuple

from .parallel import Job


class Purpose(Enum):
    """A kind of function: what messages call it, and where its built-ins are."""

    KERNEL = "kernel", "kernels"
    INFER_META = "infer_meta function", "infer_meta"
    RULE = "sharding rule", "rules"
    COMPOSITE = "tensor function", "composites"
    HELPER = "helper", "helpers"
    REFERENCE = "reference function", "references"

    def __init__(self, noun: str, home: str) -> None:
        self.noun, self.home = noun, f"gradsmith.runtime.{home}"


class Signature(NamedTuple):
    """The parameters of a function. The defaults describe one that cannot be inspected."""

    text: str = "()"
    positional: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()  # of the positional ones
    keywords: frozenset[str] = frozenset()  # the keyword-only ones
    named: frozenset[str] = frozenset()  # all that a keyword can reach
    required: frozenset[str] = frozenset()
    takes_more_positional: bool = True
    takes_more_keywords: bool = True

    def takes(self, count: int, keywords: Collection[str] = ()) -> bool:
        if count > len(self.positional) and not self.takes_more_positional:
            return False
        filled, named = self.positional[:count], self.named.intersection(keywords)
        if len(named) < len(set(keywords)) and not self.takes_more_keywords:
            return False
        return named.isdisjoint(filled) and self.required <= named.union(filled)


def signature_of(function: Callable[..., Any]) -> Signature:
    if isinstance(inputs := getattr(function, "nin", None), int):  # a NumPy ufunc
        parameters = [Parameter(f"x{n + 1}", Parameter.POSITIONAL_ONLY) for n in range(inputs)]
    else:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            return Signature()

    def of_kind(*kinds: object) -> list[Parameter]:
        return [p for p in parameters if p.kind in kinds]

    positional = of_kind(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    keywords = of_kind(Parameter.KEYWORD_ONLY)
    return Signature(
        str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters])),
        tuple(p.name for p in positional),
        tuple(_annotation(p.annotation) for p in positional),
        frozenset(p.name for p in keywords),
        frozenset(p.name for p in of_kind(Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)),
        frozenset(p.name for p in positional + keywords if p.default is p.empty),
        bool(of_kind(Parameter.VAR_POSITIONAL)),
        bool(of_kind(Parameter.VAR_KEYWORD)),
    )


def _annotation(annotation: object) -> str:
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


class RuntimeFacts(NamedTuple):
    format: int
    support: list[str]  # the names that generated code may import
    functions: dict[Purpose, list[tuple[str, str, Signature]]]  # with their modules and names


def _functions(purpose: Purpose) -> Iterator[tuple[str, str, Signature]]:
    if importlib.util.find_spec(purpose.home) is None:
        return
    home = importlib.import_module(purpose.home)
    modules = [home]
    if hasattr(home, "__path__"):
        names = sorted(info.name for info in pkgutil.iter_modules(home.__path__))
        modules = [importlib.import_module(f"{purpose.home}.{n}") for n in names if n[0] != "_"]
    for module in modules:
        for name in getattr(module, "__all__", ()):
            if callable(value := getattr(module, name)):
                yield module.__name__, name, signature_of(value)


def _survey() -> RuntimeFacts:
    from gradsmith.runtime import package, support

    functions = {purpose: list(_functions(purpose)) for purpose in Purpose}
    return RuntimeFacts(package.FORMAT, support.__all__, functions)


RUNTIME = Job(_survey)
