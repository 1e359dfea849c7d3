"""The `python` key: functions whose bodies are formulas that end in `return`."""

from __future__ import annotations

import ast
import re
from types import EllipsisType
from typing import NamedTuple

from ..diagnostics import Fault, Report
from ..model import Constant
from ..names import nearest
from . import limits
from .formula import Script, Statement, check_expression, is_none, parse_code, read_assignment
from .nodes import Node, Table, Text, Word
from .signature import Reported
from .words import fields, pieces, text_of, trim, word

_GENERIC = ("Sequence", "list", "tuple")
_TYPES = (
    *("Tensor", "Operand", "Scalar", "Ints", "DTypeLike", "Any"),
    *("bool", "int", "float", "complex", "str", *_GENERIC),
)
_NAMESPACE = re.compile(r"[a-z][a-z0-9]*(\.[a-z][a-z0-9]*)*")  # it becomes part of a file's name
_EXAMPLE = "a name, a signature such as name(x, axis=-1), or 'def name(x):' with a body"
_BODY = "a body is assignments, then one 'return value'; choose with 'a if c else b'"


class Declared(NamedTuple):
    """A parameter as it was written."""

    name: Word
    annotation: str = ""
    default: Constant | None = None
    is_variadic: bool = False
    is_keyword_only: bool = False


class Definition(NamedTuple):
    """The last statement of `script` is the result. Without any, the op is called by name."""

    name: Word
    parameters: tuple[Declared, ...]
    script: Script
    returns: str = ""
    description: str = ""
    namespaces: tuple[str, ...] = ()
    is_alias: bool = False  # only a name was written


def parse_python(node: Node, report: Report) -> tuple[Definition, ...]:
    if not isinstance(node, Table):
        return tuple(_definitions(node, ("",), report))
    groups = fields(node, report).values()
    return tuple(d for key, value in groups for d in _definitions(value, _namespaces(key), report))


def _namespaces(key: Text) -> tuple[str, ...]:
    found = set()
    for text, start, end in pieces(text_of(key, "a namespace"), "a namespace"):
        name = text.value[start:end]
        if not _NAMESPACE.fullmatch(name):
            way_out = "write 'top', or small letters, digits and dots, as in nn.functional"
            raise text.fault(start, f"this is not a namespace; {way_out}")
        found.add("" if name == "top" else name)
    return tuple(sorted(found))


def _definitions(node: Node, namespaces: tuple[str, ...], report: Report) -> list[Definition]:
    whole = Script(text_of(node, _EXAMPLE), key="python")
    statements = parse_code(whole, whole.text.value)
    if not statements:
        raise Fault(node.position, f"expected {_EXAMPLE}")
    definitions, is_sound = [], True
    for statement in statements:
        try:
            definitions += _read(Script(whole.text, key="python"), statement)
        except Fault as fault:
            report.fault(fault)
            is_sound = False
    if not is_sound:
        raise Reported
    return [definition._replace(namespaces=namespaces) for definition in definitions]


def _read(script: Script, node: ast.stmt) -> list[Definition]:
    match node:
        case ast.Expr(value=ast.Tuple(elts=[_, *_] as items)):
            return [_short(script, item) for item in items]
        case ast.Expr(value=item):
            return [_short(script, item)]
        case ast.FunctionDef(decorator_list=[]) if not getattr(node, "type_params", None):
            start, _ = trim(script.text.value, script.start(node) + len("def"))
            defined = word(script.text, start, start + len(node.name))
            parameters, returns = _declared(script, node.args), _type(script, node.returns)
            description = ast.get_docstring(node, clean=False)
            _read_body(script, node.body if description is None else node.body[1:])
            description = " ".join((description or "").split())
            return [Definition(defined, parameters, script, returns, description)]
    raise Fault(script.at(node), f"expected {_EXAMPLE}")


