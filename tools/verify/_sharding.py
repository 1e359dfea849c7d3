"""Each row of a sharding rule against dense. The row is imposed, so the planner has no say."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement, pairwise
from math import prod
from typing import Any, TypeVar

import numpy as np

from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.meta import Array, Dims
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import (
    PARTIAL,
    REPLICATE,
    Layout,
    Placement,
    Shard,
    layout_of,
    replicated,
)
from gradsmith.runtime.layout.rule import Rule
from gradsmith.runtime.layout.spec import spec_of
from gradsmith.runtime.plan.call import imposing, plan_call
from gradsmith.runtime.plan.operands import Misfit, groups_of, operands_of
from gradsmith.runtime.plan.planner import joined_row, plan_in_stages
from gradsmith.runtime.plan.rows import MERGE, Row, replicated_row, rows_of, rule_of
from gradsmith.runtime.plan.soundness import is_sound

from ._arrays import coarsest, largest, noise
from ._case import Case, Fault, Tried, raised

MAX_RANKS = 17
_IN_FULL = 2  # samples on which a row meets every mesh; on later ones the meshes take turns
_FORMULA_TURNS = 3
_EACH = "each"
_Trial = TypeVar("_Trial")
_SIDES = ("sharded", "dense")


@cache
def mesh_of(shape: Dims) -> ProcessMesh:
    return ProcessMesh(np.arange(prod(shape)).reshape(shape).tolist())


def terms_of_sum(array: Array, count: int, seed: int) -> list[Array]:
    """Arrays that add up to `array`. They have both signs, and all but the first are never 0."""
    rng = np.random.default_rng([seed, 3])
    scale = (largest(array) or 1.0) if dtypes.is_inexact(array.dtype) else 2
    rest = [np.asarray(scale * noise(rng, array)).astype(array.dtype) for _ in range(count - 1)]
    return [np.asarray(array - sum(rest), array.dtype), *rest]


def spread(array: Array, layout: Layout, seed: int) -> Tensor:
    """`array` as a DistTensor, with a term of its own on each rank of a Partial axis."""
    counts = [layout.mesh.shape[axis] for axis in layout.partial_axes]
    terms = terms_of_sum(array, prod(counts), seed) if counts else [array]

    def shard(cell: Dims) -> Array:
        index = 0
        for axis, count in zip(layout.partial_axes, counts, strict=True):
            index = index * count + cell[axis]
        return np.array(terms[index][layout.block(array.shape, cell).slices])

    return wrap(list(map(shard, layout.cells)), spec_of(array.shape, array.dtype, layout))


def _call_by(case: Case, tensors: Sequence[Tensor], rows: Sequence[Row]) -> list[Tensor]:
    with imposing(case.op, rows):
        return case.call(tensors)


def _run(
    case: Case, tensors: Sequence[Tensor], rows: Sequence[Row] | None, backward: bool
) -> tuple[str, str] | None:
    """What went wrong, and the evidence."""
    gradients = case.gradients if backward else None
    for index in case.differentiable if gradients else ():
        tensors[index].stop_gradient = False
    stage = "values"
    try:
        outputs = _call_by(case, tensors, rows) if rows else case.call(tensors)
        got = [out.numpy() for out in outputs]
        found = case.difference(case.output_names, got, case.outputs, _SIDES)
        if gradients and not found:
            stage, got = "gradients", case.backward(outputs, tensors)
            found = case.difference(case.gradient_names, got, gradients, _SIDES)
    except Exception as error:
        return f"fails to give {stage}", raised(error)
    return (f"gives wrong {stage}", found) if found else None


def _on(shape: Dims) -> str:
    return f"on a mesh of {'x'.join(map(str, shape))}"


def placement_text(placement: Placement, row: Row) -> str:
    if placement == PARTIAL and row.reduction == MERGE:
        return "pieces"
    is_extreme = placement == PARTIAL and row.reduction in ("max", "min")
    return f"P({row.reduction})" if is_extreme else str(placement)


def row_text(case: Case, row: Row) -> str:
    """Such as `x S1, y S0 -> out P`."""
    named = zip((*case.input_names, *case.output_names), row.placements, strict=True)
    texts = [f"{name} {placement_text(p, row)}" for name, p in named]
    count = len(case.arrays)
    return f"{', '.join(texts[:count])} -> {', '.join(texts[count:])}"


def placed_inputs(case: Case, rows: Sequence[Row], shape: Dims) -> list[Tensor]:
    columns = zip(*(row.placements for row in rows), strict=True)
    return [
        spread(array, layout_of(mesh_of(shape), column), seed)
        for seed, (array, column) in enumerate(zip(case.arrays, columns, strict=False))
    ]


def row_fault(case: Case, rows: Sequence[Row], shape: Dims, backward: bool = True) -> Fault | None:
    """Run the op with one row for each axis of a mesh of that shape."""
    tensors = placed_inputs(case, rows, shape)
    if (failure := _run(case, tensors, rows, backward)) is None:
        return None
    named = " with ".join(f"({row_text(case, row)})" for row in rows)
    call = f"{case.describe(tensors)} {_on(shape)}"
    causes = dict.fromkeys(cause for row in rows for cause in _causes(row))
    message, entry = f"the row {named} {failure[0]}", case.subject.entry
    return Fault(message, call, failure[1], *causes, entry=entry)


def _causes(row: Row) -> Iterator[str]:
    """Which part of the entry asks for such a row, where its placements do not tell."""
    if row.reduction == MERGE:
        yield "the op ran in two stages, so check its 'merge' formula"
    elif row.label == _EACH:
        yield "'each' gives the members their own rows, so none may depend on another"
    elif row.is_written:
        yield f"it is written under 'rows' as '{row.label}'"
    elif row.steps:
        yield f"it cuts a product by its outer factor {row.label}; the kernel must group that way"


def _is_usable(case: Case, rows: Sequence[Row], shape: Dims, rule: Rule | None) -> bool:
    layout = replicated(mesh_of(shape))
    operands = [o._replace(spec=o.spec.placed(layout)) for o in operands_of(case.plan)]
    if rule is not None and any(row.label == _EACH for row in rows):
        groups = groups_of(rule, operands)
        parts = (
            ([_part(row, group) for row in rows], [operands[i] for i in group]) for group in groups
        )
        return all(is_sound(*part, rule) for part in parts)
    if not is_sound(rows, operands, rule):
        return False
    if all(row.reduction != MERGE for row in rows):
        return True
    specs = case.grouped([operand.spec for operand in operands])
    meta = plan_call(case.op, *specs, *case.attributes).meta
    return plan_in_stages(meta, rows, case.attributes) is not None


def _part(row: Row, group: Sequence[int]) -> Row:
    steps = tuple(row.steps[at] for at in group) if row.steps else ()
    placements = tuple(row.placements[at] for at in group)
    return row._replace(placements=placements, steps=steps if set(steps) != {1} else ())


def member_tables(case: Case, rule: Rule | None) -> list[tuple[list[int], list[Row]]]:
    """Under `each`: the operands that are planned together, with their rows."""
    operands = operands_of(case.plan)
    if rule is None or not rule.each:
        return []
    groups = groups_of(rule, operands)
    tables = (rows_of(case.plan, rule, [operands[at] for at in group]) for group in groups)
    usable = ([row for row in rows if row.reduction in (None, "sum")] for rows in tables)
    return list(zip(groups, usable, strict=True))


def member_rows(case: Case, rule: Rule | None) -> dict[Row, list[Row]]:
    """Rows in which the members differ where they can, and each takes each of its own in turn."""
    tables, found = member_tables(case, rule), dict[Row, list[Row]]()
    groups = [group for group, _ in tables]
    for first, (group, rows) in enumerate(tables):
        for turn, row in enumerate(rows):
            if any(own[first] == row for own in found.values()):
                continue
            chosen = []
            for at, (other, options) in enumerate(tables):
                start = (turn + at - first) % len(options)
                rotated = (*options[start:], *options[:start])
                chosen += [o for o in rotated if joined_row([row, o], [group, other])][:1]
            if len(chosen) == len(groups) and (joined := joined_row(chosen, groups)):
                steps = {
                    i: n
                    for r, g in zip(chosen, groups, strict=True)
                    for i, n in zip(g, r.steps, strict=False)
                }
                every = tuple(steps.get(at, 1) for at in range(len(joined.placements)))
                found[joined._replace(label=_EACH, steps=every if steps else ())] = chosen
    return found


def cut_sizes(case: Case, row: Row) -> set[int]:
    pairs = zip((*case.arrays, *case.outputs), row.placements, strict=True)
    return {array.shape[p.dim] for array, p in pairs if isinstance(p, Shard)}


def line_meshes(case: Case, row: Row, rule: Rule | None) -> list[Dims]:
    """The smallest meshes that cut the row's dims evenly, unevenly, and leaving a rank empty."""
    sizes = cut_sizes(case, row)
    if not sizes:
        return [(2,), (3,)] if row.reduction else [(2,)]
    found: dict[Any, Dims] = {}
    for count in range(2, min(max(*sizes, 1) + 1, MAX_RANKS) + 1):
        cut: Any = (any(size < count for size in sizes), any(size % count for size in sizes))
        if rule is not None and rule.fits is not None and count <= 4:
            cut = count  # the rule decides by itself which cuts will do, so try more of them
        if cut not in found and _is_usable(case, [row], (count,), rule):
            found[cut] = (count,)
    return list(found.values())


