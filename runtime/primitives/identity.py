"""A tensor takes another layout or dtype in place, so whatever holds it goes on seeing it."""

from __future__ import annotations

import warnings
from functools import partial

from ..base.meta import DType
from ..core.links import links_of, make_second_name, marks_of, original_of
from ..core.modes import about_to_change
from ..core.node import Hook, Leaf
from ..core.state import changed_state
from ..core.tensor import Tensor
from ..layout.placements import Layout
from .reshard import in_layout
from .writes import rebind


def convert(tensor: Tensor, dtype: DType, layout: Layout | None, cause: str) -> None:
    """Change a tensor in place. It keeps its identity, hooks, gradient, marks and history."""
    with changed_state(records=not tensor.is_leaf):
        value = _converted(tensor, dtype, layout, cause)
    if value is not tensor:
        become(tensor, value, cause)
        if not tensor.is_leaf:
            tensor._node = value._node


def become(tensor: Tensor, value: Tensor, cause: str) -> None:
    """`convert`, to the storage of `value`, which has the tensor's shape."""
    tensor, spec = original_of(tensor), value._spec
    if tensor._node is not None and not spec.differentiable:
        raise TypeError(f"{cause}: a tensor that wants a gradient cannot become {spec.dtype}")
    _warn_if_shared(tensor, cause)
    leaf = tensor._leaf if spec.differentiable else None
    if leaf is not None:
        about_to_change(leaf)
    rebind(tensor, value)
    if leaf is None:
        tensor._leaf = None
    elif leaf.of is not spec:
        # The node stays the same too, so graphs that were recorded earlier still reach it.
        grad = leaf.grad
        leaf.take(spec)
        _refit(leaf, grad, cause)
    if "_links" in vars(tensor):
        for follower in list(links_of(tensor).followers.values()):
            follower._follow(tensor)


def _refit(leaf: Leaf, grad: Tensor | None, cause: str) -> None:
    if grad is not None:
        with changed_state(records=False):
            spec = leaf.spec.without_partial()
            leaf.grad = _converted(grad, spec.dtype, spec.layout, cause)


def keep_gradient(
    tensor: Tensor, dtype: DType | None = None, layout: Layout | None = None, waits: bool = False
) -> None:
    """Change how a leaf's `.grad` is summed: in a wider `dtype` while the tensor is of half
    precision, in another `layout` until the tensor's own changes, or without reducing it."""
    leaf = tensor._as_leaf()
    about_to_change(leaf)
    grad, before = leaf.grad, leaf.spec
    leaf.wider, leaf.waits = dtype or leaf.wider, waits or leaf.waits
    leaf.take(leaf.of)
    leaf.spec = leaf.spec.placed(layout or before.layout)
    if leaf.spec is not before:
        _refit(leaf, grad, "reshard")


def absorb(tensor: Tensor, copy: Tensor) -> None:
    """`become` a sharded copy of the tensor, which is only a second name for it afterwards."""
    other, followers = copy._leaf, links_of(copy).followers
    become(tensor, copy, "shard_tensor")
    tensor.stop_gradient = copy.stop_gradient
    vars(tensor).update(marks_of(copy))
    links_of(tensor).followers.update(followers)
    if other is not None:
        _hand_over(other, tensor)
    make_second_name(copy, tensor)


def _hand_over(other: Leaf, tensor: Tensor) -> None:
    """Pass on the hooks and the gradient of a leaf, and what older graphs will still send it."""
    leaf, hooks, other.hooks = tensor._as_leaf(), other.hooks or {}, None
    for key in hooks:
        leaf.add_hook(partial(_unless_removed, hooks, key))
    if other.grad is not None:
        leaf.grad = other.grad if leaf.grad is None else leaf.grad + other.grad
    other.add_hook(lambda grad: None if tensor.stop_gradient else tensor.backward(grad))


def _unless_removed(hooks: dict[int, Hook], key: int, grad: Tensor) -> Tensor | None:
    return hooks[key](grad) if key in hooks else None


def _converted(x: Tensor, dtype: DType, layout: Layout | None, cause: str) -> Tensor:
    return in_layout(x if x.dtype == dtype else x.astype(dtype), layout, cause)


def _warn_if_shared(tensor: Tensor, cause: str) -> None:
    if type(tensor) is Tensor or tensor._alias is None:
        return
    for other in tensor._alias.relatives():
        if type(other) is not Tensor and original_of(other) is not tensor:
            warnings.warn(
                f"{cause}: the parameters {tensor.name} and {other.name} share memory, and will "
                "not from now on; to tie them, assign one Parameter to both layers",
                stacklevel=4,
            )
