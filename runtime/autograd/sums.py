"""The gradients that have reached a node: like layouts are added, and sums reduced once."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import reduce

from ..core.node import Node
from ..core.tensor import Tensor
from ..layout.mesh import ProcessMesh
from ..layout.placements import PARTIAL, Layout, replicated
from ..primitives.reshard import in_layout


def _total(parts: Iterable[Tensor]) -> Tensor:
    return reduce(operator.add, parts)


class Sum:
    """`cause` names the node that sent the latest part, for the log of collectives."""

    __slots__ = ("parts", "cause")

    def __init__(self, first: Tensor, cause: str) -> None:
        self.parts: dict[Layout | None, Tensor] = {first._spec.layout: first}
        self.cause = cause

    def add(self, part: Tensor, cause: str) -> None:
        layout = part._spec.layout
        like = self.parts.get(layout)
        self.parts[layout] = part if like is None else like + part
        self.cause = cause

    def settle(self, node: Node, is_final: bool) -> Tensor:
        """One gradient in the layout of the node's output.

        Unless it `is_final`, that is, about to be seen by the user, a dense node gets it as a
        replicated DistTensor, and the sums that the node takes pending stay so.
        """
        target = node.spec.without_partial().layout
        if len(self.parts) == 1 and target in self.parts:
            return self.parts[target]
        groups: dict[ProcessMesh, list[Tensor]] = {}
        for layout, part in self.parts.items():
            if layout is not None:
                groups.setdefault(layout.mesh, []).append(part)
        dense = [self.parts[None]] if None in self.parts else []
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
