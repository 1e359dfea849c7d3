"""Compile a rule into rows: the ways in which an op may be split along one mesh axis."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ..base import dtypes
from ..layout.placements import PARTIAL, REPLICATE, Placement, Shard
from ..layout.rule import Rule, Term
from .inference import Inference
from .operands import (
    Dim,
    Misfit,
    Operand,
    by_operand,
    dims_of,
    kernel_inputs,
    operands_of,
    terms_of,
)

MERGE = "merge"
_PLACEMENT = re.compile(r"R|P(?:\((max|min)\))?|S(-?\d+)")


class Row(NamedTuple):
    """A placement for each tensor that is present, inputs first, with lists spread out."""

    label: str
    placements: tuple[Placement, ...]
    # `sum`, `max` or `min`, if some output is left Partial. With `merge`, the op runs in two stages
    # and Partial marks an output of which each rank gives a whole piece.
    reduction: str | None = None
    steps: tuple[int, ...] = ()  # for each tensor, what its cuts must be multiples of
    is_written: bool = False  # under `rows`, so that an input may be made Partial for it
    is_weighed: bool = False  # it is chosen by its cost alone, also where the inputs fit it


def replicated_row(operands: Sequence[Operand]) -> Row:
    return Row("replicated", (REPLICATE,) * len(operands))


def rule_of(plan: Inference, attributes: dict[str, Any]) -> Rule | None:
    """What the op's rule says about this call."""
    rule = plan.op.spmd_rule
    if rule is None or isinstance(rule, Rule):
        return rule
    try:
        found = rule(*plan.params(plan.op.kernel_params, attributes))
        found = Rule.parse(**found) if isinstance(found, dict) else found
        if found is not None and not isinstance(found, Rule):
            raise RuntimeError(f"a rule must return a Rule, a dict or None, not {found!r}")
    except Exception as error:
        raise plan.fault(error, attributes) from error
    return found.extended(**plan.op.rule_keys) if found and plan.op.rule_keys else found


def rows_of(plan: Inference, rule: Rule, operands: Sequence[Operand] = ()) -> list[Row]:
    """All-Replicate, then a row for each factor that may be sharded, each linear group and each
    that is written out. They are for all of the call's operands, or for those given."""
    operands = operands or operands_of(plan)
    terms = terms_of(plan, rule, operands)
    dims = dims_of(terms, operands)
    linear = [_linear_row(plan, group, operands) for group in (*rule.linear, *plan.op.linear)]
    labels = dict.fromkeys(label for term in dims for dim in term for label in dim.offered)
    factors = (_factor_row(rule, label, dims, operands) for label in labels)
    rows = [row for row in factors if row and _counts_once(row, terms, dims, operands, linear)]
    rows += filter(None, [*linear, *(_written_row(plan, text, operands) for text in rule.rows)])
    usable = (row for row in rows if row.reduction != MERGE or plan.op.has_merge)
    return [replicated_row(operands), *(row for row in usable if _can_sum(row, operands))]


def _listed(label: Hashable, listed: Term) -> bool:
    return label in listed or (... in listed and str(label).startswith("..."))


def _factor_row(
    rule: Rule, label: Hashable, dims: list[list[Dim]], operands: Sequence[Operand]
) -> Row | None:
    places = [[(at, dim) for at, dim in enumerate(term) if label in dim.sizes] for term in dims]
    if _listed(label, rule.whole) or any(len(found) > 1 for found in places):
        return None
    holding = [dim for found in places for _, dim in found]
    if any(label not in dim.offered for dim in holding):
        return None
    is_broadcast = not rule.fits and any(dim.sizes[label] != 1 for dim in holding)
    kinds = ("sum", "max", "min", MERGE)
    reduction = next((kind for kind in kinds if _listed(label, getattr(rule, kind))), None)
    placements: list[Placement] = []
    for operand, found in zip(operands, places, strict=True):
        if found and not (is_broadcast and operand.spec.shape[found[0][0]] == 1):
            placements.append(Shard(found[0][0]))
        elif operand.is_input:
            placements.append(REPLICATE)
        elif reduction:
            placements.append(PARTIAL)
        else:
            return None
    steps = tuple(found[0][1].offered[label] if found else 1 for found in places)
    reduction = reduction if PARTIAL in placements or reduction == MERGE else None
    steps, is_weighed = steps if set(steps) != {1} else (), _listed(label, rule.weighed)
    return Row(str(label), tuple(placements), reduction, steps, is_weighed=is_weighed)


