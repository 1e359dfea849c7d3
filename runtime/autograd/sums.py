"""The gradients that have reached a node: like layouts are added, and sums reduced once."""

from __future__ import annotations

from collections.abc import Iterable

from ..base import dtypes
from ..core.node import Node
from ..core.tensor import Tensor
from ..layout.mesh import ProcessMesh
from ..layout.placements import PARTIAL, Layout, replicated
from ..primitives.precision import retype
from ..primitives.reshard import in_layout


class Total:
    """A running sum of like tensors. One of half precision is kept in float32, and rounded once."""

    __slots__ = ("_sum", "_second", "_dtype")

    def __init__(self, first: Tensor) -> None:
        self._sum, self._dtype = first, first._spec.dtype
        self._second: Tensor | None = None  # it waits, because a sum of two needs no conversion

    def add(self, part: Tensor) -> None:
        if not part._spec.is_half:
            self._sum = self._sum + part
        elif not self._sum._spec.is_half:
            self._add_widened(part)
        elif self._second is None:
            self._second = part
        else:
            self._sum = retype(self._sum, dtypes.float32)
            self._add_widened(self._second)
            self._second = None
            self._add_widened(part)

    def _add_widened(self, part: Tensor) -> None:
        # The addition would convert it too, but only after reducing a pending sum.
        is_pending = part._spec.layout and part._spec.layout.partial_axes
        self._sum = self._sum + (retype(part, dtypes.float32) if is_pending else part)

    def result(self) -> Tensor:
        if self._second is not None:
            self._sum, self._second = self._sum + self._second, None
        elif self._sum._spec.dtype != self._dtype:
            self._sum = retype(self._sum, self._dtype)
        return self._sum


def _total(parts: Iterable[Tensor]) -> Tensor:
    rest = iter(parts)
    total = Total(next(rest))
    for part in rest:
        total.add(part)
    return total.result()


class Sum:
    """`cause` names the node that sent the latest part, for the log of collectives."""

    __slots__ = ("parts", "cause")

    def __init__(self, first: Tensor, cause: str) -> None:
        self.parts: dict[Layout | None, Total] = {first._spec.layout: Total(first)}
        self.cause = cause

    def add(self, part: Tensor, cause: str) -> None:
        layout = part._spec.layout
        if layout in self.parts:
            self.parts[layout].add(part)
        else:
            self.parts[layout] = Total(part)
        self.cause = cause

    def settle(self, node: Node, is_final: bool) -> Tensor:
        """One gradient in the layout of the node's output.

        Unless it `is_final`, that is, about to be seen by the user, a dense node gets it as a
        replicated DistTensor, and the sums that the node takes pending stay so.
        """
        target = node.spec.without_partial().layout
        if len(self.parts) == 1 and target in self.parts:
            return self.parts[target].result()
        groups: dict[ProcessMesh, list[Tensor]] = {}
        for layout, part in self.parts.items():
            if layout is not None:
                groups.setdefault(layout.mesh, []).append(part.result())
        dense = [self.parts[None].result()] if None in self.parts else []
        if not is_final and len(groups) == 1:
            ((mesh, parts),) = groups.items()
            if target is None or target.mesh == mesh:
                return self._on_mesh(parts + dense, target or replicated(mesh), node)
        totals = [
            self._on_mesh(parts, target if target and target.mesh == mesh else replicated(mesh))
            for mesh, parts in groups.items()
        ]
        return _total(in_layout(total, target, self.cause) for total in totals + dense)

    def _on_mesh(self, parts: list[Tensor], goal: Layout, taker: Node | None = None) -> Tensor:
        layouts = (part._spec.layout for part in parts)
        pending = {axis for layout in layouts if layout for axis in layout.partial_axes}
        total = parts[0]
        if len(parts) > 1:
            # Making a part Partial needs no communication, and lets one reduction serve all.
            common = goal.replace(dict.fromkeys(pending, PARTIAL))
            total = _total(in_layout(part, common, self.cause) for part in parts)
        kept = (axis for axis in pending if taker and taker.takes_pending(axis))
        return in_layout(total, goal.replace(dict.fromkeys(kept, PARTIAL)), self.cause)
