"""The cheapest way from one layout to another on the same mesh, a mesh axis at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..base.meta import Array, Dims
from ..comm.backend import communicator
from ..comm.events import communicate
from .overflow import check_terms, has_narrow_terms
from .placements import PARTIAL, REPLICATE, Layout, Placement, Shard, split
from .spec import NoData, Spec

# In bytes. It is small, so that it only decides between routes that move the same amount.
_LATENCY = 0.5

# By the first letters of the placements before and after. The moves not listed need no other rank.
_COLLECTIVES = {"SR": "all_gather", "SS": "all_to_all", "PR": "all_reduce", "PS": "reduce_scatter"}


class Move:
    """One change of placement along one mesh axis. `how` is the reduction of a Partial."""

    def __init__(self, source: Spec, axis: int, placement: Placement, how: str = "sum") -> None:
        assert source.layout is not None
        self.before, self.after = source.layout, source.layout.replace({axis: placement})
        self.source, self.target = source, source.placed(self.after)
        self.axis, self.how, self.old, self.new = axis, how, self.before.placements[axis], placement
        self.ranks = ranks = self.before.mesh._sizes[axis]
        self.kind = _COLLECTIVES.get(str(self.old)[0] + str(self.new)[0]) if ranks > 1 else None
        sent = (ranks - 1) * source.local_bytes if self.kind else 0
        if self.kind != "all_gather":
            sent = -(-sent * (2 if self.kind == "all_reduce" else 1) // ranks)
        self.bytes = sent

    def __call__(self, shards: Any, cause: str) -> Any:
        if self.ranks == 1:
            return shards
        if self.kind is None:
            return self._run(shards)
        name = self.before.mesh._names[self.axis]
        return communicate(self.kind, self.bytes, cause, name, lambda: self._run(shards))

    def _run(self, shards: Any) -> Any:
        if type(shards) is NoData:
            return NoData(shards if self.only_slices else None)
        results: list[Any] = [None] * len(self.after.cells)
        for sources, targets, positions, extent in self._lines:
            parts = [shards[index] for index in sources]
            moved = self._along_line(parts, positions, extent)
            if self.old == PARTIAL and self.how == "sum" and has_narrow_terms(self.target):
                check_terms(moved, parts, str(self.kind))
            for index, array in zip(targets, moved, strict=True):
                results[index] = array
        return results

    @property
    def only_slices(self) -> bool:
        """Whether the results share memory with the inputs."""
        return self.ranks == 1 or (self.old == REPLICATE and isinstance(self.new, Shard))

    @cached_property
    def _lines(self) -> list[tuple[Any, ...]]:
        """For each hosted line along the axis: its arrays before and after, the new ones'
        positions on the axis, and the length of the dim that the line shared."""
        axis, lines = self.axis, dict[Dims, Any]()
        for side, layout in enumerate((self.before, self.after)):
            for cell, index in layout.cells.items():
                line = lines.setdefault((*cell[:axis], 0, *cell[axis + 1 :]), ([], [], []))
                line[side].append(index)
                if side:
                    line[2].append(cell[axis])
        joined = self.before.replace({axis: REPLICATE})
        dim = self.old.dim if isinstance(self.old, Shard) else None
        return [
            (*line, 0 if dim is None else joined.block(self.source.shape, cell).shape[dim])
            for cell, line in lines.items()
        ]

    def _along_line(self, parts: list[Array], positions: list[int], extent: int) -> list[Array]:
        old, new, ranks = self.old, self.new, self.ranks
        comm, line = communicator(), (self.before.mesh, self.axis, parts)
        if isinstance(old, Shard):
            sizes = tuple(split(extent, ranks, index)[1] for index in range(ranks))
            if isinstance(new, Shard):
                return comm.all_to_all(*line, old.dim, sizes, new.dim)
            if new == REPLICATE:
                return [comm.all_gather(*line, old.dim, sizes)]
            pairs = zip(parts, positions, strict=True)
            return [_padded(part, old.dim, extent, ranks, at) for part, at in pairs]
        if old == PARTIAL:
            if isinstance(new, Shard):
                return comm.reduce_scatter(*line, new.dim)
            return [comm.all_reduce(*line, self.how)]
        if isinstance(new, Shard):
            return [_piece(parts[0], new.dim, ranks, at) for at in positions]
        return [np.zeros_like(parts[0]) if at else parts[0].copy() for at in positions]


def _piece(array: Array, dim: int, ranks: int, position: int) -> Array:
    start, size = split(array.shape[dim], ranks, position)
    return array[(*(slice(None),) * dim, slice(start, start + size))]


def _padded(part: Array, dim: int, extent: int, ranks: int, position: int) -> Array:
    whole = np.zeros((*part.shape[:dim], extent, *part.shape[dim + 1 :]), part.dtype)
    _piece(whole, dim, ranks, position)[...] = part
    return whole


class Route(NamedTuple):
    cost: float
    moves: tuple[Move, ...]


def _stack(layout: Layout, dim: int) -> list[int]:
    """The axes that cut `dim`, outermost first. An axis of one rank cuts nothing."""
    sizes = layout.mesh._sizes
    return [a for a, p in enumerate(layout.placements) if p.is_shard(dim) and sizes[a] > 1]


def _options(now: Layout, goal: Layout) -> Iterator[tuple[int, Placement]]:
    """Each axis may go to its goal or to Replicate, and only a dim's innermost axis may change."""
    for axis, (have, want) in enumerate(zip(now.placements, goal.placements, strict=True)):
        if now.mesh._sizes[axis] == 1:
            if have != want:
                yield axis, want
            continue
        if isinstance(have, Shard) and _stack(now, have.dim)[-1] != axis:
            continue
        if have != want:
            pushed = [*_stack(now, want.dim), axis] if isinstance(want, Shard) else []
            if not isinstance(want, Shard) or _stack(goal, want.dim)[: len(pushed)] == pushed:
                yield axis, want
        if want != REPLICATE and (isinstance(have, Shard) or have == PARTIAL != want):
            yield axis, REPLICATE


@lru_cache(maxsize=2048)
def route(source: Spec, goal: Layout) -> Route:
    """Dijkstra's search, over layouts."""
    ticket, seen = count(), set()
    queue: list[tuple[float, int, int, Spec, tuple[Move, ...]]] = [(0.0, 0, 0, source, ())]
    while True:
        cost, _, _, spec, moves = heappop(queue)
        assert spec.layout is not None
        if spec.layout == goal:
            return Route(cost, moves)
        if spec.layout not in seen:
            seen.add(spec.layout)
            for axis, placement in _options(spec.layout, goal):
                move = Move(spec, axis, placement)
                total = cost + (move.bytes + _LATENCY if move.kind else 0)
                heappush(queue, (total, len(moves), next(ticket), move.target, (*moves, move)))
