"""Look at a tensor from Python: its global value, its shards, its printed form."""

from __future__ import annotations

from itertools import islice

import numpy as np

from ..base.meta import Array
from ..comm.backend import communicator
from ..core.modes import active_modes
from ..core.state import current_state
from ..core.tensor import Tensor
from ..layout.spec import NoData
from .aliasing import check_readable
from .reshard import moved

_SHAPES_SHOWN = 8


def global_value(tensor: Tensor) -> Array:
    """A copy of the whole, global value. On a DistTensor, every rank must call it."""
    if type(tensor._data) is np.ndarray and not current_state().dry:
        return tensor._data.copy()
    check_readable(tensor)
    if type(tensor._data) is np.ndarray and tensor._node is None:
        # In a trace or a dry run, a constant may be read unless a mode knows that it is none.
        for mode in active_modes():
            mode.on_read(tensor)
        return tensor._data.copy()
    layout = tensor._spec.layout
    is_elsewhere = layout is not None and not layout.mesh._hosted
    if current_state().dry or (type(tensor._data) is NoData and not is_elsewhere):
        raise RuntimeError(
            f"cannot read the values of {tensor._spec}: tensors of a dry run or a trace have no "
            "data; compute with ops instead, or read it outside"
        )
    return moved(tensor._data, tensor._spec, None, "numpy", copy=True)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def local_shards(tensor: Tensor) -> dict[int, Array]:
    """Read-only arrays for the ranks that this process holds. A dense tensor has one."""
    check_readable(tensor)
    data, layout = tensor._data, tensor._spec.layout
    if type(data) is NoData:
        return {}
    if layout is None:
        return {communicator().rank: _read_only(data)}
    cells = {rank: layout.cell_at(layout.mesh._coordinates[rank]) for rank in layout.mesh._hosted}
    return {rank: _read_only(data[layout.cells[cell]]) for rank, cell in cells.items()}


def formatted(tensor: Tensor, form: str) -> str:
    """Without a `form`, a 0-D tensor shows its number only where that needs no other process."""
    if form:
        return format(tensor.item(), form)
    layout = tensor._spec.layout
    if tensor._spec.shape or type(tensor._data) is NoData or current_state().dry:
        return repr(tensor)
    if layout is None or all(placement.is_replicated() for placement in layout.placements):
        return format(next(iter(local_shards(tensor).values())).item())
    is_at_hand = not layout.is_local and communicator().world_size == 1
    return format(tensor.item()) if is_at_hand else repr(tensor)


def describe(tensor: Tensor) -> str:
    """Printing never communicates, so a DistTensor shows its layout and not its values."""
    spec, data, layout = tensor._spec, tensor._data, tensor._spec.layout
    fields = [] if spec.ragged else [f"shape={list(spec.shape)}"]
    fields += [f"dtype={spec.dtype.name}", f"stop_gradient={tensor.stop_gradient}"]
    if layout is None:
        indent = " " * len("Tensor(")
        values = "no data" if type(data) is NoData else np.array2string(data, separator=", ")
        return f"Tensor({', '.join(fields)},\n{indent}{values.replace(chr(10), chr(10) + indent)})"
    coordinates = layout.mesh._coordinates
    if layout.is_local:
        hosted = () if type(data) is NoData else layout.mesh._hosted
        shapes = ((r, data[layout.cells[layout.cell_at(coordinates[r])]].shape) for r in hosted)
    else:
        shapes = ((r, layout.block(spec.shape, at).shape) for r, at in coordinates.items())
    shown = [f"{rank}: {list(shape)}" for rank, shape in islice(shapes, _SHAPES_SHOWN + 1)]
    shown[_SHAPES_SHOWN:] = ["..."] * (len(shown) > _SHAPES_SHOWN)
    lines = [
        ", ".join(fields),
        f"mesh={layout.mesh}, placements={layout}",
        f"local_shapes={{{', '.join(shown)}}}",
    ]
    return "DistTensor(" + ",\n           ".join(lines) + ")"
