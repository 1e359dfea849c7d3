"""Choose a row of the op's rule for each mesh axis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from ..comm import seeds
from ..comm.events import Event, observing
from ..core.state import changed_state
from ..core.tensor import wrap
from ..layout.mesh import ProcessMesh
from ..layout.moves import route
from ..layout.placements import PARTIAL, REPLICATE, Layout, Shard, layout_of, parse_placement
from ..layout.rule import Rule
from ..layout.spec import NoData, Spec, each, members
from .formulas import run_instead_of_kernel
from .meta_plan import Plan
from .rows import Misfit, Operand, Row, operands_of, replicated_row, rows_of
from .shard_plan import ShardPlan


def plan_by_rule(
    plan: Plan, rule: Rule | None, attributes: Sequence[Any], is_fixed: bool = False
) -> ShardPlan:
    operands = operands_of(plan)
    rows, reason = [replicated_row(operands)], None
    if rule is None or plan.is_dynamic:
        reason = "no rule"
    else:
        try:
            rows = rows_of(plan, rule)
        except Misfit as misfit:
            reason = str(misfit)
    chosen, by_formula = choose(rows, operands, rule), False
    is_empty = any(0 in operand.spec.shape for operand in operands)
    if plan.op.has_formula and not is_empty and (cost := _cost(chosen, operands)):
        by_formula = _formula_cost(plan, attributes) < cost
    return ShardPlan(
        plan, chosen, why_replicated=reason, runs_formula=by_formula, is_fixed=is_fixed
    )


def plan_by_mirror(plan: Plan, mirror: Sequence[str]) -> ShardPlan:
    """`mirror` is what `ShardPlan.mirror` gave: for each input and output, its placements."""
    if not mirror:
        return plan_by_rule(plan, None, ())
    columns = []
    for text, value in zip(mirror, (*plan.inputs, *plan.outputs), strict=True):
        specs = list(members([value]))
        pairs = zip(specs, text.split(";") if text else [""] * len(specs), strict=True)
        columns += [list(map(parse_placement, t.split(","))) for s, t in pairs if s is not None]
    rows = [
        Row("mirror", row, "sum" if PARTIAL in row else None) for row in zip(*columns, strict=True)
    ]
    return ShardPlan(plan, rows)


def _mesh(operands: Sequence[Operand]) -> ProcessMesh:
    layout = operands[0].spec.layout
    assert layout is not None
    return layout.mesh


def _layouts(rows: Sequence[Row], operands: Sequence[Operand]) -> list[Layout]:
    columns = zip(*(row.placements for row in rows), strict=True)
    return [layout_of(_mesh(operands), column) for column in columns]


def choose(rows: Sequence[Row], operands: Sequence[Operand], rule: Rule | None) -> Sequence[Row]:
    """A row that the inputs fit wins its axis. Otherwise the cheapest candidate does."""
    fitting, possible = [], []
    for axis in range(_mesh(operands).ndim):
        have = [_placement(operand, axis) for operand in operands if operand.is_input]
        candidates = [rows[0], *(row for row in rows[1:] if _is_candidate(row, have))]
        fitting.append([r for r in candidates if list(r.placements[: len(have)]) == have])
        possible.append(candidates)
    # Rows that fit each axis alone may clash together, so give up as few of them as will do.
    best = None
    for choice in product(*possible):
        ignored = sum(
            bool(fit) and row not in fit for row, fit in zip(choice, fitting, strict=True)
        )
        if (best is None or ignored <= best[0][0]) and is_sound(choice, operands, rule):
            rank = (ignored, _cost(choice, operands), *_tie_break(choice, operands))
            if best is None or rank < best[0]:
                best = rank, choice
    assert best is not None  # all-Replicate is always sound
    return best[1]


def _placement(operand: Operand, axis: int) -> Any:
    spec = operand.spec if operand.has_values else operand.spec.without_partial()
    assert spec.layout is not None
    return spec.layout.placements[axis]


def _is_candidate(row: Row, have: Sequence[Any]) -> bool:
    pairs = list(zip(have, row.placements, strict=False))
    keeps = any(old == new != REPLICATE for old, new in pairs)
    return keeps and not any(new == PARTIAL != old for old, new in pairs)


def _tie_break(rows: Iterable[Row], operands: Sequence[Operand]) -> tuple[int, int]:
    """At equal cost, prefer a finished result, then split work."""
    outputs = [
        placement
        for row in rows
        for operand, placement in zip(operands, row.placements, strict=True)
        if not operand.is_input
    ]
    return outputs.count(PARTIAL), -sum(isinstance(placement, Shard) for placement in outputs)


def _finishing_cost(spec: Spec) -> float:
    return route(spec, spec.layout.without_partial).cost if spec.layout else 0.0


def _cost(rows: Sequence[Row], operands: Sequence[Operand]) -> float:
    """Resharding the inputs, and an all-reduce for each Partial output."""
    return sum(
        route(spec, layout).cost if is_input else _finishing_cost(spec.placed(layout))
        for (_, spec, is_input, has_values), layout in zip(
            operands, _layouts(rows, operands), strict=True
        )
        if has_values and (is_input or layout.partial_axes)
    )


def is_sound(rows: Sequence[Row], operands: Sequence[Operand], rule: Rule | None) -> bool:
    """Whether these rows, one for each mesh axis, can be used together."""
    if len({row.reduction for row in rows} - {None}) > 1:
        return False  # a maximum of pending sums is not the pending sum of maxima
    axes = [a for a, row in enumerate(rows) if any(isinstance(p, Shard) for p in row.placements)]
    if rule is None or not axes:
        return True
    layouts, sizes = _layouts(rows, operands), _mesh(operands)._sizes
    if rule.fits is None and all(_is_uniform(rows[a], rows, operands) for a in axes):
        return True
    for cell in product(*(range(n) if axis in axes else (0,) for axis, n in enumerate(sizes))):
        blocks = [lay.block(o.spec.shape, cell) for o, lay in zip(operands, layouts, strict=True)]
        if rule.fits is not None:
            if not rule.fits(blocks):
                return False
        elif not all(_is_proportional(rows[axis], blocks) for axis in axes):
            return False
    return True


def _is_uniform(row: Row, rows: Sequence[Row], operands: Sequence[Operand]) -> bool:
    """Whether the row's dims have one size, and are cut by the same axes."""
    cuts = {
        (operand.spec.shape[p.dim], tuple(other.placements[index] == p for other in rows))
        for index, (operand, p) in enumerate(zip(operands, row.placements, strict=True))
        if isinstance(p, Shard)
    }
    return len(cuts) == 1


def _is_proportional(row: Row, blocks: Sequence[Any]) -> bool:
    spans = [
        (block.offset[p.dim], block.shape[p.dim], block.global_shape[p.dim])
        for block, p in zip(blocks, row.placements, strict=True)
        if isinstance(p, Shard)
    ]
    start, size, total = spans[0]
    return all(
        bool(n) == bool(total) and (at * total, length * total) == (start * n, size * n)
        for at, length, n in spans
    )


def _formula_cost(plan: Plan, attributes: Sequence[Any]) -> float:
    """What the op's formula would move, found by running it without data."""
    events: list[Event] = []
    inputs = [each(lambda spec: wrap(NoData(), spec), value) for value in plan.inputs]
    dry = changed_state(records=False, mode=None, dry=True)
    with dry, observing(events.append, alone=True), seeds.stream(0):
        outputs = run_instead_of_kernel(plan, *inputs, *attributes)
    outputs = members(outputs if type(outputs) is tuple else [outputs])
    pending = sum(_finishing_cost(out._spec) for out in outputs if out is not None)
    return pending + sum(event.bytes for event in events)
