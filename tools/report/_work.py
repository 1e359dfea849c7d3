"""What one kind of call costs a rank. It follows from the call's plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from gradsmith.debug._calls import named
from gradsmith.runtime import Tensor
from gradsmith.runtime.comm.events import Event
from gradsmith.runtime.core.access import alias_of, data_of, node_of, type_of
from gradsmith.runtime.core.node import Leaf
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.dispatch.steps import convert_all_inputs_to_dist_tensor
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.moves import Move, route
from gradsmith.runtime.layout.placements import Layout, Partial, Shared, Stored
from gradsmith.runtime.layout.spec import NoData, Spec, members
from gradsmith.runtime.plan.call import plan_call
from gradsmith.runtime.plan.meta_plan import CallPlan
from gradsmith.runtime.plan.shard_plan import ShardPlan
from gradsmith.runtime.primitives.table import PRIMITIVES

from ._flops import count_flops

_ASKED_FOR = ("reshard", "shard_tensor")  # the causes of moves that the user's code names


@dataclass(eq=False, slots=True)
class Work:
    name: str
    mesh: ProcessMesh | None  # where its results live; None is every rank
    flops: int = 0
    scratch: int = 0  # bytes that it needs only while it runs
    senders: tuple[ProcessMesh, ...] = ()  # the other meshes that its inputs come from, in order
    implicit: str = ""  # the changes of layout that nobody asked for
    why_replicated: str = ""
    overwritten: tuple[Spec, ...] = ()  # results like these take the memory of an input
    result: Spec | None = None  # set if that and `events` are all that comes of the call
    events: Sequence[Event] = ()
    viewed: int | None = None  # the argument that `result` is a view of
    formula: Callable[..., Any] | None = None  # if that runs instead of a kernel
    only_adds: bool = False  # its result is a sum of its inputs, perhaps scaled or moved
    reads: tuple[Spec, ...] = ()  # what a device's kernel would load, and store
    writes: tuple[Spec, ...] = ()
    is_product: bool = False  # it does many operations for each element
    is_tiled: bool = False  # a product whose entry states its FLOPs, as it fuses other work in
    weight_moves: frozenset[tuple[str, int]] = frozenset()  # axis and bytes of parameters' moves


@cache
def reads_of(op: Op) -> tuple[bool, ...]:
    """For each argument, whether it is an input whose values the op needs."""
    return (*op.reads, *(False,) * len(op.attributes))


def work_of(op: Op, args: Sequence[Any], outputs: Sequence[Spec]) -> Work:
    """For a call that has succeeded, and given `outputs`."""
    inputs = list(named(op.inputs, args))
    layouts = [layout for _, tensor in inputs if (layout := type_of(tensor).layout)]
    placed = next((spec.layout for spec in outputs if spec.layout), None)
    work = Work(op.name, placed.mesh if placed else None)
    work.senders = tuple(layout.mesh for layout in layouts if layout.mesh != work.mesh)
    if op is PRIMITIVES["reshard"]:
        _add_reshard(work, type_of(args[0]), *args[1:])
    elif op is PRIMITIVES["retype"]:
        work.only_adds, work.reads, work.writes = True, (type_of(args[0]),), tuple(outputs)
    elif op.kernel is None:
        work.formula = op.formula if op.has_formula else None
    else:
        shapes = {spec.shape for spec in (*outputs, *(type_of(tensor) for _, tensor in inputs))}
        work.only_adds = len(shapes) == 1 and any({*group} == {*op.inputs} for group in op.linear)
        written = (tensor for name, tensor in inputs if name.partition("[")[0] in op.writes)
        work.overwritten = tuple(map(type_of, written))
        _add_kernel(work, op, args, outputs)
    return work


def learn_outcome(
    work: Work, op: Op, args: Sequence[Any], result: Any, events: Sequence[Event]
) -> None:
    """Keep what a call gave, if any other of its kind must give just the same."""
    if not isinstance(result, Tensor) or type(data_of(result)) is not NoData:
        return
    if "scalars" in op.args.values():  # [2] and [2.0] are one kind, but may give other dtypes
        return
    layouts = (type_of(tensor).layout for _, tensor in named(op.inputs, args))
    given = {type(p) for layout in layouts if layout for p in layout.placements}
    if work.implicit and given & {Partial, Shared}:
        return  # another op may have moved it already
    layout, base = type_of(result).layout, data_of(result).base
    if (layout and layout.is_local) or (work.senders and op is not PRIMITIVES["reshard"]):
        return
    if op.view and op.kernel is not None:
        position = op.inputs.index(op.view[0][0])
        if base is data_of(args[position]):
            work.result, work.viewed = type_of(result), position
    elif base is None and alias_of(result) is None and not op.view:
        work.result = type_of(result)
    work.events = events


def _add_reshard(work: Work, spec: Spec, goal: Layout | None, cause: str) -> None:
    work.only_adds = True
    if cause not in _ASKED_FOR:
        work.implicit = f"{spec} to {goal or 'dense'}"
    if goal and spec.layout and spec.layout.mesh == goal.mesh:
        moves = route(spec, goal).moves
        work.scratch = _held(moves[:-1])
        if _is_stored(spec) or _is_stored(spec.placed(goal)):
            work.weight_moves = _weight_moves(moves)


def _held(moves: Sequence[Any]) -> int:
    return max((move.target.local_bytes for move in moves if not move.only_slices), default=0)


def _add_kernel(work: Work, op: Op, args: Sequence[Any], outputs: Sequence[Spec]) -> None:
    call, attributes = plan_call(op, *args), args[len(op.inputs) :]
    plan = call.meta
    _add_operands(work, call, outputs)
    if plan.is_dynamic or call.runs_formula:
        work.formula = call.formula and partial(_by_formula, call)
        return
    if isinstance(call, ShardPlan):
        _add_moves(work, call, args)
    work.flops = count_flops(call, attributes)
    work.is_product = 0 < sum(map(_size, work.reads + work.writes)) < work.flops
    work.is_tiled = work.is_product and op.flops is not None


def _add_operands(work: Work, call: CallPlan, outputs: Sequence[Spec]) -> None:
    op = call.op
    read = (value for value, reads in zip(call.inputs, op.reads, strict=True) if reads)
    inputs = [spec for spec in members(read) if spec]
    is_identity = op.linear and not op.attributes and inputs == list(outputs)  # a sum over no dims
    if op.view or is_identity or not outputs or _adds_bias(op, inputs):
        return
    if any(spec.dtype.kind in "iu" and spec.shape for spec in inputs):
        # A look-up reads as much of its table as it returns.
        largest = max(outputs, key=_size)
        inputs = [min(spec, largest, key=_size) for spec in inputs]
    work.reads, work.writes = tuple(inputs), tuple(outputs)


def _adds_bias(op: Op, inputs: Sequence[Spec]) -> bool:
    """A device does that in the kernel before or after, as it does for a dense linear layer."""
    is_sum = len(inputs) == 2 and any({*group} == {*op.inputs} for group in op.linear)
    return is_sum and len(inputs[0].shape) > 1 and inputs[1].shape == inputs[0].shape[-1:]


def _size(spec: Spec) -> int:
    return spec.local_bytes


def is_parameter(tensor: Tensor) -> bool:
    """A leaf that wants a gradient, or a layer's parameter that is frozen."""
    return type(node_of(tensor)) is Leaf or type(tensor) is not Tensor


