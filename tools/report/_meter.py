"""The mode of a dry run. It only takes notes, and `_costs` adds them up for each rank."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradsmith.debug._calls import forward_source, note_source
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.callers import user_source
from gradsmith.runtime.comm.events import Event, communicate, observing
from gradsmith.runtime.core.access import (
    alias_of,
    data_of,
    is_tensor,
    leaf_of,
    stamp_of,
    type_of,
)
from gradsmith.runtime.core.alias import BORROWED
from gradsmith.runtime.core.modes import Mode
from gradsmith.runtime.core.node import Leaf, Node, tick
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.core.state import changed_state, current_state
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.overflow import in_backward
from gradsmith.runtime.layout.spec import NoData, each, members
from gradsmith.runtime.primitives.aliasing import mark_view, prepare_view
from gradsmith.runtime.primitives.table import PRIMITIVES

from ._ledger import (
    ACTIVATION,
    PARAMETER,
    STATE,
    Ledger,
    Storage,
    mark_gradient,
    owner_of,
)
from ._undo import Undo, containers
from ._widened import Operands, Widened
from ._work import Work, is_parameter, learn_outcome, reads_of, work_of

_WRITE, _REBIND, _RESHARD = (PRIMITIVES[name] for name in ("write", "rebind", "reshard"))

Call = tuple[Work, ProcessMesh | None, str]  # what, where, and the user's line


class Sent(NamedTuple):
    event: Event
    call: int
    mesh: ProcessMesh | None  # whose ranks send
    cargo: Storage | None  # what a reshard moves


class Meter(Mode):
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.distinct: dict[object, Call] = {}  # equal calls are one object
        self.operands: list[Operands] = []  # of each call
        self.sent: list[Sent] = []
        self.events: list[Event] = []
        self.ledger, self.undo = Ledger(self.calls), Undo()
        self._works: dict[tuple[Any, ...], Work] = {}
        self._widened = Widened()
        self._start = tick()
        self._node_source: str | None = None  # set in a backward pass
        self._changed: list[Leaf] = []
        self._optimizers: dict[int, object] = {}

    def call(self, op: Op, *args: Any) -> Any:
        """A kind of call that has been seen, and that records nothing, need not be run again."""
        state = current_state()
        if state.records or self.outer is not None or self._changed or not state.dry:
            return super().call(op, *args)
        key, inputs = self._read(op, args)
        work = self._works.get(key)
        if work is None or work.result is None:
            return super().call(op, *args)
        first_event = len(self.events)
        for kind, size, cause, axis, _ in work.events:
            communicate(kind, size, cause, axis, _nothing)
        out = wrap(NoData(), work.result)
        if work.viewed is not None:
            mark_view(out, prepare_view(args[work.viewed]))
        is_widened = self._widened.follow(op, args, (out,))
        self._note(work, inputs, (out,), first_event, not self._node_source, is_widened)
        self.operands.append(self._widened.in_memory(work, args, is_widened))
        return out

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        state = current_state()
        if op.is_composite or not state.dry:
            return proceed(*args)
        if self._changed:
            self._mark_gradients()
        if op is _WRITE or op is _REBIND:
            return self._write(op, proceed, *args)
        key, inputs = self._read(op, args)
        since, first_event = tick(), len(self.events)
        result = proceed(*args)
        outputs = [result] if isinstance(result, Tensor) else _tensors(result)
        work = self._works.get(key)
        if work is None:
            work = self._works[key] = _measure(op, args, outputs)
            learn_outcome(work, op, args, result, self.events[first_event:])
        may_update = not (state.records or self._node_source)
        is_widened = self._widened.follow(op, args, outputs)
        source = self._note(work, inputs, outputs, first_event, may_update, is_widened)
        self.operands.append(self._widened.in_memory(work, args, is_widened))
        if state.records:
            note_source(op, result, source, since)
        return result

    def on_node(self, node: Node, proceed: Callable[[], Any]) -> Any:
        if node.order < self._start and node.saves_values:
            self.undo.keep(node, "saved")
        return self._in_backward(node, proceed)

    def on_accumulate(self, node: Node, proceed: Callable[[], Any]) -> Any:
        if type(node) is not Leaf:
            return self._in_backward(node, proceed)
        before = node.grad
        self._keep_grad(node)
        result = self._in_backward(node, proceed)
        if node.grad is not before:
            self._drop(before)
            self._changed.append(node)
            grad = node.grad
            if grad is not None and self._widened.store(grad) and (kept := self._storage(grad)):
                kept.size = type_of(grad).local_bytes
        return result

    def on_record(self, node: Node, outputs: Sequence[Tensor]) -> None:
        vars(node)["forward_source"] = user_source()

    def on_read(self, tensor: Tensor) -> None:
        if stamp_of(tensor)[0] > self._start:
            raise RuntimeError(
                f"cannot read the values of {type_of(tensor)}: the dry run has written to it, "
                "and has no data; compute with ops instead, or read it outside"
            )

    def on_change(self, owner: object) -> None:
        self._mark_gradients()
        if isinstance(owner, Leaf):
            self._keep_grad(owner)
            self._drop(owner.grad)
            self._changed.append(owner)
        else:
            self.undo.keep_object(owner)
            self._optimizers[id(owner)] = owner

    def restart(self) -> None:
        for notes in (self.calls, self.operands, self.distinct, self.sent, self.events):
            notes.clear()
        self.ledger.restart()

    def settle_roles(self, holders: Iterable[Any] | None = None) -> None:
        """Some roles show only in who holds a storage, so look at these holders, or at all."""
        self._mark_gradients()
        alive = self.ledger.alive
        for holder in gc.get_objects() if holders is None else holders:
            if is_tensor(holder):
                storage = alive.get(id(owner_of(data_of(holder))))
                if storage is not None and is_parameter(holder):
                    storage.role, storage.is_update = PARAMETER, False
        for optimizer in self._optimizers.values():
            for found in containers(vars(optimizer), set()):
                for value in found.values() if isinstance(found, dict) else found:
                    if isinstance(value, Tensor):
                        _mark_state(self._storage(value))
        for storage in list(alive.values()):
            if storage.is_update:
                _mark_state(storage)

    def close(self) -> None:
        self.ledger.alive.clear()  # what dies from now on was alive to the end
        self._optimizers.clear()
        self.undo.restore()

    def _in_backward(self, node: Node, proceed: Callable[[], Any]) -> Any:
        before, self._node_source = self._node_source, forward_source(node) or user_source()
        try:
            return proceed()
        finally:
            self._node_source = before

    def _read(self, op: Op, args: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[Storage]]:
        """What tells this kind of call from others, and the storages of its inputs."""
        key: list[Any] = [op]
        inputs: list[Storage] = []
        alive = self.ledger.alive
        # Of an array that is being sharded, ranks hold only the shards.
        is_lent = (
            op is _RESHARD and args[2] == "shard_tensor" and type(data_of(args[0])) is np.ndarray
        )
        for value, is_read in zip(args, reads_of(op), strict=True):
            if isinstance(value, Tensor):
                key.append(type_of(value))
                if is_read and not is_lent:
                    storage = alive.get(id(data_of(value)))
                    if storage is None or (storage.role != PARAMETER and is_parameter(value)):
                        storage = self._storage(value)
                    if storage is not None:
                        inputs.append(storage)
            elif type(value) is list:
                key.append(tuple([type_of(member) for member in value]))
                inputs += filter(None, map(self._storage, value if is_read else ()))
            else:
                key += value, type(value)
        return tuple(key), inputs

    def _storage(self, tensor: Tensor) -> Storage | None:
        owner = owner_of(data_of(tensor))
        storage = self.ledger.alive.get(id(owner))
        if storage is None:
            spec, is_array = type_of(tensor), type(owner) is np.ndarray
            # Neither a Python number nor what a node kept of a shape takes a device's memory.
            is_number = is_array and not spec.shape and not is_parameter(tensor)
            if is_number or alias_of(tensor) is BORROWED:
                return None
            size = owner.nbytes if is_array and spec.layout is None else spec.local_bytes
            storage = self.ledger.add(owner, tensor.process_mesh, spec, size)
            storage.is_found = True
            if is_array:
                storage.born = 0
        if storage.role != PARAMETER and is_parameter(tensor):
            storage.role, storage.is_update = PARAMETER, False
            if (leaf := leaf_of(tensor)) is not None:
                self._changed.append(leaf)
                if type(owner) is np.ndarray:
                    self.undo.keep(leaf_of(tensor), "grad")
        return storage

    def _note(
        self,
        work: Work,
        inputs: list[Storage],
        outputs: Sequence[Tensor],
        first_event: int,
        may_update: bool,
        is_widened: bool,
    ) -> str:
        """Take down a call that has ended, and give its line."""
        mesh, ledger, is_update = work.mesh, self.ledger, False
        if mesh is None and not work.senders:  # the backward of local tensors is dense ops
            mesh = next((storage.mesh for storage in inputs if storage.mesh), None)
        for storage in inputs if may_update else ():
            is_update = is_update or storage.is_update
        for out in outputs:
            owner = owner_of(data_of(out))
            if id(owner) not in ledger.alive and type(owner) is NoData:
                size = 0 if type_of(out) in work.overwritten else type_of(out).local_bytes
                size //= 2 if is_widened and out.dtype == dtypes.float32 else 1
                storage = ledger.add(owner, mesh, type_of(out), size)
                storage.is_update = is_update
                if work.only_adds:
                    storage.terms = tuple(inputs)
        if work.implicit and outputs and (node := outputs[0].grad_fn) is not None:
            self._add_saved(getattr(node, "saved", None) or (), mesh)
        if len(self.events) > first_event:
            self._add_events(work, first_event, inputs)
        source = (in_backward.get() and self._node_source) or user_source()  # a replay has its own
        call = work, mesh, source
        self.calls.append(self.distinct.setdefault((work, id(mesh), source), call))
        return source

    def _add_saved(self, saved: Sequence[Any], mesh: ProcessMesh | None) -> None:
        """A node may keep an input as it was resharded, which no op has returned."""
        for item in saved:
            if type(item) is list:
                self._add_saved(item, mesh)
            elif type(item) is tuple and id(owner := owner_of(item[0])) not in self.ledger.alive:
                storage = self.ledger.add(owner, mesh, item[1], item[1].local_bytes)
                storage.born += 1  # until then it is the call's scratch memory

    def _add_events(self, work: Work, first: int, inputs: list[Storage]) -> None:
        """An input from another mesh is reduced there and sent; all else happens on the op's."""
        senders = list(work.senders)
        cargo = inputs[0] if inputs and work.name == _RESHARD.name else None
        for event in self.events[first:]:
            mesh = senders[0] if senders else work.mesh
            if work.mesh is not None and mesh and event.axis not in (None, *mesh._names):
                mesh = work.mesh
            self.sent.append(Sent(event, len(self.calls), mesh, cargo))
            if event.axis is None:
                senders = senders[1:]

    def _write(self, op: Op, proceed: Callable[..., Any], target: Tensor, value: Tensor) -> Any:
        old, new = self._storage(target), self._storage(value)
        if type(data_of(target)) is not NoData or (old is not None and old.is_found):
            self.undo.keep_tensor(target)
        if op is _WRITE:
            if new is not None and new.is_update:
                _mark_state(old)
            value = wrap(NoData(), type_of(value))  # real values must not reach real memory
        return proceed(target, value)

    def _keep_grad(self, leaf: Leaf) -> None:
        if leaf.order < self._start:
            self.undo.keep(leaf, "grad", "spec", "number")

    def _drop(self, grad: Tensor | None) -> None:
        """An older gradient is only kept to be put back, so its life ends here."""
        storage = None if grad is None else self._storage(grad)
        if storage is not None and storage.is_found:
            mark_gradient(storage)
            self.ledger.end(storage)

    def _mark_gradients(self) -> None:
        while self._changed:
            grad = self._changed.pop().grad
            if grad is not None and (storage := self._storage(grad)) is not None:
                mark_gradient(storage)


