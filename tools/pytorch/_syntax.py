"""A live function's syntax tree, and the outside names that it reads."""

from __future__ import annotations

import ast
import dis
import linecache
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def outside_names(fn: FunctionType) -> dict[str, Any]:
    """The globals and the closure's variables that `fn` reads, with their values."""
    steps = [step for code in _codes(fn.__code__) for step in dis.get_instructions(code)]
    read = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    names = {name: fn.__globals__[name] for name in read if name in fn.__globals__}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            names[name] = cell.cell_contents
    return names


def definition(fn: FunctionType) -> Definition | None:
    """The tree of `fn` without decorators and annotations, or None if its source is gone."""
    code = fn.__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename, fn.__globals__)))
    except SyntaxError:
        return None
    found = [n for n in ast.walk(tree) if isinstance(n, Definition) and _compiles_to(n, code)]
    if not found:
        return None
    node = found[-1]  # the innermost
    for child in ast.walk(node):
        if isinstance(child, ast.arg):
            child.annotation = None
        elif isinstance(child, ast.FunctionDef):
            child.returns = None
    if isinstance(node, ast.FunctionDef):
        node.decorator_list = []
        node.body = [ast.Global(s.names) if isinstance(s, ast.Nonlocal) else s for s in node.body]
    return node


def _compiles_to(node: Definition, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    # Lambdas may share a line, so look at where the instructions come from.
    start = (node.body.lineno, node.body.col_offset)
    spans = [(line, column) for line, _, column, end in code.co_positions() if end]
    end = (node.body.end_lineno, node.body.end_col_offset)
    here = (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno)
    return here and all(start <= span <= end for span in spans)


def rename(node: ast.AST, names: dict[str, str]) -> None:
    for child in ast.walk(node):
        if isinstance(child, ast.Name):
            child.id = names.get(child.id, child.id)
        elif isinstance(child, ast.arg):
            child.arg = names.get(child.arg, child.arg)
        elif isinstance(child, ast.Global):
            child.names = [names.get(name, name) for name in child.names]
