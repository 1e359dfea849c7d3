"""The tensors of a call, and the factors that its rule gives their dims."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from ..layout.rule import Each, Product, Rule, Term
from ..layout.spec import Spec, members
from .inference import Inference


class Operand(NamedTuple):
    """One tensor of a call."""

    name: str
    spec: Spec
    is_input: bool
    has_values: bool  # False where the kernel reads just its metadata, or does not take it
    member: int | None = None  # its position in a list


class Misfit(ValueError):
    """The rule does not describe the tensors of this call."""


class Dim(NamedTuple):
    """`offered` has the factors that may shard the dim, each with the step between its cuts."""

    offered: dict[Hashable, int]
    sizes: dict[Hashable, int]  # of all its factors, also of those that may not


def operands_of(plan: Inference) -> list[Operand]:
    op = plan.op
    read = dict(zip(op.inputs, op.reads, strict=True))
    sides = ((op.inputs, plan.inputs, True), (op.outputs, plan.outputs, False))
    return [
        Operand(name, spec, is_input, not is_input or read[name], at if is_list else None)
        for names, values, is_input in sides
        for name, value in zip(names, values, strict=True)
        for is_list in [type(value) in (list, tuple)]
        for at, spec in enumerate(members([value]))
        if spec is not None
    ]


def kernel_inputs(plan: Inference) -> list[str]:
    return [name for name in plan.op.kernel_params if name in plan.op.inputs]


def by_operand(
    plan: Inference, operands: Sequence[Operand], inputs: Sequence[Any], outputs: Sequence[Any]
) -> Iterator[Any]:
    """From an item for each tensor of the kernel to each operand's, or None if it is not taken."""
    names = {True: kernel_inputs(plan), False: list(plan.op.outputs)}
    items = {True: inputs if names[True] else (), False: outputs}
    for side, what in ((True, "inputs"), (False, "outputs")):
        if len(items[side]) != len(names[side]):
            raise Misfit(f"the rule has {len(items[side])} {what} and the op {len(names[side])}")
    for operand in operands:
        yield dict(zip(names[operand.is_input], items[operand.is_input], strict=True)).get(
            operand.name
        )


def terms_of(plan: Inference, rule: Rule, operands: Sequence[Operand]) -> list[Term | None]:
    """Each operand's term, or None if it has none."""
    if not rule.outputs and rule.rows:
        return [None] * len(operands)
    terms = list(by_operand(plan, operands, rule.inputs, rule.outputs))
    for index, (term, operand) in enumerate(zip(terms, operands, strict=True)):
        if isinstance(term, Each):
            if (operand.member or 0) >= len(term.terms):
                raise _undescribed(operand)
            terms[index] = term.terms[operand.member or 0]
    return terms


def dims_of(terms: Sequence[Term | None], operands: Sequence[Operand]) -> list[list[Dim]]:
    spread = list(map(_spread, terms, operands))
    pairs = [list(zip(t, o.spec.shape, strict=True)) for t, o in zip(spread, operands, strict=True)]
    known = _factor_sizes([pair for term in pairs for pair in term])
    return [[_dim(item, size, known) for item, size in term] for term in pairs]


def _undescribed(operand: Operand) -> Misfit:
    ndim = len(operand.spec.shape)
    return Misfit(f"{operand.name} has {ndim} dims, which its term in the rule does not describe")


def _spread(term: Term | None, operand: Operand) -> Term:
    ndim = len(operand.spec.shape)
    if term is None:
        return (None,) * ndim
    if ... in term and (extra := ndim - len(term) + 1) >= 0:
        at = term.index(...)
        term = (*term[:at], *(f"...{n}" for n in range(extra, 0, -1)), *term[at + 1 :])
    if len(term) != ndim:
        raise _undescribed(operand)
    return term


def _factor_sizes(dims: Sequence[tuple[Any, int]]) -> dict[Hashable, int]:
    """Those that products need: from dims of one factor, and then by division."""
    products = [(item.factors, size) for item, size in dims if isinstance(item, Product)]
    known: dict[Hashable, int] = {}
    for item, size in dims if products else ():
        if item is not None and known.get(item, 1) == 1:
            known[item] = size
    for factors, size in products * len(products):
        unknown = [factor for factor in factors if factor not in known]
        rest = prod(known[factor] for factor in factors if factor in known)
        if len(unknown) == 1 and unknown[0] is not None and rest and not size % rest:
            known[unknown[0]] = size // rest
    return known


def _dim(item: Any, size: int, known: dict[Hashable, int]) -> Dim:
    if not isinstance(item, Product):
        labels = () if item is None else item if isinstance(item, tuple) else (item,)
        return Dim(dict.fromkeys(labels, 1), dict.fromkeys(labels, size))
    # Only the outermost factor that is not 1 lies in one piece on each rank.
    sizes = {factor: known.get(factor, -1) for factor in item.factors if factor is not None}
    outer = next((f for f in item.factors if known.get(f) != 1), item.factors[0])
    count = known.get(outer)
    return Dim({outer: size // count} if count and size and not size % count else {}, sizes)


def groups_of(rule: Rule, operands: Sequence[Operand]) -> list[list[int]]:
    """For `each`: the indices of the operands that are planned together, member by member."""
    is_own = [o.member is not None and (o.name in rule.each or not o.is_input) for o in operands]
    lengths = {o.name: o.member for o, own in zip(operands, is_own, strict=True) if own}
    if len(set(lengths.values())) != 1:
        if not lengths:
            return []
        raise Misfit(f"{' and '.join(lengths)} must have one length, as `each` matches them")
    groups: list[list[int]] = [[] for _ in range(1 + (next(iter(lengths.values())) or 0))]
    for index, operand in enumerate(operands):
        for group in [groups[operand.member or 0]] if is_own[index] else groups:
            group.append(index)
    return groups
