"""Formulas and `invoke` calls as Python syntax trees. They are checked, and never run."""

from __future__ import annotations

import ast
import keyword
import re
import warnings
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from ..diagnostics import Fault, Report
from ..model import Position
from ..names import nearest, python_name
from . import limits
from .literals import NUMBER_SUFFIX, BadLiteral, parse_dtype
from .nodes import Node, Text, Word
from .signature import Reported
from .source import stray_character
from .words import split, text_of, word

METADATA = ("shape", "ndim", "size", "dtype")

ALLOWED = (
    *(ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Starred, ast.Subscript, ast.Slice),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.keyword),
    *(ast.Attribute, ast.ListComp, ast.comprehension),
)
_Placed = ast.expr | ast.stmt | ast.keyword | ast.arg
_UNPLACED = (ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context)
_CALLED = {
    ast.Lambda: "a lambda",
    ast.Dict: "a dict",
    ast.Set: "a set",
    ast.JoinedStr: "an f-string",
    ast.NamedExpr: "':='",
    ast.GeneratorExp: "a generator",
}
_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_STRING_OR_COMMENT = re.compile(r'"""[^"]*+"""|' + _STRING + "|#.*")
_CPP = re.compile(
    rf"{_STRING}|\b(?:\w++::)?DataType::\w+|(?<=\.dtype)\(\)|[{{}}]|\b(?:true|false)\b"
    rf"|{NUMBER_SUFFIX.pattern}|\b[a-z]+(?=\s*[,)=])"
)


class Statement(NamedTuple):
    targets: tuple[Word, ...]  # empty for a `return`, and an `invoke`, which assigns all outputs
    value: ast.expr

    @property
    def nodes(self) -> list[ast.AST]:
        """Those of `value`, breadth first."""
        found: list[ast.AST] = [self.value]
        for node in found:
            found += children(node)
        return found


def children(node: ast.AST) -> list[ast.AST]:
    """The nodes just below `node`, without operators and contexts."""
    if isinstance(node, (ast.Name, ast.Constant)):
        return []
    return [child for child in ast.iter_child_nodes(node) if not isinstance(child, _UNPLACED)]


@dataclass(slots=True)
class Script:
    """A parsed formula, with what it takes to find a node of it in the file."""

    text: Text
    key: str = "formula"  # or `invoke`, or `python` for the body of one function
    statements: list[Statement] = field(default_factory=list)
    _lines: list[str] = field(init=False)
    _starts: list[int] = field(init=False)

    def __post_init__(self) -> None:
        self._lines = self.text.value.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]

    @property
    def is_invoke(self) -> bool:
        return self.key == "invoke"

    def offset(self, line: int, column: int) -> int:
        return self._starts[min(line, len(self._lines)) - 1] + column

    def start(self, node: _Placed) -> int:
        line, column = self._lines[node.lineno - 1], node.col_offset
        if not line.isascii():  # Python counts columns in bytes
            column = len(line.encode()[:column].decode(errors="ignore"))
        return self.offset(node.lineno, column)

    def at(self, node: _Placed) -> Position:
        return self.text.at(self.start(node))

    def word(self, node: ast.Name) -> Word:
        return Word(node.id, self.text, self.start(node))


def parse_formula(node: Node, report: Report) -> Script:
    script = Script(text_of(node, "assignments, one a line"))
    faults: list[Fault] = []
    for statement in parse_code(script, script.text.value):
        try:
            script.statements.append(read_assignment(script, statement))
        except Fault as fault:
            faults.append(fault)
    for found in faults:
        report.fault(found)
    if faults:
        raise Reported
    if not script.statements:
        raise Fault(node.position, "this formula assigns nothing")
    return script


def parse_expression(node: Node) -> Script:
    script = Script(text_of(node, "an expression"), key="flops")
    # Line breaks become spaces, which keeps every position.
    match parse_code(script, script.text.value.replace("\n", " ")):
        case [ast.Expr(value=value)]:
            script._lines = [" ".join(script._lines)]
            check_expression(script, value)
        case _:
            raise Fault(node.position, "expected one expression, such as 2 * x.size * y.shape[1]")
    script.statements.append(Statement((), value))
    return script


