"""The search for the cheapest moves between two layouts. A placement is a small integer here."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from math import prod

from .placements import PARTIAL, REPLICATE, VARYING, Layout, Placement, Shard
from .spec import Spec

_R, _P, _V = -1, -2, -3  # a Shard is its dim
_CODES: dict[Placement, int] = {REPLICATE: _R, PARTIAL: _P, VARYING: _V}
_Codes = tuple[int, ...]
_Steps = tuple[tuple[int, int], ...]

# In bytes. It is small, so that it only decides between routes that move the same amount.
LATENCY = 0.5
# By the placements before and after, with 0 for any Shard. Other moves need no other rank.
_COLLECTIVES = {
    (_P, 0): "reduce_scatter",
    (0, 0): "all_to_all",
    (_P, _R): "all_reduce",
    (0, _R): "all_gather",
}
# What shrinks a tensor comes first, and what makes it grow comes last.
_ORDER = [None, *_COLLECTIVES.values()]
_AXES_SEARCHED = 3


def code_of(placement: Placement) -> int:
    return placement.dim if isinstance(placement, Shard) else _CODES[placement]


def collective(old: int, new: int, ranks: int) -> str | None:
    return _COLLECTIVES.get((min(old, 0), min(new, 0))) if ranks > 1 else None


def bytes_sent(kind: str | None, ranks: int, held: int) -> int:
    """By a rank that holds `held` bytes."""
    sent = (ranks - 1) * held if kind else 0
    return sent if kind == "all_gather" else -(-sent * (2 if kind == "all_reduce" else 1) // ranks)


def find_path(source: Spec, goal: Layout) -> tuple[float, list[tuple[int, Placement]]]:
    """The cost, and each step's axis and new placement."""
    assert source.layout is not None
    search, start = _Search(source, goal), tuple(map(code_of, source.layout.placements))
    changing = sum(map(int.__ne__, start, search.goal))
    is_small = len(start) <= _AXES_SEARCHED or changing < _AXES_SEARCHED
    cost, steps = search.shortest(start) if is_small else search.greedy(start)
    return cost, [(a, REPLICATE if code == _R else goal.placements[a]) for a, code in steps]


class _Search:
    def __init__(self, source: Spec, goal: Layout) -> None:
        self.shape, self.itemsize = source.shape, source.dtype.itemsize
        self.sizes, self.goal = goal.mesh._sizes, tuple(map(code_of, goal.placements))

    def stack(self, codes: _Codes, dim: int) -> list[int]:
        """The axes that cut `dim`, outermost first. An axis of one rank cuts nothing."""
        return [axis for axis, code in enumerate(codes) if code == dim and self.sizes[axis] > 1]

    def options(self, now: _Codes) -> Iterator[tuple[int, int]]:
        """An axis may go to its goal or to Replicate, and only a dim's innermost may change."""
        for axis, (have, want) in enumerate(zip(now, self.goal, strict=True)):
            if self.sizes[axis] == 1:
                if have != want:
                    yield axis, want
                continue
            if have >= 0 and self.stack(now, have)[-1] != axis:
                continue
            if have != want and (want < 0 or self.leads_on([*self.stack(now, want), axis], want)):
                yield axis, want
            if want != _R and (have >= 0 or have == _P != want):
                yield axis, _R

    def leads_on(self, stack: list[int], dim: int) -> bool:
        return self.stack(self.goal, dim)[: len(stack)] == stack

    def step(self, now: _Codes, axis: int, code: int) -> tuple[float, _Codes]:
        after, ranks = (*now[:axis], code, *now[axis + 1 :]), self.sizes[axis]
        if (kind := collective(now[axis], code, ranks)) is None:
            return 0, after
        shape = list(self.shape)
        for dim, size in zip(now, self.sizes, strict=True):
            if dim >= 0:
                shape[dim] = -(-shape[dim] // size)
        return bytes_sent(kind, ranks, prod(shape) * self.itemsize) + LATENCY, after

    def shortest(self, start: _Codes) -> tuple[float, _Steps]:
        """Dijkstra's search."""
        ticket, seen = count(), set()
        queue: list[tuple[float, int, int, _Codes, _Steps]] = [(0.0, 0, 0, start, ())]
        while True:
            cost, _, _, now, steps = heappop(queue)
            if now == self.goal:
                return cost, steps
            if now not in seen:
                seen.add(now)
                for option in self.options(now):
                    more, after = self.step(now, *option)
                    heappush(
                        queue, (cost + more, len(steps), next(ticket), after, (*steps, option))
                    )

    def greedy(self, now: _Codes) -> tuple[float, _Steps]:
        """For so many axes that their layouts cannot all be visited."""

        def urgency(option: tuple[int, int]) -> tuple[bool, bool, int]:
            axis, code = option
            have, is_detour = now[axis], code != self.goal[axis]
            is_needless = is_detour and (have < 0 or self.leads_on(self.stack(now, have), have))
            kind = collective(have, code, self.sizes[axis])
            return is_needless, is_detour, len(_ORDER) if code == _P else _ORDER.index(kind)

        cost, steps = 0.0, []
        while now != self.goal:
            steps.append(min(self.options(now), key=urgency))
            more, now = self.step(now, *steps[-1])
            cost += more
        return cost, tuple(steps)
