"""What generated grad nodes share: saved tensors, and the layouts of their gradients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from math import prod
from typing import Any, NoReturn, Self

from ..core.alias import BORROWED
from ..core.node import Edges, Node, Port, tick
from ..core.state import current_state
from ..core.tensor import Tensor, wrap
from ..layout.placements import PARTIAL, replicated
from ..layout.spec import NoData, Spec, each, members, regroup
from ..plan.call import mesh_of
from ..plan.slots import Slots
from ..plan.widening import Widening, probe, rounded, without_data
from ..primitives.reshard import constant, in_layout, resharded

_OWN = -1  # in place of a saved output's node, which would make a cycle
_KINDS_OF_PASSES = 32


def save(tensor: Any) -> Any:
    """What a node keeps of an input: never the tensor, which may be rebound or hold the node."""
    if type(tensor) is list:
        return [save(member) for member in tensor]
    return None if tensor is None else (tensor._data, tensor._spec, tensor._stamp, tensor._node)


def save_output(tensor: Any) -> Any:
    if type(tensor) is list:
        return [save_output(member) for member in tensor]
    if tensor is None:
        return None
    node = tensor._node
    origin = node and (node.index if type(node) is Port else _OWN)
    return tensor._data, tensor._spec, tensor._stamp, origin


def restored(item: Any, node: Node) -> Tensor:
    """The tensor that `save` or `save_output` took apart for `node`."""
    arrays, spec, stamp, origin = item
    if stamp[0] > node.order:
        _stale(node, spec)
    tensor = wrap(arrays, spec)
    if type(origin) is int:
        origin = node if origin == _OWN else node.port(origin, spec)
    tensor._node, tensor._stamp = origin, stamp
    return tensor


def kept_by(node: Node) -> tuple[Any, ...]:
    if node.saved is None:
        raise RuntimeError(
            f"the tensors saved for {node.name} were freed by an earlier backward pass; "
            "give that pass retain_graph=True"
        )
    return node.saved


def _stale(node: Node, spec: Spec) -> NoReturn:
    raise RuntimeError(
        f"a tensor {spec} saved for {node.name} has been changed in place since; "
        "use the op that is not in place, or change a copy"
    )


def save_meta(tensor: Any) -> Any:
    return each(lambda member: member._spec, tensor)


def edges_of(*inputs: Any) -> list[Node | None]:
    return [None if tensor is None else tensor._node for tensor in members(inputs)]


def no_edges(tensors: Any) -> Any:
    """For `edges_of`: a list of tensors that gets no gradients."""
    return each(lambda _: None, tensors)


class GradNode(Node):
    """The node of an op. The forward fills in `saved` and `attributes`, if it reads any."""

    __slots__ = ("slots", "saved", "attributes")

    slots: Slots
    saved: tuple[Any, ...] | None
    attributes: tuple[Any, ...]
    ops: Any
    kernels: Any
    is_view: bool
    has_formula = passes_gradient = False

    def __init_subclass__(cls, op: Any) -> None:
        cls.name, cls.is_view = op.backward, bool(op.view)
        cls.ops, cls.kernels = op.ops, op.kernels

    def record(self, slots: Slots, out: Tensor, edges: Edges) -> Self:
        """`attach` with the slots. It is written out, as one more call would slow every op."""
        self.order = tick()
        self.spec = spec = out._spec
        self.slots, self.edges = slots, edges
        if spec.differentiable:
            out._node = self
        return self

    def record_all(self, slots: Slots, outputs: Sequence[Any], edges: Edges) -> Self:
        self.slots = slots
        return self.attach_all(outputs, edges)

    def backward(self, ops: Any, grad: Any, wanted: Edges, /) -> Sequence[Any]:
        """The generated body. `ops` are kernels on arrays, or ops on tensors, as `grad` is."""
        raise NotImplementedError(f"{type(self).__name__} computes no gradients")

    def on_tensors(self, grad: Any, wanted: Edges) -> Sequence[Any]:
        if not (self.has_formula and self.slots.is_complex):
            if self.slots.has_half:
                return self._in_float32(grad, wanted)
            return self.backward(self.ops, grad, wanted)
        # grad * conj(f') is conj(conj(grad) * f'), so the real formula serves.
        grad = {i: _conj(g) for i, g in grad.items()} if type(grad) is dict else _conj(grad)
        return [_conj(result) for result in self.backward(self.ops, grad, wanted)]

    def _in_float32(self, grad: Any, wanted: Edges) -> Sequence[Any]:
        known, ports = self.slots.rounds_twice, tuple(grad) if type(grad) is dict else ()
        attributes = getattr(self, "attributes", ())
        key = attributes, ports, self.needs_formula(self.ops), *map(bool, wanted)
        widens = known.get(key)
        if widens is None:
            if len(known) >= _KINDS_OF_PASSES:
                known.clear()
            dry = partial(self.backward, self.ops, without_data(grad), wanted)
            widens = known[key] = probe(dry)[0]
        with Widening(widens):
            return self.backward(self.ops, grad, wanted)

    def takes_pending(self, axis: int) -> bool:
        # After a copy or a view of everything, reducing costs the same, and may serve others too.
        layout, base = self.spec.layout, self.slots.specs[0]
        return (
            (self.is_view or self.passes_gradient)
            and (layout is None or not layout.placements[axis].is_shard())
            and base is not None
            and prod(base.shape) == prod(self.spec.shape)
        )

    def restore(self, ops: Any, *grads: Any) -> list[Any]:
        """The saved values. Those of a dense forward are replicated where `grads` are sharded."""
        if not ops._on_arrays:
            return self._beside(grads, list(map(self._restore, kept_by(self))))
        arrays = []
        for item in self.saved or kept_by(self):
            if type(item) is tuple:
                if item[2][0] > self.order:
                    _stale(self, item[1])
                arrays.append(item[0])
            else:
                arrays.append(item and item.blank)
        return arrays

    def _beside(self, grads: Sequence[Any], saved: list[Any]) -> list[Any]:
        if self.slots.is_dist or not any(g is not None and g._spec.layout for g in members(grads)):
            return saved
        layout = replicated(mesh_of(grads))
        return [each(lambda t: resharded(t, t._spec.placed(layout), ""), value) for value in saved]

    def _restore(self, item: Any) -> Any:
        if item is None or type(item) is list:
            return item and [self._restore(member) for member in item]
        if type(item) is Spec:
            item = item.without_partial()
            tensor = wrap(NoData() if current_state().dry else item.blank, item)
        else:
            tensor = restored(item, self)
        tensor._alias = BORROWED
        return tensor

    def incoming(self, grads: dict[int, Tensor], optional: Iterable[int] = ()) -> list[Any]:
        """The gradient of each output. An absent one is zeros, or None if it is `optional`."""
        indices = regroup(range(len(self._ports)), self.outputs)

        def grad(index: int, spec: Spec | None, may_lack: bool) -> Tensor | None:
            if index in grads or spec is None or may_lack:
                return grads.get(index)
            return constant(spec.without_partial(), 0)

        return [
            (
                [grad(*member, False) for member in zip(index, specs, strict=True)]
                if type(specs) is list
                else grad(index, specs, position in optional)
            )
            for position, (index, specs) in enumerate(zip(indices, self.outputs, strict=True))
        ]

    def wanted_inputs(self, wanted: Edges) -> list[bool]:
        """For each input, whether it or any of its members wants a gradient."""
        return [any(members([group])) for group in regroup(wanted, self.slots.by_input)]

    def flat(self, *grads: Any) -> Sequence[Any]:
        """From a gradient for each input to one for each edge."""
        if not self.slots.has_lists:
            return grads
        flat = []
        for grad, specs in zip(grads, self.slots.by_input, strict=True):
            if type(specs) is not list:
                flat.append(grad)
            elif grad is None or len(grad) == len(specs):
                flat += [None] * len(specs) if grad is None else grad
            else:
                raise RuntimeError(
                    f"{self.name} gave {len(grad)} gradients for {len(specs)} inputs"
                )
        return flat

    def needs_formula(self, ops: Any) -> bool:
        """For a node with both: whether the gradient kernel cannot serve this pass."""
        return _records(ops) or self.slots.is_complex or self.slots.runs_formula

    def refuse_create_graph(self, ops: Any) -> None:
        if _records(ops):
            raise RuntimeError(
                f"{self.name} cannot be differentiated again, which create_graph asks for; "
                "give its entry a formula, a composite or a backward"
            )

    def mirror(self, *sources: str) -> tuple[str, ...]:
        """The placements for a gradient kernel that has no rule: the dual of the forward's."""
        return () if self.slots.mirror is None else self.slots.mirror(sources)

    def set_grad_output_dist_attr(self, ops: Any, wanted: Edges, *grads: Any) -> Sequence[Any]:
        """Give each gradient its input's layout. Pending sums stay pending."""
        if ops._on_arrays:
            return grads
        slots = zip(self.flat(*grads), self.slots.specs, wanted, strict=True)
        return [
            self._delivered(grad, slot) if edge and slot else None for grad, slot, edge in slots
        ]

    def _delivered(self, grad: Any, slot: Spec) -> Any:
        if self.slots.has_half:  # before it moves, so that it travels in half precision
            mode = current_state().mode
            if slot.is_half or (isinstance(mode, Widening) and mode.widens):
                grad = rounded(grad, slot)
        if not isinstance(grad, Tensor) or grad._spec is slot or grad._spec.shape != slot.shape:
            return grad  # None, in its place already, or a mistake that the engine reports
        have, goal = grad._spec.layout, slot.layout
        if have is not None:  # an input that was dense counts as replicated
            goal = (goal or replicated(have.mesh)).replace(
                dict.fromkeys(have.partial_axes, PARTIAL)
            )
        return in_layout(grad, goal, self.name)


def _records(ops: Any) -> bool:
    # Kernels run in a context of their own, whose state says nothing of this pass.
    return not ops._on_arrays and current_state().records


def _conj(grad: Any) -> Any:
    return grad.conjugate() if grad is not None and grad.dtype.kind == "c" else grad
