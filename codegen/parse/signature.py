"""`args`, `output` and `forward`."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ..diagnostics import Fault, Report
from ..model import Argument, Constant, Kind, Output
from ..names import op_name
from .literals import BOOLEANS, BadLiteral, parse_default
from .nodes import Items, Node, Source, Text, Word, quoted
from .source import stray_character
from .words import pieces, split, text_of, trim, word

_INTEGERS = ("int", "int32_t", "int64_t", "size_t", "long")
TYPES = {
    "Tensor": Kind.TENSOR,
    "Tensor[]": Kind.TENSORS,
    "bool": Kind.BOOL,
    "bool[]": Kind.BOOLS,
    **dict.fromkeys(_INTEGERS, Kind.INT),
    "IntArray": Kind.INTS,
    **{f"{name}[]": Kind.INTS for name in _INTEGERS},
    **dict.fromkeys(("float", "double"), Kind.FLOAT),
    **dict.fromkeys(("float[]", "double[]"), Kind.FLOATS),
    **dict.fromkeys(("str", "DataLayout"), Kind.STR),
    "str[]": Kind.STRS,
    "Scalar": Kind.SCALAR,
    "Scalar[]": Kind.SCALARS,
    "DataType": Kind.DTYPE,
    "Place": Kind.PLACE,
}
_OUTPUT_TYPES = {"Tensor": Kind.TENSOR, "Tensor[]": Kind.TENSORS}
TYPE_NAMES = {kind: name for name, kind in reversed(TYPES.items())}

_ARGUMENT = re.compile(
    r"(?P<type>\w++)\s*+(?:\(\s*(?P<hint>\w+)\s*\)\s*+)?(?P<list>\[\s*\]\s*+)?"
    r"(?P<name>[^\s=]++)\s*+(?:=\s*+(?P<default>.*))?",
    re.DOTALL,
)
_NEXT_ARGUMENT = re.compile(r"(?<=\s)(\w++(?:\[\])?)\s++\w++")
_OUTPUT = re.compile(
    r"(?P<type>\w++)\s*+(?P<list>\[\s*\]\s*+)?(?:\(\s*+(?P<name>[^\s()]+)\s*\)\s*+)?"
    r"(?:\{(?P<size>[^{}]*)\})?"
)
_SIZE_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*", re.ASCII)
_CLAUSE = re.compile(r"\s*+([^\s(]++)\s*+(\(.*\))\s*->(.*)", re.DOTALL)


class Reported(Exception):
    """A value cannot be used, and the reasons are in the report already."""


class Outputs(NamedTuple):
    outputs: tuple[Output, ...]
    size_names: tuple[Word, ...] = ()  # the arguments that `{size}` expressions read
    unnamed: tuple[int, ...] = ()  # the positions of those that were written without a name


class Clause(NamedTuple):
    """A `forward:` value. The short form has no signature."""

    name: Word
    args: tuple[Argument, ...] | None = None
    outputs: tuple[Output, ...] = ()


def parse_args(node: Node, report: Report) -> tuple[Argument, ...]:
    if isinstance(node, Items):
        args = _arguments(list(pieces(node, "an argument")), report)
    else:
        text = text_of(node, "arguments in brackets, such as (Tensor x)")
        args = _bracketed(text, *trim(text.value), report)
    _check_order(args, report)
    return args


def parse_outputs(node: Node, report: Report) -> Outputs:
    found = list(pieces(node, "an output"))
    if not found:
        raise Fault(node.position, "expected an output, such as Tensor(out)")
    return _outputs(found, report)


def parse_clause(node: Node, report: Report) -> Clause:
    text = text_of(node, "an op's name")
    if "(" not in text.value and stray_character(text.value) is None:
        return Clause(word(text, *trim(text.value), op_name))
    match = _CLAUSE.fullmatch(text.value)
    if match is None or not match[3].strip():
        split(text)  # finds an odd bracket
        raise text.fault(0, "expected an op's name, or 'name (arguments) -> outputs'")
    name = word(text, *match.span(1), op_name)
    args = _bracketed(text, *match.span(2), report)
    outputs = _outputs([(text, *span) for span in split(text, match.start(3))], report)
    return Clause(name, args, outputs.outputs)


def _bracketed(text: Text, start: int, end: int, report: Report) -> tuple[Argument, ...]:
    if text.value.count("(", start, end) != text.value.count(")", start, end):
        split(text, start, end)  # finds the odd one
    if text.value[start] + text.value[end - 1] != "()":
        raise text.fault(start, "expected arguments in brackets, such as (Tensor x)")
    return _arguments([(text, *span) for span in split(text, start + 1, end - 1)], report)


def _arguments(found: list[tuple[Text, int, int]], report: Report) -> tuple[Argument, ...]:
    args: dict[str, Argument] = {}
    for text, start, end in found:
        try:
            if known := _sound_argument(text.value[start:end]):
                name, kind, at, default, _ = known
                arg = Argument(name, kind, text.at(start + at.column - 1), default)
            else:
                arg = _argument(text, start, end, report)
        except Fault as fault:
            report.fault(fault)
        except Reported:
            continue
        else:
            if args.setdefault(arg.name, arg) is not arg:
                report.error(arg.position, f"repeated argument '{arg.name}'")
    if len(args) < len(found):
        raise Reported
    return tuple(args.values())


@lru_cache(maxsize=4096)
def _sound_argument(piece: str) -> Argument | None:
    """The argument as if alone on a line, unless it has a fault. Registries repeat most."""
    report = Report()
    try:
        arg = _argument(Text(Source("", [piece]), 0, 0, piece), 0, len(piece), report)
    except (Fault, Reported):
        return None
    return None if report.failed else arg


def _argument(text: Text, start: int, end: int, report: Report) -> Argument:
    piece = text.value[start:end]
    if not piece.isascii() and (stray := stray_character(piece.partition('"')[0])):
        raise Fault(text.at(start + stray[0]), stray[1])
    match = _ARGUMENT.fullmatch(text.value, start, end)
    if match is None:
        message = f"expected 'type name' or 'type name = default', found {quoted(piece)}"
        raise Fault(text.at(start), message)
    kind = _kind(text, match, TYPES, report)
    if match["hint"] and (match["type"] != "Scalar" or match["hint"] not in TYPES):
        message = "only Scalar takes a type in brackets, as in Scalar(int)"
        report.error(text.at(match.start("hint")), message)
    name = word(text, *match.span("name"))
    if match["default"] is None:
        return Argument(name.text, kind, name.position)
    default = _default(
        Word(match["default"], text, match.start("default")), name.text, kind, report
    )
    return Argument(name.text, kind, name.position, default)


def _kind(text: Text, match: re.Match[str], types: dict[str, Kind], report: Report) -> Kind:
    name = match["type"] + ("[]" if match["list"] else "")
    if name in types:
        return types[name]
    at = text.at(match.start())
    way_out = f"use one of {', '.join(n for n in TYPE_NAMES.values() if n in types)}"
    report.unknown(at, f"unknown type {quoted(name)}", name, types, otherwise=way_out)
    raise Reported


def _default(written: Word, name: str, kind: Kind, report: Report) -> Constant | None:
    if kind.is_tensor:
        message = f"a tensor has no default; list '{name}' under 'optional' instead"
        report.error(written.position, message)
        return None
    try:
        return Constant(parse_default(written.text, kind))
    except BadLiteral as reason:
        message = f"bad default {quoted(written.text)} for {TYPE_NAMES[kind]} '{name}': {reason}"
    if stray := stray_character(written.text):
        report.error(written.node.at(written.offset + stray[0]), stray[1])
    elif (next_ := _NEXT_ARGUMENT.search(written.text)) and next_[1] in TYPES:
        at = written.node.at(written.offset + next_.start(1))
        raise Fault(at, f"a comma is missing before {quoted(next_[0].strip())}")
    elif kind is Kind.INT and written.text in BOOLEANS:
        report.tolerate(written.position, message)
        return Constant(int(BOOLEANS[written.text]))
    else:
        report.error(written.position, message)
    return Constant(None)


def _check_order(args: tuple[Argument, ...], report: Report) -> None:
    for before, arg in pairwise(args):
        if arg.kind.is_tensor and not before.kind.is_tensor:
            message = f"tensor '{arg.name}' follows attribute '{before.name}'; tensors come first"
            report.error(arg.position, message)
            raise Reported
        if before.default is not None and arg.default is None:
            message = f"'{arg.name}' needs a default, because '{before.name}' before it has one"
            report.error(arg.position, message)
            raise Reported


def _outputs(found: list[tuple[Text, int, int]], report: Report) -> Outputs:
    outputs: dict[str, Output] = {}
    size_names: list[Word] = []
    matches = [_OUTPUT.fullmatch(text.value, start, end) for text, start, end in found]
    unnamed = tuple(index for index, match in enumerate(matches) if match and not match["name"])
    for index, ((text, start, end), match) in enumerate(zip(found, matches, strict=True)):
        if match is None:
            piece = quoted(text.value[start:end])
            raise text.fault(start, f"expected 'Tensor(name)' or 'Tensor[](name)', found {piece}")
        kind = _kind(text, match, _OUTPUT_TYPES, report)
        default = f"out_{index}" if index and len(unnamed) > 1 else "out"
        name = word(text, *match.span("name")) if match["name"] else Word(default, text, start)
        if name.text in outputs:
            hint = "" if match["name"] else f"; an output without a name is called '{default}'"
            raise Fault(name.position, f"repeated output '{name.text}'{hint}")
        outputs[name.text] = Output(name.text, kind, name.position)
        if match["size"] is not None:
            names = _SIZE_NAME.finditer(text.value, *match.span("size"))
            size_names += [word(text, *found_name.span()) for found_name in names]
    return Outputs(tuple(outputs.values()), tuple(size_names), unnamed)
