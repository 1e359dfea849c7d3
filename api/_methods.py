"""The Tensor methods that are neither ops nor top-level functions."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.runtime import Tensor
from gradsmith.runtime.autograd.given import fitted
from gradsmith.runtime.base import buffers
from gradsmith.runtime.base.dtypes import as_dtype
from gradsmith.runtime.core.access import alias_of, data_of, leaf_of, node_of, type_of
from gradsmith.runtime.core.links import marks_of
from gradsmith.runtime.core.modes import about_to_change
from gradsmith.runtime.core.node import accumulating
from gradsmith.runtime.core.state import current_state, no_grad
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import checked_layout
from gradsmith.runtime.layout.spec import Spec
from gradsmith.runtime.primitives.identity import become
from gradsmith.runtime.primitives.reshard import constant, in_layout, reshard
from gradsmith.runtime.primitives.writes import write

_PICKLE_FORMAT = 1


def iterate(x: Tensor) -> Iterator[Tensor]:
    return (x[index] for index in range(len(x)))


def contains(x: Tensor, value: Any) -> bool:
    return bool(ops.any(ops.equal(x, value)))


def itself(x: Tensor) -> Tensor:
    return x


def reverse_dims(x: Tensor) -> Tensor:
    """A view with the dims in reverse order."""
    return ops.transpose(x, range(x.ndim)[::-1])


def swap_last_dims(x: Tensor) -> Tensor:
    """A view with each matrix transposed."""
    return x.swapaxes(-1, -2)


def dim(x: Tensor) -> int:
    return x.ndim


def element_size(x: Tensor) -> int:
    return x.dtype.itemsize


def place(x: Tensor) -> str:
    return "cpu"


def contiguous(x: Tensor) -> Tensor:
    """x, or a copy if it is a view whose elements are not side by side."""
    array = data_of(x)
    return ops.assign(x) if type(array) is np.ndarray and not array.flags.c_contiguous else x


def to(x: Tensor, device: Any = None, dtype: Any = None, blocking: bool | None = None) -> Tensor:
    """x on "cpu", in a dtype. The first argument may be that dtype, or a tensor that has it."""
    if dtype is None and not (isinstance(device, str) and device == "cpu"):
        device, dtype = None, device.dtype if isinstance(device, Tensor) else device
    if device is not None and device != "cpu":
        raise ValueError(f"gradsmith runs on 'cpu' only, not on {device!r}")
    return x if dtype is None or as_dtype(dtype) == x.dtype else ops.cast(x, dtype)


def gradient(x: Tensor) -> Any:
    """`.grad` as an array, or None."""
    return None if x.grad is None else x.grad.numpy()


def reshape(x: Tensor, shape: Any, *more: int, name: str | None = None) -> Tensor:
    """A view in another shape, given as a list or as several sizes."""
    return ops.reshape(x, (shape, *more) if more else shape)


def _zeros(spec: Spec) -> Tensor:
    return wrap(buffers.zeros(spec.shape, spec.dtype), spec)


def clear_grad(x: Tensor, set_to_zero: bool = True) -> None:
    """Replace the gradient, if there is one, with zeros or with None."""
    leaf, state = leaf_of(x), current_state()
    if leaf is None or (leaf.total is None and leaf.make_grad is None):
        return
    is_dense = leaf.total is None or type(data_of(leaf.total)) is np.ndarray
    if set_to_zero and is_dense and state.mode is None and not state.dry:
        leaf.total, leaf.make_grad = None, partial(_zeros, leaf.spec)
    elif set_to_zero and leaf.waits:
        about_to_change(leaf)
        leaf.grad = None  # so that the old one is freed first
        leaf.grad = constant(leaf.spec.without_partial(), 0)
    else:
        zeros = ops.zeros_like(x.grad) if set_to_zero and x.grad is not None else None
        about_to_change(leaf)
        leaf.grad = None if zeros is None else fitted(zeros, leaf.spec, "grad")


def retain_grads(x: Tensor) -> None:
    """Make backward fill `.grad` of this tensor, although it is no leaf."""
    if x.is_leaf or vars(x).get("_retained") is node_of(x):
        return
    holder = x._as_leaf()

    def keep(grad: Tensor) -> None:
        about_to_change(holder)
        with accumulating:
            total = ops.assign(grad) if holder.grad is None else holder.grad + grad
            holder.grad = fitted(total, holder.spec, "grad")

    x.register_hook(keep)
    vars(x)["_retained"] = node_of(x)


def uniform_(
    x: Tensor, min: float = -1.0, max: float = 1.0, seed: int = 0, *, name: str | None = None
) -> Tensor:
    """Overwrite the values with uniform random numbers, unseen by autograd."""
    set_value(x, ops.uniform(x.shape, x.dtype, min, max, seed))
    return x


def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, *, name: str | None = None) -> Tensor:
    """Overwrite the values with normal random numbers, unseen by autograd."""
    set_value(x, ops.gaussian(x.shape, mean, std, 0, x.dtype))
    return x


def set_value(x: Tensor, value: Any) -> None:
    """Overwrite the values with those of a tensor or array of the same shape, unseen by autograd.

    The dtype and the layout stay.
    """
    source = value if isinstance(value, Tensor) else Tensor(value, x.dtype)
    if type_of(source).shape != type_of(x).shape:
        raise ValueError(
            f"set_value: the value {type_of(source)} has not the shape of {type_of(x)}"
        )
    with no_grad():
        source = source if source.dtype == x.dtype else ops.cast(source, x.dtype)
        source = in_layout(source, type_of(x).layout, "set_value")
        if (alias := alias_of(x)) is not None and alias.is_snapshot:
            x[...] = source  # refuses, and names the way out
        write(x, source)


def assign_data(x: Tensor, value: Any) -> None:
    """Take the values and the dtype of `value`, and its layout if it has one.

    The storage is new, so what `x.data` gave before keeps its values, and can be assigned back.
    """
    source = value if isinstance(value, Tensor) else Tensor(value, x.dtype)
    have, given = type_of(x), type_of(source)
    layout = given.without_partial().layout or have.layout
    if given.shape != have.shape:
        raise ValueError(f"data: {given} has not the shape of {have}; make a new tensor instead")
    if not x.is_leaf and given.placed(layout) is not have:
        raise ValueError(f"data: an op made {have}, so it cannot become {given}; detach() it first")
    with no_grad():
        become(x, reshard(source, layout, "set_value"), "data")


def copy_(x: Tensor, other: Any, blocking: bool = True) -> Tensor:
    """`x[...] = other`."""
    x[...] = other
    return x


def zero_(x: Tensor, *, name: str | None = None) -> Tensor:
    return ops.fill_(x, 0)


def _dressed(x: Tensor, kind: type[Tensor], stop_gradient: bool, marks: dict[str, Any]) -> Tensor:
    x.__class__, x.stop_gradient = kind, stop_gradient
    vars(x).update(marks)
    return x


def shallow_copy(x: Tensor) -> Tensor:
    return _dressed(Tensor(x), x.__class__, x.stop_gradient, marks_of(x))


def deep_copy(x: Tensor, memo: dict[int, Any]) -> Tensor:
    """A leaf with the same values, layout, attributes and gradient."""
    made = memo[id(x)] = Tensor(x)
    _dressed(made, x.__class__, x.stop_gradient, copy.deepcopy(marks_of(x), memo))
    made.grad = None if x.grad is None else x.grad.detach()
    return made


def reduce(x: Tensor) -> tuple[Any, ...]:
    """A pickle holds the global value, so every rank must pickle a DistTensor."""
    mesh = x.process_mesh
    where = None if mesh is None else (mesh.mesh.tolist(), mesh.dim_names, x.placements)
    return restore, (_PICKLE_FORMAT, x.__class__, x.numpy(), where, x.stop_gradient, marks_of(x))


def restore(version: int, *fields: Any) -> Tensor:
    if version != _PICKLE_FORMAT:
        raise ValueError(f"this tensor was pickled in format {version}; upgrade gradsmith")
    kind, array, where, stop_gradient, marks = fields
    x = Tensor(array)
    if where is not None:
        ranks, names, placements = where
        x = in_layout(x, checked_layout(ProcessMesh(ranks, names), placements, x.ndim), "pickle")
    return _dressed(x, kind, stop_gradient, marks)