def _is_stored(spec: Spec) -> bool:
    return spec.layout is not None and Stored in map(type, spec.layout.placements)


def _weight_moves(moves: Sequence[Move]) -> frozenset[tuple[str, int]]:
    return frozenset((move.before.mesh._names[move.axis], move.bytes) for move in moves)


def _by_formula(call: CallPlan, *args: Any) -> Any:
    count = len(call.inputs)
    assert call.formula is not None
    return call.formula(*convert_all_inputs_to_dist_tensor(call, *args[:count]), *args[count:])


def _add_moves(work: Work, layouts: ShardPlan, args: Sequence[Any]) -> None:
    op, changes, copies = layouts.op, [], {}
    triples = zip(
        named(op.inputs, args),
        filter(None, members(layouts.meta.inputs)),
        filter(None, members(layouts.inputs)),
        strict=True,
    )
    for (name, tensor), have, need in triples:
        if not op.reads[op.inputs.index(name.partition("[")[0])]:
            continue
        moves = route(have, need.layout).moves
        copies[id(tensor), need] = _held(moves)
        if _is_stored(have) or is_parameter(tensor):
            work.weight_moves |= _weight_moves(moves)
        if tensor.is_dist() and type_of(tensor) is not have:
            changes.append(f"{name} {type_of(tensor)} from another mesh")
            work.scratch += have.local_bytes
        elif any(move.kind for move in moves):
            changes.append(f"{name} {have} to {need.layout}")
    work.why_replicated = layouts.why_replicated or ""
    work.implicit = "; ".join(changes)
    work.scratch += 0 if op.view else sum(copies.values())  # a view's result is the copy