def claim_of(label: str) -> str:
    """The part of a rule that a row with this label comes from."""
    return "..." if label.startswith("...") else label


def _knows_its_place(case: Case, rule: Rule | None) -> bool:
    """Otherwise a rank cannot tell a piece of a piece from a piece, and two good rows compose."""
    kernel, backward = case.plan.kernel, case.subject.backward.kernel
    is_told = kernel.takes_shard or bool(backward and "shard" in backward.function.keywords)
    return is_told or bool(case.op.local_shape or case.op.has_merge or (rule and rule.fits))


def _pairs(case: Case, rows: Sequence[Row], rule: Rule | None) -> Iterator[tuple[Any, Dims]]:
    """Rows on two axes. Unlike ones are many and do not hang on the sample, so one sample does."""
    split, is_told = rows[1:] if rows and rows[0].label != _EACH else rows, _knows_its_place(
        case, rule
    )
    pairs = combinations_with_replacement(split, 2) if is_told else pairwise((*split[:1], *split))
    for number, pair in enumerate((*pairs, *pairwise(rows[:2]))):
        key = Tried(case.op, pair[0].label, (pair[0].reduction, pair[1].label, pair[1].reduction))
        cuts_twice = is_told and pair[0] is pair[1] and bool(cut_sizes(case, pair[0]))
        if case.subject.tried[key] >= (_IN_FULL if cuts_twice else 1):
            continue
        pair = pair[::-1] if number % 2 else pair
        shapes = [(2, 3), (2, 2)] if pair[0] is pair[1] else [(2, 2), (3, 2), (2, 3)]
        if shape := next((s for s in shapes if _is_usable(case, pair, s, rule)), None):
            case.subject.tried[key] += 1
            yield pair, shape


