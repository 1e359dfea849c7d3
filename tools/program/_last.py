"""Find the backward ops that a step can run once, on the sums over all its microbatches.

They add up and reduce a leaf's gradient, or carry it back through ops that are the same for every
microbatch, such as a weight's move to another stage. That is right only where they are linear.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set

from gradsmith.runtime.layout.spec import members
from gradsmith.runtime.plan.call import plan_call
from gradsmith.runtime.plan.rows import rule_of

from ._graph import Graph
from ._ir import Operation, Value, mapped

_COPIES = ("assign", "cast")  # linear up to rounding, so the registry does not call them so


def once_a_step(program: Graph, hooked: Set[Value]) -> list[Operation]:
    """The gradients of the captured tensors `hooked` are needed for each microbatch."""
    fixed = {value.id for value in (*program._captures, *program._constants) if value not in hooked}
    fixed -= {value.id for value in program._written}
    for op in program._ops:
        if not op.is_backward and not op._draws and fixed.issuperset(op._reads):
            fixed.update(op._defines)
    backward = [op for op in program._ops if op.is_backward]
    served = fixed | {value.id for value in (*program.inputs, *program._captures.keys() - hooked)}
    while unfit := set(_unfit(backward, served, fixed)):
        served -= unfit
    return [op for op in backward if op._serves in served]


def _unfit(backward: Sequence[Operation], served: Set[int], fixed: Set[int]) -> Iterator[int]:
    """Those of the values `served` whose gradient ops cannot wait."""
    sums: set[int] = set()  # gradients that would be sums over the microbatches
    late: dict[int, int] = {}  # what would be made last, and for which value
    for op in backward:
        if op._serves is None or op._serves not in served:
            yield from (late[id] for id in op._reads if id in late)
            sums.update(op._defines)
            continue
        is_known = all(id in sums or id in late or id in fixed for id in op._reads)
        if not sums.isdisjoint(op._reads):
            is_known = is_known and _is_linear(op, sums)
            sums.update(op._defines)
        if op._draws or not is_known or _scatters(op):
            yield op._serves
        late.update(dict.fromkeys(op._defines, op._serves))


def _scatters(op: Operation) -> bool:
    """A sharded gradient must not wait, or each rank would hold all of it for the whole step."""
    return (
        op.name == "reshard" and op.results[0]._type.local_bytes < op.operands[0]._type.local_bytes
    )


def _is_linear(op: Operation, sums: Set[int]) -> bool:
    """Whether the registry calls the op linear in just those of its operands that are `sums`."""
    record = op._op
    if record is None or record.kernel is None or op.name in _COPIES:
        return True
    names = set()
    for name, operand in zip(record.inputs, op.operands, strict=True):
        found = {value.id in sums for value in members([operand]) if value is not None}
        if len(found) > 1:
            return False
        if True in found:
            names.add(name)
    if names in map(set, record.linear):
        return True
    types = mapped(lambda value: value._type, op.operands)
    rule = rule_of(plan_call(record, *types, *op.attributes.values()).meta, op.attributes)
    taken = [name for name in record.kernel_params if name in record.inputs]
    groups = rule.linear if rule is not None else ()
    return any(names == {n if isinstance(n, str) else taken[n] for n in group} for group in groups)
