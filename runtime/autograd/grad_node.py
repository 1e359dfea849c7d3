"""What generated grad nodes share: saved tensors, and the layouts of their gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..sharding.layout import PARTIAL, replicated
from ..sharding.reshard import constant, in_layout
from ..spec import NoData, Spec, each, members, regroup
from ..state import current_state
from ..tensor import Tensor, wrap, wrap_array
from .aliasing import BORROWED
from .node import Edges, Node, Port, Slots

if TYPE_CHECKING:
    from ..sharding.shard_plan import ShardPlan

_OWN = -1  # in place of a saved output's node, which would make a cycle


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


def spec(tensor: Any) -> Any:
    """The metadata of an optional tensor or of a list."""
    if type(tensor) is list:
        return tuple([member._spec for member in tensor])
    return None if tensor is None else tensor._spec


def data(tensor: Any) -> Any:
    """The arrays of an optional tensor or of a list."""
    if type(tensor) is list:
        return [member._data for member in tensor]
    return None if tensor is None else tensor._data


def save_meta(tensor: Any) -> Any:
    return each(lambda member: member._spec, tensor)


def edges_of(*inputs: Any) -> list[Node | None]:
    return [None if tensor is None else tensor._node for tensor in members(inputs)]


def no_edges(tensors: Any) -> Any:
    """For `edges_of`: a list of tensors that gets no gradients."""
    return each(lambda _: None, tensors)


def _borrowed(value: Any) -> Any:
    if type(value) is list:
        return [_borrowed(member) for member in value]
    if isinstance(value, (np.ndarray, np.generic)):
        value = wrap_array(np.asarray(value))
        value._alias = BORROWED
    return value


def call_on_arrays(function: Callable[..., Any], *args: Any) -> Any:
    """Call an op from a body over arrays, where its bare kernel would not do."""
    result = function(*map(_borrowed, args))
    return tuple(map(data, result)) if type(result) is tuple else data(result)


class GradNode(Node):
    """The forward fills in `slots`, `is_run_auto_parallel`, and what else the node reads."""

    __slots__ = ("slots", "is_run_auto_parallel", "saved", "attributes", "layouts")

    slots: Slots
    is_run_auto_parallel: bool
    saved: tuple[Any, ...] | None
    attributes: tuple[Any, ...]
    layouts: ShardPlan | None  # what the forward kernel ran in, if it was sharded

    has_formula = False
    is_view = False

    def on_arrays(self, grad: Any, wanted: Edges, /) -> Sequence[Any]:
        raise NotImplementedError(f"{type(self).__name__} has no body over arrays")

    def backward(self, grad: Any, wanted: Edges) -> Sequence[Any]:
        if not (self.has_formula and self.slots.is_complex):
            return self.on_tensors(grad, wanted)
        # grad * conj(f') is conj(conj(grad) * f'), so the real formula serves.
        grad = {i: _conj(g) for i, g in grad.items()} if type(grad) is dict else _conj(grad)
        return [_conj(result) for result in self.on_tensors(grad, wanted)]

    def takes_pending(self, axis: int) -> bool:
        # Reducing after a view of everything costs the same, and may serve other gradients too.
        layout, base = self.spec.layout, self.slots.specs[0]
        return (
            self.is_view
            and (layout is None or not layout.placements[axis].is_shard())
            and base is not None
            and prod(base.shape) == prod(self.spec.shape)
        )

    def _kept(self) -> tuple[Any, ...]:
        if self.saved is None:
            raise RuntimeError(
                f"the tensors saved for {self.name} were freed by an earlier backward pass; "
                "give that pass retain_graph=True"
            )
        return self.saved

    def _stale(self, spec: Spec) -> NoReturn:
        raise RuntimeError(
            f"a tensor {spec} saved for {self.name} has been changed in place since; "
            "use the op that is not in place, or change a copy"
        )

    def saved_arrays(self) -> list[Any]:
        arrays = []
        for item in self.saved or self._kept():
            if type(item) is tuple:
                if item[2][0] > self.order:
                    self._stale(item[1])
                arrays.append(item[0])
            else:
                arrays.append(item and item.blank)
        return arrays

    def saved_tensors(self) -> list[Any]:
        return list(map(self._restore, self._kept()))

    def _restore(self, item: Any) -> Any:
        if item is None or type(item) is list:
            return item and [self._restore(member) for member in item]
        if type(item) is Spec:
            item = item.without_partial()
            tensor = wrap(NoData() if current_state().dry else item.blank, item)
        else:
            arrays, spec, stamp, origin = item
            if stamp[0] > self.order:
                self._stale(spec)
            tensor = wrap(arrays, spec)
            if type(origin) is int:
                origin = self if origin == _OWN else self.port(origin, spec)
            tensor._node, tensor._stamp = origin, stamp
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

    def needs_formula(self) -> bool:
        """For a node with both: whether the gradient kernel cannot serve this pass."""
        ran_formula = self.layouts is not None and self.layouts.runs_formula
        return current_state().records or self.slots.is_complex or ran_formula

    def refuse_create_graph(self) -> None:
        if current_state().records:
            raise RuntimeError(
                f"{self.name} cannot be differentiated again, which create_graph asks for; "
                "give its entry a formula, a composite or a backward"
            )

    def mirror(self, *sources: str) -> tuple[str, ...]:
        """The placements for a gradient kernel that has no rule: the dual of the forward's."""
        return () if self.layouts is None else self.layouts.mirror(sources)

    def set_grad_output_dist_attr(self, wanted: Edges, *grads: Any) -> list[Any]:
        """Give each gradient its input's layout. Pending sums stay pending."""
        slots = zip(self.flat(*grads), self.slots.specs, wanted, strict=True)
        return [
            self._delivered(grad, slot, slot.layout) if edge and slot else None
            for grad, slot, edge in slots
        ]

    def set_grad_output_dist_attr_by_input(self, wanted: Edges, *grads: Any) -> list[Any]:
        """The same where the forward was dense: its inputs count as replicated."""
        slots = zip(self.flat(*grads), self.slots.specs, wanted, strict=True)
        return [
            self._delivered(grad, slot, None) if edge and slot else None
            for grad, slot, edge in slots
        ]

    def _delivered(self, grad: Any, slot: Spec, goal: Any) -> Any:
        if not isinstance(grad, Tensor) or grad._spec is slot or grad._spec.shape != slot.shape:
            return grad  # None, in its place already, or a mistake that the engine reports
        have = grad._spec.layout
        if have is not None:
            goal = (goal or replicated(have.mesh)).replace(
                dict.fromkeys(have.partial_axes, PARTIAL)
            )
        return in_layout(grad, goal, self.name)


def _conj(grad: Any) -> Any:
    return grad.conj() if grad is not None and grad.dtype.kind == "c" else grad