def parse_invoke(node: Node) -> Script:
    script = Script(text_of(node, "a call"), key="invoke")
    split(script.text)
    match parse_code(script, _as_python(script.text)):
        case [ast.Expr(value=ast.Call() as call)]:
            check_expression(script, call)
        case _:
            raise Fault(node.position, "expected one call, such as scale(out_grad, 2.0)")
    for item in ast.walk(call):
        if isinstance(item, ast.Name):
            item.id = _as_written(script, item, item.id)
        elif isinstance(item, ast.keyword) and item.arg:
            item.arg = _as_written(script, item, item.arg)
    script.statements.append(Statement((), call))
    return script


def _as_python(text: Text) -> str:
    """C++ spellings as Python of the same length, so that positions hold."""

    def respell(match: re.Match[str]) -> str:
        token = match[0]
        if token[0] in "\"'":
            return token
        if "::" in token:
            try:
                return repr(parse_dtype(token)).ljust(len(token))
            except BadLiteral as reason:
                raise text.fault(match.start(), str(reason)) from None
        if match[1]:
            is_whole_float = match[2] in "fF" and match[1].isdigit()
            return (match[1] + "." * is_whole_float).ljust(len(token))
        if keyword.iskeyword(token):
            return token.upper()  # `_as_written` restores it
        return {"true": "True", "false": "False", "()": "  ", "{": "[", "}": "]"}.get(token, token)

    return _CPP.sub(respell, text.value)


def _as_written(script: Script, node: ast.Name | ast.keyword, name: str) -> str:
    written = script.text.value[script.start(node) :][: len(name)]
    return python_name(written) if keyword.iskeyword(written) else name


def parse_code(script: Script, code: str) -> list[ast.stmt]:
    text = script.text
    bare = _STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]), code)
    if odd := re.search(r"[^\t\n -~]", bare) or re.search("[\0\r]", code):
        stray = stray_character(odd[0])
        message = stray[1] if stray else f"unexpected {odd[0]!r}; names are ASCII"
        raise Fault(text.at(odd.start()), message)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return ast.parse(code).body
    except (RecursionError, MemoryError):
        raise _too_deep(text.at(0)) from None
    except SyntaxError as error:
        offset = script.offset(error.lineno or 1, (error.offset or 1) - 1)
        if "too many nested" in error.msg:
            raise _too_deep(text.at(offset)) from None
        raise _syntax_fault(script, bare, offset, error.msg) from None


def _syntax_fault(script: Script, bare: str, offset: int, reason: str) -> Fault:
    text = script.text
    start = bare.rfind("\n", 0, offset) + 1
    line = bare[start:].partition("\n")[0]
    is_python = script.key == "python"
    is_folded = text.style != "|" and text.last_line > text.line
    if is_python and is_folded:
        return Fault(text.position, "YAML joins these lines into one; write 'python: |'")
    words = re.finditer(r"\b(lambda|from|global|class|del|pass|with|as|def|try)\b", line)
    if found := next((w for w in words if not (is_python and w[0] == "def")), None):
        message = f"'{found[0]}' is a Python keyword; a name like that is written '{found[0]}_'"
        return Fault(text.at(start + found.start()), message, f"{found[0]}_")
    if "indent" in reason and not is_python:
        cause = "a tab indents this line" if line[:1] == "\t" else "this line is indented too far"
        return Fault(
            text.at(start + len(line) - len(line.lstrip())), f"{cause}; align it with spaces"
        )
    if is_folded and line.count(" = ") > 1:
        return Fault(text.position, "YAML joins these lines into one; write 'formula: |'")
    reason = re.sub(r" \(detected at line \d+\)| on line \d+", "", reason)
    noun = {"invoke": "call", "python": "function", "flops": "expression", "torch": "call"}
    return Fault(text.at(offset), f"cannot read this {noun.get(script.key, 'formula')}: {reason}")


