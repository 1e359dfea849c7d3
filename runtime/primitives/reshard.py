"""Give a tensor another layout, on its own mesh or another, or make it dense."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..comm.backend import communicator
from ..core.node import Node
from ..core.op import primitive
from ..core.state import current_state
from ..core.tensor import Tensor, stand_in, wrap
from ..layout.moves import route
from ..layout.overflow import in_backward
from ..layout.placements import PARTIAL, REPLICATE, Layout, Shared, replicated
from ..layout.spec import NoData, Spec
from ..layout.transfer import transfer
from .aliasing import check_readable


def moved(data: Any, spec: Spec, goal: Layout | None, cause: str, copy: bool = False) -> Any:
    """`data` in the layout `goal`. Unless `copy` is set, the two may share memory."""
    dry = current_state().dry
    if dry and type(data) is not NoData:
        data = NoData()
    layout = spec.layout
    if layout is None:
        if goal is None:
            return _copied(data) if copy else data
        is_held = type(data) is not NoData and goal.mesh._hosted
        data, spec = [data] if is_held else NoData(data), spec.placed(replicated(goal.mesh))
    elif layout.is_local and (goal is None or goal.without_partial != layout.without_partial):
        raise RuntimeError(
            f"this local tensor {layout} has another value on each rank, so it cannot be read or "
            "resharded as one; use dtensor_from_local, or look at local_shards()"
        )
    elif goal is None:
        data = moved(data, spec, replicated(layout.mesh), cause, copy)
        if dry or (type(data) is NoData and layout.mesh._hosted):
            return data
        array = None if type(data) is NoData else data[0]
        return communicator().broadcast(layout.mesh, array, spec.shape, spec.dtype)
    elif goal.mesh != layout.mesh:
        summed, arrival = spec.without_partial(), goal.without_partial
        data = transfer(summed, arrival)(moved(data, spec, summed.layout, cause), cause, dry)
        spec, copy = spec.placed(arrival), False
    for move in route(spec, goal).moves:
        data = move(data, cause)
        copy = copy and move.only_slices
    return _copied(data) if copy else data


def _copied(data: Any) -> Any:
    if type(data) is list:
        return [shard.copy() for shard in data]
    return NoData() if type(data) is NoData else data.copy()


@primitive(x="tensor", layout="layout", cause="str")
def reshard(x: Tensor, layout: Layout | None, cause: str) -> Tensor:
    """A copy of `x` in `layout`, or a dense one. Its collectives are logged under `cause`."""
    check_readable(x)
    out = wrap(moved(x._data, x._spec, layout, cause, copy=True), x._spec.placed(layout))
    if x._node is not None and current_state().records:
        ReshardGrad().attach(out, (x._node,)).source = x._spec.without_partial()
    return out


def copy_of(x: Tensor) -> Tensor:
    return reshard(x, x._spec.layout, "reshard")


def in_layout(x: Tensor, layout: Layout | None, cause: str) -> Tensor:
    """`x` itself if it has that layout already."""
    return x if x._spec.layout == layout else reshard(x, layout, cause)


class ReshardGrad(Node):
    """Takes pending sums as they are and moves them straight to the input's layout."""

    __slots__ = ("source",)
    name = "reshard_grad"
    source: Spec

    def takes_pending(self, axis: int) -> bool:
        return True

    def on_tensors(self, grad: Tensor, wanted: object) -> tuple[Tensor]:
        vars(self).pop("_reduced", None)
        have, goal = grad._spec.layout, self.source.layout
        if have is not None:
            goal = goal or replicated(have.mesh)
            if goal.mesh == have.mesh:
                # A sum that ends up replicated can wait for the input's other gradients.
                waiting = (axis for axis in have.partial_axes if goal.placements[axis] == REPLICATE)
                goal = goal.replace(dict.fromkeys(waiting, PARTIAL))
        return (in_layout(grad, goal, "reshard"),)


@primitive(spec="spec", value="scalar")
def constant(spec: Spec, value: float) -> Tensor:
    """A tensor that is `value` everywhere. `spec` has no Partial axis and is not ragged."""
    layout = spec.layout
    if current_state().dry or (layout is not None and not layout.mesh._hosted):
        return wrap(NoData(), spec)
    if layout is None:
        return wrap(np.full(spec.shape, value, spec.dtype), spec)
    shapes = (layout.block(spec.shape, cell).shape for cell in layout.cells)
    return wrap([np.full(shape, value, spec.dtype) for shape in shapes], spec)


def resharded(tensor: Tensor, spec: Spec, cause: str) -> Tensor:
    """For the length of one op: nothing is recorded, and no mode sees it."""
    check_readable(tensor)
    return stand_in(tensor, moved(tensor._data, tensor._spec, spec.layout, cause), spec)


def resharded_once(tensor: Tensor, spec: Spec, cause: str) -> Tensor:
    """As `resharded`, but a pending sum or a Shared tensor keeps the result for the next op."""
    is_borrowed_data = current_state().dry and type(tensor._data) is not NoData
    if not is_remembered(tensor._spec, spec) or is_borrowed_data:
        return resharded(tensor, spec, cause)
    # Each grad node restores a tensor of its own, and all of them lead to the one node.
    holder: Any = (
        tensor._node if in_backward.get() and type(tensor._node) is ReshardGrad else tensor
    )
    data, written, earlier = getattr(holder, "_reduced", (None, 0, tensor))
    is_current = data is tensor._data and written == tensor._stamp[0]
    source = earlier if is_current and is_nearer(earlier._spec, tensor._spec, spec) else tensor
    result = resharded(source, spec, cause)._data
    holder._reduced = tensor._data, tensor._stamp[0], wrap(result, spec)
    return stand_in(tensor, result, spec)


def is_remembered(source: Spec, goal: Spec) -> bool:
    before, after = source.layout, goal.layout
    if before is None or after is None or before.mesh != after.mesh:
        return False
    pairs = zip(before.placements, after.placements, strict=True)
    return any(old != new and (old == PARTIAL or type(old) is Shared) for old, new in pairs)


def is_nearer(first: Spec, second: Spec, goal: Spec) -> bool:
    return route(first, goal.layout).cost < route(second, goal.layout).cost
