"""Helpers for training loops."""

from __future__ import annotations

from collections.abc import Iterable

import gradsmith.generated as ops
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.state import no_grad

from ._clip import global_norm, scaled

__all__ = ["clip_grad_norm_"]


@no_grad
def clip_grad_norm_(parameters: Iterable[Tensor] | Tensor, max_norm: float) -> Tensor:
    """Scale `.grad` of the parameters to a joint 2-norm of at most max_norm; give the old norm."""
    given = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    grads = [p.grad for p in given if p.grad is not None]
    norm = global_norm(grads)
    clipped = scaled(grads, ops.minimum(max_norm / (norm + 1e-6), 1.0))
    for parameter, grad in zip([p for p in given if p.grad is not None], clipped, strict=True):
        parameter.grad = grad
    return norm
