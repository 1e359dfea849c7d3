"""YAML values that know where they were written. Every scalar is text until a key reads it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..diagnostics import Fault
from ..model import Position
from .source import stray_character

_PROPERTIES = re.compile(r"(?:[&!]\S*\s+(?:#.*\s+)*)*")
_ESCAPE_LENGTHS = {"x": 4, "u": 6, "U": 10}


class Source(NamedTuple):
    """A file's name and lines. Values rebuilt from JSON have no lines."""

    path: str
    lines: list[str]


@dataclass(slots=True, eq=False)
class Text:
    """A scalar. `style` is its quote or block indicator. Lines and columns count from 0."""

    source: Source
    line: int
    column: int
    value: str
    style: str = ""
    last_line: int = 0
    end_column: int = 0
    _places: list[tuple[int, int]] | None = None

    @classmethod
    def standing_at(cls, at: Position, value: str = "", style: str = "") -> Text:
        """Text that is in no file, all of it at one position."""
        return cls(Source(at.path, []), at.line - 1, at.column - 1, value, style)

    @property
    def position(self) -> Position:
        return Position(self.source.path, self.line + 1, self.column + 1)

    @property
    def is_empty(self) -> bool:
        return not self.value.strip() or (self.value == "~" and not self.style)

    def at(self, offset: int) -> Position:
        """Where the character at `offset` of the value stands in the file."""
        path, lines = self.source
        if self.line >= len(lines):
            return self.position
        start = self.column + len(self.style)
        if self.last_line == self.line and lines[self.line].startswith(self.value, start):
            return Position(path, self.line + 1, start + offset + 1)
        if self._places is None:
            self._places = self._align()
        line, column = self._places[min(offset, len(self.value))]
        return Position(path, line + 1, column + 1)

    def fault(self, offset: int, message: str, end: int | None = None) -> Fault:
        """A fault at `offset`, unless a stray character before `end` is its real cause."""
        if stray := stray_character(self.value[:end]):
            offset, message = stray
        return Fault(self.at(offset), message)

    def _align(self) -> list[tuple[int, int]]:
        """Folding changes only white space, so the other characters pair up in order."""
        written = iter(self._written())
        places, place = [], (self.line, self.column - 1)
        for character in self.value:
            if character in " \t\n":
                places.append((place[0], place[1] + 1))
            else:
                place = next(written, place)
                places.append(place)
        return [*places, (place[0], place[1] + 1)]

    def _written(self) -> list[tuple[int, int]]:
        """The place of each character that is not white space, with an escape counted once."""
        rows = self.source.lines[self.line : self.last_line + 1]
        rows[0] = rows[0][self.column : self.end_column if self.last_line == self.line else None]
        if self.last_line > self.line and len(rows) > self.last_line - self.line:
            rows[-1] = rows[-1][: self.end_column]
        raw = "\n".join(rows)
        properties = _PROPERTIES.match(raw)
        skip = properties.end() if properties else 0
        if self.style in ("|", ">"):
            skip = raw.find("\n", skip)
        elif self.style:
            skip += 1
        places, line, column = [], self.line, self.column
        for index, character in enumerate(raw):
            if index >= skip and character not in " \t\n":
                following, blank = raw[index + 1 : index + 2], False
                if character == "\\" and self.style == '"':
                    skip = index + _ESCAPE_LENGTHS.get(following, 2)
                    blank = following in "nt \t\n"
                elif character == "'" == self.style:
                    skip = index + 2
                if not blank:
                    places.append((line, column))
            line, column = (line + 1, 0) if character == "\n" else (line, column + 1)
        return places


@dataclass(slots=True, eq=False)
class Items:
    position: Position
    items: list[Node] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Table:
    """A mapping as written, with its repeated keys and its `<<` merges."""

    position: Position
    pairs: list[tuple[Text, Node]] = field(default_factory=list)


Node = Text | Items | Table


class Word(NamedTuple):
    """A name in its Python spelling. Its position is worked out only when someone asks."""

    text: str
    node: Text
    offset: int = 0

    @property
    def position(self) -> Position:
        return self.node.at(self.offset)


def describe(node: Node) -> str:
    if isinstance(node, Text):
        return "nothing" if node.is_empty else quoted(node.value.strip())
    return "a list" if isinstance(node, Items) else "a mapping"


def unexpected(node: Node, wanted: str) -> Fault:
    message = f"expected {wanted}, found {describe(node)}"
    return node.fault(0, message) if isinstance(node, Text) else Fault(node.position, message)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def to_data(node: Node) -> Any:
    if isinstance(node, Text):
        return node.value.strip()
    if isinstance(node, Items):
        return [to_data(item) for item in node.items]
    return {key.value: to_data(value) for key, value in node.pairs}


def from_data(data: Any, at: Position) -> Node:
    """JSON data as nodes that all stand at one position."""
    source, line, column = Source(at.path, []), at.line - 1, at.column - 1

    def node(data: Any) -> Node:
        if isinstance(data, str):
            return Text(source, line, column, data, "" if data == "~" else '"')
        if isinstance(data, dict):
            return Table(at, [(Text(source, line, column, k), node(v)) for k, v in data.items()])
        if isinstance(data, list):
            return Items(at, list(map(node, data)))
        return Text(source, line, column, repr(data))

    return node(data)
