"""The steps of a generated op's dist branch, in the order in which it calls them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ..base.meta import Dims
from ..core.state import current_state
from ..core.tensor import Tensor, data, stand_in
from ..layout.spec import Spec, members, regroup
from ..plan.formulas import run_instead_of_kernel
from ..plan.meta_plan import CallPlan
from ..plan.on_shards import PerShard
from ..plan.shard_plan import ShardPlan
from ..primitives.reshard import resharded, resharded_once


def convert_all_inputs_to_dist_tensor(plan: CallPlan, *inputs: Any) -> Sequence[Any]:
    """The inputs on the plan's mesh. Dense ones count as replicated; the caller's do not change."""
    wanted = plan.meta.inputs
    if plan.op.takes_lists:
        return regroup(map(_on_mesh, repeat(plan), members(inputs), members(wanted)), inputs)
    return list(map(_on_mesh, repeat(plan), inputs, wanted))


def _on_mesh(plan: CallPlan, tensor: Any, spec: Any) -> Any:
    if tensor is None or tensor._spec is spec:
        return tensor
    if type(tensor._data) is np.ndarray and spec.layout.mesh._hosted:
        return stand_in(tensor, [tensor._data], spec)
    return resharded(tensor, spec, plan.op.name)


def local_shape(plan: ShardPlan, shape: Dims) -> Any:
    """In place of a global shape: that of each shard which this process computes."""
    if plan.runs_formula or current_state().dry:
        return shape
    return PerShard(map(plan.local_shape, plan.shards))


def reshard_inputs(plan: CallPlan, *inputs: Any) -> Sequence[Any]:
    """The inputs in the layouts that the kernel needs. One passed twice moves once."""
    done: dict[tuple[int, Spec], Tensor] = {}

    def placed(tensor: Tensor | None, spec: Spec) -> Tensor | None:
        if tensor is None or tensor._spec is spec:
            return tensor
        if (id(tensor), spec) not in done:
            move = resharded if plan.op.writes else resharded_once
            done[id(tensor), spec] = move(tensor, spec, plan.op.name)
        return done[id(tensor), spec]

    return [
        regroup(map(placed, members([value]), members([need])), [value])[0] if reads else value
        for value, need, reads in zip(inputs, plan.inputs, plan.op.reads, strict=True)
    ]


def reshard_and_run(plan: CallPlan, *args: Any) -> tuple[Any, Sequence[Any]]:
    """What the op returns, and its inputs as a grad node should save them."""
    op, count = plan.op, len(plan.inputs)
    inputs = saved = args[:count]
    if plan.runs_formula:
        return run_instead_of_kernel(plan, *args), saved
    if plan.moves_inputs:
        inputs = tuple(reshard_inputs(plan, *inputs))
        saved = tuple(map(_keep_reduced, saved, inputs))
    return plan.run(current_state(), *op.for_kernel((*map(data, inputs), *args[count:]))), saved


def _keep_reduced(given: Any, moved: Any) -> Any:
    """The input as given, unless it was a pending sum that has been reduced."""
    if given is moved:
        return given
    if type(given) is list:
        return list(map(_keep_reduced, given, moved))
    return moved if given._spec.layout.partial_axes else given
