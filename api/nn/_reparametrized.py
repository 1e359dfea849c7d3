"""Weights that are computed from other parameters before each call of their layer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import gradsmith.generated as ops
from gradsmith.oplib._axes import normalize_axis
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.state import no_grad

from . import functional as F
from ._layer import Layer
from ._parameter import Parameter
from ._weighted import Linear, _ConvTranspose


def _weight(layer: Layer, name: str) -> Parameter:
    if name not in layer._parameters:
        raise ValueError(
            f"{type(layer).__name__} has no parameter {name!r}, or it is computed already"
        )
    return layer._parameters[name]


def _install(layer: Layer, hook: _WeightNorm | _SpectralNorm, value: Tensor) -> Layer:
    delattr(layer, hook.name)
    setattr(layer, hook.name, ops.assign(value.detach()))
    layer.register_forward_pre_hook(hook)
    return layer


@dataclass
class _WeightNorm:
    name: str
    dims: list[int]

    def norm(self, v: Tensor) -> Tensor:
        return ops.sqrt(ops.sum(v * v, self.dims, None, True) + 1e-12) if self.dims else abs(v)

    def __call__(self, layer: Layer, inputs: Any) -> None:
        v, g = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        norm = self.norm(v)
        setattr(layer, self.name, v * (ops.reshape(g, norm.shape) / ops.maximum(norm, 1e-12)))


def weight_norm(layer: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learn a weight as a direction `_v` and a length `_g` for each index of dim.

    As in Paddle, None and -1 both mean one length for the whole.
    """
    v = _weight(layer, name)
    kept = None if dim is None or dim == -1 else normalize_axis(dim, v.ndim)
    hook = _WeightNorm(name, [d for d in range(v.ndim) if d != kept])
    g = ops.reshape(hook.norm(v.detach()), [] if kept is None else [-1])
    layer.add_parameter(f"{name}_v", v)
    layer.add_parameter(f"{name}_g", Parameter(g, v.trainable))
    return _install(layer, hook, v)


def remove_weight_norm(layer: Layer, name: str = "weight") -> Layer:
    """Make the weight a plain parameter again, with the value that it has now."""
    for key, hook in layer._pre_hooks.items():
        if isinstance(hook, _WeightNorm) and hook.name == name:
            hook(layer, ())
            trainable = getattr(layer, f"{name}_v").trainable
            layer.add_parameter(name, Parameter(getattr(layer, name), trainable))
            delattr(layer, f"{name}_v")
            delattr(layer, f"{name}_g")
            del layer._pre_hooks[key]
            return layer
    raise ValueError(f"{name!r} of {type(layer).__name__} is not under weight_norm")


@dataclass
class _SpectralNorm:
    name: str
    dim: int
    steps: int
    eps: float

    def __call__(self, layer: Layer, inputs: Any) -> None:
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        order = sorted(range(weight.ndim), key=lambda d: d != self.dim)
        matrix = ops.reshape(ops.transpose(weight, order), [u.size, v.size])
        with no_grad():
            for _ in range(self.steps if layer.training else 0):
                v.set_value(F.normalize(u @ matrix, axis=0, epsilon=self.eps))
                u.set_value(F.normalize(matrix @ v, axis=0, epsilon=self.eps))
        # The gradient saves copies, as the next call changes both vectors.
        setattr(layer, self.name, weight / (ops.assign(u) @ (matrix @ ops.assign(v))))


def spectral_norm(
    layer: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Divide a weight by its largest singular value, whose estimate each training call refines."""
    weight = _weight(layer, name)
    dim = int(isinstance(layer, (Linear, _ConvTranspose))) if dim is None else dim
    hook = _SpectralNorm(name, normalize_axis(dim, weight.ndim), n_power_iterations, eps)
    layer.add_parameter(f"{name}_orig", weight)
    for part, size in ("u", weight.shape[dim]), ("v", weight.size // weight.shape[dim]):
        start = ops.gaussian([size], 0.0, 1.0, 0, weight.dtype)
        layer.register_buffer(f"{name}_{part}", F.normalize(start, axis=0, epsilon=eps))
    return _install(layer, hook, weight)
