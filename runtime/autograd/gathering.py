"""Gather an op's Stored inputs before the call, so that its node saves them gathered."""

from __future__ import annotations

from typing import Any

from ..core.op import Op
from ..core.state import changed_state
from ..core.tensor import Tensor, wrap
from ..layout.placements import REPLICATE, Stored
from ..layout.spec import NoData, Spec
from ..plan.call import may_travel, plan_call
from ..primitives.reshard import reshard


def whole(spec: Spec) -> Spec:
    """`spec`, replicated where it was Stored."""
    if spec.layout is None or Stored not in map(type, spec.layout.placements):
        return spec
    axes = (axis for axis, p in enumerate(spec.layout.placements) if type(p) is Stored)
    return spec.placed(spec.layout.replace(dict.fromkeys(axes, REPLICATE)))


def with_gathered(op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """`args`, with those gathered that the op would gather itself, if its plan stays the same."""
    goals = {
        at: goal
        for at, (x, reads) in enumerate(zip(args, op.reads, strict=False))
        if reads and isinstance(x, Tensor) and (goal := whole(x._spec)) is not x._spec
    }
    if not goals or op.kernel is None or op.view or op.writes:
        return args
    plan = plan_call(op, *args)
    goals = {at: goal for at, goal in goals.items() if plan.inputs[at] is goal}
    if not goals or plan.runs_formula:
        return args
    blanks = (
        _in_place_of(x, wrap(NoData(), goals[at])) if at in goals else x
        for at, x in enumerate(args)
    )
    ahead = plan_call(op, *blanks)
    if (ahead.inputs, ahead.outputs) != (plan.inputs, plan.outputs):
        return args
    return tuple(_gathered(x, goals[at], op) if at in goals else x for at, x in enumerate(args))


def _gathered(x: Tensor, goal: Spec, op: Op) -> Tensor:
    with changed_state(records=False):
        return _in_place_of(x, reshard(x, goal.layout, op.name))


def _in_place_of(x: Tensor, other: Tensor) -> Tensor:
    other._node, other.skip_check_mesh = x._node, may_travel(x)
    return other
