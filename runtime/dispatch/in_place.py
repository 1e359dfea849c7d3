"""In-place ops. One runs its plain form, and the result is then written into the target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..base import dtypes
from ..base.buffers import given_up
from ..core.arguments import show
from ..core.modes import CASTING, setting_of, without_settings
from ..core.node import Leaf, Node
from ..core.op import Op
from ..core.state import current_state
from ..core.tensor import Tensor
from ..layout.spec import each, members, pack
from ..plan.call import plan_call
from ..plan.shard_plan import ShardPlan
from ..primitives.reshard import copy_of, in_layout
from ..primitives.table import PRIMITIVES
from ..primitives.writes import rebind, write


def run_in_place(op: Op, *args: Any, global_shape: str | None = None) -> Any:
    """The target of the output `global_shape` takes its new shape, once it has been read."""
    if setting_of(CASTING) is not None:  # a target keeps its dtype
        with without_settings(CASTING):
            return run_in_place(op, *args, global_shape=global_shape)
    count, named = len(op.inputs), dict(zip(op.inputs, args, strict=False))
    inputs = _prepare_write(op, [named[target] for target, _ in op.inplace], *args[:count])
    spare = _spare_arrays(op, named, inputs, args[count:]) if op.changes_a_copy else ()
    given_up.update(spare)
    try:
        returned = op.function(*inputs, *args[count:])
    finally:
        given_up.difference_update(spare)
    results = dict(zip(op.outputs, op.results(returned), strict=True))
    for target, name in op.inplace:
        results[name] = _write_back(op, named[target], results[name], name == global_shape)
    for name in op.intermediate:
        del results[name]
    return pack(list(results.values()))


def _spare_arrays(
    op: Op, named: dict[str, Any], inputs: Sequence[Any], attributes: Sequence[Any]
) -> list[int]:
    """Those of the target, if the kernel may overwrite them and nothing else will read them."""
    state, (name, output) = current_state(), op.inplace[0]
    target, index = named[name], op.inputs.index(name)
    sharing = [t for t in members(inputs) if getattr(t, "_stamp", None) is target._stamp]
    if state.mode or state.dry or len(sharing) != 1 or inputs[index] is not target:
        return []
    plan = plan_call(op, *op.checked(*inputs, *attributes))
    is_kept = plan.inputs[index] is plan.outputs[0] is target._spec and output not in op.saves
    arrays = list(members([target._data])) if is_kept and not plan.is_local else []
    is_shared = isinstance(plan, ShardPlan) and len(plan.work.cells) != len(arrays)
    is_free = all(type(array) is np.ndarray and array.flags.carray for array in arrays)
    return list(map(id, arrays)) if is_free and not is_shared and not plan.runs_formula else []


class StaleView(Node):
    """Replaces the history of a view when a recorded write has changed its base."""

    __slots__ = ()
    name = "stale_view"

    def on_tensors(self, grad: Any, wanted: object) -> Sequence[Any]:
        raise RuntimeError(
            f"a view {self.spec} was used after an in-place op changed its base, so its gradient "
            "is unknown; take the view after the write, or use the op that is not in place"
        )


def _is_recorded(op: Op) -> bool:
    # An op that exists only in place and has no gradient is an update, such as an optimizer's.
    return current_state().records and not (op.writes and op.backward is None)


def _prepare_write(op: Op, targets: Sequence[Any], *inputs: Any) -> Sequence[Any]:
    """Refuse a write that cannot be right. Return the inputs, with copies of those that the grad
    node would save and the write would destroy."""
    wants_grad = False
    if _is_recorded(op):
        for value in members(inputs) if op.takes_lists else inputs:
            wants_grad = wants_grad or getattr(value, "_node", None) is not None
    for target in members(targets) if op.takes_lists else targets:
        if target is not None:
            _check_writable(op, target, wants_grad)
    saves = op.inputs if op.kernel is None else op.saves  # the ops of a formula may save any
    if not (wants_grad and saves):
        return inputs
    stamps = [id(target._stamp) for target in members(targets) if target is not None]

    def spared(value: Any) -> Any:
        return copy_of(value) if id(getattr(value, "_stamp", None)) in stamps else value

    pairs = zip(op.inputs, inputs, strict=True)
    return [each(spared, value) if name in saves else value for name, value in pairs]


def _check_writable(op: Op, target: Any, wants_grad: bool) -> None:
    if not isinstance(target, Tensor):
        raise TypeError(f"{op.name}: only a Tensor can be written in place, not {show(target)}")
    if wants_grad and type(target._node) is Leaf:
        raise RuntimeError(
            f"{op.name}: cannot write in place to a leaf {target._spec} that wants a gradient; "
            "write inside no_grad(), or use the op that is not in place"
        )
    alias = target._alias
    if alias is None or alias.base is None or op.view:
        return
    if alias.is_snapshot:
        raise RuntimeError(
            f"{op.name}: this view {target._spec} of a sharded tensor could not share its memory, "
            "so a write would be lost; assign to the base with x[index] = value, or clone() it"
        )
    base = alias.base()
    if wants_grad or (_is_recorded(op) and base is not None and base._node is not None):
        raise RuntimeError(
            f"{op.name}: a write through a view {target._spec} cannot be recorded for autograd; "
            "assign to the base with x[index] = value, or write inside no_grad()"
        )


def _write_back(op: Op, target: Any, result: Any, global_shape: bool = False) -> Any:
    """Make `target` hold `result`. It keeps its layout, unless its shape changes."""
    if target is None or result is None:
        return result
    if not isinstance(target, Tensor):
        return [_write_back(op, *pair, global_shape) for pair in zip(target, result, strict=True)]
    old, new = target._spec, result._spec
    if new is old and not op.view:
        return _overwrite(op, target, result)
    # With one input nothing was broadcast or promoted, so new metadata is the op's very purpose.
    may_change = global_shape or (len(op.inputs) == 1 and not op.floating)
    if op.view or (new.shape != old.shape and may_change):
        return _rebind(target, result, _is_recorded(op))
    if new.shape != old.shape:
        raise ValueError(
            f"{op.name}: the result {new} does not fit its target {old}; "
            "use the op that is not in place"
        )
    if new.dtype != old.dtype:
        if may_change:
            return _rebind(target, in_layout(result, old.layout, op.name), _is_recorded(op))
        if dtypes.category(new.dtype) > dtypes.category(old.dtype):
            raise TypeError(
                f"{op.name}: the result {new} cannot be stored in {old}; cast the target first"
            )
        result = result.astype(old.dtype)
    return _overwrite(op, target, in_layout(result, old.layout, op.name))


def _overwrite(op: Op, target: Tensor, value: Tensor) -> Tensor:
    write(target, value)
    if (value._node or target._node) and _is_recorded(op):
        target._node = value._node
        for view in target._alias.relatives() if target._alias else ():
            alias = view._alias
            follows = alias and alias.is_tracked and alias.base and alias.base() is target
            if follows and type(view._node) is not Leaf:
                StaleView().attach(view, (view._node, target._node))
    return target


def _rebind(target: Tensor, value: Tensor, is_recorded: bool) -> Tensor:
    wanted_grad = target._node is not None
    rebind(target, value)
    target._node = value._node
    if wanted_grad and not is_recorded and value._spec.differentiable:
        target.stop_gradient = False
    return target


def augment(target: Tensor, result: Tensor) -> Tensor:
    """`x += y` rebinds `x`, as in Paddle. Only a parameter updated under no_grad is written."""
    old, new = target._spec, result._spec
    is_update = type(target._node) is Leaf and not current_state().records
    if not is_update or new.shape != old.shape:
        return result
    _check_writable(PRIMITIVES["write"], target, wants_grad=False)
    value = result if new.dtype == old.dtype else result.astype(old.dtype)
    return write(target, in_layout(value, old.layout, "reshard"))
