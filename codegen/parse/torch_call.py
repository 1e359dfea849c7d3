"""The `torch` key: the PyTorch calls that stand for an op. They are checked, and never run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..diagnostics import Fault, Report
from ..model import Assignment, Formula
from . import limits
from .formula import ALLOWED, Script, Statement, children, parse_code
from .nodes import Node
from .words import text_of

GIVEN = (
    *("torch", "F", "beside", "abs", "bool", "enumerate", "float", "int", "len", "list", "max"),
    *("min", "range", "slice", "sorted", "sum", "tuple", "zip"),
)
"""What the text may name, beside the op's arguments and what it assigns."""


def parse_torch(node: Node) -> Script:
    script = Script(text_of(node, "a PyTorch call"), key="torch")
    statements = parse_code(script, script.text.value)
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name() as name], value=value):
                script.statements.append(Statement((script.word(name),), value))
            case ast.Expr(value=value) if statement is statements[-1]:
                script.statements.append(Statement((), value))
            case _:
                raise Fault(script.at(statement), "expected 'name = expression', or the result")
        _check(script, value, 1)
    if not statements or script.statements[-1].targets:
        raise Fault(node.position, "'torch' ends with the op's result, such as torch.exp(x)")
    return script


def _check(script: Script, node: ast.AST, depth: int) -> None:
    if isinstance(node, (ast.expr, ast.keyword)):
        if depth > limits.FORMULA_DEPTH:
            raise Fault(script.at(node), "this expression nests too deeply; give its parts names")
        if not isinstance(node, ALLOWED):
            raise Fault(
                script.at(node), "'torch' holds the expressions of a formula, and no others"
            )
        if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
            raise Fault(script.at(node), f"'.{node.attr}' is private; use PyTorch's public names")
    for child in children(node):
        _check(script, child, depth + 1)


def _names(statement: Statement, context: type) -> Iterator[ast.Name]:
    return (n for n in statement.nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context))


def link_torch(script: Script, arguments: list[str], report: Report) -> Formula:
    """As a formula whose last assignment has no targets, and is the result."""
    known, lines = [*arguments], []
    for statement in script.statements:
        own = [*known, *(name.id for name in _names(statement, ast.Store))]
        for name in _names(statement, ast.Load):
            if name.id not in (*own, *GIVEN):
                message = f"'{name.id}' is not an argument of this op"
                report.unknown(script.at(name), message, name.id, [*own, *GIVEN])
        targets = tuple(target.text for target in statement.targets)
        lines.append(
            Assignment(targets, statement.value, script.at(statement.value), frozenset(own))
        )
        known += targets
    return Formula(tuple(lines), {})
