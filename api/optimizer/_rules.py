"""The optimizers. Each updates a parameter with one fused op."""

from __future__ import annotations

from collections.abc import Callable

import gradsmith.generated as ops
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.layout.placements import replicated
from gradsmith.runtime.layout.spec import spec_of
from gradsmith.runtime.primitives.reshard import constant

from ._base import Clip, Decay, Optimizer, Options, Parameters, Rate, State, zeros_for


def _rate_ratio(param: Tensor, options: Options) -> float:
    return options["learning_rate"] * getattr(param, "optimize_attr", {}).get("learning_rate", 1.0)


class SGD(Optimizer):
    """Gradient descent. `weight_decay` adds that multiple of a parameter to its gradient."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, multi_precision)

    def _update(
        self, param: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> None:
        target, ratio = state.get("master", param), _rate_ratio(param, options)
        ops.sgd_update_(target, grad, rate, ratio, options["weight_decay"])


class Momentum(Optimizer):
    """Gradient descent along a decaying sum of the gradients."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        *,
        name: str | None = None,
    ) -> None:
        shared = learning_rate, parameters, weight_decay, grad_clip, multi_precision
        super().__init__(*shared, momentum=momentum, use_nesterov=use_nesterov)

    def _new_state(self, param: Tensor) -> State:
        return {"velocity": zeros_for(param)}

    def _update(
        self, param: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> None:
        target, ratio = state.get("master", param), _rate_ratio(param, options)
        factors = ratio, options["weight_decay"], options["momentum"], options["use_nesterov"]
        ops.momentum_update_(target, grad, rate, state["velocity"], *factors)


class Adam(Optimizer):
    """Adam. `weight_decay` adds that multiple of a parameter to its gradient."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        *,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        shared = learning_rate, parameters, weight_decay, grad_clip, multi_precision
        super().__init__(*shared, beta1=beta1, beta2=beta2, epsilon=epsilon)
        self._moments = ("moment1", "moment2", "moment2_max")[: 3 if amsgrad else 2]

    def _check(self, options: Options) -> None:
        for name in ("beta1", "beta2"):
            if not 0 <= options[name] < 1:
                raise ValueError(f"{name} must lie in [0, 1), not {options[name]}")
        if not options["epsilon"] >= 0:
            raise ValueError(f"epsilon must not be negative, and is {options['epsilon']}")

    def _new_state(self, param: Tensor) -> State:
        mesh = param.process_mesh
        steps = constant(spec_of((), dtypes.int64, None if mesh is None else replicated(mesh)), 0)
        return {"steps": steps} | {name: zeros_for(param) for name in self._moments}

    def _factors(self, param: Tensor, options: Options) -> tuple[float, float, float]:
        """The ratio to the learning rate, the L2 decay and the decoupled decay."""
        return _rate_ratio(param, options), options["weight_decay"], 0.0

    def _update(
        self, param: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> None:
        kept = state["steps"], state["moment1"], state["moment2"], state.get("moment2_max")
        betas = options["beta1"], options["beta2"], options["epsilon"]
        target = state.get("master", param)
        ops.adam_update_(target, grad, rate, *kept, *self._factors(param, options), *betas)
        ops.add_(state["steps"], 1)


class AdamW(Adam):
    """Adam that shrinks the parameters directly, if `apply_decay_param_fun(param.name)` holds."""

    _decouples_decay = True

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: float = 0.01,
        *,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        shared = learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip
        super().__init__(*shared, multi_precision=multi_precision, amsgrad=amsgrad)
        self._lr_ratio, self._decays = lr_ratio, apply_decay_param_fun

    def _factors(self, param: Tensor, options: Options) -> tuple[float, float, float]:
        ratio = _rate_ratio(param, options) * (self._lr_ratio(param) if self._lr_ratio else 1.0)
        decays = self._decays is None or self._decays(getattr(param, "name", ""))
        return ratio, 0.0, options["weight_decay"] if decays else 0.0