def _counts_once(
    row: Row,
    terms: Sequence[Term | None],
    dims: list[list[Dim]],
    operands: Sequence[Operand],
    linear: Sequence[Row | None],
) -> bool:
    """Every rank has all of an input that is broadcast along a summed factor. Its own part of the
    sum would be counted by each, unless the op is linear in what is sharded, and so has none."""
    is_broadcast = any(
        placement == REPLICATE
        and operand.has_values
        and (
            any(str(label) == row.label for dim in own for label in dim.sizes)
            or (... in (term or ()) and row.label.startswith("..."))
        )
        for placement, term, own, operand in zip(row.placements, terms, dims, operands, strict=True)
    )
    if row.reduction != "sum" or not is_broadcast:
        return True
    inputs = [p for p, operand in zip(row.placements, operands, strict=True) if operand.is_input]
    return any(
        all(p.is_shard() for p, q in zip(inputs, other.placements, strict=False) if q == PARTIAL)
        for other in filter(None, linear)
    )


def _linear_row(
    plan: Inference, group: Sequence[str | int], operands: Sequence[Operand]
) -> Row | None:
    names = [name if isinstance(name, str) else kernel_inputs(plan)[name] for name in group]
    if unknown := [name for name in names if name.partition("[")[0] not in plan.op.inputs]:
        raise Misfit(f"`linear` names {unknown[0]}, which is not an input")
    passes = (not o.is_input or {o.name, f"{o.name}[{o.member}]"} & {*names} for o in operands)
    placements = tuple(PARTIAL if is_passing else REPLICATE for is_passing in passes)
    row = Row(f"linear in {', '.join(names)}", placements, "sum")
    return row if _terms_in(row, operands) and _keeps_terms(row, operands) else None


def _terms_in(row: Row, operands: Sequence[Operand]) -> list[Operand]:
    pairs = zip(operands, row.placements, strict=True)
    return [operand for operand, placement in pairs if operand.is_input and placement == PARTIAL]


def _keeps_terms(row: Row, operands: Sequence[Operand]) -> bool:
    """A cast is not linear, so every tensor that holds a pending sum must have the one dtype."""
    passing = [o for o, p in zip(operands, row.placements, strict=True) if p == PARTIAL]
    return all(o.has_values for o in passing) and len({o.spec.dtype for o in passing}) == 1


def _written_row(plan: Inference, text: str, operands: Sequence[Operand]) -> Row | None:
    """None where the call's tensors lack its dims, or differ in the dtype of its pending sums."""
    sides = [side.replace(",", " ").split() for side in text.split("->")]
    found = [[_PLACEMENT.fullmatch(word) for word in side] for side in sides]
    if len(found) != 2 or not all(map(all, found)):
        raise Misfit(f"cannot read the row {text!r}; write one such as 'S1, S0, R -> P'")
    placements: list[Placement] = []
    for operand, word in zip(operands, by_operand(plan, operands, *found), strict=True):
        ndim = len(operand.spec.shape)
        if word is None or word[2] is None:
            placements.append(PARTIAL if word and word[0] != "R" else REPLICATE)
        elif -ndim <= int(word[2]) < ndim:
            placements.append(Shard(int(word[2]) % ndim))
        else:
            return None
    how = next((word[1] for word in found[1] if word and word[1]), "sum")
    row = Row(text, tuple(placements), how if PARTIAL in placements else None, is_written=True)
    is_split = set(placements) != {REPLICATE}
    return (
        row if is_split and (not _terms_in(row, operands) or _keeps_terms(row, operands)) else None
    )


def _can_sum(row: Row, operands: Sequence[Operand]) -> bool:
    pairs = zip(operands, row.placements, strict=True)
    return row.reduction != "sum" or all(
        placement != PARTIAL or operand.spec.dtype != dtypes.bool_ for operand, placement in pairs
    )
