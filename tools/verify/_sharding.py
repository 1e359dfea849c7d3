"""Each row of a sharding rule against dense. The row is imposed, so the planner has no say."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement
from math import prod
from typing import Any

import numpy as np

from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.meta import Array, Dims
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import (
    PARTIAL,
    Layout,
    Placement,
    Shard,
    layout_of,
    replicated,
)
from gradsmith.runtime.layout.rule import Rule
from gradsmith.runtime.layout.spec import spec_of
from gradsmith.runtime.plan.call import imposing
from gradsmith.runtime.plan.operands import Misfit, operands_of
from gradsmith.runtime.plan.rows import Row, replicated_row, rows_of, rule_of
from gradsmith.runtime.plan.soundness import is_sound

from ._case import Case, Fault, coarsest, largest, noise, raised

MAX_RANKS = 17
_SIDES = ("sharded", "dense")


@cache
def mesh_of(shape: Dims) -> ProcessMesh:
    return ProcessMesh(np.arange(prod(shape)).reshape(shape).tolist())


def _terms(array: Array, count: int, seed: int) -> list[Array]:
    """Arrays that add up to `array`. They have both signs, and all but the first are never 0."""
    rng = np.random.default_rng([seed, 3])
    scale = (largest(array) or 1.0) if dtypes.is_inexact(array.dtype) else 2
    rest = [np.asarray(scale * noise(rng, array)).astype(array.dtype) for _ in range(count - 1)]
    return [np.asarray(array - sum(rest), array.dtype), *rest]


def spread(array: Array, layout: Layout, seed: int) -> Tensor:
    """`array` as a DistTensor, with a term of its own on each rank of a Partial axis."""
    counts = [layout.mesh.shape[axis] for axis in layout.partial_axes]
    terms = _terms(array, prod(counts), seed) if counts else [array]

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
    is_extreme = placement == PARTIAL and row.reduction in ("max", "min")
    return f"P({row.reduction})" if is_extreme else str(placement)


def row_text(case: Case, row: Row) -> str:
    """Such as `x S1, y S0 -> out P`."""
    named = zip((*case.input_names, *case.output_names), row.placements, strict=True)
    texts = [f"{name} {placement_text(p, row)}" for name, p in named]
    count = len(case.arrays)
    return f"{', '.join(texts[:count])} -> {', '.join(texts[count:])}"


def row_fault(case: Case, rows: Sequence[Row], shape: Dims, backward: bool = True) -> Fault | None:
    """Run the op with one row for each axis of a mesh of that shape."""
    columns = zip(*(row.placements for row in rows), strict=True)
    tensors = [
        spread(array, layout_of(mesh_of(shape), column), seed)
        for seed, (array, column) in enumerate(zip(case.arrays, columns, strict=False))
    ]
    if (failure := _run(case, tensors, rows, backward)) is None:
        return None
    named = " with ".join(f"({row_text(case, row)})" for row in rows)
    call = f"{case.describe(tensors)} {_on(shape)}"
    return Fault(f"the row {named} {failure[0]}", call, failure[1], entry=case.subject.entry)


def _is_usable(case: Case, rows: Sequence[Row], shape: Dims, rule: Rule | None) -> bool:
    layout = replicated(mesh_of(shape))
    operands = [o._replace(spec=o.spec.placed(layout)) for o in operands_of(case.plan)]
    return is_sound(rows, operands, rule)


def _cut_sizes(case: Case, row: Row) -> list[int]:
    pairs = zip((*case.arrays, *case.outputs), row.placements, strict=True)
    return [array.shape[p.dim] for array, p in pairs if isinstance(p, Shard)]


def line_meshes(case: Case, row: Row, rule: Rule | None) -> list[Dims]:
    """The smallest meshes that cut the row's dims evenly, unevenly, and leaving a rank empty."""
    sizes = _cut_sizes(case, row)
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


def _trials(case: Case, rows: Sequence[Row], rule: Rule | None) -> Iterator[tuple[Any, Dims]]:
    """Each row alone, then each pair of rows on two axes."""
    for row in rows:
        yield from (([row], shape) for shape in line_meshes(case, row, rule))
    for number, pair in enumerate(combinations_with_replacement(rows, 2)):
        pair = pair[::-1] if number % 2 else pair
        shapes = [(2, 3), (2, 2)] if pair[0] is pair[1] else [(2, 2), (3, 2), (2, 3)]
        if shape := next((s for s in shapes if _is_usable(case, pair, s, rule)), None):
            yield pair, shape


def check_rows(case: Case, rows: Sequence[Row], rule: Rule | None) -> None:
    for chosen, shape in _trials(case, rows, rule):
        if fault := row_fault(case, chosen, shape):
            raise fault
        case.subject.compared.append("sharding")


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
    if rule is None or rule.fits is not None:
        return []
    factors = ((row, set(_cut_sizes(case, row))) for row in rows)
    return [s for row, s in factors if s and (s == {1} or not line_meshes(case, row, rule))]


def check_sharding(case: Case) -> None:
    if not case.arrays:
        return
    entry = case.subject.entry
    if case.op.kernel is not None:
        try:
            rule, rows = rule_and_rows(case)
        except Misfit as misfit:
            case.subject.notes[f"{case.describe()} runs replicated: {misfit}"] = "sharding"
            rule, rows = None, [replicated_row(operands_of(case.plan))]
        except Exception as error:
            details = case.describe(), raised(error)
            raise Fault("the sharding rule fails", *details, entry=entry) from error
        else:
            case.subject.described.add(entry.name)
        check_rows(case, rows, rule)
    if case.op.has_formula and "formula" not in case.subject.failed:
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
            for shape, placements in trials:
                tensors = case.tensors()
                tensors[index] = spread(array, layout_of(mesh_of(shape), placements), index)
                if failure := _run(case, tensors, None, backward=True):
                    call = f"{case.describe(tensors)} {_on(shape)}"
                    raise Fault(f"a sharded call {failure[0]}", call, failure[1])
                case.subject.compared.append("sharding")