def _too_deep(at: Position) -> Fault:
    message = f"this expression nests beyond the limit of {limits.FORMULA_DEPTH} levels"
    return Fault(at, f"{message}; give its parts names")


def read_assignment(script: Script, statement: ast.stmt) -> Statement:
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        raise Fault(script.at(statement), "a formula holds only assignments, 'name = expression'")
    target = statement.targets[0]
    names = target.elts if isinstance(target, ast.Tuple) and len(target.elts) > 1 else [target]
    targets = tuple(_target(script, name) for name in names)
    check_expression(script, statement.value)
    return Statement(targets, statement.value)


def _target(script: Script, node: ast.expr) -> Word:
    if not isinstance(node, ast.Name):
        raise Fault(script.at(node), "only names can be assigned")
    start = script.start(node)
    return word(script.text, start, start + len(node.id))


def check_expression(script: Script, root: ast.expr) -> None:
    pending: list[tuple[ast.AST, int]] = [(root, 1)]
    ellipses: list[ast.expr] = []  # those in an index, the one place for them
    while pending:
        node, depth = pending.pop()
        if depth > limits.FORMULA_DEPTH:
            raise _too_deep(script.at(root))
        if isinstance(node, ast.comprehension):
            _check_loop(script, node)
        elif isinstance(node, ast.Name) or node in ellipses:
            continue
        elif isinstance(node, ast.Subscript):
            ellipses += (own := list(filter(is_ellipsis, index_of(node))))
            if len(own) > 1:
                raise Fault(script.at(own[1]), "an index can hold only one '...'")
        elif isinstance(node, (ast.expr, ast.keyword)):
            _check_node(script, node)
        below = children(node)
        for child in below:
            if isinstance(child, ast.Starred) and not isinstance(
                node, (ast.List, ast.Tuple, ast.Call)
            ):
                raise Fault(script.at(child), "'*' unpacks only inside a list or a tuple")
        pending += [(child, depth + 1) for child in reversed(below)]
    if isinstance(root, ast.Starred):
        raise Fault(script.at(root), "'*' unpacks only inside a list or a tuple")


def _check_loop(script: Script, loop: ast.comprehension) -> None:
    if loop.is_async:
        raise Fault(script.at(loop.target), "a formula cannot hold 'async'")
    for node in ast.walk(loop.target):
        if isinstance(node, ast.expr) and not isinstance(node, ast.Tuple):
            _target(script, node)


def _check_node(script: Script, node: ast.expr | ast.keyword) -> None:
    message, guess = None, None
    match node:
        case _ if not isinstance(node, ALLOWED):
            message = f"a formula cannot hold {_CALLED.get(type(node), 'this kind of expression')}"
        case ast.Constant(value=value) if isinstance(value, bytes) or value is ...:
            message = "a constant is a number, a string, True, False or None"
        case ast.Constant(value=int(value)) if value >= 2**64:
            message = "this integer does not fit in 64 bits"
        case ast.Call(func=ast.Attribute(attr=name)) if name in METADATA:
            message = f"'.{name}' is not a method; leave out the brackets"
        case ast.Call(func=ast.Attribute(attr=name)):
            message = f"a formula calls ops by their bare names; write {name}(...)"
        case ast.Call(func=function) if not isinstance(function, ast.Name):
            message = "only ops and helpers can be called, by name"
        case ast.keyword(arg=None):
            message = "a formula cannot hold '**' in a call"
        case ast.Attribute(attr=name) if name not in METADATA:
            guess = nearest(name, METADATA)
            message = f"a formula cannot read '.{name}'; " + (
                f"did you mean '{guess}'?" if guess else "it has .shape, .ndim, .size and .dtype"
            )
        case ast.Compare(ops=ops, comparators=others):
            for op, other in zip(ops, others, strict=True):
                if isinstance(op, (ast.Is, ast.IsNot)) and not is_none(other):
                    message = "'is' compares only with None; use '=='"
    if message:
        raise Fault(script.at(node), message, guess)


def index_of(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def is_ellipsis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is ...


def is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None
