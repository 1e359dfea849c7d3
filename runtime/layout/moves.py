"""Go from one layout to another on the same mesh, a mesh axis at a time."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..base.meta import Array, Dims
from ..comm.backend import communicator
from ..comm.events import communicate
from .overflow import check_terms, has_narrow_terms
from .paths import bytes_sent, code_of, collective, find_path
from .placements import PARTIAL, REPLICATE, Layout, Placement, Shard, split
from .spec import NoData, Spec


class Move:
    """One change of placement along one mesh axis. `how` is the reduction of a Partial."""

    def __init__(self, source: Spec, axis: int, placement: Placement, how: str = "sum") -> None:
        assert source.layout is not None
        self.before, self.after = source.layout, source.layout.replace({axis: placement})
        self.source, self.target = source, source.placed(self.after)
        self.axis, self.how, self.old, self.new = axis, how, self.before.placements[axis], placement
        self.ranks = ranks = self.before.mesh._sizes[axis]
        self.kind = collective(code_of(self.old), code_of(self.new), ranks)
        self.bytes = bytes_sent(self.kind, ranks, source.local_bytes)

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


class Route:
    """The cheapest way to `goal`. A planner weighs many, so moves are made only when asked for."""

    def __init__(self, source: Spec, goal: Layout) -> None:
        self._source = source
        self.cost, self._steps = find_path(source, goal)

    @cached_property
    def moves(self) -> tuple[Move, ...]:
        moves, spec = [], self._source
        for axis, placement in self._steps:
            moves.append(Move(spec, axis, placement))
            spec = moves[-1].target
        return tuple(moves)


route = lru_cache(maxsize=2048)(Route)
