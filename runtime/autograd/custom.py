"""The node of a function whose gradient the user writes in Python."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from ..core.arguments import show
from ..core.modes import active_modes
from ..core.node import Edges, Node
from ..core.state import changed_state
from ..core.tensor import Tensor
from ..layout.placements import PARTIAL, REPLICATE, VARYING
from ..layout.spec import Spec
from ..primitives.aliasing import detach, mark_view, prepare_view
from ..primitives.local import relabel, vary
from ..primitives.reshard import constant, copy_of
from .grad_node import kept_by, restored

Backward = Callable[[list[Tensor], list[Any]], Sequence[Any]]


class CustomGrad(Node):
    """`function(saved, grads)` gives a gradient or None for each input."""

    def __init__(self, name: str, function: Backward, inputs: Sequence[Tensor]) -> None:
        """Make it before the forward runs, which may write the inputs."""
        self.name, self._function, self.fills_zeros = name, function, True
        self.edges = [tensor._node for tensor in inputs]
        self._specs = [tensor._spec for tensor in inputs]
        self._written = [tensor._stamp[0] for tensor in inputs]

    def record(
        self,
        inputs: Sequence[Tensor],
        results: Sequence[Tensor],
        saved: Sequence[Tensor],
        cut: Collection[int],
    ) -> list[Tensor]:
        """The outputs. They are new objects, as a result may have a history or a holder already.

        `cut` has the ids of the results that pass no gradient back.
        """
        pairs = zip(inputs, self._written, strict=True)
        written = {id(tensor) for tensor, at in pairs if tensor._stamp[0] != at}
        taken = {id(tensor) for tensor in inputs}
        outputs = []
        for result in results:
            if id(result) in written and result._node is not None and result.is_leaf:
                raise RuntimeError(
                    f"{self.name}: forward wrote in place to a leaf {result._spec} that wants a "
                    "gradient; write to a clone()"
                )
            outputs.append(out := detach(result))
            if (id(result) in taken or result._node is not None) and id(result) not in written:
                mark_view(out, prepare_view(result))
            taken.add(id(result))
        self.attach_all(outputs, self.edges)
        origins: dict[int, Any] = {}
        for index, (result, out) in enumerate(zip(results, outputs, strict=True)):
            if id(result) in cut:
                out._node = None
            elif id(result) in written or not any(result is tensor for tensor in inputs):
                origins[id(result)] = index if out._node else None
            if id(result) in written:
                result._node = out._node
        self.saved = tuple(
            (detach(t)._data, t._spec, t._stamp, origins.get(id(t), t._node)) for t in saved
        )
        self.saves_values = bool(saved)
        self._parameters = {i: t for i, t in enumerate(saved) if t._node and t.is_leaf}
        for mode in active_modes():
            mode.on_record(self, [out for out in outputs if out._node is not None])
        return outputs

    def on_tensors(self, grads: dict[int, Tensor], wanted: Edges) -> Sequence[Any]:
        saved = [restored(item, self) for item in kept_by(self)]
        for index, parameter in self._parameters.items():  # with its name, `.grad` and marks
            if parameter._data is saved[index]._data:
                saved[index] = parameter
        # Copies both ways, as the user's code may keep or change what it gets and gives.
        given = [
            copy_of(grads[index]) if index in grads else self._absent(spec)
            for index, spec in enumerate(self.outputs)
        ]
        results = zip(self._function(saved, given), self._specs, wanted, strict=True)
        return [
            None if grad is None or edge is None else self._delivered(index, grad, spec)
            for index, (grad, spec, edge) in enumerate(results)
        ]

    def _absent(self, spec: Spec) -> Tensor | None:
        if not self.fills_zeros or spec.ragged:
            return None
        with changed_state(records=False):
            return constant(spec.without_partial(), 0)

    def _delivered(self, index: int, grad: Any, spec: Spec) -> Tensor:
        what = f"{self.name}: the gradient of input {index}, {spec},"
        if not isinstance(grad, Tensor):
            raise TypeError(f"{what} must be a Tensor or None, not {show(grad)}")
        if grad._spec.shape != spec.shape and not (spec.ragged or grad._spec.ragged):
            raise ValueError(f"{what} has shape {list(grad._spec.shape)}")
        have, goal = grad._spec.layout, spec.without_partial().layout
        if goal is not None and goal.is_local:
            have = (grad := vary(grad, goal, self.name))._spec.layout
        if have is not None and have.is_local:
            # What the ranks computed apart for a replicated input are the terms of its gradient.
            wanted = [REPLICATE] * len(have.placements) if goal is None else goal.placements
            pairs = enumerate(zip(have.placements, wanted, strict=True))
            apart = [axis for axis, (now, want) in pairs if now == VARYING and want != VARYING]
            if any(wanted[axis] != REPLICATE for axis in apart):
                raise ValueError(f"{what} is a local tensor; pass it through dtensor_from_local")
            if apart:
                grad = relabel(grad, spec.placed(have.replace(dict.fromkeys(apart, PARTIAL))))
        return copy_of(grad)
