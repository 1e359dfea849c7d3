"""Count a kernel's floating-point operations: by its entry's `flops`, or from its rule."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from math import prod
from typing import Any, NamedTuple

from gradsmith.runtime.base.errors import explain
from gradsmith.runtime.base.meta import Dims
from gradsmith.runtime.core.op import Given, Op
from gradsmith.runtime.dispatch.stages import FirstStage
from gradsmith.runtime.layout.rule import Rule
from gradsmith.runtime.layout.spec import Spec, each, members, spec_of
from gradsmith.runtime.plan.call import plan_call
from gradsmith.runtime.plan.meta_plan import CallPlan, Plan
from gradsmith.runtime.plan.operands import Dim, Misfit, Operand, dims_of, operands_of, terms_of
from gradsmith.runtime.plan.rows import rule_of


class _Extents(NamedTuple):
    """One tensor: the size of each of its factors, and the volume of its dims that have none."""

    factors: dict[Hashable, int]
    rest: int


def count_flops(call: CallPlan, attributes: Sequence[Any]) -> int:
    """For the busiest rank."""
    op = call.op
    inputs, outputs = ([each(_local, v) for v in side] for side in (call.inputs, call.outputs))
    args = [*inputs, *attributes]
    if op.flops is not None:
        return _stated(op, args)
    if isinstance(op, FirstStage):
        return count_flops(plan_call(op.whole, *args[:-2]), attributes[:-2])
    values = dict(zip((*op.args, *op.outputs), (*args, *outputs), strict=True))
    if (forward := _of_forward(op, values)) is not None:
        return 2 * forward
    rule = rule_of(call.meta, dict(zip(op.attributes, attributes, strict=True)))
    return _by_factors(call.meta, rule, [s.shape for s in members((*inputs, *outputs)) if s])


def _local(spec: Spec) -> Spec:
    layout = spec.layout
    return spec_of(layout.block(spec.shape, layout.origin).shape, spec.dtype) if layout else spec


def _stated(op: Op, args: Sequence[Any]) -> int:
    assert op.flops is not None
    metas = [each(lambda spec: spec.meta, value) for value in args[: len(op.inputs)]]
    try:
        return int(op.flops(*metas, *args[len(op.inputs) : len(args) - op.mirrors]))
    except Exception as error:
        raise explain(error, f"{op.source}: the flops of {op.name}") from error


def _of_forward(op: Op, values: dict[str, Any]) -> int | None:
    """What the forward of a gradient kernel costs, if the kernel's arguments tell."""
    if not op.forward:
        return None
    forward = sys.modules[op.module.rpartition(".")[0]]._package.op(op.forward[0])
    args = [s.value if isinstance(s, Given) else values[s] for s in op.forward[1:]]
    if forward.flops is not None:
        return _stated(forward, args)
    try:
        return count_flops(plan_call(forward, *args), args[len(forward.inputs) :])
    except (IndexError, RuntimeError, TypeError, ValueError):  # an attribute holds a global shape
        return None


def _by_factors(plan: Plan, rule: Rule | None, shapes: Sequence[Dims]) -> int:
    """`shapes` has one rank's shape of each operand.

    A contraction costs a multiplication and an addition for each combination of its factors. Any
    other op costs one operation for each element of its largest tensor, and a view nothing.
    """
    operands = operands_of(plan)
    floats = [i for i, o in enumerate(operands) if o.has_values and o.spec.differentiable]
    if plan.op.view or not any(operands[i].is_input for i in floats):
        return 0
    try:
        terms = [] if rule is None else dims_of(terms_of(plan, rule, operands), operands)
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


def _extents(dims: Sequence[Dim], shape: Dims) -> _Extents:
    factors: dict[Hashable, int] = {}
    for dim, size in zip(dims, shape, strict=True):
        # A rank has less of the outer factor of a product, and all of the others.
        outer = next(iter(dim.offered or dim.sizes), None)
        step = dim.offered.get(outer, 1)
        inner = {factor: n for factor, n in dim.sizes.items() if factor not in dim.offered}
        factors |= {} if outer is None else (inner if step > 1 else {}) | {outer: size // step}
    return _Extents(factors, prod(n for dim, n in zip(dims, shape, strict=True) if not dim.sizes))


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
