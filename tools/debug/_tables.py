"""Tables of plain text, and their form in a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from io import StringIO
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rich.console import RenderableType


class Table(NamedTuple):
    """A column whose name starts with `>` is aligned to the right."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def first(self, limit: int | None) -> Table:
        if limit is not None and limit < 0:
            raise ValueError(f"limit must be a number of rows or None, not {limit}")
        if limit is None or len(self.rows) <= limit:
            return self
        note = f"and {len(self.rows) - limit:,} more. {self.note}".strip()
        return self._replace(rows=self.rows[:limit], note=note)


def printable(text: str) -> str:
    """A user's name with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def for_rich(tables: Iterable[Table]) -> RenderableType:
    from rich import box, console, table
    from rich.text import Text  # unlike a str, it is never read as markup

    parts: list[RenderableType] = []
    for title, columns, rows, note in tables:
        grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
        for name in columns:
            header = Text(printable(name.removeprefix(">")))
            grid.add_column(header, justify="right" if name[:1] == ">" else "left", overflow="fold")
        for row in rows:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        parts += [Text(printable(title), "bold"), *([grid] if rows else [])]
        parts += [Text(printable(note), "dim"), Text()] if note else [Text()]
    return console.Group(*parts[:-1])


def rendered(renderable: RenderableType, width: int = 120) -> str:
    from rich.console import Console

    file = StringIO()
    Console(file=file, width=width, color_system=None, force_jupyter=False).print(renderable)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def as_text(tables: Iterable[Table]) -> str:
    return rendered(for_rich(tables))
