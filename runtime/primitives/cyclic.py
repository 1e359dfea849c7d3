"""Cyclic moves: of blocks round a mesh axis, and of elements round a tensor's dims."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..base.meta import Array, Dims
from ..comm.backend import communicator
from ..core.node import Node
from ..core.op import primitive
from ..core.state import current_state
from ..core.tensor import Tensor, wrap
from ..layout.spec import NoData, spec_of
from ..layout.transfer import ring, rotated_boxes, rotation
from .aliasing import check_readable


class _Undo(Node):
    """The gradient of a permutation is its inverse."""

    __slots__ = ("undo",)
    undo: Callable[[Tensor], Tensor]

    def on_tensors(self, grad: Tensor, wanted: object) -> tuple[Tensor]:
        return (self.undo(grad),)


class ShiftGrad(_Undo):
    __slots__ = ()
    name = "shift_grad"


class RotateGrad(_Undo):
    __slots__ = ()
    name = "rotate_grad"


@primitive(x="tensor", axis="int", by="int")
def shift(x: Tensor, axis: int, by: int) -> Tensor:
    """Each rank gets the block of the rank `by` before it on a mesh axis."""
    check_readable(x)
    spec, state = x._spec, current_state()
    layout = spec.layout
    if layout is None or not layout.is_local or not 0 <= axis < layout.mesh.ndim:
        raise ValueError(f"shift: {spec} is no local tensor with a mesh axis {axis}")
    delivery = ring(spec, axis, by, _shapes_held(x) if spec.ragged and not state.dry else ())
    shape = delivery.shapes[next(iter(layout.cells), layout.origin)]
    data = delivery(x._data, "shift", state.dry)
    out = wrap(data, spec_of(shape, spec.dtype, layout, spec.ragged))
    if x._node is not None and state.records:
        ShiftGrad().attach(out, (x._node,)).undo = lambda grad: shift(grad, axis, -by)
    return out


def _shapes_held(x: Tensor) -> tuple[tuple[Dims, Dims], ...]:
    assert x._spec.layout is not None
    held = () if type(x._data) is NoData else zip(x._spec.layout.cells, x._data, strict=True)
    told = communicator().gather_objects([(cell, shard.shape) for cell, shard in held])
    return tuple(pair for pairs in told for pair in pairs)


@primitive(x="tensor", shifts="ints")
def rotate(x: Tensor, shifts: Dims) -> Tensor:
    """A copy of `x` in its layout, shifted cyclically along each dim, or by one shift as if flat.

    Only the elements that change ranks are sent.
    """
    check_readable(x)
    spec, data, state = x._spec, x._data, current_state()
    if len(shifts) not in (min(len(spec.shape), 1), len(spec.shape)):
        raise ValueError(f"rotate: {spec} takes one shift or one for each dim, not {list(shifts)}")
    if spec.layout is not None and not spec.layout.is_local:
        data = rotation(spec, shifts)(data, "rotate", state.dry)
    elif state.dry or type(data) is NoData:
        data = NoData()
    else:
        data = [rotated(a, shifts) for a in data] if type(data) is list else rotated(data, shifts)
    out = wrap(data, spec)
    if x._node is not None and state.records:
        back = tuple(-step for step in shifts)
        RotateGrad().attach(out, (x._node,)).undo = lambda grad: rotate(grad, back)
    return out


def rotated(array: Array, shifts: Dims) -> Array:
    out = np.empty(array.shape, array.dtype)
    for old, new in rotated_boxes(array.shape, shifts):
        out[new.slices] = array[old.slices]
    return out
