"""Draw which rank holds which block of a tensor."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gradsmith.debug._files import write_text
from gradsmith.debug._tables import printable, rendered
from gradsmith.runtime import Tensor
from gradsmith.runtime.base.meta import Block, Dims
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show as _show
from gradsmith.runtime.layout.placements import Layout, Shard

from ._words import ranks_text

if TYPE_CHECKING:
    from rich.console import RenderableType

_SHOWN = 8  # rows or columns; of more, the middle ones are left out
_COLOURS = ("#bcd7f0", "#f8d3ae", "#bfe5d1", "#dccdee", "#f4c3c3", "#efe6ad", "#c5e6ea", "#dcdcdc")
_GAP = "..."


class _Panel(NamedTuple):
    """A grid of blocks. A cell has lines of text, and none where blocks were left out."""

    caption: str
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[Sequence[str]]]

    def colour(self, row: int, column: int) -> str:
        stride = len(self.columns) if len(self.columns) < len(_COLOURS) else 3
        return _COLOURS[(row * stride + column) % len(_COLOURS)]


def _some(items: Sequence[Any], count: int = _SHOWN) -> list[Any]:
    return list(items) if len(items) <= count else [*items[: count - 2], None, items[-1]]


def _holders(terms: dict[Dims, list[int]]) -> list[str]:
    """A line for each term of a pending sum."""
    lines = [
        _GAP if ranks is None else f"rank{'s' * (len(ranks) > 1)} {ranks_text(ranks)}"
        for ranks in _some([sorted(ranks) for ranks in terms.values()], 4)
    ]
    return [lines[0], *(f"+ {line}" for line in lines[1:])]


def _span(block: Block, dim: int) -> str:
    return f"{block.offset[dim]}:{block.offset[dim] + block.shape[dim]}"


def _panels(shape: Dims, layout: Layout) -> list[_Panel]:
    """Two dims span a grid, sharded ones first. Any further sharded dims give several grids."""
    cutting = [
        [axis for axis, placement in enumerate(layout.placements) if placement == Shard(dim)]
        for dim in range(len(shape))
    ]
    order = sorted(range(len(shape)), key=lambda dim: not cutting[dim])
    drawn, others = sorted(order[:2]), [dim for dim in order[2:] if cutting[dim]]
    down, across = ([], *[[dim] for dim in drawn], [])[len(drawn) // 2 :][:2]
    holders: dict[tuple[Dims, ...], dict[Dims, list[int]]] = defaultdict(dict)
    labels: list[dict[Dims, str]] = [{}, {}, {}]
    for rank, at in layout.mesh._coordinates.items():
        sides = (others, down, across)
        place = tuple(tuple(at[axis] for dim in dims for axis in cutting[dim]) for dims in sides)
        holders[place].setdefault(tuple(at[a] for a in layout.partial_axes), []).append(rank)
        for known, index, dims in zip(labels, place, sides, strict=True):
            if index not in known:
                block, is_named = layout.block(shape, at), len(shape) > 2
                known[index] = ", ".join(f"dim {d} " * is_named + _span(block, d) for d in dims)
    layers, rows, columns = (
        _some(sorted(known), count)
        for known, count in zip(labels, (4, _SHOWN, _SHOWN), strict=True)
    )
    return [
        (
            _Panel(_GAP, [], [], [])
            if layer is None
            else _Panel(
                labels[0][layer],
                [labels[1].get(row, _GAP) for row in rows],
                [labels[2].get(column, _GAP) for column in columns],
                [
                    [[] if None in (r, c) else _holders(holders[layer, r, c]) for c in columns]
                    for r in rows
                ],
            )
        )
        for layer in layers
    ]


def _local_panel(tensor: Tensor, layout: Layout) -> _Panel:
    groups: dict[Dims, list[int]] = defaultdict(list)
    for rank, at in layout.mesh._coordinates.items():
        groups[layout.cell_at(at)].append(rank)
    shards, spec = tensor.local_shards(), type_of(tensor)

    def cell(ranks: list[int] | None) -> list[str]:
        if ranks is None:
            return []
        held = next((shards[rank].shape for rank in ranks if rank in shards), None)
        shape = held if spec.ragged else spec.shape
        return [*_holders({(): ranks}), "shape unknown" if shape is None else str(list(shape))]

    cells = [cell(ranks) for ranks in _some(list(groups.values()))]
    return _Panel("a local tensor: no global value", [""], [""] * len(cells), [cells])


class Picture:
    """It shows itself as text when printed, and as SVG in a notebook."""

    def __init__(self, tensor: Tensor) -> None:
        spec, layout = type_of(tensor), type_of(tensor).layout
        if layout is None:
            self._title = f"{spec}, dense"
            self._panels = [_Panel("", [""], [""], [[["every rank"]]])]
            return
        axes = zip(layout.mesh._names, layout.mesh._sizes, layout.placements, strict=True)
        placed = ", ".join(f"{placement} on {name} ({size})" for name, size, placement in axes)
        what = spec.dtype.name if layout.is_local else spec.placed(None)
        self._title = printable(f"{what}: {placed}")
        self._panels = (
            [_local_panel(tensor, layout)] if layout.is_local else _panels(spec.shape, layout)
        )

    def __repr__(self) -> str:
        return f"<picture of {self._title}>"

    def __str__(self) -> str:
        return rendered(self, width=200)

    def __rich__(self) -> RenderableType:
        from rich import box, console, table
        from rich.text import Text

        parts: list[RenderableType] = [Text(self._title, "bold")]
        for panel in self._panels:
            grid = table.Table(box=box.SQUARE, show_lines=True, show_header=any(panel.columns))
            has_labels = any(panel.rows)
            for label in [*[""] * has_labels, *panel.columns]:
                grid.add_column(Text(label), justify="center", overflow="fold")
            for row, (label, cells) in enumerate(zip(panel.rows, panel.cells, strict=True)):
                texts = [
                    Text("\n".join(lines), f"black on {panel.colour(row, i)}") if lines else _GAP
                    for i, lines in enumerate(cells)
                ]
                grid.add_row(*[Text(label)] * has_labels, *texts)
            parts += [Text(panel.caption)] * bool(panel.caption) + [grid] * bool(panel.rows)
        return console.Group(*parts)

    def to_svg(self) -> str:
        from ._page import template

        letter, line, margin = 8, 17, 14  # pixels
        boxes: list[tuple[Any, ...]] = []
        texts = [(margin, margin + 12, "start", self._title)]
        y, right = margin + line + 6, margin + letter * len(self._title)
        for panel in self._panels:
            if panel.caption:
                texts.append((margin, y + 14, "start", panel.caption))
                y, right = y + line + 4, max(right, margin + letter * len(panel.caption))
            cells = [lines for row in panel.cells for lines in row]
            words = [*panel.columns, *(text for lines in cells for text in lines)]
            width = max(letter * max(map(len, words), default=0) + 20, 96)
            height = line * max(map(len, cells), default=0) + 28
            left = margin + max((letter * len(row) + 8 for row in panel.rows if row), default=0)
            middles = [left + width * i + width // 2 - 2 for i in range(len(panel.columns))]
            if any(panel.columns):
                pairs = zip(middles, panel.columns, strict=True)
                texts += [(x, y + 14, "middle", label) for x, label in pairs]
                y += line + 4
            for row, label in enumerate(panel.rows):
                texts.append((left - 8, y + height // 2 + 2, "end", label))
                for column, lines in enumerate(panel.cells[row]):
                    if lines:
                        size = (width - 4, height - 4)
                        boxes.append((left + width * column, y, *size, panel.colour(row, column)))
                    top = y + height // 2 + 2 - line * (max(len(lines), 1) - 1) // 2
                    for index, text in enumerate(lines or [_GAP]):
                        texts.append((middles[column], top + line * index, "middle", text))
                y += height
            right = max(right, left + width * len(panel.columns))
        return template("picture.svg.jinja").render(
            title=self._title,
            width=right + margin,
            height=y + margin - 4,
            boxes=boxes,
            texts=[item for item in texts if item[3]],
        )

    _repr_svg_ = to_svg

    def export_svg(self, path: str | os.PathLike[str]) -> None:
        write_text(path, self.to_svg() + "\n")


def visualize(tensor: Tensor, show: bool = True) -> Picture:
    """Draw which rank holds which block. It needs no data, and communicates nothing.

    In a terminal the picture is printed, unless `show` is off. A notebook displays the result.
    """
    from rich.console import Console

    if not isinstance(tensor, Tensor):
        raise TypeError(f"visualize takes a Tensor, not {_show(tensor)}")
    picture, console = Picture(tensor), Console()
    if show and not console.is_jupyter:
        console.print(picture)
    return picture
