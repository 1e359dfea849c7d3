"""Faults in a registry: how they are collected and how they are shown."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from .model import Position
from .names import nearest

__all__ = ["Diagnostic", "Severity"]

_EXCERPT_WIDTH = 160
_LISTED = 8  # so few valid names are all shown when none is near
_SEARCH_BUDGET = 300_000  # names compared for suggestions, so that many faults stay linear


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One message. Without a position it is about the command, such as a file that is absent."""

    severity: Severity
    message: str
    position: Position | None = None
    source_line: str = ""
    suggestion: str | None = None

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}: {printable(self.message)}"

    @property
    def place(self) -> str:
        at = self.position
        return printable(f"{at.path}:{at.line}:{at.column}") if at else "gradsmith"

    def excerpt(self) -> str:
        """The source line and a caret under the column, or nothing."""
        if self.position is None or not self.source_line.strip():
            return ""
        from rich.cells import cell_len  # a sound registry does not pay for the import

        column = self.position.column - 1
        start = 0 if column < _EXCERPT_WIDTH else column - _EXCERPT_WIDTH // 2
        line = printable(self.source_line[start : start + _EXCERPT_WIDTH].replace("\t", " "))
        indent = cell_len(line[: column - start])
        return f"    {line.rstrip()}\n    {' ' * indent}^"

    def to_json(self) -> dict[str, Any]:
        at = self.position
        return {
            "path": at.path if at else None,
            "line": at.line if at else None,
            "column": at.column if at else None,
            "severity": self.severity.value,
            "message": self.message,
            "suggestion": self.suggestion,
        }


def printable(text: str) -> str:
    """`text` at the same length, without characters that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else "?" for c in text)


class Fault(Exception):
    """Ends the reading of one value. Whoever catches it reports it and goes on with the next."""

    def __init__(self, position: Position, message: str, suggestion: str | None = None) -> None:
        super().__init__(message)
        self.position, self.message, self.suggestion = position, message, suggestion


class Report:
    """Collects diagnostics. A lenient report makes warnings of the faults it can tolerate."""

    def __init__(self, lenient: bool = False) -> None:
        self.lenient = lenient
        self.failed = False
        self.sources: dict[str, list[str]] = {}
        self._found: dict[tuple[Position | None, str], Diagnostic] = {}
        self._explained: set[Position | None] = set()
        self._budget = _SEARCH_BUDGET

    def add(
        self, severity: Severity, at: Position | None, message: str, suggestion: str | None = None
    ) -> None:
        if at in self._explained:
            return
        lines = self.sources.get(at.path, []) if at else []
        line = lines[at.line - 1] if at and 0 < at.line <= len(lines) else ""
        self.failed |= severity is Severity.ERROR
        # Keyed, because a fault in an anchored value is met again at each alias.
        self._found.setdefault((at, message), Diagnostic(severity, message, at, line, suggestion))

    def error(self, at: Position | None, message: str) -> None:
        self.add(Severity.ERROR, at, message)

    def root_cause(self, at: Position, message: str) -> None:
        """An error that accounts for whatever else is found at that place."""
        self.error(at, message)
        self._explained.add(at)

    def warning(self, at: Position, message: str) -> None:
        self.add(Severity.WARNING, at, message)

    def fault(self, fault: Fault) -> None:
        self.add(Severity.ERROR, fault.position, fault.message, fault.suggestion)

    def tolerate(self, at: Position, message: str) -> None:
        """A kind of defect that Paddle's own files have."""
        self.add(Severity.WARNING if self.lenient else Severity.ERROR, at, message)

    def unknown(
        self,
        at: Position,
        message: str,
        name: str,
        valid: Collection[str],
        *,
        tolerable: bool = False,
        otherwise: str = "",
    ) -> str | None:
        """Reports a name that leads nowhere. Returns the nearest valid one."""
        self._budget -= len(valid)
        guess = nearest(name, valid) if self._budget > 0 or len(valid) < 50 else None
        if tolerable and self.lenient and guess == f"{name}_grad":
            guess = None  # an op that is absent, not a misspelling of its backward entry
        if guess is not None:
            message += f"; did you mean '{guess}'?"
        elif otherwise:
            message += f"; {otherwise}"
        elif 0 < len(valid) <= _LISTED:
            message += f"; expected {'one of ' if len(valid) > 1 else ''}{', '.join(valid)}"
        self.add(
            Severity.WARNING if tolerable and self.lenient else Severity.ERROR, at, message, guess
        )
        return guess

    def diagnostics(self) -> list[Diagnostic]:
        """All of them in the order of the files and their lines, with the notes last."""
        nowhere = Position("", 0, 0)
        return sorted(
            self._found.values(), key=lambda d: (d.severity is Severity.NOTE, d.position or nowhere)
        )
