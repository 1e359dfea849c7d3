"""Gradients that the user gives: seeds, what hooks return, and what is assigned to `.grad`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.arguments import show
from ..core.modes import about_to_change
from ..core.node import Node
from ..core.tensor import Tensor, wrap
from ..layout.spec import Spec
from ..primitives.local import check_shard_shapes, vary
from ..primitives.reshard import constant, copy_of, in_layout


def fitted(value: Any, spec: Spec, what: str) -> Tensor:
    """A user's tensor as the gradient of a tensor with that spec."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{what} must be a Tensor, not {show(value)}")
    if value._spec is spec.without_partial():
        return value
    if value._spec.shape != spec.shape and not spec.ragged:
        raise ValueError(f"{what} has shape {list(value._spec.shape)}, but the tensor is {spec}")
    grad = value if value.dtype == spec.dtype else value.astype(spec.dtype)
    layout = spec.without_partial().layout
    if layout is not None and layout.is_local:
        return copy_of(vary(grad, layout, "backward"))
    return in_layout(grad, layout, "backward")


def hooked(node: Node, grad: Tensor) -> Tensor:
    grad = copy_of(grad)  # a hook may keep or change what it gets
    for hook in list((node.hooks or {}).values()):
        if (result := hook(grad)) is not None:
            grad = fitted(result, node.spec, "what a hook returns")
    return copy_of(grad)


def seed_of(output: Tensor, grad: Tensor | None, what: str) -> Tensor:
    spec = output._spec
    if grad is not None:
        seed = fitted(grad, spec, what)
        if spec.ragged:
            check_shard_shapes(seed, output, what)
        return seed
    if spec.ragged and type(output._data) is list:
        return wrap([np.ones_like(shard) for shard in output._data], spec)
    return constant(spec.without_partial(), 1)


def assign_grad(tensor: Tensor, grad: Tensor | None) -> None:
    if isinstance(grad, Tensor) and tensor._spec.ragged:
        check_shard_shapes(grad, tensor, "grad")
    leaf = tensor._as_leaf()
    about_to_change(leaf)
    fit = None if grad is None else fitted(grad, leaf.spec, "grad")
    # One in another layout cannot share memory with what was given, so none does.
    leaf.grad = copy_of(fit) if fit is grad and fit is not None and fit is not leaf.total else fit
