"""From a call to its plan. Generated code and every tool ask `plan_call`, so they cannot differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..base.cache import Cache
from ..core.op import Op
from ..core.tensor import spec
from ..layout.mesh import ProcessMesh
from ..layout.placements import replicated
from ..layout.spec import Spec, each, members
from .inference import key_of
from .meta_plan import CallPlan, Plan
from .on_shards import OnShards
from .planner import plan_by_mirror, plan_by_rule, plan_in_stages
from .rows import MERGE, Row, rule_of
from .shard_plan import ShardPlan

_PLANS_PER_OP = 256
_DERIVED_PER_PLAN = 32


def plan_cache(op: Op) -> Cache[Any]:
    return Cache(partial(Plan, op), _PLANS_PER_OP)


def plan_call(op: Op, *args: Any) -> CallPlan:
    """What an op with a kernel does with these arguments. A spec may stand for a tensor.

    The inputs are put on one mesh, `infer_meta` runs, and the rule chooses the layouts. Only
    metadata is read, and each step runs once for each kind of call.
    """
    count = len(op.inputs)
    inputs, attributes = args[:count], args[count:]
    plan: CallPlan = op.plans[key_of(op, map(spec, inputs), attributes)]
    if plan.inputs_fit or not plan.inputs_contain_dist_tensor:
        return plan
    meta = plan.meta
    if len(meta.meshes) > 1:
        meta = _on_one_mesh(meta, inputs, attributes)
    return meta if meta.is_local else _apply_spmd_rule(meta, attributes)


@contextmanager
def imposing(op: Op, rows: Sequence[Row]) -> Iterator[None]:
    """Make the op's next sharded call use these rows, one for each mesh axis, despite its rule."""
    cached, op.plans, op.imposed = op.plans, plan_cache(op), rows
    try:
        yield
    finally:
        op.plans, op.imposed = cached, ()


def _known(meta: Plan, key: Any, make: Callable[[], Any]) -> Any:
    plan = meta.known.get(key) or make()
    if len(meta.known) >= _DERIVED_PER_PLAN:
        meta.known.clear()
    meta.known[key] = plan
    return plan


def _on_one_mesh(meta: Plan, inputs: Sequence[Any], attributes: Sequence[Any]) -> Plan:
    """Dense inputs count as replicated, and so do those of other meshes that may travel."""
    op, meshes = meta.op, [mesh for mesh in meta.meshes if mesh is not None]
    mesh = meshes[0] if len(meshes) == 1 else mesh_of(inputs)
    if len(meshes) > 1:
        _refuse_strays(op, inputs, mesh)

    def on_mesh(given: Spec) -> Spec:
        is_there = given.layout is not None and given.layout.mesh == mesh
        return given if is_there else given.placed(replicated(mesh))

    def make() -> Plan:
        specs = (each(on_mesh, value) for value in meta.inputs)
        frozen = (tuple(value) if type(value) is list else value for value in specs)
        return op.plans[key_of(op, frozen, attributes)].meta

    return meta.known.get(mesh) or _known(meta, mesh, make)


def mesh_of(inputs: Sequence[Any]) -> ProcessMesh:
    """That of the first DistTensor that may not travel, else the first's."""
    sharded = [value for value in members(inputs) if value is not None and spec(value).layout]
    return spec(next((v for v in sharded if not may_travel(v)), sharded[0])).layout.mesh


def may_travel(value: Any) -> bool:
    """Whether it is 0-D or marked `skip_check_mesh`. A view counts as its base."""
    alias = getattr(value, "_alias", None)
    base = alias and alias.base and alias.base()
    is_marked = (getattr(tensor, "skip_check_mesh", False) for tensor in (value, base))
    return not spec(value).shape or any(is_marked)


def _refuse_strays(op: Op, inputs: Sequence[Any], mesh: ProcessMesh) -> None:
    for name, value in zip(op.inputs, inputs, strict=True):
        for index, member in enumerate(members([value])):
            layout = None if member is None else spec(member).layout
            if layout is not None and layout.mesh != mesh and not may_travel(member):
                place = name if member is value else f"{name}[{index}]"
                raise ValueError(
                    f"{op.name}: input {place} is on {layout.mesh}, but the op runs on {mesh}; "
                    f"move it with reshard, or set skip_check_mesh on it"
                )


def _apply_spmd_rule(meta: Plan, attributes: Sequence[Any]) -> ShardPlan:
    op, key = meta.op, ()
    if op.imposed:
        rows, op.imposed = op.imposed, ()
        if all(row.reduction != MERGE for row in rows):
            return _runnable(ShardPlan(meta, rows))
        if staged := plan_in_stages(meta, rows, attributes):
            return staged
    # A named rule and a formula read the attributes, and an inline rule does not.
    reads_attributes = op.has_formula or op.has_merge or callable(op.spmd_rule)
    if op.mirrors:
        key = attributes[-1]
    elif reads_attributes:
        key = (*attributes, *map(type, attributes))  # type: ignore[assignment]
    return meta.known.get(key) or _known(meta, key, lambda: _choose(meta, attributes, key))


def _choose(meta: Plan, attributes: Sequence[Any], key: tuple[Any, ...]) -> ShardPlan:
    op = meta.op
    if op.mirrors:
        return _runnable(plan_by_mirror(meta, key))
    rule = rule_of(meta, dict(zip(op.attributes, attributes, strict=True)))
    is_fixed = not key or op.keyed == op.attributes
    # Many values of an attribute, such as a learning rate, share one rule and so one plan.
    plan = _known(
        meta, ("rule", rule), lambda: _runnable(plan_by_rule(meta, rule, attributes, is_fixed))
    )
    if plan.inputs_fit and meta.key in op.plans:
        op.plans[meta.key] = plan  # from now on, generated code finds it with its one lookup
    return plan


def _runnable(plan: ShardPlan) -> ShardPlan:
    OnShards(plan)
    return plan
