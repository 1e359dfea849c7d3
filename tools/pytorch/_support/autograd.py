"""What the `setup_context` and `backward` of generated torch ops share."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from gradsmith.runtime.layout.spec import each, members

from .. import _private
from .composites import unshared
from .values import beside, grouped, map_tensors, tensors_in

_Function = Callable[..., Any]


def stand_in(value: Any) -> Any:
    """What is saved of a tensor whose values are never read."""
    return map_tensors(lambda tensor: tensor.new_zeros(()).expand(tensor.shape), value)


def save(ctx: Any, *values: Any) -> None:
    """`save_for_backward`, for lists too."""
    ctx.save_for_backward(*tensors_in(values))
    ctx.saved_structure = [each(lambda _: True, value) for value in values]


def restore(ctx: Any) -> tuple[Any, ...]:
    return grouped(ctx.saved_structure, ctx.saved_tensors)


def mark_constant(ctx: Any, *outputs: Any) -> None:
    ctx.mark_non_differentiable(*tensors_in(outputs))


def warn_of_cuts(op: str, /, **inputs: Any) -> None:
    for name, value in inputs.items():
        if any(tensor.requires_grad for tensor in tensors_in(value)):
            warnings.warn(
                f"{op}: {name} wants a gradient and gets none, so the graph is cut here; "
                f"detach() it, or in the entry add the gradient or 'no_gradient: {name}'",
                stacklevel=2,
            )


def incoming(ctx: Any, grads: Sequence[Any]) -> Sequence[Any]:
    """The gradient of each output. Autograd's zeros for an unused one are never a DTensor."""
    grads = beside(grads, grads)
    return grouped(ctx.structure, grads[0]) if hasattr(ctx, "structure") else grads


def wanted(ctx: Any, count: int) -> list[bool]:
    """For each of the first inputs, whether it or any of its members wants a gradient."""
    flags = [any(members([flag])) for flag in ctx.needs_input_grad[:count]]
    return flags + [False] * (count - len(flags))  # the dispatcher drops arguments at their default


def gradients(ctx: Any, *grads: Any) -> tuple[Any, ...]:
    """One for each argument that the op was called with, and for each member of a list."""
    flags = ctx.needs_input_grad
    if list not in map(type, flags):
        return tuple([grad if flag else None for flag, grad in zip_longest(flags, grads)])
    return tuple(map(_delivered, flags, (*grads, *[None] * len(flags))))


def _delivered(flag: Any, grad: Any) -> Any:
    if type(flag) is not list:
        return grad if flag else None
    pairs = zip(flag, [None] * len(flag) if grad is None else grad, strict=True)
    return [member if is_wanted else None for is_wanted, member in pairs]


def holomorphic(backward: _Function) -> _Function:
    """grad * conj(f') is conj(conj(grad) * f'), so the real formula serves complex tensors."""

    def conjugated(values: Any) -> Any:
        return map_tensors(lambda x: x.conj().resolve_conj() if x.is_complex() else x, values)

    return wraps(backward)(lambda ctx, *grads: conjugated(backward(ctx, *conjugated(grads))))


def needs_formula(*values: Any, any_device: bool = False) -> bool:
    """For an entry with both: whether its gradient kernel cannot serve this pass."""
    return torch.is_grad_enabled() or any(
        tensor.is_complex() or not (any_device or tensor.is_cpu) for tensor in tensors_in(values)
    )


def by_position(setup_context: _Function) -> _Function:
    """For one whose parameters gave their names to the entry's. PyTorch passes them by name."""
    return lambda ctx, inputs, output: setup_context(ctx, inputs, output)


def register_no_gradient(op: Any) -> None:
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        mark_constant(ctx, output)

    op.register_autograd(lambda ctx, *_: gradients(ctx), setup_context=setup_context)


def with_autograd(backward: _Function, setup_context: _Function) -> Callable[[_Function], Any]:
    """Give a function of torch calls a gradient of its own, as `register_autograd` would."""

    def decorate(formula: _Function) -> Any:
        def forward(ctx: Any, *inputs: Any) -> Tensor:
            output = unshared(formula(*inputs), inputs)
            setup_context(ctx, inputs, output)
            return output

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function = type(formula.__name__, (torch.autograd.Function,), methods)
        return _private.supports_tensorlist(function).apply

    return decorate
