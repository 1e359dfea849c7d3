"""Penalties on the size of parameters, for an optimizer's `weight_decay` or for one parameter."""

from __future__ import annotations

from numbers import Real

import gradsmith.generated as ops
from gradsmith._left_out import explain_missing
from gradsmith.runtime import Tensor

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    _coeff: float

    def __init__(self, coeff: float = 0.0) -> None:
        if not isinstance(coeff, Real):
            raise TypeError(f"coeff must be a number, not {coeff!r}")
        self._coeff = float(coeff)

    def __call__(self, param: Tensor) -> Tensor:
        """What is added to the parameter's gradient."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._coeff})"


class L1Decay(WeightDecayRegularizer):
    """Adds `coeff * sign(param)` to the gradient."""

    def __call__(self, param: Tensor) -> Tensor:
        return ops.sign(param) * self._coeff


class L2Decay(WeightDecayRegularizer):
    """Adds `coeff * param` to the gradient."""

    def __call__(self, param: Tensor) -> Tensor:
        return param * self._coeff


def checked_regularizer(value: object) -> WeightDecayRegularizer:
    if not isinstance(value, WeightDecayRegularizer):
        raise TypeError(f"a regularizer must be like regularizer.L2Decay(0.01), not {value!r}")
    return value


explain_missing(__name__)