def _measure(op: Op, args: tuple[Any, ...], outputs: Sequence[Tensor]) -> Work:
    work = work_of(op, args, [type_of(out) for out in outputs])
    if work.formula is None:
        return work
    # No mode sees the ops inside an op, so run them once more under a meter of their own.
    inner, count = Meter(), len(op.inputs)
    with changed_state(records=False, mode=inner), observing(inner.events.append, alone=True):
        work.formula(*(each(_fresh, value) for value in args[:count]), *args[count:])
    parts = [part for part, _, _ in inner.calls]
    made = [storage for storage in inner.ledger.storages if not storage.is_found]
    levels = (
        part.scratch + sum(s.size for s in made if s.born <= at < (s.died or at + 1))
        for at, part in enumerate(parts)
    )
    work.flops = sum(part.flops for part in parts)
    work.scratch = max(max(levels, default=0) - sum(type_of(out).local_bytes for out in outputs), 0)
    work.is_product = any(part.is_product for part in parts)
    work.weight_moves = frozenset().union(*(part.weight_moves for part in parts))
    moving = [part for part in parts if part.implicit]
    work.implicit = "; ".join(f"{part.name}: {part.implicit}" for part in moving)
    lacking = (part for part in moving if part.why_replicated)
    work.why_replicated = "; ".join(f"{part.name}: {part.why_replicated}" for part in lacking)
    return work


def _fresh(tensor: Tensor) -> Tensor:
    return wrap(NoData(), type_of(tensor))


def _tensors(result: Any) -> list[Tensor]:
    return [out for out in members(result or ()) if out is not None]


def _nothing() -> None:
    pass


def _mark_state(storage: Storage | None) -> None:
    if storage is not None and storage.role == ACTIVATION:
        storage.role, storage.is_update = STATE, True
