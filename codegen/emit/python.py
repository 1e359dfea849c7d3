"""The modules that the `python` keys become: one for each namespace."""

from __future__ import annotations

import ast
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from types import SimpleNamespace as Values
from typing import NamedTuple

from ..model import Argument, Constant, Entry, Parameter, PythonAlias, PythonFunction, Registry
from ..names import python_module
from ..rendering import render
from . import signature
from .formula import Writer
from .forward import function_names
from .scope import Scope, theirs
from .text import commas, docstring, literal

_RUNTIME_TYPES = re.compile(r"\b(Operand|Scalar|Ints|DTypeLike)\b")
_TAKES_NONE = re.compile(r"\b(None|Operand|Ints|DTypeLike)$")


class Member(NamedTuple):
    entry: Entry
    function: PythonFunction | PythonAlias


def namespaces(registry: Registry) -> dict[str, dict[str, Member]]:
    """What each has, by name. If there is any, there is the top level, and it has every op."""
    ops = [entry for entry in registry.entries.values() if not entry.is_backward]
    found: dict[str, dict[str, Member]] = defaultdict(dict)
    if any(entry.python for entry in ops):
        found[""] = {
            name: Member(entry, PythonAlias(name, ("",), name))
            for entry in ops
            for name in function_names(entry)
        }
    for entry in ops:
        for function in entry.python:
            for namespace in function.namespaces:
                found[namespace][function.name] = Member(entry, function)
    return {namespace: dict(sorted(members.items())) for namespace, members in found.items()}


def python_methods(entry: Entry) -> list[str]:
    """The functions at the top level whose first parameter is one tensor."""

    def is_method(function: PythonFunction | PythonAlias) -> bool:
        if isinstance(function, PythonAlias):
            return bool(entry.args) and signature.is_single(entry.args[0])
        first = next(iter(function.parameters), None)
        if first is None or first.is_variadic or first.is_keyword_only:
            return False
        if isinstance(first.type, Argument):
            return signature.is_single(first.type)
        return first.type == "Tensor"

    return [f.name for f in entry.python if "" in f.namespaces and is_method(f)]


def render_namespace(namespace: str, members: dict[str, Member], registry: Registry) -> str:
    scope = Scope("PACKAGE.function")
    writer = Writer(registry, scope, ())
    functions, aliases, shared = [], {}, defaultdict(list)
    for name, (entry, function) in members.items():
        if isinstance(function, PythonAlias):
            aliases[name] = function.target
        elif function.namespaces[0] == namespace:
            functions.append(_function(entry, function, writer))
        else:  # the namespaces are sorted, so these imports form no circle
            shared[python_module(function.namespaces[0])].append(theirs(name))
    renamed = {name: op for name, op in aliases.items() if name != op}
    stubs = (
        f"{theirs(op)}\xa0as\xa0" * (name != op) + theirs(name) for name, op in aliases.items()
    )
    body = render(
        "python.py.jinja",
        shared=shared,
        names=_lines(map(literal, members)),
        stubs=_lines(stubs),
        renamed=literal(renamed),
        bound=({"ops": "rt.Ops(PACKAGE)"} if functions else {}) | scope.bound,
        functions=functions,
    )
    title = f"of `{namespace}`" if namespace else "at the top level"
    return f'"""The Python functions {title}."""\n\n' + scope.close(body)


def _lines(items: Iterable[str]) -> list[str]:
    text = " ".join(f"{item}," for item in items).replace("'", '"')
    return [line.replace("\xa0", " ") for line in textwrap.wrap(text, 92, break_long_words=False)]


def _function(entry: Entry, function: PythonFunction, writer: Writer) -> Values:
    positional = [p for p in function.parameters if not p.is_keyword_only]
    keywords = [_parameter(entry, p) for p in function.parameters if p.is_keyword_only]
    if signature.takes_ignored_name(entry) and all(p.name != "name" for p in function.parameters):
        keywords.append(signature.IGNORED_NAME)
    star = ["*"] if keywords and not any(p.is_variadic for p in positional) else []
    returns, body = function.returns, function.body
    return Values(
        name=theirs(function.name),
        parameters=commas([*(_parameter(entry, p) for p in positional), *star, *keywords]),
        returns=_type(returns) if isinstance(returns, str) else signature.returns(returns),
        doc=docstring(function.description or f"A form of the op `{entry.name}`."),
        lines=[writer.statement(line, body.callees) for line in body.assignments],
        has_steps=_has_steps(function, writer.registry),
    )


def _has_steps(function: PythonFunction, registry: Registry) -> bool:
    """Whether it does arithmetic on an op's result, which must not be rounded before that."""
    body = function.body
    entries = {**registry.builtins, **registry.entries}
    ops = {name for name in body.callees if name in entries and not entries[name].view}
    return any(
        isinstance(side, ast.Call) and isinstance(side.func, ast.Name) and side.func.id in ops
        for line in body.assignments
        for node in ast.walk(line.value)
        if isinstance(node, ast.BinOp)
        for side in (node.left, node.right)
    )


def _parameter(entry: Entry, parameter: Parameter) -> str:
    kind, default = parameter.type, parameter.default
    annotation = _type(kind) if isinstance(kind, str) else signature.annotation(entry, kind)
    if default == Constant(None) and not _TAKES_NONE.search(annotation):
        annotation += " | None" * (annotation != "Any")
    text = f"{'*' * parameter.is_variadic}{theirs(parameter.name)}: {annotation}"
    return f"{text} = {literal(default.value)}" if default else text


def _type(written: str) -> str:
    return _RUNTIME_TYPES.sub(r"rt.\1", written)
