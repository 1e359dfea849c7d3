"""The graph. Each tensor that wants a gradient has one node, which receives that gradient.

Nodes point only at older nodes and never at tensors, so the graph has no reference cycles.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from threading import RLock
from typing import TYPE_CHECKING, Any, Self
from weakref import ref

from ..base.meta import DType
from ..layout.spec import Spec, each, members, spec_of
from .state import current_state

if TYPE_CHECKING:
    from .tensor import Tensor

Edges = Sequence["Node | None"]
Hook = Callable[["Tensor"], "Tensor | None"]

tick = count(1).__next__
"""One clock orders nodes and writes: a node runs after every younger one, and a saved tensor is
stale if its storage was written after the node was made."""

accumulating = RLock()
"""Held while a `.grad` is added to, as backward passes may run in several threads."""

_sharded_leaves: Counter[object] = Counter()


class HookHandle:
    def __init__(self, hooks: dict[int, Hook], key: int) -> None:
        self._hooks, self._key = hooks, key

    def remove(self) -> bool:
        """Take the hook off. False if it was off already."""
        return self._hooks.pop(self._key, None) is not None


class Node:
    """`edges` has the node of each input, or None where no gradient is wanted."""

    __slots__ = ("order", "spec", "edges", "__dict__", "__weakref__")

    name = ""
    hooks: dict[int, Hook] | None = None
    takes_arrays = False
    saves_values = False
    waits = False  # whether a leaf's `.grad` stays a pending sum until an optimizer reduces it

    order: int
    spec: Spec  # of the output; a node with several has `outputs` and a port for each instead
    edges: Edges
    outputs: tuple[Any, ...]
    saved: Any  # if it `saves_values`; None once they have been freed
    _ports: list[ref[Port] | None]

    def attach(self, out: Tensor, edges: Edges) -> Self:
        """Make this new node receive the gradient of `out`."""
        self.order = tick()
        self.spec = spec = out._spec
        self.edges = edges
        if spec.differentiable:
            out._node = self
        return self

    def attach_all(self, outputs: Sequence[Any], edges: Edges) -> Self:
        """Make this new node receive a dict of the gradients of `outputs`, by flat index."""
        self.order, self.edges = tick(), edges
        self.outputs = tuple(each(lambda out: out._spec, value) for value in outputs)
        tensors = list(members(outputs))
        self._ports = [None] * len(tensors)
        for index, out in enumerate(tensors):
            if out is not None and out._spec.differentiable:
                out._node = self.port(index, out._spec)
        return self

    def port(self, index: int, spec: Spec) -> Port:
        """The node of one output. It is made again if its tensor has gone."""
        known = self._ports[index]
        port = known() if known else None
        if port is None:
            port = Port(self, index, spec)
            self._ports[index] = ref(port)
        return port

    @property
    def producer(self) -> Node:
        """The node that computes gradients from what this one receives."""
        return self

    def add_hook(self, hook: Hook) -> HookHandle:
        if not callable(hook):
            raise TypeError(f"a hook must be a function of the gradient, not {hook!r}")
        if self.hooks is None:
            self.hooks = {}
        self.hooks[key := tick()] = hook
        return HookHandle(self.hooks, key)

    def takes_pending(self, axis: int) -> bool:
        """Whether a sum that is pending on that mesh axis may stay so when it reaches the node."""
        return False

    def on_tensors(self, grad: Any, wanted: Edges, /) -> Sequence[Any]:
        """A gradient or None for each edge. Only those set in `wanted` are used."""
        raise NotImplementedError(f"{type(self).__name__} computes no gradients")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Port(Node):
    """Receives the gradient of one output of a node that has several."""

    __slots__ = ("index", "_producer")

    def __init__(self, producer: Node, index: int, spec: Spec) -> None:
        self.order, self.spec, self.edges = tick(), spec, (producer,)
        self.index, self._producer = index, producer

    @property
    def producer(self) -> Node:
        return self._producer


class Leaf(Node):
    """Holds the `.grad` of a tensor that no op made."""

    __slots__ = ("total", "make_grad", "number", "of")
    name = "accumulate"

    of: Spec  # of the tensor. That of its gradient may have another layout or a wider dtype
    wider: DType | None = None  # for the gradient of a half-precision tensor

    def __init__(self, spec: Spec) -> None:
        self.order, self.edges = tick(), ()
        self.total: Tensor | None = None
        # Makes zeros only if they are read. The next gradient replaces them.
        self.make_grad: Callable[[], Tensor] | None = None
        self.take(spec)

    def take(self, spec: Spec) -> None:
        """Receive gradients for a tensor of that spec from now on."""
        self.of = self.spec = spec
        if self.wider is not None and spec.is_half:
            self.spec = spec_of(spec.shape, self.wider, spec.layout, spec.ragged)
        # Tells leaves of one layout apart, alike on every rank, so that no ranks mix them up.
        self.number, layout = 0, spec.layout
        if layout is not None and not layout.is_local and not current_state().dry:
            self.number = _sharded_leaves[layout] = _sharded_leaves[layout] + 1

    def takes_pending(self, axis: int) -> bool:
        layout = self.spec.layout
        return self.waits and layout is not None and layout.placements[axis].is_replicated()

    def pass_on(self, source: Node, stamp: list[int]) -> None:
        """The tensor is a copy of another's result, which gets the gradient too until a write."""
        self.order, self.edges, self._copied = tick(), (source,), stamp

    def on_tensors(self, grad: Any, wanted: Edges, /) -> Sequence[Any]:
        return (None if self._copied[0] > self.order else grad,)

    @property
    def grad(self) -> Tensor | None:
        if self.make_grad is not None:
            self.grad = self.make_grad()
        return self.total

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        self.total, self.make_grad = grad, None
