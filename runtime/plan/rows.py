"""Compile a rule into rows: the ways in which an op may be split along one mesh axis."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from ..base import dtypes
from ..layout.placements import PARTIAL, REPLICATE, Placement, Shard
from ..layout.rule import Each, Rule, Term
from ..layout.spec import Spec, members
from .inference import Inference


class Row(NamedTuple):
    """A placement for each tensor that is present, inputs first, with lists spread out."""

    label: str
    placements: tuple[Placement, ...]
    reduction: str | None = None  # `sum`, `max` or `min`, if some output is left Partial


class Operand(NamedTuple):
    """One tensor of a call."""

    name: str
    spec: Spec
    is_input: bool
    has_values: bool  # False where the kernel reads just its metadata, or does not take it


class Misfit(ValueError):
    """The rule does not describe the tensors of this call."""


def operands_of(plan: Inference) -> list[Operand]:
    op = plan.op
    read = dict(zip(op.inputs, op.reads, strict=True))
    sides = ((op.inputs, plan.inputs, True), (op.outputs, plan.outputs, False))
    return [
        Operand(name, spec, is_input, not is_input or read[name])
        for names, values, is_input in sides
        for name, value in zip(names, values, strict=True)
        for spec in members([value])
        if spec is not None
    ]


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
    return found


def rows_of(plan: Inference, rule: Rule) -> list[Row]:
    """All-Replicate, then a row for each factor that may be sharded and each linear group."""
    operands = operands_of(plan)
    dims = factors_by_dim(plan, rule, operands)
    labels = dict.fromkeys(label for term in dims for dim in term for label in dim)
    rows = [_factor_row(rule, label, dims, operands) for label in labels]
    rows += [_linear_row(plan, group, operands) for group in (*rule.linear, *plan.op.linear)]
    return [replicated_row(operands), *(row for row in rows if row and _can_sum(row, operands))]


def _kernel_inputs(plan: Inference) -> list[str]:
    return [name for name in plan.op.kernel_params if name in plan.op.inputs]


def factors_by_dim(plan: Inference, rule: Rule, operands: Sequence[Operand]) -> list[list[Term]]:
    """For each operand and each of its dims, the factors that the dim is offered to."""
    names = {True: _kernel_inputs(plan), False: list(plan.op.outputs)}
    terms = {True: rule.inputs if names[True] else (), False: rule.outputs}
    for side, what in ((True, "inputs"), (False, "outputs")):
        if len(terms[side]) != len(names[side]):
            raise Misfit(f"the rule has {len(terms[side])} {what} and the op {len(names[side])}")
    lists: dict[tuple[str, bool], Iterator[Any]] = {}
    found: list[list[Term]] = []
    for name, spec, is_input, _ in operands:
        if name not in names[is_input]:
            found.append([()] * len(spec.shape))
            continue
        term: Any = terms[is_input][names[is_input].index(name)]
        if isinstance(term, Each):
            term = next(lists.setdefault((name, is_input), iter(term.terms)), None)
        found.append(_spread(term, name, len(spec.shape)))
    return found


def _spread(term: Term | None, name: str, ndim: int) -> list[Term]:
    extra = ndim - len(term or ()) + 1
    if term is not None and ... in term and extra >= 0:
        at = term.index(...)
        term = (*term[:at], *(f"...{n}" for n in range(extra, 0, -1)), *term[at + 1 :])
    if term is None or len(term) != ndim:
        raise Misfit(f"{name} has {ndim} dims, which its term in the rule does not describe")
    return [() if dim is None else dim if isinstance(dim, tuple) else (dim,) for dim in term]


def _listed(label: Hashable, listed: Term) -> bool:
    return label in listed or (... in listed and str(label).startswith("..."))


def _factor_row(
    rule: Rule, label: Hashable, dims: list[list[Term]], operands: Sequence[Operand]
) -> Row | None:
    places = [[dim for dim, labels in enumerate(term) if label in labels] for term in dims]
    if _listed(label, rule.whole) or any(len(found) > 1 for found in places):
        return None
    pairs = list(zip(operands, places, strict=True))
    is_broadcast = not rule.fits and any(o.spec.shape[at[0]] != 1 for o, at in pairs if at)
    reduction = next((r for r in ("sum", "max", "min") if _listed(label, getattr(rule, r))), None)
    placements: list[Placement] = []
    for operand, found in pairs:
        if found and not (is_broadcast and operand.spec.shape[found[0]] == 1):
            placements.append(Shard(found[0]))
        elif operand.is_input:
            placements.append(REPLICATE)
        elif reduction:
            placements.append(PARTIAL)
        else:
            return None
    return Row(str(label), tuple(placements), reduction if PARTIAL in placements else None)


def _linear_row(
    plan: Inference, group: Sequence[str | int], operands: Sequence[Operand]
) -> Row | None:
    names = [name if isinstance(name, str) else _kernel_inputs(plan)[name] for name in group]
    if unknown := [name for name in names if name not in plan.op.inputs]:
        raise Misfit(f"`linear` names {unknown[0]}, which is not an input")
    passing = [o for o in operands if not o.is_input or o.name in names]
    # A cast is not linear, so every tensor that holds a pending sum must have the one dtype.
    if (
        not any(o.is_input for o in passing)
        or not all(o.has_values for o in passing)
        or len({o.spec.dtype for o in passing}) > 1
    ):
        return None
    placements = (PARTIAL if not o.is_input or o.name in names else REPLICATE for o in operands)
    return Row(f"linear in {', '.join(names)}", tuple(placements), "sum")


def _can_sum(row: Row, operands: Sequence[Operand]) -> bool:
    pairs = zip(operands, row.placements, strict=True)
    return row.reduction != "sum" or all(
        placement != PARTIAL or operand.spec.dtype != dtypes.bool_ for operand, placement in pairs
    )
