"""The small pieces that values are made of: names, and lists split at commas."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator

from ..diagnostics import Report
from ..names import op_name, python_name
from . import limits
from .nodes import Items, Node, Table, Text, Word, describe, quoted, to_data, unexpected
from .source import stray_character

Span = tuple[int, int]

_MARKS = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|[][(){},"']""")
# Most lists have no brackets or quotes inside other ones, and a pattern can split those.
_FLAT = r"""[^][(){}"']*+"""
_ATOM = rf"""[^][(){{}}"',\s]++|"[^"\\]*+"|\({_FLAT}\)|\[{_FLAT}\]|\{{{_FLAT}\}}"""
_PIECE = re.compile(rf"\s*+((?:\s*+(?:{_ATOM}))++)\s*+(?:,|\Z)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PAIR = re.compile(r"(\(\s*)?(\w+)\s*->\s*(\w+)(?(1)\s*\))")


def text_of(node: Node, wanted: str) -> Text:
    if not isinstance(node, Text) or node.is_empty:
        raise unexpected(node, wanted)
    return node


def trim(text: str, start: int = 0, end: int | None = None) -> Span:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def split(node: Text, start: int = 0, end: int | None = None) -> list[Span]:
    """The pieces between commas that are outside brackets and quotes. A last comma is allowed."""
    text = node.value
    end = len(text) if end is None else end
    spans: list[Span] = []
    while start < end and (piece := _PIECE.match(text, start, end)):
        spans.append(piece.span(1))
        start = piece.end()
    if start >= end:
        return spans
    opened: list[int] = []
    for match in _MARKS.finditer(text, start, end):
        mark, offset = match[0], match.start()
        if mark == "," and not opened:
            spans.append(trim(text, start, offset))
            if spans[-1][0] == spans[-1][1]:
                raise node.fault(offset, "nothing comes before this comma")
            start = offset + 1
        elif mark in _CLOSERS:
            opened.append(offset)
        elif mark in ")]}":
            if not opened:
                raise node.fault(offset, f"this '{mark}' closes nothing")
            if _CLOSERS[text[opened[-1]]] != mark:
                break
            opened.pop()
        elif mark in ("'", '"'):
            raise node.fault(offset, "this quote is never closed")
    if opened:
        raise node.fault(opened[-1], f"this '{text[opened[-1]]}' is never closed")
    last = trim(text, start, end)
    return spans if last[0] == last[1] else [*spans, last]


def pieces(node: Node, wanted: str) -> Iterator[tuple[Text, int, int]]:
    """The items of a list, which may be text with commas, a YAML list, or nothing."""
    if isinstance(node, Text) and node.is_empty:
        return
    for item in node.items if isinstance(node, Items) else [node]:
        text = text_of(item, wanted)
        for start, end in split(text):
            yield text, start, end


def word(node: Text, start: int, end: int, spell: Callable[[str], str] = python_name) -> Word:
    name = node.value[start:end]
    if not (name.isascii() and name.isidentifier()):
        rule = "use ASCII letters, digits and underscores"
        if re.fullmatch(r"\w+\s+\w[\w\s]*", name, re.ASCII):
            rule = "a name has no spaces, and a list needs commas"
        raise node.fault(start, f"{quoted(name)} is not a name; {rule}", end)
    if name.startswith("__"):
        raise node.fault(
            start, f"{quoted(name)} starts with two underscores, which Python reserves"
        )
    if len(name) > limits.NAME_LENGTH:
        raise node.fault(start, f"this name is over the limit of {limits.NAME_LENGTH} characters")
    return Word(spell(name), node, start)


def parse_name(node: Node, spell: Callable[[str], str] = python_name) -> Word:
    text = text_of(node, "a name")
    return word(text, *trim(text.value), spell)


def parse_op_name(node: Node) -> Word:
    return parse_name(node, op_name)


def parse_function_name(node: Node) -> Word:
    return parse_name(node, str)


def parse_names(node: Node) -> tuple[Word, ...]:
    return tuple([word(*piece) for piece in pieces(node, "a name")])


def parse_pairs(node: Node) -> tuple[tuple[Word, Word], ...]:
    pairs = []
    for text, start, end in pieces(node, "'(input -> output)'"):
        match = _PAIR.fullmatch(text.value, start, end)
        if match is None:
            found = quoted(text.value[start:end])
            raise text.fault(start, f"expected '(input -> output)', found {found}")
        pairs.append((word(text, *match.span(2)), word(text, *match.span(3))))
    return tuple(pairs)


def _is_cut(text: Text) -> bool:
    """Whether a comma ended this unquoted value inside its own brackets."""
    if text.style or text.value.count("(") <= text.value.count(")"):
        return False
    line = "".join(text.source.lines[text.last_line : text.last_line + 1])
    return line[text.end_column :].lstrip().startswith(",")


def _uncut(pairs: list[tuple[Text, Node]], report: Report) -> Iterator[tuple[Text, Node]]:
    """The pairs, without the keys that YAML makes of the rest of `(a, b)` inside braces."""
    last: Node | None = None
    for key, value in pairs:
        is_bare = isinstance(value, Text) and value.is_empty
        if is_bare and isinstance(last, Text) and _is_cut(last):
            message = "inside braces a comma ends the value; quote it, or write a list in [ ]"
            report.root_cause(last.at(last.value.index("(")), message)
            last = None if key.value.count(")") > key.value.count("(") else last
        else:
            last = value
            yield key, value


def fields(table: Table, report: Report) -> dict[str, tuple[Text, Node]]:
    """A mapping's keys and values, with `<<` merged in and repeated keys reported."""
    found: dict[str, tuple[Text, Node]] = {}
    bases: list[Node] = []
    for key, value in _uncut(table.pairs, report):
        if key.value == "<<":
            bases += value.items if isinstance(value, Items) else [value]
        elif key.value not in found:
            found[key.value] = key, value
        else:
            first, first_value = found[key.value]
            message = f"repeated key {quoted(key.value)}, first given on line {first.line + 1}"
            same = to_data(value) == to_data(first_value)
            (report.tolerate if same else report.error)(key.position, message)
    for base in bases:
        if isinstance(base, Table):
            found = fields(base, report) | found
        else:
            report.error(base.position, f"'<<' merges a mapping, not {describe(base)}")
    return found


def unknown_key(key: Text, where: str, valid: Collection[str], report: Report) -> str | None:
    """Reports a key that is not in `valid`, and returns the one that was probably meant."""
    if stray := stray_character(key.value):
        report.error(key.at(stray[0]), stray[1])
    elif re.match(r"\w+\s*:\S", key.value):
        report.error(key.at(key.value.index(":")), "YAML needs a space after this colon")
    else:
        return report.unknown(
            key.position, f"unknown key {quoted(key.value)}{where}", key.value, valid
        )
    return None
