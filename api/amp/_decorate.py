"""Prepare models and optimizers for mixed precision."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from gradsmith import nn
from gradsmith.optimizer import Optimizer
from gradsmith.runtime import DType, Tensor, dtypes
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import DTypeLike, show
from gradsmith.runtime.core.modes import about_to_change
from gradsmith.runtime.primitives.identity import convert, keep_gradient

from ._cast import half_dtype


def decorate(
    models: nn.Layer | Sequence[nn.Layer],
    optimizers: Optimizer | Sequence[Optimizer] | None = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    master_weight: bool | None = None,
    save_dtype: DTypeLike = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """At O2, cast the models in place and give the optimizers float32 copies of the weights.

    `master_grad` sums and reduces gradients in float32. It returns `models`, or both arguments.
    """
    if level not in ("O1", "O2"):
        raise ValueError(f"level must be 'O1' or 'O2', not {level!r}")
    half, roots = half_dtype(dtype), _listed(models, nn.Layer, "models")
    steppers = [] if optimizers is None else _listed(optimizers, Optimizer, "optimizers")
    if save_dtype is not None and dtypes.category(dtypes.as_dtype(save_dtype)) != dtypes.FLOAT:
        raise ValueError(f"save_dtype must be a float, not {save_dtype!r}")
    layers = [layer for root in roots for layer in root.sublayers(include_self=True)]
    spared = {id(layer) for layer in _spared(layers, excluded_layers, half)}
    for parameter in (p for root in roots for p in root.parameters() if master_grad):
        if type_of(parameter).differentiable:
            keep_gradient(parameter, dtype=dtypes.float32)
    if level == "O2":
        for optimizer in steppers:
            about_to_change(optimizer)
            optimizer._multi_precision = master_weight is not False
            optimizer._specs.clear()  # so that its state is fitted again
        for layer in layers:
            if id(layer) not in spared:
                _cast_own(layer, half)
            layer._save_dtype = save_dtype
    return models if optimizers is None else (models, optimizers)


def _listed(value: Any, kind: type, what: str) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value]
    if not all(isinstance(member, kind) for member in values):
        raise TypeError(f"{what} must be one {kind.__name__} or a list of them, not {show(value)}")
    return values


def _spared(layers: Sequence[nn.Layer], excluded: Any, half: DType) -> Iterator[nn.Layer]:
    """The layers that stay in float32."""
    kinds: list[type] = [nn.BatchNorm, nn.BatchNorm1D, nn.BatchNorm2D]
    kinds += [nn.LayerNorm] if half == "float16" else []
    given = excluded if isinstance(excluded, (list, tuple)) else [excluded]
    for item in () if excluded is None else given:
        if isinstance(item, nn.Layer):
            yield from item.sublayers(include_self=True)
        elif isinstance(item, type) and issubclass(item, nn.Layer):
            kinds.append(item)
        else:
            raise TypeError(f"excluded_layers holds layers or their classes, not {show(item)}")
    yield from (layer for layer in layers if isinstance(layer, tuple(kinds)))


def _cast_own(layer: nn.Layer, half: DType) -> None:
    own: list[Tensor] = [*layer.parameters(False), *layer.buffers(False)]
    for tensor in own:
        if dtypes.category(tensor.dtype) == dtypes.FLOAT:
            convert(tensor, half, type_of(tensor).layout, "astype")
    layer._dtype = half.name
