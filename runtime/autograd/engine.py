"""Walk the graph from the youngest node to the oldest.

Gradients travel as bare arrays while they are dense, nothing records and no mode is active, and
as tensors otherwise.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from heapq import heappop, heappush
from typing import Any

import numpy as np

from ..base import blocks
from ..base.buffers import LARGE
from ..base.errors import explain, quiet
from ..base.meta import Array
from ..comm.events import caused_by
from ..core.arguments import show
from ..core.modes import observed
from ..core.node import Edges, Leaf, Node, Port, accumulating
from ..core.state import State, changed_state, current_state, reset_state, set_state
from ..core.tensor import Tensor, wrap, wrap_array
from ..layout.overflow import as_backward, in_backward
from ..layout.spec import Spec
from ..primitives.precision import retype
from ..primitives.reshard import copy_of
from .given import hooked, seed_of
from .keeping import Stash
from .sums import Sum

_ndarray = np.ndarray


class _Step:
    """Names a step's collectives, so that ranks in different graphs never mix their gradients."""

    __slots__ = ("number", "edges")

    def __init__(self, number: int, edges: Edges) -> None:
        self.number, self.edges = number, edges

    def __str__(self) -> str:
        names = (
            f"leaf {e.number}" if type(e) is Leaf else e.name if e else "-" for e in self.edges
        )
        return f"step {self.number} of backward, towards ({', '.join(names)})"


