"""Count a kernel's floating-point operations from the factors of its sharding rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from math import prod
from typing import NamedTuple

from gradsmith.runtime.base.meta import Dims
from gradsmith.runtime.layout.rule import Rule, Term
from gradsmith.runtime.plan.meta_plan import Plan
from gradsmith.runtime.plan.rows import Misfit, Operand, factors_by_dim, operands_of


class _Extents(NamedTuple):
    """One tensor: the size of each of its factors, and the volume of its dims that have none."""

    factors: dict[Hashable, int]
    rest: int


def count_flops(plan: Plan, rule: Rule | None, shapes: Sequence[Dims]) -> int:
    """`shapes` has one rank's shape of each operand.

    A contraction costs a multiplication and an addition for each combination of its factors. Any
    other op costs one operation for each element of its largest tensor, and a view nothing.
    """
    operands = operands_of(plan)
    floats = [i for i, o in enumerate(operands) if o.has_values and o.spec.differentiable]
    if plan.op.view or not any(operands[i].is_input for i in floats):
        return 0
    try:
        terms = [] if rule is None else factors_by_dim(plan, rule, operands)
    except Misfit:
        terms = []
    if rule is not None and terms:
        extents = [_extents(terms[i], shapes[i]) for i in floats]
        if _is_contraction(plan, rule, [operands[i] for i in floats], extents):
            return 2 * _combinations(extents)
    # A look-up reads as much of its table as it returns.
    has_index = any(o.is_input and o.spec.dtype.kind in "iu" for o in operands)
    counted = (i for i in floats if not (has_index and operands[i].is_input))
    return max((prod(shapes[i]) for i in counted), default=0)


def _extents(terms: Sequence[Term], shape: Dims) -> _Extents:
    dims = list(zip(terms, shape, strict=True))
    factors = {labels[0]: size for labels, size in dims if labels}
    return _Extents(factors, prod(size for labels, size in dims if not labels))


def _is_contraction(
    plan: Plan, rule: Rule, operands: Sequence[Operand], extents: Sequence[_Extents]
) -> bool:
    """Whether inputs share a factor that the outputs lack, or are multiplied group by group."""
    pairs = list(zip(operands, extents, strict=True))
    uses = Counter(factor for o, extent in pairs if o.is_input for factor in extent.factors)
    kept = {factor for o, extent in pairs if not o.is_input for factor in extent.factors}
    is_grouped = rule.fits is not None and len(plan.op.linear) > 1
    return is_grouped or any(count > 1 and factor not in kept for factor, count in uses.items())


def _combinations(extents: Sequence[_Extents]) -> int:
    """Dims without a factor belong to a sliding window. Its work is the filter's volume times that
    of the response, so the larger of the two tensors that have the batch factor is left out."""
    batch = next(iter(extents[0].factors), None)
    image = max((e for e in extents if batch in e.factors), key=lambda e: e.rest, default=None)
    others = [extent for extent in extents if extent is not image]
    sizes = dict(image.factors) if image else {}
    for factor in {factor for extent in others for factor in extent.factors}:
        found = {extent.factors.get(factor, 1) for extent in others} - {1}  # 1 may be broadcast
        sizes[factor] = max(found, default=sizes.get(factor, 1))
    return prod(sizes.values()) * prod(extent.rest for extent in others)