def _short(script: Script, node: ast.expr) -> Definition:
    match node:
        case ast.Name():
            return Definition(_name(script, node, node.id), (), script, is_alias=True)
        case ast.Call(func=ast.Name() as name):
            return Definition(_name(script, name, name.id), _bare(script, node), script)
    raise Fault(script.at(node), f"expected {_EXAMPLE}")


def _name(script: Script, node: ast.expr | ast.arg | ast.keyword, name: str) -> Word:
    start = script.start(node)
    return word(script.text, start, start + len(name))


def _bare(script: Script, call: ast.Call) -> tuple[Declared, ...]:
    """A signature without `def` reads as a call."""
    parameters = []
    for node in call.args:
        if not isinstance(node, ast.Name):
            raise Fault(script.at(node), "expected a parameter's name; '*' and types need 'def'")
        parameters.append(Declared(_name(script, node, node.id)))
    for keyword in call.keywords:
        if keyword.arg is None:
            raise Fault(script.at(keyword), "a function here cannot take '**'")
        default = _default(script, keyword.value)
        parameters.append(Declared(_name(script, keyword, keyword.arg), default=default))
    return _distinct(parameters)


def _declared(script: Script, args: ast.arguments) -> tuple[Declared, ...]:
    if odd := args.kwarg or next(iter(args.posonlyargs), None):
        raise Fault(script.at(odd), "a function here cannot take '**' or '/'")

    def declared(arg: ast.arg, default: ast.expr | None) -> Declared:
        name, annotation = _name(script, arg, arg.arg), _type(script, arg.annotation)
        value = _default(script, default) if default else None
        return Declared(name, annotation, value, arg is args.vararg, arg in args.kwonlyargs)

    defaults = [*[None] * (len(args.args) - len(args.defaults)), *args.defaults]
    parameters = list(map(declared, args.args, defaults))
    parameters += [declared(args.vararg, None)] if args.vararg else []
    return _distinct([*parameters, *map(declared, args.kwonlyargs, args.kw_defaults)])


def _distinct(parameters: list[Declared]) -> tuple[Declared, ...]:
    seen = set()
    for name, *_ in parameters:
        if name.text in seen:
            raise Fault(name.position, f"repeated parameter '{name.text}'")
        seen.add(name.text)
    return tuple(parameters)


def _default(script: Script, node: ast.expr) -> Constant:
    check_expression(script, node)
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        message = "a default is None, True, False, a number, a string or a tuple of those"
        raise Fault(script.at(node), message) from None
    return Constant(tuple(value) if isinstance(value, list) else value)


def _type(script: Script, root: ast.expr | None) -> str:
    if root is None:
        return ""
    if len(list(ast.walk(root))) > 2 * limits.FORMULA_DEPTH:
        raise Fault(script.at(root), "this type is too long; write Any")
    pending = [root]
    for node in pending:
        match node:
            case ast.BinOp(left=left, op=ast.BitOr(), right=right):
                pending += [left, right]
            case ast.Subscript(value=ast.Name(id=name), slice=inner) if name in _GENERIC:
                members = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                pending += [member for member in members if ast.unparse(member) != "..."]
            case ast.Name(id=name) if name in _TYPES:
                continue
            case _ if not is_none(node):
                guess = nearest(node.id, _TYPES) if isinstance(node, ast.Name) else None
                way_out = f"did you mean '{guess}'?" if guess else f"use {', '.join(_TYPES)}"
                raise Fault(script.at(node), f"unknown type; {way_out}", guess)
    return ast.unparse(root)


def _read_body(script: Script, body: list[ast.stmt]) -> None:
    match body:
        case [] | [ast.Expr(value=ast.Constant(value=EllipsisType()))]:
            return
        case [*assignments, last]:
            for statement in assignments:
                if not isinstance(statement, ast.Assign):
                    raise Fault(script.at(statement), _BODY)
                script.statements.append(read_assignment(script, statement))
            if not isinstance(last, ast.Return) or last.value is None:
                raise Fault(script.at(last), _BODY)
            check_expression(script, last.value)
            script.statements.append(Statement((), last.value))
