"""Ask the runtime how it would run a call, without running it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from gradsmith.runtime.arguments import typed
from gradsmith.runtime.op import Op
from gradsmith.runtime.plan import Plan
from gradsmith.runtime.sharding.dispatch import apply_spmd_rule, infer_meta, mirror_forward
from gradsmith.runtime.sharding.shard_plan import ShardPlan

from ._ir import mapped


def meta_plan(op: Op, inputs: Sequence[Any], named: Mapping[str, Any]) -> Plan:
    """`inputs` are tensors or Values, and `named` the attributes."""
    specs = mapped(lambda tensor: tensor._spec, inputs)
    key = [tuple(spec) if type(spec) is list else spec for spec in specs]
    for name, value in named.items():
        if name in op.infer_meta_params or name in op.data_type:
            key.append(typed(value) if op.args[name].startswith("scalar") else value)
    return infer_meta(op, *key)


def shard_plan(op: Op, inputs: Sequence[Any], attributes: Sequence[Any]) -> ShardPlan:
    """`inputs` are on one mesh, and none of them is local."""
    named = dict(zip(op.attributes, attributes, strict=True))
    plan = meta_plan(op, inputs, named)
    if op.spmd_rule is None and "mirror" in named and "mirror" not in op.kernel_params:
        return mirror_forward(plan, named["mirror"])
    return apply_spmd_rule(plan, *attributes)


@cache
def reads_values(op: Op) -> tuple[bool, ...]:
    """For each input, whether the op needs more of it than its type."""
    return tuple(
        op.kernel is None or (name in op.kernel_params and name not in op.no_need_buffer)
        for name in op.inputs
    )
