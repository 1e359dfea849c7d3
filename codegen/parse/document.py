"""Composes YAML events into nodes, without recursion and within the limits."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import yaml

from ..diagnostics import Fault, Report
from ..model import Position
from . import limits
from .nodes import Items, Node, Source, Table, Text, describe
from .source import stray_character

# Only libyaml's event parser is used. Its composer recurses, and crashes on deep nesting.
_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NODE_WEIGHT = 8
_TOO_NESTED = f"lists and mappings nest beyond the limit of {limits.NESTING} levels"
_PLAIN_TAGS = {None, "!"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map", "int", "float", "bool", "null")
}
_ENTRY_START = re.compile(r"( *)-(\s|$)")
_CRAMPED_DASH = re.compile(r"^ {0,8}-(?=(?:backward_)?op *:)", re.MULTILINE)
_ENTRY_NAME = re.compile(r"\b(?:backward_)?op\W{1,20}(\w+)", re.ASCII)
_COMMENT = re.compile(r"(^|\s)#.*")
_PROSE = re.compile(r"(description\s*: ).*")
_KEY_LINE = re.compile(r"\s*(?:- +)?\w+\s*:(\s|$)")


class _Refusal(Fault):
    """A limit was passed, so the rest of the file is not read."""


@dataclass(slots=True)
class Document:
    """The entries of a file, and the names of those that could not be read ("" for any)."""

    entries: list[Node] = field(default_factory=list)
    unreadable: set[str] = field(default_factory=set)


def read_document(path: str, text: str, report: Report) -> Document:
    report.sources[path] = text.split("\n")
    line, counted = 1, 0
    for match in _CRAMPED_DASH.finditer(text):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        report.error(Position(path, line, len(match[0])), "an entry's dash needs a space after it")
    text = _CRAMPED_DASH.sub(r"\g<0> ", text)  # YAML would blame the lines that follow
    source = Source(path, text.split("\n"))
    document = Document()
    try:
        try:
            document.entries = _Composer(source).entries(text, 0)
        except _Refusal:
            raise
        except Fault as fault:
            _read_each_entry(source, fault, document, report)
    except _Refusal as refusal:
        report.fault(refusal)
        return Document([], {""})
    return document


def _read_each_entry(source: Source, first: Fault, document: Document, report: Report) -> None:
    """YAML stops at its first fault. Reading the entries apart finds the others too."""
    dashes = [(n, m[1]) for n, line in enumerate(source.lines) if (m := _ENTRY_START.match(line))]
    starts = [n for n, indent in dashes if len(indent) <= len(dashes[0][1])]
    bounds = [0, *starts[1:], len(source.lines)]
    composer, faults = _Composer(source), 0
    for start, end in pairwise(bounds):
        text = "\n".join(source.lines[start:end])
        try:
            document.entries += composer.entries(text, start)
        except _Refusal:
            raise
        except Fault as fault:
            faults += 1
            if not composer.met_lost_anchor:
                report.fault(fault)
            document.unreadable.update(_ENTRY_NAME.findall(text))
            composer.lost_anchors.update(re.findall(r"&([\w-]+)", text))
    if not faults:
        report.fault(first)


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    position: Position
    anchor: str | None
    weight_before: int
    children: list[Node]
    height: int = 0


class _Composer:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # with its weight and its height
        self.lost_anchors: set[str] = set()  # those of entries that could not be read
        self.met_lost_anchor = False
        self.weight = self.expanded = self.first_line = 0

    def entries(self, text: str, first_line: int) -> list[Node]:
        self.first_line, self.met_lost_anchor = first_line, False
        try:
            roots = self._compose(_Parser(text))
        except yaml.MarkedYAMLError as error:
            raise self._explain(error) from None
        except (yaml.YAMLError, ValueError) as error:
            at = Position(self.source.path, first_line + 1, 1)
            raise Fault(at, f"invalid YAML: {str(error).splitlines()[0]}") from None
        entries: list[Node] = []
        for root in roots:
            if isinstance(root, Items):
                entries += root.items
            elif not (isinstance(root, Text) and root.is_empty):
                message = (
                    f"a registry is a list of entries that start with '- ', not {describe(root)}"
                )
                raise self._stray(root.position.line - 1) or Fault(root.position, message)
        return entries

    def _compose(self, parser: Any) -> list[Node]:
        source, first = self.source, self.first_line
        top = _Open(Position(source.path, 1, 1), None, 0, [])
        stack: list[_Open] = []
        node: Node
        while (event := parser.get_event()) is not None:
            kind = type(event)
            if kind is yaml.ScalarEvent:
                start, end, value = event.start_mark, event.end_mark, event.value
                line, last, style = start.line + first, end.line + first, event.style or ""
                node = Text(source, line, start.column, value, style, last, end.column)
                self.weight += len(value) + _NODE_WEIGHT
                if event.tag or event.anchor or len(value) > limits.VALUE_LENGTH:
                    self._unusual_scalar(event, node)
                top.children.append(node)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._check_tag(event)
                stack.append(top)
                top = _Open(self._at(event.start_mark), event.anchor, self.weight, [])
                self.weight += _NODE_WEIGHT
                _check_depth(len(stack), top.position)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                done, top = top, stack.pop()
                is_table = kind is yaml.MappingEndEvent
                node = _table(done) if is_table else Items(done.position, done.children)
                if done.anchor:
                    weight = self.weight - done.weight_before
                    self.anchors[done.anchor] = node, weight, done.height + 1
                top.height = max(top.height, done.height + 1)
                top.children.append(node)
            elif kind is yaml.AliasEvent:
                self._alias(event, top, len(stack))
        return top.children

    def _unusual_scalar(self, event: Any, node: Text) -> None:
        self._check_tag(event)
        if len(node.value) > limits.VALUE_LENGTH:
            message = f"this value is over the limit of {limits.VALUE_LENGTH:,} characters"
            raise _Refusal(node.position, message)
        if event.anchor:
            self.anchors[event.anchor] = node, len(node.value) + _NODE_WEIGHT, 0

    def _check_tag(self, event: Any) -> None:
        if event.tag not in _PLAIN_TAGS:
            message = f"the YAML tag {event.tag!r} has no meaning in a registry; remove it"
            raise Fault(self._at(event.start_mark), message)

    def _alias(self, event: Any, top: _Open, depth: int) -> None:
        at = self._at(event.start_mark)
        if event.anchor not in self.anchors:
            self.met_lost_anchor = event.anchor in self.lost_anchors
            raise Fault(at, f"no anchor '&{event.anchor}' is complete before this alias")
        node, weight, height = self.anchors[event.anchor]
        self.weight += weight
        self.expanded += weight
        if self.expanded > limits.ALIAS_EXPANSION:
            limit = f"{limits.ALIAS_EXPANSION:,} characters"
            raise _Refusal(at, f"the aliases of this file expand to over the limit of {limit}")
        _check_depth(depth + height, at)
        top.height = max(top.height, height)
        top.children.append(node)

    def _at(self, mark: Any) -> Position:
        line = min(mark.line + self.first_line, len(self.source.lines) - 1)
        return Position(self.source.path, line + 1, mark.column + 1)

    def _stray(self, row: int) -> Fault | None:
        line = _PROSE.sub(r"\1", _COMMENT.sub("", self.source.lines[row]))
        if stray := stray_character(line):
            return Fault(Position(self.source.path, row + 1, stray[0] + 1), stray[1])
        if tab := re.match(r" *(?:- *)?\t", self.source.lines[row]):
            at = Position(self.source.path, row + 1, tab.end())
            return Fault(at, "a tab indents this line; YAML allows only spaces")
        return None

    def _explain(self, error: yaml.MarkedYAMLError) -> Fault:
        """YAML's complaint, or the likelier cause on one of the lines that it mentions."""
        at = self._at(error.problem_mark)
        begun = self._at(error.context_mark) if error.context_mark else at
        problem, context = error.problem or "", error.context or ""
        if "nesting depth" in problem:  # libyaml looks ahead, and may meet its own limit first
            return _Refusal(at, _TOO_NESTED)
        for line in (at.line, begun.line, max(at.line - 1, self.first_line + 1)):
            if fault := self._stray(line - 1):
                return fault
        line_text = self.source.lines[at.line - 1]
        if line_text.lstrip().startswith("```"):
            return Fault(at, "this Markdown fence is not YAML; remove the line")
        if "quoted scalar" in context and "escape" not in problem:
            return Fault(begun, "this quote is never closed")
        if "flow sequence" in context or "flow mapping" in context:
            opener, closer = "[]" if "sequence" in context else "{}"
            return Fault(begun, f"this '{opener}' needs a '{closer}', and commas between its items")
        if "simple key" in context:
            return Fault(begun, "expected 'key: value', with a space after the colon")
        if "mapping values" in problem:
            key = _KEY_LINE.match(line_text)
            if key and at.column > key.end():
                return Fault(at, "YAML reads ': ' as the start of a mapping; quote this value")
            hint = "check this line's indentation, and that the line above is 'key: value'"
            return Fault(at, f"a key cannot start here; {hint}")
        if "block" in context and not line_text[: at.column - 1].strip():
            if _COMMENT.search(self.source.lines[at.line - 2]) and ":" not in line_text:
                return Fault(at, "the comment above ends this value; move it before the key")
            return Fault(at, "this line is not indented like the ones that it belongs with")
        return Fault(at, f"invalid YAML: {problem} {context}".rstrip())


def _check_depth(depth: int, at: Position) -> None:
    if depth > limits.NESTING:
        raise _Refusal(at, _TOO_NESTED)


def _table(done: _Open) -> Table:
    table = Table(done.position)
    for key, value in zip(done.children[::2], done.children[1::2], strict=True):
        if not isinstance(key, Text):
            raise Fault(key.position, f"a key is a name, not {describe(key)}")
        table.pairs.append((key, value))
    return table
