"""Moves in which each rank is sent just the pieces that it lacks, in one `send_recv`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..base.meta import Array, Block, Dims, DType
from ..comm.backend import communicator
from ..comm.events import communicate
from ..comm.protocol import Parcel
from .placements import REPLICATE, Layout
from .spec import NoData, Spec

Slices = tuple[slice, ...]
_Span = tuple[int, int]  # a start and a length


class Piece(NamedTuple):
    """A parcel, with the cell and the part of its array at either end."""

    parcel: Parcel
    origin: Dims
    taken: Slices
    cell: Dims
    put: Slices


class Delivery:
    """`shapes` has the shape of each cell of `after`, which the pieces fill."""

    def __init__(
        self,
        before: Layout,
        after: Layout,
        dtype: DType,
        shapes: Mapping[Dims, Dims],
        pieces: Iterable[Piece],
    ) -> None:
        self.before, self.after, self.dtype, self.shapes = before, after, dtype, shapes
        self.pieces = list(pieces)
        self._parcels = [piece.parcel for piece in self.pieces]
        sent: Counter[int] = Counter()
        for sender, receiver, shape in self._parcels:
            sent[sender] += (sender != receiver) * prod(shape) * dtype.itemsize
        self.bytes = max(sent.values(), default=0)
        self.axis = self._outermost_axis() if before.mesh == after.mesh else None

    def _outermost_axis(self) -> str | None:
        names = self.before.mesh._names
        crossed = (a for a in range(len(names)) for p in self.pieces if p.origin[a] != p.cell[a])
        return next((names[axis] for axis in crossed), None)

    def __call__(self, shards: Any, cause: str, dry: bool) -> Any:
        def work() -> Any:
            lacks_data = type(shards) is NoData and bool(self.before.mesh._hosted)
            return NoData() if dry or lacks_data else self._run(shards)

        if not self.bytes:
            return work()
        return communicate("send_recv", self.bytes, cause, self.axis, work)

    def _run(self, shards: Any) -> list[Array] | NoData:
        hosted = set(self.before.mesh._hosted)
        outgoing = {
            index: shards[self.before.cells[piece.origin]][(*piece.taken, ...)]
            for index, piece in enumerate(self.pieces)
            if piece.parcel.sender in hosted
        }
        arrived = communicator().send_recv(self._parcels, outgoing, self.dtype)
        cells = self.after.cells
        results = [np.empty(self.shapes[cell], self.dtype) for cell in cells]
        # Replicas share one array, which needs each piece once.
        distinct = {(self.pieces[i].cell, starts_of(self.pieces[i].put)): i for i in arrived}
        for (cell, _), index in distinct.items():
            results[cells[cell]][self.pieces[index].put] = arrived[index]
        return results or NoData()


def starts_of(slices: Slices) -> Dims:
    return tuple(part.start for part in slices)


def _ranks_by_cell(layout: Layout) -> dict[Dims, list[int]]:
    ranks = defaultdict(list)
    for rank, coordinate in layout.mesh._coordinates.items():
        ranks[layout.cell_at(coordinate)].append(rank)
    return ranks


def _spans(block: Block) -> tuple[_Span, ...]:
    return tuple(zip(block.offset, block.shape, strict=True))


class _Grid:
    """A tensor's blocks. Those that meet a box are found dim by dim, not pair by pair."""

    def __init__(self, shape: Dims, layout: Layout) -> None:
        self.ranks = _ranks_by_cell(layout)
        self.blocks = {cell: layout.block(shape, cell) for cell in self.ranks}
        self.shapes = {cell: block.shape for cell, block in self.blocks.items()}
        self._cells = {_spans(block): cell for cell, block in self.blocks.items()}
        self._cuts = [sorted(set(spans)) for spans in zip(*self._cells, strict=True)]

    def meeting(self, box: Block) -> Iterator[tuple[Dims, Slices, Slices, Dims]]:
        """Each cell that holds some of the box, that part as an index into both, and its shape."""
        near = (
            [(at, n) for at, n in cut if at < start + size and start < at + n]
            for cut, (start, size) in zip(self._cuts, _spans(box), strict=True)
        )
        for cell in map(self._cells.__getitem__, product(*near)):
            if overlap := _overlap(self.blocks[cell], box):
                yield cell, *overlap


def _overlap(have: Block, want: Block) -> tuple[Slices, Slices, Dims] | None:
    """Where two blocks meet, as an index into each, and the shape of that."""
    low = tuple(map(max, have.offset, want.offset))
    high = (min(a.stop, b.stop) for a, b in zip(have.slices, want.slices, strict=True))
    shape = tuple(stop - start for start, stop in zip(low, high, strict=True))
    if any(size <= 0 for size in shape):
        return None

    def within(block: Block) -> Slices:
        offset = tuple(a - b for a, b in zip(low, block.offset, strict=True))
        return Block(block.shape, offset, shape).slices

    return within(have), within(want), shape