def _in_turn(trials: Sequence[_Trial], turn: int) -> Sequence[_Trial]:
    return trials if turn < _IN_FULL else [trials[turn % len(trials)]]


def _try(case: Case, rows: Sequence[Row], shape: Dims) -> None:
    if fault := row_fault(case, rows, shape):
        raise fault
    case.subject.compared.append("sharding")


def check_rows(
    case: Case,
    rows: Sequence[Row],
    rule: Rule | None,
    in_pairs: bool = True,
    only_new: bool = False,
) -> None:
    """Each row alone, then in pairs. `only_new` tries just those that no sample had, and once."""
    tried, by_member = case.subject.tried, member_rows(case, rule)
    for row in (*rows, *by_member):
        parts = by_member.get(row, [row])
        placed = {Tried(case.op, own.label, own.placements) for own in parts}
        kinds = {Tried(case.op, own.label, (own.reduction,)) for own in parts}
        is_new, turn = not all(tried[key] for key in placed), min(tried[key] for key in kinds)
        is_idle = only_new or (turn >= _IN_FULL and set(row.placements) == {REPLICATE})
        if (is_idle and not is_new) or not (shapes := line_meshes(case, row, rule)):
            continue
        for shape in shapes[:1] if only_new else _in_turn(shapes, turn):
            _try(case, [row], shape)
        tried.update(placed | kinds)
    for table in (rows, list(by_member)[:3]) if in_pairs else ():
        for pair, shape in _pairs(case, table, rule):
            _try(case, pair, shape)


