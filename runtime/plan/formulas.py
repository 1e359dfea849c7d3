"""An op's formula, run where the op records a grad node of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..core.op import Op
from ..core.state import changed_state
from ..core.tensor import Tensor
from ..layout.spec import Spec, each, members, pack, regroup
from ..primitives.reshard import copy_of
from .meta_plan import CallPlan
from .slots import Slots


def run_formula(op: Op, *args: Any) -> tuple[Slots, Any]:
    """The slots and the outputs. Nothing is recorded, because the op's own node will be."""
    inputs = args[: len(op.inputs)]
    given = {id(tensor._stamp) for tensor in members(inputs) if tensor is not None}
    with changed_state(records=False):
        result = op.formula(*args)
        outputs = [
            each(lambda out: copy_of(out) if id(out._stamp) in given else out, value)
            for value in op.results(result)
        ]

    def specs(values: Sequence[Any]) -> list[Any]:
        return [each(lambda tensor: tensor._spec, value) for value in values]

    return Slots(specs(inputs), list(members(specs(outputs))), False), pack(outputs)


def run_instead_of_kernel(call: CallPlan, *args: Any) -> Any:
    """The outputs by the plan's formula. The op's own node gives their gradient."""
    assert call.formula is not None
    plan = call.meta
    op, count = plan.op, len(plan.op.inputs)
    casts = plan.casts
    given = {id(t._stamp) for t in members(args[:count]) if t is not None}

    def finished(out: Tensor, spec: Spec) -> Tensor:
        if out._spec.shape != spec.shape:
            error = RuntimeError(f"the formula gave {out._spec} where infer_meta gives {spec}")
            raise plan.fault(error, {})
        if out.dtype != spec.dtype:
            return out.astype(spec.dtype)
        is_shared = out._alias is not None or id(out._stamp) in given
        given.add(id(out._stamp))
        return copy_of(out) if is_shared else out

    with changed_state(records=False):
        inputs = [
            each(lambda t, to=casts[name]: t.astype(to), value) if name in casts else value  # type: ignore[misc]
            for name, value in zip(op.inputs, args, strict=False)
        ]
        result = call.formula(*inputs, *args[count:])
        results = members(op.results(result))
        pairs = zip(results, members(plan.outputs), strict=True)
        return pack(regroup((spec and finished(out, spec) for out, spec in pairs), plan.outputs))
