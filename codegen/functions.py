"""Python functions as plain data, and what the generator needs to know of the runtime.

Importing the runtime, and NumPy with it, takes as long as parsing a registry. As data, its facts
can be gathered in another process meanwhile.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from inspect import Parameter
from types import ModuleType
from typing import Any, NamedTuple

from .parallel import Job


class Purpose(Enum):
    """A kind of function, by what messages call it."""

    KERNEL = "kernel"
    INFER_META = "infer_meta function"
    RULE = "sharding rule"
    COMPOSITE = "tensor function"
    HELPER = "helper"
    REFERENCE = "reference function"

    @property
    def noun(self) -> str:
        return self.value


# Some of Paddle's names go on after the suffix, as `concat_infer_spmd_dynamic` does.
_SUFFIXES = {
    "_infer_meta": Purpose.INFER_META,
    "_infer_spmd|_spmd$": Purpose.RULE,
    "_rule$": Purpose.RULE,
    "_impl$": Purpose.COMPOSITE,
    "_reference$": Purpose.REFERENCE,
}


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
    functions: dict[Purpose, list[tuple[str, str, Signature]]]  # with their modules and names


def _purpose_of(name: str, function: object) -> Purpose:
    named = (purpose for suffix, purpose in _SUFFIXES.items() if re.search(suffix, name))
    return next(named, Purpose[getattr(function, "purpose", "KERNEL")])


def _defined_in(module: ModuleType) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Its public functions and ufuncs, less those that it imports for its own use."""
    for name, value in vars(module).items():
        if inspect.isfunction(value):
            is_own = value.__module__ == module.__name__ or value.__name__ != name
        else:
            is_own = hasattr(value, "nin") or name.endswith("_reference")  # such as `np.tril`
        if is_own and name[0] != "_":
            yield name, value


def _survey() -> RuntimeFacts:
    import gradsmith.oplib as oplib
    from gradsmith.runtime.package import FORMAT

    facts = RuntimeFacts(FORMAT, {purpose: [] for purpose in Purpose})
    for family in pkgutil.iter_modules(oplib.__path__):
        if family.name[0] != "_":
            module = importlib.import_module(f"{oplib.__name__}.{family.name}")
            for name, function in _defined_in(module):
                found = module.__name__, name, signature_of(function)
                facts.functions[_purpose_of(name, function)].append(found)
    return facts


RUNTIME = Job(_survey)