@lru_cache(maxsize=256)
def transfer(source: Spec, after: Layout) -> Delivery:
    """To another mesh. Neither layout has a Partial axis."""
    assert source.layout is not None
    old, new = _Grid(source.shape, source.layout), _Grid(source.shape, after)
    pieces: list[Piece] = []
    for cell, receivers in new.ranks.items():
        for origin, taken, put, shape in old.meeting(new.blocks[cell]):
            senders = old.ranks[origin]
            holding = set(senders)
            for receiver in receivers:
                # Replicas take turns, so that no one rank sends everything.
                sender = receiver if receiver in holding else senders[len(pieces) % len(senders)]
                pieces.append(Piece(Parcel(sender, receiver, shape), origin, taken, cell, put))
    return Delivery(source.layout, after, source.dtype, new.shapes, pieces)


def rotated_boxes(shape: Dims, shifts: Dims) -> list[tuple[Block, Block]]:
    """A cyclic shift, as the boxes that move in one piece: where each was, and where it goes.

    There is a shift for each dim, or one for the flattened tensor, which carries from dim to dim.
    """
    if 0 in shape:
        return []
    carries = len(shifts) != len(shape)
    digits = [*map(int, np.unravel_index(shifts[0] % prod(shape), shape))] if carries else shifts
    boxes: list[tuple[Dims, Dims, Dims, int]] = [((), (), (), 0)]
    for size, digit in zip(shape[::-1], digits[::-1], strict=True):
        boxes = [
            ((start, *old), (goal, *new), (length, *sizes), carries * wraps)
            for old, new, sizes, carry in boxes
            for step in [digit % size + carry]
            for wraps, (start, goal, length) in enumerate(
                [(0, step, size - step), (size - step, 0, step)]
            )
            if length
        ]
    return [(Block(shape, old, sizes), Block(shape, new, sizes)) for old, new, sizes, _ in boxes]


@lru_cache(maxsize=256)
def rotation(source: Spec, shifts: Dims) -> Delivery:
    """The elements move as `rotated_boxes` says. Each replica, and each term of a pending sum,
    is served by its own ranks."""
    layout = source.layout
    assert layout is not None
    grid, ranks = _Grid(source.shape, layout.without_partial), layout.mesh._coordinates
    at = {coordinate: rank for rank, coordinate in ranks.items()}
    cuts = [placement.is_shard() for placement in layout.placements]
    pieces = []
    for old, new in rotated_boxes(source.shape, shifts):
        for goal, place, part, extent in grid.meeting(new):
            offset = tuple(a + b for a, b in zip(old.offset, starts_of(part), strict=True))
            for start, taken, within, shape in grid.meeting(Block(source.shape, offset, extent)):
                corner = (a + b for a, b in zip(starts_of(place), starts_of(within), strict=True))
                put = Block(extent, tuple(corner), shape).slices
                for receiver in grid.ranks[goal]:
                    triples = zip(start, ranks[receiver], cuts, strict=True)
                    origin = tuple(a if is_cut else b for a, b, is_cut in triples)
                    parcel = Parcel(at[origin], receiver, shape)
                    cell = layout.cell_at(ranks[receiver])
                    pieces.append(Piece(parcel, layout.cell_at(origin), taken, cell, put))
    shapes = {cell: layout.block(source.shape, cell).shape for cell in _ranks_by_cell(layout)}
    return Delivery(layout, layout, source.dtype, shapes, pieces)


@lru_cache(maxsize=256)
def ring(source: Spec, axis: int, by: int, held: tuple[tuple[Dims, Dims], ...] = ()) -> Delivery:
    """Whole blocks go `by` ranks on along a mesh axis. `held` pairs cells with their own shapes."""
    layout, own = source.layout, dict(held)
    assert layout is not None
    mesh, step = layout.mesh, 0 if layout.placements[axis] == REPLICATE else by
    at = {coordinate: rank for rank, coordinate in mesh._coordinates.items()}
    pieces, shapes = [], {}
    for goal, receiver in at.items():
        start = (*goal[:axis], (goal[axis] - step) % mesh._sizes[axis], *goal[axis + 1 :])
        origin, cell = layout.cell_at(start), layout.cell_at(goal)
        shape = shapes[cell] = own.get(origin, source.shape)
        whole = tuple(slice(0, size) for size in shape)
        if prod(shape):
            pieces.append(Piece(Parcel(at[start], receiver, shape), origin, whole, cell, whole))
    return Delivery(layout, layout, source.dtype, shapes, pieces)
