"""The mode that records ops. What an op would do to its inputs first becomes ops of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isnan, nan
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from gradsmith._scopes import NO_CHUNK, current_chunk_id, current_struct_name
from gradsmith.generated import _package
from gradsmith.runtime import Tensor
from gradsmith.runtime.base.callers import user_source
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.core.access import (
    data_of,
    drop_data,
    mark_borrowed,
    node_of,
    type_of,
)
from gradsmith.runtime.core.modes import Mode
from gradsmith.runtime.core.node import Leaf, Node, tick
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.core.state import changed_state
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.dispatch.steps import convert_all_inputs_to_dist_tensor, reshard_inputs
from gradsmith.runtime.layout.overflow import in_backward
from gradsmith.runtime.layout.placements import Stored, replicated
from gradsmith.runtime.layout.spec import NoData, Spec, each, members, regroup
from gradsmith.runtime.plan.call import plan_call
from gradsmith.runtime.plan.formulas import run_formula, run_instead_of_kernel
from gradsmith.runtime.plan.meta_plan import Plan
from gradsmith.runtime.primitives.local import vary
from gradsmith.runtime.primitives.reshard import is_nearer, is_remembered
from gradsmith.runtime.primitives.table import PRIMITIVES

from ._bindings import Bindings
from ._ir import META, Operation, Value

_RESHARD, _WRITE, _REBIND, _DETACH = map(PRIMITIVES.get, ("reshard", "write", "rebind", "detach"))
_Proceed = Callable[..., Any]


class Origin(NamedTuple):
    """What a backward op inherits from the forward op that made the value `serves`."""

    struct_name: str = "/"
    chunk_id: int = NO_CHUNK
    serves: int | None = None
    source: str | None = None


class Tracer(Mode):
    def __init__(self, keeps_constants: bool) -> None:
        self.keeps_constants = keeps_constants
        self.bindings = Bindings()
        self.ops: list[Operation] = []
        self.origins: dict[Any, Origin] = {}  # by grad node, and by the id of a value
        self.read: dict[Value, Op] = {}  # values that gave an op its shape
        self.seen: list[ref[Tensor]] = []  # tensors whose values Python has read
        self.seed: Origin | None = None  # set for the backward pass: where it starts
        self._running: Origin | None = None  # of the node that runs
        self._drawn: dict[int, int] = {}  # by the generator's count: what that key has made
        self._reduced: dict[Any, Value] = {}
        self._sum: Origin | None = None  # of the node whose gradients are being added

    def on_node(self, node: Node, proceed: Callable[[], Any]) -> Any:
        before, self._running = self._running, self.origins.get(node)
        try:
            return proceed()
        finally:
            self._running = before

    def on_accumulate(self, node: Node, proceed: Callable[[], Any]) -> Any:
        before, self._sum = self._sum, self.origins.get(node)
        grad = getattr(node, "grad", None)
        try:
            return proceed()
        finally:
            self._sum = before
            if isinstance(node, Leaf) and node.grad is not grad:
                node.grad = grad
                raise RuntimeError(
                    "cannot trace backward(); return the loss and trace with grad=True"
                )

    def on_record(self, node: Node, outputs: Sequence[Tensor]) -> None:
        for out in outputs:
            origin = self._origin(())._replace(serves=self.value_of(out).id)
            self.origins[node] = self.origins[node_of(out)] = origin

    def on_change(self, owner: object) -> None:
        raise RuntimeError(
            f"cannot trace a change to the state of {type(owner).__name__}; "
            "trace the loss with grad=True, and update after each call of the program"
        )

    def on_read(self, tensor: Tensor) -> None:
        if self.bindings.is_written(tensor):
            raise RuntimeError(
                f"cannot trace a read of the values of {type_of(tensor)}, which the function has "
                "written in place; compute with ops instead"
            )
        self.seen.append(ref(tensor))

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: _Proceed) -> Any:
        if op.is_composite:
            return proceed(*args)
        count, inside = len(op.inputs), self.bindings.inside
        inputs, attributes = [each(inside, value) for value in args[:count]], args[count:]
        if op is _DETACH:
            self.value_of(inputs[0])
            out = proceed(*inputs)  # the same token, and so the same value
            self.bindings.bind(out, self.bindings.find(inputs[0]))
            return out
        if op is _WRITE or op is _REBIND:
            self._write(op, inputs[0], inputs[1], proceed)
            return args[0]
        if self._is_known(op, args, inputs):
            return proceed(*args)  # it runs on the arrays, and its results become constants
        start = tick()
        returned = self._call(op, inputs, attributes, proceed)
        for out in members(op.results(returned)):
            if out is not None and node_of(out) is not None:
                origin = self.origins.get(self.bindings.find(out).id, Origin())
                self._mark(node_of(out), origin, start)
        return returned

    def _is_known(self, op: Op, args: tuple[Any, ...], inputs: list[Any]) -> bool:
        """Whether the op's shape depends on data that is at hand, as the bounds of a range are."""
        count = len(inputs)
        given = [tensor for tensor in members(args[:count]) if tensor is not None]
        if op.kernel is None or any(
            type(data_of(t)) is not np.ndarray or node_of(t) for t in given
        ):
            return False
        if not plan_call(op, *inputs, *args[count:]).meta.is_dynamic:
            return False
        read = {self.value_of(tensor): op for tensor in members(inputs) if tensor is not None}
        if not read.keys() <= {outsider.value for outsider in self.bindings.outsiders}:
            return False  # it has been written since
        self.read.update(read)
        return True

    def value_of(self, tensor: Tensor) -> Value:
        """The tensor's value. A dense tensor that is one rank's part has the local tensor's."""
        value, goal = self.bindings.find(tensor), type_of(tensor).layout
        if value._type is type_of(tensor) or goal is None:
            return value
        if _is_stored(value._type) and not goal.is_local:
            value = self._reshard_once(value, type_of(tensor), "reshard")
        elif not _is_local(value._type):
            value = self._reshard(value, type_of(tensor).placed(replicated(goal.mesh)), "reshard")
        if value._type is not type_of(tensor):
            result = self.bindings.new(type_of(tensor))
            self._emit(PRIMITIVES["relabel"], (value,), (type_of(tensor),), (result,))
            value = result
        return self.bindings.bind(tensor, value)

    def _call(self, op: Op, inputs: list[Any], attributes: Sequence[Any], proceed: _Proceed) -> Any:
        layouts = [
            type_of(t).layout for t in members(inputs) if t is not None and type_of(t).layout
        ]
        if not layouts and (whole := self._local_tensors(op, inputs)):
            if op is _RESHARD:
                inner = self._by_ops(op.function, *whole, type_of(whole[0]).layout, attributes[1])
            else:
                inner = self._by_ops(op.function, *whole, *attributes)
            return self._same(op, proceed(*inputs, *attributes), inner)
        if op.kernel is None and op.has_formula:
            inner = self._by_ops(run_formula, op, *inputs, *attributes)[1]
            return self._same(op, proceed(*inputs, *attributes), inner)
        if layouts and op.kernel is not None:
            plan = plan_call(op, *inputs, *attributes)
            inputs = self._moved(op, inputs, convert_all_inputs_to_dist_tensor(plan, *inputs))
            if plan.is_local:
                return self._on_each_rank(plan.meta, inputs, attributes, proceed)
            given = inputs
            while plan.moves_inputs and not plan.runs_formula:
                inputs = self._moved(op, inputs, reshard_inputs(plan, *inputs))
                plan = plan_call(op, *inputs, *attributes)
            if plan.runs_formula:
                inner = self._by_ops(run_instead_of_kernel, plan, *inputs, *attributes)
                return self._same(op, proceed(*inputs, *attributes), inner)
            returned = self._record(op, inputs, attributes, proceed)
            self._forget_gathers(op, given, inputs)
            return returned
        return self._record(op, inputs, attributes, proceed)

    def _forget_gathers(self, op: Op, given: list[Any], moved: list[Any]) -> None:
        """A node has saved the moved inputs. One that was Stored is gathered again when read."""
        for olds, news, reads in zip(given, moved, op.reads, strict=True):
            for old, new in zip(members([olds]), members([news]), strict=True):
                if reads and new is not old and _is_stored(type_of(old)) and not op.view:
                    self.bindings.bind(new, self.value_of(old))

    def _record(
        self, op: Op, inputs: list[Any], attributes: Sequence[Any], proceed: _Proceed
    ) -> Any:
        operands = tuple(
            _frozen(each(self.value_of if reads else _type_of, value))
            for value, reads in zip(inputs, op.reads, strict=True)
        )
        returned = proceed(*inputs, *attributes)
        results = tuple(_frozen(each(self.bindings.define, v)) for v in op.results(returned))
        if op is _RESHARD and operands[0]._type.layout is results[0]._type.layout is None:
            op, attributes = _package.op("assign"), ()
        self._emit(op, operands, attributes, results)
        return returned

    def _emit(
        self,
        op: Op,
        operands: tuple[Any, ...],
        attributes: Sequence[Any],
        results: tuple[Any, ...],
    ) -> None:
        name, chunk_id, serves, source = self._origin(operands)
        # One NaN for all, as tuples compare by identity first and an op must equal its copy.
        attributes = [
            nan if type(value) is float and isnan(value) else value for value in attributes
        ]
        call = op.name, operands, tuple(zip(op.attributes, attributes, strict=True)), results
        made = Operation(*call, name, chunk_id, self.seed is not None, op, serves, source)
        if made._draws:
            first = self._drawn.setdefault(seeds.generator().count, made._defines[0])
            made = made if first == made._defines[0] else replace(made, _repeats=first)
        self.ops.append(made)
        if op is _RESHARD and chunk_id == NO_CHUNK:
            chunk_id = self.origins.get(operands[0].id, Origin()).chunk_id
        for id in made._defines:
            self.origins[id] = Origin(name, chunk_id, id, source)

    def _origin(self, operands: tuple[Any, ...]) -> Origin:
        if self.seed is None:
            return Origin(current_struct_name(), current_chunk_id(), None, user_source())
        if self._running is not None and not in_backward.get():  # a forward is being replayed
            serves = self._running.serves
            return Origin(current_struct_name(), current_chunk_id(), serves, user_source())
        if self._running is not None:
            return self._running
        if self._sum is not None and self._sum.chunk_id != NO_CHUNK:
            return self._sum
        # Sums for a leaf, casts and hooks go with the op that made their latest operand.
        latest = max((value.id for value in members(operands) if value is not None), default=META)
        origin = self.origins.get(latest, self.seed)
        return origin._replace(serves=self._sum.serves if self._sum else None)

    def _mark(self, node: Node | None, origin: Origin, start: int) -> None:
        if node is not None and node.order > start and node not in self.origins:
            self.origins[node] = origin
            for edge in node.edges:
                self._mark(edge, origin, start)

    def _reshard(self, value: Value, spec: Spec, cause: str) -> Value:
        assert _RESHARD is not None
        result = self.bindings.new(spec)
        self._emit(_RESHARD, (value,), (spec.layout, cause), (result,))
        return result

    def _reshard_once(self, value: Value, spec: Spec, cause: str) -> Value:
        """As an eager call does, start from what a pending sum was last reduced to."""
        if not is_remembered(value._type, spec):
            return self._reshard(value, spec, cause)
        key = value, self.seed is None, current_chunk_id()
        earlier = self._reduced.get(key, value)
        source = earlier if is_nearer(earlier._type, value._type, spec) else value
        if source._type is not spec:
            source = self._reduced[key] = self._reshard(source, spec, cause)
        return source

    def _moved(self, op: Op, before: list[Any], after: Sequence[Any]) -> list[Any]:
        """Record a reshard for each input that a step of dispatch has replaced."""
        done: dict[tuple[Value, Spec], Value] = {}
        for olds, news, reads in zip(before, after, op.reads, strict=True):
            for old, new in zip(members([olds]), members([news]), strict=True):
                if new is old:
                    continue
                drop_data(new)
                if reads:
                    key = self.value_of(old), type_of(new)
                    if key not in done:
                        move = self._reshard if op.writes else self._reshard_once
                        done[key] = move(*key, op.name)
                    self.bindings.bind(new, done[key])
                elif self.bindings.is_blank(old):
                    mark_borrowed(new)
                else:  # it moves only if a formula or a grad node reads it after all
                    self.bindings.bind(new, self.value_of(old))
        return list(after)

    def _by_ops(self, function: Callable[..., Any], *args: Any) -> Any:
        with changed_state(mode=self, records=False):
            return function(*args)

    def _same(self, op: Op, returned: Any, inner: Any) -> Any:
        """`returned` has the op's own grad node, and `inner` the recorded values."""
        pairs = zip(members(op.results(returned)), members(op.results(inner)), strict=True)
        for out, recorded in pairs:
            if out is not None:
                self.bindings.bind(out, self.value_of(self.bindings.inside(recorded)))
        return returned

    def _on_each_rank(
        self, plan: Plan, inputs: list[Any], attributes: Sequence[Any], proceed: _Proceed
    ) -> Any:
        op, goal = plan.op, plan.local_layout

        def varied(tensor: Tensor) -> Tensor:
            if self.bindings.is_blank(tensor):
                return wrap(NoData(), type_of(tensor).placed(goal))
            with changed_state(mode=self):
                return vary(tensor, goal, op.name)

        inputs = list(regroup(each(varied, list(members(inputs))), inputs))
        returned = self._record(op, inputs, attributes, proceed)
        for out in members(op.results(returned)):
            if out is not None and not op.view:  # each rank's own node may have saved its part
                part = wrap(data_of(out).base, type_of(out).placed(None))
                self.bindings.bind(part, self.bindings.find(out))
        return returned

    def _local_tensors(self, op: Op, inputs: list[Any]) -> list[Any] | None:
        """The backward of a local op calls ops on one rank's parts. Give the whole tensors."""
        found = {
            id(tensor): self.bindings.find(tensor)
            for tensor in members(inputs)
            if tensor is not None and not self.bindings.is_blank(tensor)
        }
        if not any(_is_local(value._type) for value in found.values()):
            return None

        def whole(tensor: Tensor) -> Tensor:
            if id(tensor) not in found:
                return tensor
            made = wrap(NoData(), found[id(tensor)]._type)
            self.bindings.bind(made, found[id(tensor)])
            return made

        return [each(whole, value) for value in inputs]

    def _write(self, op: Op, target: Tensor, source: Tensor, proceed: _Proceed) -> None:
        """The target stands for the new value from now on. Only the caller's storage is written."""
        value, storage = self.value_of(source), self.bindings.storage_of(target)
        if storage is not None and (op is _REBIND) == (data_of(target) is data_of(storage[1])):
            what = "changes the shape or dtype of" if op is _REBIND else "writes through a view of"
            raise RuntimeError(
                f"cannot trace an in-place op that {what} {storage[0]._type}, which comes from "
                "outside the function; clone() it first, or use the op that is not in place"
            )
        if storage is not None and op is _WRITE:
            self._emit(op, (storage[0], value), (), ())
        proceed(target, source)
        self.bindings.bind(target, value)


def _frozen(value: Any) -> Any:
    return tuple(value) if type(value) is list else value


def _type_of(tensor: Tensor) -> Value:
    return Value(META, type_of(tensor))


def _is_local(spec: Spec) -> bool:
    return spec.layout is not None and spec.layout.is_local


def _is_stored(spec: Spec) -> bool:
    return spec.layout is not None and any(isinstance(p, Stored) for p in spec.layout.placements)
