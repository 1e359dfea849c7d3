"""Render the files of a package of torch ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace as Values

from ..emit import HEADER
from ..emit.scope import theirs
from ..emit.signature import default_dtype
from ..emit.text import Block
from ..model import Entry
from ..rendering import render
from . import signature
from .formula import TorchScope, formula_lines, plain_function, torch_lines
from .module import ModuleWriter, function_names
from .target import Target


def _module(entry: Entry, target: Target) -> str:
    scope = TorchScope()
    values = ModuleWriter(entry, target, scope).values()
    return HEADER + scope.close(render("pytorch/op.py.jinja", bound=scope.bound, **values))


def _called(target: Target, entries: Iterable[Entry], found: dict[str, Entry]) -> dict[str, Entry]:
    """`found`, with the built-in ops that the entries' code calls, directly or not."""
    for entry in (entry for entry in entries if not entry.torch):
        callees = entry.formula.callees.values() if entry.formula else ()
        reached = [target.registry.target(callee) for callee in callees if callee.is_builtin]
        if entry.gradient and entry.gradient.is_builtin and entry.name not in found:
            _called(target, [entry.gradient.entry], found)
            reached.append(entry.gradient.entry)
        new = {e.name: e for e in reached if e.name not in found and not target.lacking(e)}
        found |= new
        _called(target, new.values(), found)
    return found


def _built_in(entries: list[Entry], target: Target) -> str:
    scope = TorchScope()

    def function(entry: Entry) -> Values:
        if entry.torch:
            lines = torch_lines(entry.torch)
        else:
            assert entry.formula is not None
            lines = formula_lines(target, scope, entry, entry.formula)
        promotes = signature.dtype_conversions(entry)
        converts = signature.conversions(entry._replace(promote=()))  # `promoted` takes numbers too
        return Values(
            name=theirs(entry.name),
            by_rule=target.runs_by_rule(entry),
            parameters=signature.public_parameters(entry, entry.args),
            returns=signature.returns([out for out in entry.outputs if not out.intermediate]),
            body=[Block("", promotes + converts), *default_dtype(entry), Block("", lines)],
        )

    functions = list(map(function, entries))
    body = render("pytorch/built_in.py.jinja", functions=functions, bound=scope.bound)
    return HEADER + scope.close(body)


def _index(target: Target) -> str:
    exported = {entry.name: function_names(entry) for entry in target.ops}
    public = [
        name for entry in target.ops if not entry.is_backward for name in exported[entry.name]
    ]
    values = {"namespace": target.namespace, "exported": exported, "public": public}
    return HEADER + render("pytorch/package.py.jinja", **values)


def package_files(target: Target) -> dict[str, Callable[[], str]]:
    """For each file's name, a function that gives its text, not yet formatted."""
    files: dict[str, Callable[[], str]] = {
        f"_{entry.name}.py": partial(_module, entry, target) for entry in target.ops
    }
    called = _called(target, target.registry.entries.values(), {})
    if entries := [called[name] for name in sorted(called) if not plain_function(called[name])]:
        files["_built_in.py"] = partial(_built_in, entries, target)
    return files | {"__init__.py": partial(_index, target)}