def rule_and_rows(case: Case) -> tuple[Rule | None, list[Row]]:
    """As the planner sees them. It raises `Misfit` if the rule does not describe this call."""
    plan = case.plan
    rule = rule_of(plan, dict(zip(case.op.attributes, case.attributes, strict=True)))
    if rule is None or plan.is_dynamic:
        return None, [replicated_row(operands_of(plan))]
    return rule, rows_of(plan, rule)


def idle_sizes(case: Case) -> list[set[int]]:
    """The sizes of each factor whose row this call cannot put to the test.

    They are 1, or so unlike that no mesh cuts them alike. Other shapes would use the row.
    """
    try:
        rule, rows = rule_and_rows(case)
    except Exception:
        return []  # no kernel, or for `check_sharding` to report
    if rule is None or rule.fits is not None or rule.each:
        return []
    factors = ((row, cut_sizes(case, row)) for row in rows)
    return [s for row, s in factors if s and (s == {1} or not line_meshes(case, row, rule))]


def check_sharding(case: Case, is_brief: bool = False) -> None:
    """`is_brief` is for a copy of a sample, which may bring new rows into play."""
    if not case.arrays:
        return
    entry = case.subject.entry
    if case.op.kernel is not None:
        try:
            rule, rows = rule_and_rows(case)
            member_tables(case, rule)
        except Misfit as misfit:
            if is_brief:
                return
            case.subject.notes[f"{case.describe()} runs replicated: {misfit}"] = "sharding"
            rule, rows = None, [replicated_row(operands_of(case.plan))]
        except Exception as error:
            details = case.describe(), raised(error)
            raise Fault("the sharding rule fails", *details, entry=entry) from error
        else:
            case.subject.described.add(entry.name)
        check_rows(case, rows, rule, in_pairs=not is_brief, only_new=is_brief)
    if case.op.has_formula and not is_brief and "formula" not in case.subject.failed:
        _check_as_planned(case)


def _placements(array: Array) -> list[Placement]:
    # Rounding in a pending sum could tip an op that is not continuous.
    may_pend = coarsest([array]) == 8 and array.dtype != dtypes.bool_
    return [*map(Shard, range(array.ndim)), *([PARTIAL] if may_pend else [])]


def _check_as_planned(case: Case) -> None:
    """A formula has no rows, so each input takes each placement and the planner does the rest."""
    for index, array in enumerate(case.arrays):
        for placement in _placements(array):
            size = array.shape[placement.dim] if isinstance(placement, Shard) else 0
            trials: list[tuple[Dims, tuple[Placement, ...]]] = [((2,), (placement,))]
            if size:
                trials.append(((2, min(size // 2 + 1, MAX_RANKS)), (placement, placement)))
            key = Tried(case.op, f"formula of {case.input_names[index]}", (placement,))
            turn = case.subject.tried[key]
            case.subject.tried[key] += 1
            if turn and (turn + index) % _FORMULA_TURNS:
                continue  # after the first sample, the inputs take turns
            for shape, placements in _in_turn(trials, turn):
                tensors = case.tensors()
                tensors[index] = spread(array, layout_of(mesh_of(shape), placements), index)
                if failure := _run(case, tensors, None, backward=True):
                    call = f"{case.describe(tensors)} {_on(shape)}"
                    raise Fault(f"a sharded call {failure[0]}", call, failure[1])
                case.subject.compared.append("sharding")