class _Pass:
    """One backward pass. With `targets` it collects their gradients and leaves `.grad` alone."""

    roots: tuple[Node, ...] = ()
    first_uses: dict[Node, int] | None = None

    def __init__(self, state: State, retain_graph: bool, targets: Collection[Node] | None) -> None:
        self.mode = state.mode
        self.uses_arrays = not (state.records or state.mode or state.dry)
        self.retain_graph, self.targets = retain_graph, targets
        self.results: dict[Node, Tensor] = {}
        self.pending: dict[Node, Any] = {}  # an array, a tensor, a Sum, or a dict from ports
        self.queue: list[tuple[int, Node]] = []
        self.steps = 0  # with sharded gradients so far; ranks that are in step agree on it
        self.given: dict[int, object] = {}  # storage that the user holds, by its id

    def start(self, output: Tensor, grad: Tensor | None, what: str) -> None:
        assert output._node is not None
        is_fit = type(grad) is Tensor and grad._spec is output._spec and not grad._spec.layout
        if not is_fit and type(output._node) is Leaf and type(grad) is Tensor:
            is_fit = grad._spec.without_partial() is output._node.spec and not grad._spec.ragged
        seed = grad if is_fit else seed_of(output, grad, what)
        if grad is not None:
            storage = _storage(grad)
            self.given[id(storage)] = storage
        self.roots += (output._node,)
        self.first_uses = None
        self.send(output._node, self.unwrapped(seed), "backward")

    def run(self) -> None:
        queue, pending, targets, send = self.queue, self.pending, self.targets, self.send
        routes = None if targets is None else _routes(pending, targets)
        quietly = quiet().run
        node: Any
        while queue:
            node = heappop(queue)[1]
            grad = pending.pop(node)
            is_target = type(node) is Leaf if targets is None else node in targets
            if type(grad) is Sum or node.hooks:
                grad = self.finished(node, grad, is_target)
            if is_target:
                if self.mode is None:
                    self.keep(node, grad)
                else:
                    observed(self.mode, "on_accumulate", node, partial(self.keep, node, grad))
            edges = node.edges if routes is None else routes.get(node)
            if not edges:
                continue
            if node.takes_arrays and type(grad) is _ndarray and node.slots.is_plain:
                try:
                    grads = quietly(node.backward, node.kernels, grad, edges)
                except Exception as error:
                    raise explain(error, node.name) from error
            else:
                grads = self.on_tensors(node, _as_tensor(grad, node), edges)
            if node.saves_values and not self.retain_graph:
                node.saved = None
            for index, grad in enumerate(grads):
                if grad is not None and (edge := edges[index]) is not None:
                    send(edge, grad, node.name)
            del grads

    def finished(self, node: Node, grad: Any, is_target: bool) -> Any:
        """All that has reached `node` as one gradient, after its hooks."""
        if type(grad) is Sum:
            settle = partial(grad.settle, node, (is_target and not node.waits) or bool(node.hooks))
            self.steps += any(grad.parts)
            with caused_by(_Step(self.steps, (node,))):
                grad = observed(self.mode, "on_accumulate", node, settle)
        return self.unwrapped(hooked(node, _as_tensor(grad, node)) if node.hooks else grad)

    def on_tensors(self, node: Node, grad: Any, edges: Edges) -> Sequence[Any]:
        if type(node) is not Port:
            self.steps += type(grad) is not dict and grad._spec.layout is not None
            work = partial(node.on_tensors, grad, edges)
            if node.saves_values and isinstance(node.saved, Stash):
                work = partial(node.saved.lend, node, work)
            with caused_by(_Step(self.steps, edges)):
                return observed(self.mode, "on_node", node, work)
        if node.producer not in self.pending:
            heappush(self.queue, (-node.producer.order, node.producer))
        grads = self.pending.setdefault(node.producer, {})
        grads[node.index] = grads[node.index] + grad if node.index in grads else grad
        return ()

    def send(self, node: Any, grad: Any, cause: str) -> None:
        spec, earlier = node.spec, self.pending.get(node)
        if type(grad) is _ndarray:
            if spec.layout is not None:  # a leaf that was sharded after the graph was recorded
                return self.send(node, wrap_array(grad), cause)
            if grad.dtype is not spec.dtype or grad.shape != spec.shape:
                grad = _conformed(grad, spec, cause)
            is_settled = True
        else:
            grad = _conformed(grad, spec, cause)
            if spec.layout is None:
                grad = self.unwrapped(grad)
            is_settled = type(grad) is _ndarray or grad._spec is spec.without_partial()
        if earlier is None:
            self.pending[node] = grad if is_settled else Sum(grad, cause)
            heappush(self.queue, (-(node.order if is_settled else self.turn(node, grad)), node))
        elif type(grad) is _ndarray and type(earlier) is _ndarray and not spec.is_half:
            self.pending[node] = _added(earlier, grad)
        else:
            if type(earlier) is not Sum:
                earlier = self.pending[node] = Sum(_as_tensor(earlier, node), cause)
            add = partial(earlier.add, _as_tensor(grad, node), cause)
            observed(self.mode, "on_accumulate", node, add)

    def turn(self, node: Node, grad: Tensor) -> Any:
        """Leaves are old, and so come last. One whose gradient is yet to be scattered or added
        comes right after its oldest user instead, or a rank would hold those of a whole model."""
        is_large = node.waits or grad._spec.local_bytes > node.spec.local_bytes
        if type(node) is not Leaf or not is_large:
            return node.order
        from fractions import Fraction  # few programs get here, and it is slow to import

        if self.first_uses is None:
            self.first_uses = _first_uses(self.roots)
        first = self.first_uses.get(node)  # None for a root
        return node.order if first is None else first - Fraction(1, node.order + 1)

    def unwrapped(self, grad: Any) -> Any:
        is_bare = self.uses_arrays and type(grad) is not _ndarray and type(grad._data) is _ndarray
        return grad._data if is_bare else grad

    def keep(self, node: Any, grad: Any) -> None:
        if self.targets is not None:
            self.results[node] = self.owned(_as_tensor(grad, node))
            return
        with accumulating:
            if (total := node.total) is None:
                node.grad = self.owned(_as_tensor(grad, node))
            elif type(grad) is _ndarray and type(total._data) is _ndarray:
                node.total = wrap(_added(total._data, grad), node.spec)
            elif node.waits:  # the two may be pending on other axes, and `+` would reduce them
                both = Sum(total, node.name)
                both.add(_as_tensor(grad, node), node.name)
                node.grad = both.settle(node, is_final=False)
            else:
                node.grad = total + _as_tensor(grad, node)

    def owned(self, grad: Tensor) -> Tensor:
        """`grad`, or a copy if the user holds its memory under another name."""
        data, storage = grad._data, _storage(grad)
        is_part = type(data) is _ndarray and not (
            data.flags.carray and getattr(storage, "size", -1) == data.size
        )
        if is_part or grad._alias is not None or id(storage) in self.given:
            return copy_of(grad)
        self.given[id(storage)] = storage
        return grad


def _added(total: Array, grad: Array) -> Any:
    if grad.size < LARGE:
        return np.asarray(quiet().run(np.add, total, grad))
    return quiet().run(blocks.apply, np.add, grad.shape, grad.dtype, total, grad)


def _storage(tensor: Tensor) -> object:
    data = tensor._data
    if type(data) is not _ndarray:
        return tensor._stamp
    return data if data.base is None else data.base


def _as_tensor(grad: Any, node: Node) -> Any:
    return wrap(grad, node.spec) if type(grad) is _ndarray else grad


def _conformed(grad: Any, spec: Spec, cause: str) -> Any:
    """A gradient with its input's dtype. A wrong shape is a mistake in the backward entry."""
    if not isinstance(grad, (Tensor, np.ndarray, np.generic)):
        raise RuntimeError(f"{cause} gave {show(grad)} as the gradient of an input {spec}")
    have = grad._spec if isinstance(grad, Tensor) else grad
    if have.shape != spec.shape and not (spec.layout and spec.layout.is_local):
        raise RuntimeError(
            f"{cause} gave a gradient of shape {list(have.shape)} for an input {spec}; "
            "reduce_as(gradient, input) undoes broadcasting"
        )
    if not isinstance(grad, Tensor):
        return quiet().run(np.asarray, grad, spec.dtype)
    if have.dtype == spec.dtype:
        return grad
    is_pending = grad._spec.layout and grad._spec.layout.partial_axes
    is_real = "c" not in (have.dtype.kind, spec.dtype.kind) and grad._spec.differentiable
    if not (is_pending and is_real):
        return grad.astype(spec.dtype)
    converted = retype(grad, spec.dtype)
    # A dry run counts no memory for widening, unless a copy tells it that the result is stored.
    return (
        retype(converted, spec.dtype) if grad._spec.is_half and current_state().dry else converted
    )


