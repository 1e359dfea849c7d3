"""On small arrays, deciding what to do costs as much as doing it. A plan can decide once."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, TypeVar

import numpy as np

from ..base.errors import quiet
from ..base.meta import Array
from .inference import Inference

Shortcut = Callable[..., Array]
_Kernel = TypeVar("_Kernel", bound=Callable[..., Any])

SMALL = 1024


def with_shortcut(choose: Callable[..., Shortcut | None]) -> Callable[[_Kernel], _Kernel]:
    """Mark a kernel of one or two tensors, whose attributes all reach `infer_meta`.

    For each kind of small dense call, `choose` gets the kernel's arguments with a `Meta` for each
    tensor. It returns None, or a function of the arrays alone that gives the result as a new array.
    """

    def mark(kernel: _Kernel) -> _Kernel:
        kernel.choose_shortcut = choose  # type: ignore[attr-defined]
        return kernel

    return mark


def shortcut_of(plan: Inference) -> Shortcut | None:
    """The shortcut for a plan with one output. Its result is checked here, not at every call."""
    op, output = plan.op, plan.outputs[0]
    choose = getattr(op.kernel, "choose_shortcut", None)
    if choose is None or plan.layouts or len(plan.inputs) > 2:
        return None
    if (
        tuple(op.kernel_params[: len(op.inputs)]) != tuple(op.inputs)
        or any(isinstance(name, str) and name not in plan.values for name in op.kernel_params)
        or any(spec is None or prod(spec.shape) >= SMALL for spec in (*plan.inputs, output))
    ):
        return None
    shortcut: Shortcut | None = choose(*plan.params(op.kernel_params, plan.values))
    if shortcut is None:
        return None
    arrays = [np.ones(spec.shape, spec.dtype) for spec in plan.inputs]
    try:
        result = quiet().run(shortcut, *arrays)
    except Exception:  # as for a singular matrix; the kernel will do
        return None
    fits = type(result) is np.ndarray and (result.shape, result.dtype) == (
        output.shape,
        output.dtype,
    )
    return shortcut if fits and not any(np.may_share_memory(result, a) for a in arrays) else None
