"""A formula as Python, over `ops`."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping
from typing import Any

from ..model import Argument, Assignment, Callee, Formula, Kind, Registry
from .scope import Scope, theirs
from .text import commas, literal


def needed_for(formula: Formula, results: Collection[str]) -> dict[Assignment, frozenset[str]]:
    """The assignments that some result depends on, in order, each with those results."""
    needs = {name: frozenset([name]) for name in results}
    found = {}
    for assignment in reversed(formula.assignments):
        users = frozenset[str]().union(*(needs.get(name, ()) for name in assignment.targets))
        if users:
            found[assignment] = users
            needs |= {name: needs.get(name, frozenset()) | users for name in assignment.reads}
    return dict(reversed(found.items()))


def _code(text: str) -> ast.expr:
    """Finished text, which `ast.unparse` gives back as it is."""
    return ast.Name(text, ast.Load())


class Writer:
    """Writes the statements of formulas. `int_lists` names the attributes that are tuples.

    Where `ops` may be bare kernels (`on_arrays`), a call spells out all its arguments.
    """

    def __init__(
        self, registry: Registry, scope: Scope, int_lists: Collection[str], on_arrays: bool = False
    ) -> None:
        self.registry, self.scope = registry, scope
        self.int_lists, self.on_arrays = int_lists, on_arrays

    def statement(self, assignment: Assignment, callees: Mapping[str, Callee]) -> str:
        value = ast.unparse(self._rewrite(assignment.value, callees))
        if not assignment.targets:
            return f"return {value}"
        return f"{commas(map(theirs, assignment.targets))} = {value}"

    def _rewrite(self, node: Any, callees: Mapping[str, Callee]) -> Any:
        """A copy of the tree with names marked and calls bound."""
        if isinstance(node, list):
            return [self._rewrite(item, callees) for item in node]
        if not isinstance(node, ast.AST) or not node._fields:
            return node
        if isinstance(node, ast.Name):
            return _code(theirs(node.id))
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return _code(literal(node.value))
        if isinstance(node, ast.Call):
            return self._call(node, callees)
        fields = {name: self._rewrite(value, callees) for name, value in ast.iter_fields(node)}
        # Shapes and list attributes are tuples, so a list written beside one must be too.
        if isinstance(node, ast.Compare):
            fields["left"] = _as_tuple(fields["left"])
            fields["comparators"] = list(map(_as_tuple, fields["comparators"]))
        if isinstance(node, ast.BinOp) and self._is_tuple(node):
            fields["left"], fields["right"] = _as_tuple(fields["left"]), _as_tuple(fields["right"])
        return type(node)(**fields)

    def _is_tuple(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            return isinstance(node.op, ast.Add) and any(
                map(self._is_tuple, (node.left, node.right))
            )
        if isinstance(node, ast.Subscript):
            return isinstance(node.slice, ast.Slice) and self._is_tuple(node.value)
        if isinstance(node, ast.Attribute):
            return node.attr == "shape"
        return isinstance(node, ast.Name) and node.id in self.int_lists

    def _call(self, node: ast.Call, callees: Mapping[str, Callee]) -> ast.expr:
        assert isinstance(node.func, ast.Name)
        args, keywords = self._rewrite(node.args, callees), self._rewrite(node.keywords, callees)
        callee = callees.get(node.func.id)
        if callee is None:
            return ast.Call(_code(node.func.id), args, keywords)
        if callee.function is not None:
            return ast.Call(_code(self.scope.function(callee.function)), args, keywords)
        function = f"{namespace(self.registry, callee.name, callee.is_builtin)}.{callee.name}"
        if not self.on_arrays:
            return ast.Call(_code(function), args, keywords)
        entry = self.registry.target(callee)
        written = dict(zip((arg.name for arg in entry.args), node.args, strict=False))
        written |= {keyword.arg or "": keyword.value for keyword in node.keywords}
        values = [self._argument(arg, written.get(arg.name), callees) for arg in entry.args]
        return _code(f"{function}({commas(values)})")

    def _argument(self, arg: Argument, node: ast.expr | None, callees: Mapping[str, Callee]) -> str:
        """An argument in the canonical form that a kernel expects."""
        if node is None:
            return canonical(arg.kind, arg.default.value if arg.default else None)
        if arg.kind in (Kind.INTS, Kind.DTYPE):
            try:
                return canonical(arg.kind, ast.literal_eval(node))
            except (ValueError, TypeError):
                pass
        text = ast.unparse(self._rewrite(node, callees))
        return f"rt.as_ints({text})" if arg.kind is Kind.INTS and not self._is_tuple(node) else text


def namespace(registry: Registry, name: str, is_builtin: bool) -> str:
    """`ops` has the package's own ops, and the built-in ones that they do not hide."""
    return "ops._built_in" if is_builtin and name in registry.entries else "ops"


def canonical(kind: Kind, value: Any) -> str:
    if kind is Kind.INTS and not isinstance(value, (tuple, list)):
        value = () if value is None else (value,)
    return f"rt.as_dtype({literal(value)})" if kind is Kind.DTYPE and value else literal(value)


def _as_tuple(node: ast.expr) -> ast.expr:
    return ast.Tuple(node.elts, ast.Load()) if isinstance(node, ast.List) else node
