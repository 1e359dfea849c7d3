"""From an op's rule to the plan of a sharded call: its kernel on rows, or a formula instead."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

from ..comm import seeds
from ..comm.events import Event, observing
from ..core.state import changed_state
from ..core.tensor import wrap
from ..layout.paths import LATENCY
from ..layout.placements import PARTIAL, REPLICATE, Shard, parse_placement
from ..layout.rule import Rule
from ..layout.spec import NoData, each, members, regroup, spec_of
from .choice import Choice, choose, cost_of, finishing_cost, with_storage
from .formulas import run_instead_of_kernel
from .inference import Inference, key_of
from .meta_plan import Plan
from .operands import Misfit, Operand, groups_of, operands_of
from .rows import MERGE, Row, replicated_row, rows_of
from .shard_plan import ShardPlan
from .soundness import mesh_under


def plan_by_rule(
    plan: Plan, rule: Rule | None, attributes: Sequence[Any], is_fixed: bool = False
) -> ShardPlan:
    operands = operands_of(plan)
    rows, reason = [replicated_row(operands)], None
    by_member: list[Choice] = []
    if rule is None or plan.is_dynamic:
        reason = "no rule"
    else:
        try:
            rows = rows_of(plan, rule)
            by_member += choose_by_member(plan, rule, operands) if rule.each else ()
        except Misfit as misfit:
            reason = str(misfit)
    joint = choose([row for row in rows if row.reduction != MERGE], operands, rule)
    chosen = min([*by_member, joint], key=partial(cost_of, operands=operands))
    best = ShardPlan(plan, with_storage(chosen, operands), why_replicated=reason, is_fixed=is_fixed)
    is_empty = any(0 in operand.spec.shape for operand in operands)
    if (plan.op.has_formula or plan.op.has_merge) and not is_empty:
        lowest = cost_of(chosen, operands)
        for other in _without_kernel(best, rows, rule, attributes) if lowest else ():
            if (cost := _cost_of_running(other, attributes)) < lowest:
                best, lowest = other, cost
    return best


def choose_by_member(
    plan: Inference, rule: Rule, operands: Sequence[Operand], choose: Callable[..., Choice] = choose
) -> Iterator[Choice]:
    """Each member takes the rows that suit it, if all then agree about the tensors they share."""
    groups = groups_of(rule, operands)
    shared = set(groups[0]).intersection(*groups) if len(groups) > 1 else set()
    for is_free in (True, False) if groups else ():
        choices = []
        for group in groups:
            own = [operands[index] for index in group]
            at = [position for position, index in enumerate(group) if index in shared]
            rows = [
                row
                for row in rows_of(plan, rule, own)
                if row.reduction in (None, "sum")
                and (is_free or all(row.placements[position] == REPLICATE for position in at))
            ]
            choices.append(choose(rows, own, rule))
        joined = [joined_row(rows, groups) for rows in zip(*choices, strict=True)]
        if all(joined):
            yield tuple(filter(None, joined))
            return


def joined_row(rows: Sequence[Row], groups: Sequence[Sequence[int]]) -> Row | None:
    placed: dict[int, Any] = {}
    for row, group in zip(rows, groups, strict=True):
        for index, placement in zip(group, row.placements, strict=True):
            if placed.setdefault(index, placement) != placement:
                return None
    placements = tuple(placed[index] for index in sorted(placed))
    return Row("each", placements, "sum" if PARTIAL in placements else None)


def _without_kernel(
    plain: ShardPlan, rows: Sequence[Row], rule: Rule | None, attributes: Sequence[Any]
) -> Iterator[ShardPlan]:
    plan = plain.meta
    if plan.op.has_formula:
        yield ShardPlan(plan, plain.rows, why_replicated=plain.why_replicated, by=plan.op.formula)
    operands = operands_of(plan)
    chosen = choose(rows, operands, rule)
    if _shrinks(chosen, operands) and (staged := plan_in_stages(plan, chosen, attributes)):
        yield staged


def _shrinks(rows: Sequence[Row], operands: Sequence[Operand]) -> bool:
    """Whether less is left to merge than was cut. So a `merge` may call its own op, and end."""
    sizes = mesh_under(operands)._sizes
    merged = [(row, n) for row, n in zip(rows, sizes, strict=True) if row.reduction == MERGE]
    pairs = [pair for row, _ in merged for pair in zip(operands, row.placements, strict=True)]
    stacked = (prod(operand.spec.shape) for operand, p in pairs if p == PARTIAL)
    left = prod(n for _, n in merged) * max(stacked, default=0)
    return any(
        left < prod(operand.spec.shape) and count < operand.spec.shape[dim]
        for at, operand in enumerate(operands)
        for dim, count in _pieces(rows, operands, at).items()
        if operand.is_input
    )


def _pieces(rows: Sequence[Row], operands: Sequence[Operand], at: int) -> dict[int, int]:
    """Into how many pieces the rows that merge cut each dim of one operand."""
    counts: dict[int, int] = {}
    for row, ranks in zip(rows, mesh_under(operands)._sizes, strict=True):
        if row.reduction == MERGE and isinstance(placement := row.placements[at], Shard):
            counts[placement.dim] = counts.get(placement.dim, 1) * ranks
    return counts


def plan_in_stages(plan: Plan, rows: Sequence[Row], attributes: Sequence[Any]) -> ShardPlan | None:
    """None unless the op gives, for the smallest of the pieces, what its `merge` expects."""
    operands = operands_of(plan)
    merged = {row for row in rows if row.reduction == MERGE}
    if not merged or (len(merged) > 1 and plan.op.merge_asks):
        return None
    pieces = []
    for at, operand in enumerate(operands):
        counts = _pieces(rows, operands, at)
        shape = tuple(size // counts.get(dim, 1) for dim, size in enumerate(operand.spec.shape))
        pieces.append(spec_of(shape, operand.spec.dtype))
    rest = iter(pieces)
    inputs = regroup((spec and next(rest) for spec in members(plan.inputs)), plan.inputs)
    frozen = (tuple(value) if type(value) is list else value for value in inputs)
    try:
        outputs = Inference(plan.op, key_of(plan.op, frozen, attributes)).outputs
    except (IndexError, ValueError):
        return None
    if any(0 in spec.shape for spec in pieces) or [*filter(None, members(outputs))] != [*rest]:
        return None
    return ShardPlan(plan, rows, by=partial(plan.op.in_stages, tuple(rows), plan.outputs))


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


def _cost_of_running(plan: ShardPlan, attributes: Sequence[Any]) -> float:
    """What the plan's formula would move, found by running it without data."""
    events: list[Event] = []
    inputs = [each(lambda spec: wrap(NoData(), spec), value) for value in plan.meta.inputs]
    dry = changed_state(records=False, mode=None, dry=True)
    with dry, observing(events.append, alone=True), seeds.stream(0):
        outputs = run_instead_of_kernel(plan, *inputs, *attributes)
    outputs = members(outputs if type(outputs) is tuple else [outputs])
    pending = sum(finishing_cost(out._spec) for out in outputs if out is not None)
    return pending + sum(event.bytes + LATENCY for event in events)