def _first_uses(roots: Iterable[Node]) -> dict[Node, int]:
    """For each node, the order of the oldest one that sends it a gradient."""
    stack, oldest = list(roots), dict[Node, int]()
    while stack:
        node = stack.pop()
        for edge in filter(None, node.edges):
            if edge not in oldest:
                stack.append(edge)
            oldest[edge] = min(oldest.get(edge, node.order), node.order)
    return oldest


def _routes(roots: Iterable[Node], targets: Collection[Node]) -> dict[Node, Edges]:
    """For each node that leads to a target, its edges that do."""
    oldest = min((node.order for node in targets), default=0)
    stack = list(roots)
    seen = set(stack)
    while stack:
        for edge in stack.pop().edges:
            if edge is not None and edge.order >= oldest and edge not in seen:
                seen.add(edge)
                stack.append(edge)
    routes: dict[Node, Edges] = {}
    for node in sorted(seen, key=lambda node: node.order):
        edges = [edge if edge in routes or edge in targets else None for edge in node.edges]
        if any(edges):
            routes[node] = edges
    return routes


def backward(
    self: Tensor,
    grad: Tensor | None = None,
    retain_graph: bool = False,
    *,
    grad_tensor: Tensor | None = None,
) -> None:
    """Add the gradient of this tensor to `.grad` of the leaves that it came from.

    `grad` is the gradient that arrives here, ones by default. Paddle calls it `grad_tensor`.
    """
    if self._node is None:
        raise RuntimeError(
            "backward() was called on a tensor without history; set stop_gradient=False on an "
            "input, and compute outside no_grad()"
        )
    state = current_state().without_grad
    token = set_state(state)  # a `with` block would cost as much as a small graph's nodes
    lenient = in_backward.set(True)
    try:
        walk = _Pass(state, retain_graph, None)
        walk.start(self, grad_tensor if grad is None else grad, "grad")
        walk.run()
    finally:
        in_backward.reset(lenient)
        reset_state(token)


def backward_all(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool = False,
) -> None:
    """`backward` from several tensors, in one pass."""
    outputs = _listed(tensors, "tensors")
    given = [None] * len(outputs) if grad_tensors is None else grad_tensors
    seeds = _listed(given, "grad_tensors", may_lack=True)
    if len(seeds) != len(outputs):
        raise ValueError(f"there are {len(outputs)} tensors but {len(seeds)} grad_tensors")
    if not any(output._node for output in outputs):
        raise RuntimeError("none of the tensors has a history; set stop_gradient=False on an input")
    with changed_state(records=False):
        walk = _Pass(current_state(), retain_graph, None)
        for index, (output, seed) in enumerate(zip(outputs, seeds, strict=True)):
            if output._node is not None:
                walk.start(output, seed, f"grad_tensors[{index}]")
        as_backward(walk.run)


def _listed(value: Any, what: str, may_lack: bool = False) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value]
    if not all(isinstance(item, Tensor) or (may_lack and item is None) for item in values):
        raise TypeError(f"{what} must be a Tensor or a list of Tensors, not {show(value)}")
    return values


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> list[Tensor | None]:
    """The gradient of the sum of `outputs` for each of `inputs`. No `.grad` changes.

    With `create_graph` the results can be differentiated again. An input that the outputs do not
    depend on is an error, or gives None with `allow_unused`.
    """
    results, sources = _listed(outputs, "outputs"), _listed(inputs, "inputs")
    seeds = [None] * len(results)
    if grad_outputs is not None:
        seeds = _listed(grad_outputs, "grad_outputs", may_lack=True)
    if len(seeds) != len(results):
        raise ValueError(f"there are {len(results)} outputs but {len(seeds)} grad_outputs")
    targets = {source._node for source in sources if source._node is not None}
    with changed_state(records=bool(create_graph)):
        retains = create_graph if retain_graph is None else retain_graph
        walk = _Pass(current_state(), retains, targets)
        for index, (result, seed) in enumerate(zip(results, seeds, strict=True)):
            if result._node is not None:
                walk.start(result, seed, f"grad_outputs[{index}]")
        as_backward(walk.run)
    for index, source in enumerate(sources):
        if source._node not in walk.results and not allow_unused:
            reason = "has stop_gradient set" if source._node is None else "does not reach them"
            raise RuntimeError(
                f"the outputs have no gradient for inputs[{index}], which {reason}; "
                "pass allow_unused=True to get None"
            )
    return [walk.results.get(source._node) for source in sources]
