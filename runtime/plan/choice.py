"""Choose a row for each mesh axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import product, starmap
from math import prod
from typing import Any

from ..layout.moves import route
from ..layout.placements import PARTIAL, REPLICATE, Placement, Shard, Shared, Stored, plain
from ..layout.rule import Rule
from ..layout.spec import Spec
from .operands import Operand
from .rows import Row
from .soundness import is_sound, layouts_of, mesh_under

Choice = tuple[Row, ...]
_MOST_TRIED = 32  # with more choices than this, one axis is improved at a time
_FIRST = Shard(0)


def choose(rows: Sequence[Row], operands: Sequence[Operand], rule: Rule | None) -> Choice:
    """A row that the inputs fit wins its axis. Otherwise the cheapest candidate does."""
    axes = range(mesh_under(operands).ndim)
    options = (_options(rows, operands, axis, rule.stays if rule else ()) for axis in axes)
    possible, winning = zip(*options, strict=True)
    wanted = [win or every for win, every in zip(winning, possible, strict=True)]

    def rank(choice: Choice) -> tuple[Any, ...]:
        # Rows that fit each axis alone may clash together, so give up as few of them as will do.
        ignored = sum(row not in own for row, own in zip(choice, wanted, strict=True))
        cost = cost_of(choice, operands)
        if rule and rule.weighed:
            cost += _cost_of_delivery(choice, operands)
        return ignored, cost, *_tie_break(choice, operands)

    def works(choice: Choice) -> bool:
        return is_sound(choice, operands, rule)

    for pools in (wanted, possible):
        if (count := prod(map(len, pools))) > _MOST_TRIED:
            break
        ranked = sorted(product(*pools), key=rank) if count > 1 else product(*pools)
        if best := next(filter(works, ranked), None):
            return best
    start = tuple(own[0] for own in wanted)
    return _descend(start if works(start) else (rows[0],) * len(axes), possible, rank, works)


def _descend(
    best: Choice,
    pools: Sequence[Sequence[Row]],
    rank: Callable[[Choice], Any],
    works: Callable[[Choice], bool],
) -> Choice:
    ranks = {best: rank(best)}
    for axis in [*range(len(pools))] * 2:
        for row in pools[axis]:
            other = (*best[:axis], row, *best[axis + 1 :])
            if other not in ranks:
                ranks[other] = rank(other)
                best = other if ranks[other] < ranks[best] and works(other) else best
    return best


def _options(
    rows: Sequence[Row], operands: Sequence[Operand], axis: int, stays: Sequence[int]
) -> tuple[list[Row], list[Row]]:
    """The candidates for an axis, and those among them that win whatever they cost."""
    have = [_placement(operand, axis) for operand in operands if operand.is_input]
    if any(isinstance(old, Stored) for old in have):
        kept = _kept_storage(operands, axis)
        have = [REPLICATE if isinstance(old, Stored) and not kept else plain(old) for old in have]
    keeping = [row for row in rows[1:] if _keeps_some(row, have)]
    candidates = [rows[0], *(row for row in keeping if not row.is_weighed)]
    winning = [row for row in candidates if list(row.placements[: len(have)]) == have]
    if not winning:  # an input of which only the shape is read need not fit
        read = [(at, old) for at, old in enumerate(have) if operands[at].has_values]
        if any(old.is_shard() for _, old in read):
            winning = [r for r in candidates if all(r.placements[at] == old for at, old in read)]
    for at in stays:
        if not winning and have[at].is_shard():
            winning = [row for row in candidates if row.placements[at] == have[at]]
    if not winning and have.count(_FIRST) > 1 and PARTIAL not in have:
        # Data and weights share the axis. To give up the batch may cost less here, but it would
        # leave every rank all the work that follows.
        winning = [row for row in candidates if _keeps_batch(row, have)]
    if not winning and all(_gathers(row, have, operands) for row in candidates):
        ranks = mesh_under(operands)._sizes[axis]
        others = (row for row in rows if _spreads(row, operands, ranks) and row not in candidates)
        candidates += [row for row in others if not _gathers(row, have, operands)]
    weighed = [row for row in keeping if row.is_weighed]
    return candidates + weighed, [] if weighed and not operands[0].has_values else winning


def _placement(operand: Operand, axis: int) -> Placement:
    spec = operand.spec if operand.has_values else operand.spec.without_partial()
    assert spec.layout is not None
    return spec.layout.placements[axis]


def _kept_storage(operands: Sequence[Operand], axis: int) -> type[Shard] | None:
    """An op on Stored tensors alone, such as a cast or an update, leaves them so."""
    inputs = [operand for operand in operands if operand.is_input]
    read = [o for o in inputs if o.has_values and prod(o.spec.shape) != 1]
    kinds = {type(_placement(operand, axis)) for operand in read or inputs[:1]}
    return next((kind for kind in (Stored, Shared) if kinds == {kind}), None)


def with_storage(rows: Sequence[Row], operands: Sequence[Operand]) -> Choice:
    def stored(axis: int, row: Row) -> Row:
        kind = _kept_storage(operands, axis)
        placements = (kind(p.dim) if kind and isinstance(p, Shard) else p for p in row.placements)
        return row._replace(placements=tuple(placements))

    return tuple(starmap(stored, enumerate(rows)))


def _keeps_some(row: Row, have: Sequence[Placement]) -> bool:
    pairs = list(zip(have, row.placements, strict=False))
    keeps = any(old == new != REPLICATE for old, new in pairs)
    return keeps and (row.is_written or not any(new == PARTIAL != old for old, new in pairs))


def _keeps_batch(row: Row, have: Sequence[Placement]) -> bool:
    return set(row.placements[len(have) :]) == {_FIRST} and row.reduction is None


def _gathers(row: Row, have: Sequence[Placement], operands: Sequence[Operand]) -> bool:
    triples = zip(have, row.placements, operands, strict=False)
    return any(old.is_shard() and new == REPLICATE and o.has_values for old, new, o in triples)


def _spreads(row: Row, operands: Sequence[Operand], ranks: int) -> bool:
    """Whether the row gives every rank a part of each dim that it cuts, and no pending sum."""
    pairs = zip(row.placements, operands, strict=True)
    sizes = [operand.spec.shape[p.dim] for p, operand in pairs if isinstance(p, Shard)]
    return row.reduction is None and min(sizes, default=0) >= ranks


def _tie_break(rows: Iterable[Row], operands: Sequence[Operand]) -> tuple[int, int]:
    """At equal cost, prefer a finished result, then split work."""
    outputs = [
        placement
        for row in rows
        for operand, placement in zip(operands, row.placements, strict=True)
        if not operand.is_input
    ]
    return outputs.count(PARTIAL), -sum(isinstance(placement, Shard) for placement in outputs)


def finishing_cost(spec: Spec) -> float:
    return route(spec, spec.layout.without_partial).cost if spec.layout else 0.0


def cost_of(rows: Sequence[Row], operands: Sequence[Operand]) -> float:
    """Resharding the inputs, and an all-reduce for each Partial output."""
    return sum(
        route(spec, layout).cost if is_input else finishing_cost(spec.placed(layout))
        for (_, spec, is_input, has_values, _), layout in zip(
            operands, layouts_of(rows, operands), strict=True
        )
        if has_values and (is_input or layout.partial_axes)
    )


def _cost_of_delivery(rows: Sequence[Row], operands: Sequence[Operand]) -> float:
    """A gradient goes on to the layout of its tensor, which is first and gives only its shape."""
    first, last = operands[0], operands[-1]
    if first.has_values or first.spec.shape != last.spec.shape:
        return 0.0
    made = last.spec.placed(layouts_of(rows, operands)[-1])
    return route(made, first.spec.without_partial().layout).cost - finishing_cost(made)
