"""The steps of a generated op's dist branch, in the order in which it calls them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..autograd.aliasing import check_readable
from ..spec import Spec, each, members, regroup
from ..state import State
from ..tensor import Tensor, stand_in
from .layout import replicated
from .mesh import ProcessMesh
from .planner import plan_by_mirror, plan_by_rule
from .reshard import moved
from .rows import rule_of
from .shard_plan import PerShard, ShardPlan

if TYPE_CHECKING:
    from ..op import Op
    from ..plan import Plan

_RULE_PLANS_PER_PLAN = 32


def inputs_contain_dist_tensor(*inputs: Any) -> bool:
    """Each input is a tensor, a list of tensors, or None."""
    for value in inputs:
        if isinstance(value, Tensor):
            if value._spec.layout is not None:
                return True
        elif value and inputs_contain_dist_tensor(*value):
            return True
    return False


def mesh_of(inputs: Sequence[Any]) -> ProcessMesh:
    """That of the first DistTensor that is neither 0-D nor `skip_check_mesh`, else the first's."""
    tensors = [t for t in members(inputs) if t is not None and t._spec.layout is not None]
    return next((t for t in tensors if not _may_travel(t)), tensors[0])._spec.layout.mesh


def _may_travel(tensor: Tensor) -> bool:
    return not tensor._spec.shape or tensor.skip_check_mesh


def convert_all_inputs_to_dist_tensor(op: Op, *inputs: Any) -> Sequence[Any]:
    """The inputs on one mesh. Dense ones count as replicated, and the caller's are not changed."""
    mesh = None
    for value in inputs:
        layout = value._spec.layout if isinstance(value, Tensor) else None
        if layout is None or (mesh is not None and layout.mesh is not mesh):
            break
        mesh = layout.mesh
    else:
        return inputs
    mesh = mesh_of(inputs)
    return [
        (
            [_on_mesh(op, f"{name}[{index}]", member, mesh) for index, member in enumerate(value)]
            if type(value) is list
            else _on_mesh(op, name, value, mesh)
        )
        for name, value in zip(op.inputs, inputs, strict=True)
    ]


def _on_mesh(op: Op, name: str, tensor: Tensor | None, mesh: ProcessMesh) -> Tensor | None:
    if tensor is None:
        return None
    layout = tensor._spec.layout
    if layout is not None and layout.mesh == mesh:
        return tensor
    if layout is not None and not _may_travel(tensor):
        raise ValueError(
            f"{op.name}: input {name} is on {layout.mesh}, but the op runs on {mesh}; "
            f"move it with reshard, or set skip_check_mesh on it"
        )
    spec = tensor._spec.placed(replicated(mesh))
    if type(tensor._data) is np.ndarray and mesh._hosted:
        return stand_in(tensor, [tensor._data], spec)
    return _resharded(tensor, spec, op.name)


def _resharded(tensor: Tensor, spec: Spec, cause: str) -> Tensor:
    check_readable(tensor)
    return stand_in(tensor, moved(tensor._data, tensor._spec, spec.layout, cause), spec)


def convert_saved_tensors(grads: Sequence[Any], *saved: Any) -> list[Any]:
    """What a dense forward saved, replicated on the mesh of the gradients that came back."""
    layout = replicated(mesh_of(grads))
    return [each(lambda t: _resharded(t, t._spec.placed(layout), ""), value) for value in saved]


def infer_meta(op: Op, *key: Any) -> Plan:
    """Run `infer_meta` on global metadata, or find that it has been run."""
    return op.plans[key if len(key) > 1 else key[0]]


def apply_spmd_rule(meta: Plan, *attributes: Any) -> ShardPlan:
    """Choose the layouts to run in. `attributes` are all of the op's, or none if none matter."""
    key = (*attributes, *map(type, attributes)) if attributes else ()
    plan = meta.rule_plans.get(key)
    if plan is None:
        rule = rule_of(meta, dict(zip(meta.op.attributes, attributes, strict=False)))
        # Many values of an attribute, such as a learning rate, share one rule and so one plan.
        plan = _cached(meta, ("rule", rule), lambda: plan_by_rule(meta, rule, attributes))
        _cached(meta, key, lambda: plan)
        is_fixed = not attributes or meta.values.keys() >= set(meta.op.attributes)
        if is_fixed and not (plan.moves_inputs or plan.runs_formula or meta.op.local_shape):
            # Calls with this metadata need none of these steps, so they may skip them from now on.
            meta.layouts, meta.run, meta.inputs_fit = plan, plan.run, True
    return plan


def mirror_forward(meta: Plan, mirror: tuple[str, ...]) -> ShardPlan:
    """For a gradient kernel without a rule: take the layouts that its forward's imply."""
    return meta.rule_plans.get(mirror) or _cached(
        meta, mirror, lambda: plan_by_mirror(meta, mirror)
    )


def _cached(meta: Plan, key: Any, make: Callable[[], Any]) -> ShardPlan:
    plan = meta.rule_plans.get(key) or make()
    if len(meta.rule_plans) >= _RULE_PLANS_PER_PLAN:
        meta.rule_plans.clear()
    meta.rule_plans[key] = plan
    return plan


def reshard_inputs(plan: ShardPlan, *inputs: Any) -> Sequence[Any]:
    """The inputs in the layouts that the kernel needs. One passed twice moves once."""
    if not plan.moves_inputs:
        return inputs
    done: dict[tuple[int, Spec], Tensor] = {}

    def placed(tensor: Tensor | None, spec: Spec) -> Tensor | None:
        if tensor is None or tensor._spec is spec:
            return tensor
        if (id(tensor), spec) not in done:
            done[id(tensor), spec] = _resharded(tensor, spec, plan.op.name)
        return done[id(tensor), spec]

    return [
        regroup(map(placed, members([value]), members([need])), [value])[0] if reads else value
        for value, need, reads in zip(inputs, plan.inputs, plan.reads, strict=True)
    ]


def compute_local_shape(plan: ShardPlan, output: str) -> PerShard:
    """The shape of that output on each shard that this process computes."""
    index = list(plan.op.outputs).index(output)
    return PerShard(shard.outputs[index].shape for shard in plan.shards)


def run_on_shards(state: State, plan: ShardPlan, *args: Any) -> Any:
    """Run the kernel on each shard, and return the output or a tuple of them."""
    return plan.run(state, *[_data(value) for value in args])


def _data(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value._data
    return [member._data for member in value] if type(value) is list else value


def keep_reduced(given: Any, resharded: Any) -> Any:
    """What a node saves: the input as given, unless it was a pending sum that has been reduced."""
    if given is resharded:
        return given
    if type(given) is list:
        return [keep_reduced(*pair) for pair in zip(given, resharded, strict=True)]
    return resharded if given._spec.layout.partial_axes else given
