"""Helpers for training loops."""

from __future__ import annotations

from collections.abc import Iterable

import gradsmith.generated as ops
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.state import no_grad

from ._clip import global_norm, scaled
from ._reparametrized import remove_weight_norm, spectral_norm, weight_norm

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "parameters_to_vector",
    "remove_weight_norm",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]


def _with_gradients(parameters: Iterable[Tensor] | Tensor) -> list[tuple[Tensor, Tensor]]:
    given = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    return [(p, p.grad) for p in given if p.grad is not None]


@no_grad
def clip_grad_norm_(
    parameters: Iterable[Tensor] | Tensor,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale `.grad` of the parameters to a joint norm of at most max_norm; give the old norm."""
    pairs = _with_gradients(parameters)
    grads = [grad for _, grad in pairs]
    if norm_type == 2 or not grads:
        norm = global_norm(grads)
    else:
        norms = [ops.p_norm(grad, float(norm_type), asvector=True) for grad in grads]
        norm = ops.p_norm(ops.stack(norms, 0), float(norm_type))
    if error_if_nonfinite and not ops.isfinite(norm):
        raise RuntimeError(f"the gradients' norm is {float(norm)}, so they cannot be clipped")
    clipped = scaled(grads, ops.minimum(max_norm / (norm + 1e-6), 1.0))
    for (parameter, _), grad in zip(pairs, clipped, strict=True):
        parameter.grad = grad
    return norm


@no_grad
def clip_grad_value_(parameters: Iterable[Tensor] | Tensor, clip_value: float) -> None:
    """Keep each element of `.grad` of the parameters within clip_value of zero."""
    for parameter, grad in _with_gradients(parameters):
        parameter.grad = ops.clip(grad, -clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """A copy of all their elements, one parameter after another."""
    return ops.concat([ops.reshape(parameter, [-1]) for parameter in parameters], 0)


@no_grad
def vector_to_parameters(
    vec: Tensor, parameters: Iterable[Tensor], name: str | None = None
) -> None:
    """Write into the parameters what `parameters_to_vector` would read."""
    given = list(parameters)
    for parameter, piece in zip(given, ops.split(vec, [p.size for p in given], 0), strict=True):
        parameter.set_value(ops.reshape(piece, parameter.shape))
