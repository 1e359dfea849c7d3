"""Look for rows that agree with dense and that the rule lacks, and write a rule that has them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product
from string import ascii_lowercase
from typing import Any

import numpy as np

from gradsmith.runtime import dtypes
from gradsmith.runtime.layout.placements import PARTIAL, REPLICATE, Placement, Shard
from gradsmith.runtime.layout.rule import Rule
from gradsmith.runtime.plan.operands import Misfit, Operand, operands_of
from gradsmith.runtime.plan.rows import Row, rows_of

from ._case import Case, Fault
from ._sharding import check_rows, line_meshes, row_fault, rule_and_rows

_CANDIDATES_PER_SIZE = 200
_DRAWS = 3
_REDUCTIONS = ("sum", "max", "min")


def _factor_rows(operands: Sequence[Operand]) -> Iterator[Row]:
    """Each way to cut dims of one size. An output that is not cut is reduced."""

    def options(operand: Operand, size: int) -> list[Placement]:
        cuts = [Shard(dim) for dim, other in enumerate(operand.spec.shape) if other == size]
        return [*cuts, REPLICATE if operand.is_input else PARTIAL]

    read = [operand.is_input and operand.has_values for operand in operands]
    sizes = (n for o, is_read in zip(operands, read, strict=True) if is_read for n in o.spec.shape)
    for size in dict.fromkeys(size for size in sizes if size > 1):
        choices = product(*(options(operand, size) for operand in operands))
        for placements in islice(choices, _CANDIDATES_PER_SIZE):
            if any(p != REPLICATE for p, is_read in zip(placements, read, strict=True) if is_read):
                reductions = _REDUCTIONS if PARTIAL in placements else (None,)
                yield from (Row("found", placements, reduction) for reduction in reductions)


def _linear_rows(case: Case) -> Iterator[Row]:
    """Each input alone, each pair, and all of them."""
    names = dict.fromkeys(
        operand.name
        for operand in operands_of(case.plan)
        if operand.is_input and operand.has_values and operand.spec.differentiable
    )
    inputs = [[...] for name in case.op.kernel_params if name in case.op.inputs]
    outputs = [[...] for _ in case.op.outputs]
    for count in sorted({1, 2, len(names)} - {0}):
        for group in combinations(names, count):
            yield from rows_of(case.plan, Rule(inputs, outputs, whole=[...], linear=[group]))[1:]


def _draws(case: Case) -> list[Case]:
    """The sample with other values, or nothing if its outputs are too dull to refute a row."""
    assert case.sample is not None
    try:
        cases = [Case.of_sample(case.subject, case.sample.redrawn(n)) for n in range(_DRAWS)]
        outputs = [np.stack(same) for same in zip(*(c.outputs for c in cases), strict=True)]
    except Exception:
        return []
    is_telling = all(
        ((out != out[0]) & (out == out)).any()  # NaN differs from itself, and tells nothing
        and (dtypes.is_inexact(out.dtype) or out[0].size >= 8)
        for out in outputs
    )
    return cases if is_telling else []


def _holds(cases: Sequence[Case], row: Row) -> bool:
    first = cases[0]
    pairs = zip((*first.arrays, *first.outputs), row.placements, strict=True)
    if row.reduction == "sum" and any(p == PARTIAL and a.dtype == bool for a, p in pairs):
        return False
    if row_fault(first, [row], (2,), backward=False):
        return False
    opposite = {"max": "min", "min": "max"}.get(row.reduction or "")
    if opposite and not row_fault(first, [row._replace(reduction=opposite)], (2,), backward=False):
        return False  # every rank has the same values, so nothing is being reduced
    shapes = line_meshes(first, row, None)
    return not any(row_fault(case, [row], shape) for case in cases for shape in shapes)


def lacking_rows(case: Case) -> list[Row]:
    """Evidence, not proof: a row is kept if it agrees with dense on a few draws of the sample."""
    if case.op.kernel is None or not case.arrays or case.plan.is_dynamic:
        return []
    operands = operands_of(case.plan)

    def inputs(row: Row) -> tuple[Placement, ...]:
        pairs = zip(operands, row.placements, strict=True)
        return tuple(p for operand, p in pairs if operand.is_input and operand.has_values)

    try:
        known = set(map(inputs, rule_and_rows(case)[1]))
    except Misfit:
        known = set()
    cases, found = _draws(case), []
    for row in (*_factor_rows(operands), *_linear_rows(case)) if cases else ():
        if inputs(row) not in known and _holds(cases, row):
            known.add(inputs(row))
            found.append(row)
    return found


def _inline(case: Case, rows: Sequence[Row], leading: int = 0) -> dict[str, Any] | None:
    """The keys of an inline rule with these rows. `...` replaces the first `leading` factors."""
    op, operands = case.op, operands_of(case.plan)
    terms = [["_"] * len(operand.spec.shape) for operand in operands]
    keys: dict[str, Any] = dict.fromkeys(("dims", *_REDUCTIONS), "") | {"linear": []}

    def position(row: Row) -> float:
        """Letters follow the dims of the first output."""
        placement = row.placements[len(case.arrays)]
        return placement.dim if isinstance(placement, Shard) else np.inf

    letters = iter(ascii_lowercase)
    for row in sorted(rows, key=position):
        pairs = list(zip(terms, row.placements, strict=True))
        cuts = [(term, p.dim) for term, p in pairs if isinstance(p, Shard)]
        if not cuts:
            pending = (o for o, p in zip(operands, row.placements, strict=True) if p == PARTIAL)
            keys["linear"].append(list(dict.fromkeys(o.name for o in pending if o.is_input)))
        elif all(term[dim] == "_" for term, dim in cuts) and (letter := next(letters, "")):
            for term, dim in cuts:
                term[dim] = letter
            if row.reduction:
                keys[row.reduction] += letter
    texts = {(o.name, o.is_input): "".join(t) for o, t in zip(operands, terms, strict=True)}
    inputs = (texts.get((name, True), "_") for name in op.kernel_params if name in op.inputs)
    outputs = (texts.get((name, False), "_") for name in op.outputs)
    keys["dims"] = f"{', '.join(inputs)} -> {', '.join(outputs)}".strip()
    if leading:
        keys["dims"] = keys["dims"].replace(ascii_lowercase[:leading], "...")
        if set(ascii_lowercase[:leading]) & set(
            "".join(keys[key] for key in ("dims", *_REDUCTIONS))
        ):
            return None
    return {key: value for key, value in keys.items() if value}


def _score(cases: Sequence[Case], keys: dict[str, Any] | None) -> int:
    """How many rows the rule gives these cases, or -1 if any of them is wrong."""
    if keys is None:
        return -1
    rule, total = Rule.parse(**keys), 0
    for case in cases:
        try:
            rows = rows_of(case.plan, rule)
            check_rows(case, rows, rule)
        except Misfit:
            continue  # such a call runs replicated
        except Fault:
            return -1
        total += len(rows) - 1
    return total


def propose_rule(cases: Sequence[Case]) -> str | None:
    """An inline rule that passes on every sample, as YAML."""
    cases = [case for case in cases if case.arrays and not case.plan.is_dynamic]
    if not cases:
        return None
    base = max(cases, key=lambda case: (len(case.arrays), sum(a.ndim for a in case.arrays)))
    rows: list[Row] = []
    for row in lacking_rows(base):  # an attribute of another sample may rule a row out
        if _score(cases, _inline(base, [*rows, row])) > 0:
            rows.append(row)
    if not rows:
        return None
    # `...` claims ranks that no sample has, so it must gain rows. Then it takes what it can.
    options = (_inline(base, rows, leading) for leading in (0, *range(len(rows), 0, -1)))
    keys = max(options, key=lambda keys: _score(cases, keys))
    assert keys is not None
    keys["dims"] = f'"{keys["dims"]}"'
    if "linear" in keys:
        groups = (group[0] if len(group) == 1 else _listed(group) for group in keys["linear"])
        keys["linear"] = _listed(list(groups))
    return f"spmd_rule: {{{', '.join(f'{key}: {value}' for key, value in keys.items())}}}"


def _listed(items: Sequence[str]) -> str:
    return f"[{', '.join(items)}]"
