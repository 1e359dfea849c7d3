"""Move a tensor to another mesh: each rank is sent just the pieces that it lacks."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import lru_cache
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ..base.meta import Array, Block, Dims
from ..comm.backend import communicator
from ..comm.events import communicate
from ..comm.protocol import Parcel
from .placements import Layout
from .spec import NoData, Spec

_Slices = tuple[slice, ...]


def _ranks_by_cell(layout: Layout) -> dict[Dims, list[int]]:
    ranks = defaultdict(list)
    for rank, coordinate in layout.mesh._coordinates.items():
        ranks[layout.cell_at(coordinate)].append(rank)
    return ranks


def _overlap(have: Block, want: Block) -> tuple[_Slices, _Slices, Dims] | None:
    """Where two blocks meet, as an index into each, and the shape of that."""
    low = tuple(map(max, have.offset, want.offset))
    high = (min(a.stop, b.stop) for a, b in zip(have.slices, want.slices, strict=True))
    shape = tuple(stop - start for start, stop in zip(low, high, strict=True))
    if any(size <= 0 for size in shape):
        return None

    def within(block: Block) -> _Slices:
        offset = tuple(a - b for a, b in zip(low, block.offset, strict=True))
        return Block(block.shape, offset, shape).slices

    return within(have), within(want), shape


class Transfer:
    """Neither layout has a Partial axis."""

    def __init__(self, source: Spec, after: Layout) -> None:
        assert source.layout is not None
        self.source, self.before, self.after = source, source.layout, after
        self.parcels: list[Parcel] = []
        self._ends: list[tuple[Dims, _Slices, Dims, _Slices]] = []
        holders = _ranks_by_cell(self.before)
        blocks = {cell: self.before.block(source.shape, cell) for cell in holders}
        # Blocks form a grid, so those that meet another are found dim by dim, not pair by pair.
        grid = {tuple(zip(b.offset, b.shape, strict=True)): cell for cell, b in blocks.items()}
        cuts = [sorted(set(spans)) for spans in zip(*grid, strict=True)]
        sent: Counter[int] = Counter()
        for cell, receivers in _ranks_by_cell(after).items():
            want = after.block(source.shape, cell)
            near = (
                [(at, n) for at, n in cut if at < start + size and start < at + n]
                for cut, start, size in zip(cuts, want.offset, want.shape, strict=True)
            )
            for origin in map(grid.__getitem__, product(*near)):
                senders = holders[origin]
                if (overlap := _overlap(blocks[origin], want)) is None:
                    continue
                taken, put, shape = overlap
                holding = set(senders)
                for receiver in receivers:
                    # Replicas take turns, so that no one rank sends everything.
                    turn = senders[len(self.parcels) % len(senders)]
                    sender = receiver if receiver in holding else turn
                    self.parcels.append(Parcel(sender, receiver, shape))
                    self._ends.append((origin, taken, cell, put))
                    if sender != receiver:
                        sent[sender] += prod(shape) * source.dtype.itemsize
        self.bytes = max(sent.values(), default=0)

    def __call__(self, shards: Any, cause: str, dry: bool) -> Any:
        def work() -> Any:
            lacks_data = type(shards) is NoData and bool(self.before.mesh._hosted)
            return NoData() if dry or lacks_data else self._run(shards)

        return communicate("send_recv", self.bytes, cause, None, work) if self.bytes else work()

    def _run(self, shards: Any) -> list[Array] | NoData:
        shape, dtype = self.source.shape, self.source.dtype
        hosted = set(self.before.mesh._hosted)
        outgoing = {
            index: shards[self.before.cells[origin]][(*taken, ...)]
            for index, (origin, taken, _, _) in enumerate(self._ends)
            if self.parcels[index].sender in hosted
        }
        arrived = communicator().send_recv(self.parcels, outgoing, dtype)
        cells = self.after.cells
        results = [np.empty(self.after.block(shape, cell).shape, dtype) for cell in cells]
        # Replicas share one array, which needs each piece once.
        pieces = {(self._ends[index][0], self._ends[index][2]): index for index in arrived}
        for index in pieces.values():
            _, _, cell, put = self._ends[index]
            results[cells[cell]][put] = arrived[index]
        return results or NoData()


transfer = lru_cache(maxsize=256)(Transfer)
