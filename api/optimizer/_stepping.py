"""Paddle's further optimizers, over the steps that have its signatures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import gradsmith.generated as ops
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.layout.placements import replicated
from gradsmith.runtime.layout.spec import spec_of
from gradsmith.runtime.primitives.reshard import constant

from ._base import Clip, Decay, Optimizer, Options, Parameters, Rate, State, zeros_for
from ._rules import _rate_ratio


def _counter(param: Tensor, value: float = 1.0, dtype: Any = dtypes.float64) -> Tensor:
    """One number that every rank of the parameter's mesh holds."""
    mesh = param.process_mesh
    return constant(spec_of((), dtype, None if mesh is None else replicated(mesh)), value)


class _Stepping(Optimizer):
    """A subclass names its state, and `_step` gets the rate and the gradient ready to use."""

    _zeros: tuple[str, ...] = ()
    _counters: tuple[str, ...] = ()

    def _check(self, options: Options) -> None:
        for name in ("beta1", "beta2"):
            if not 0 <= options.get(name, 0) < 1:
                raise ValueError(f"{name} must lie in [0, 1), not {options[name]}")
        for name in ("epsilon", "rho", "momentum", "momentum_decay"):
            if not options.get(name, 0) >= 0:
                raise ValueError(f"{name} must not be negative, and is {options[name]}")

    def _new_state(self, param: Tensor) -> State:
        counters = {name: _counter(param) for name in self._counters}
        return counters | {name: zeros_for(param) for name in self._zeros}

    def _update(
        self, param: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> None:
        target, ratio = state.get("master", param), _rate_ratio(param, options)
        if dtypes.is_half(grad.dtype):
            grad = ops.cast(grad, "float32")
        if options["weight_decay"]:
            grad = grad + ops.cast(target, grad.dtype) * options["weight_decay"]
        self._step(target, grad, rate if ratio == 1 else rate * ratio, state, options)

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        raise NotImplementedError


class Adagrad(_Stepping):
    """Gradient descent, divided by the root of the sum of all squared gradients."""

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, epsilon=epsilon)
        self.initial_accumulator_value = initial_accumulator_value

    def _new_state(self, param: Tensor) -> State:
        return {"moment": zeros_for(param) + self.initial_accumulator_value}

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        ops.adagrad_(value, grad, state["moment"], rate, None, o["epsilon"])


class Adadelta(_Stepping):
    """Steps scaled by the root mean square of past steps over that of past gradients."""

    _zeros = "avg_squared_grad", "avg_squared_update"

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        shared = learning_rate, parameters, weight_decay, grad_clip
        super().__init__(*shared, epsilon=epsilon, rho=rho)

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        squares = state["avg_squared_grad"], state["avg_squared_update"]
        ops.adadelta_(value, grad, *squares, rate, None, o["rho"], o["epsilon"])


class RMSProp(_Stepping):
    """Steps divided by the gradients' decaying root mean square or, if centered, their spread."""

    _zeros: tuple[str, ...] = "momentum", "mean_square"

    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        shared = learning_rate, parameters, weight_decay, grad_clip
        super().__init__(*shared, rho=rho, epsilon=epsilon, momentum=momentum, centered=centered)
        if any(options["centered"] for _, options in self._groups):
            self._zeros = *self._zeros, "mean_grad"

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        tensors = state["mean_square"], grad, state["momentum"], rate, state.get("mean_grad")
        ops.rmsprop_(value, *tensors, None, o["epsilon"], o["rho"], o["momentum"], o["centered"])


class _WithBetas(_Stepping):
    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        shared = learning_rate, parameters, weight_decay, grad_clip
        super().__init__(*shared, beta1=beta1, beta2=beta2, epsilon=epsilon)


class Adamax(_WithBetas):
    """Adam with a decaying maximum in the place of the second moment."""

    _zeros, _counters = ("moment", "inf_norm"), ("beta1_pow",)

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        kept = state["moment"], state["inf_norm"], ops.scale_(state["beta1_pow"], o["beta1"])
        ops.adamax_(value, grad, rate, *kept, None, o["beta1"], o["beta2"], o["epsilon"])


class RAdam(_WithBetas):
    """Adam that adapts its rate only as far as the variance is known."""

    _zeros, _counters = ("moment1", "moment2"), ("beta1_pow", "beta2_pow", "rho")

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        counters = state["beta1_pow"], state["beta2_pow"], state["rho"]
        kept = *counters, state["moment1"], state["moment2"]
        ops.radam_(value, grad, rate, *kept, None, o["beta1"], o["beta2"], o["epsilon"])


class NAdam(_Stepping):
    """Adam with Nesterov's momentum."""

    _zeros, _counters = ("moment1", "moment2"), ("momentum_decay_pow", "beta2_pow", "mu_product")

    def __init__(
        self,
        learning_rate: Rate = 0.002,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        shared = learning_rate, parameters, weight_decay, grad_clip
        super().__init__(
            *shared, beta1=beta1, beta2=beta2, epsilon=epsilon, momentum_decay=momentum_decay
        )

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        counters = state["momentum_decay_pow"], state["beta2_pow"], state["mu_product"]
        kept = *counters, state["moment1"], state["moment2"]
        factors = o["beta1"], o["beta2"], o["epsilon"], o["momentum_decay"]
        ops.nadam_(value, grad, rate, *kept, None, *factors)


class Lamb(_Stepping):
    """Adam with decay, whose step is scaled to the norm of each whole parameter."""

    _zeros, _counters = ("moment1", "moment2"), ("beta1_pow", "beta2_pow")

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        shared = learning_rate, parameters, None, grad_clip, multi_precision
        super().__init__(
            *shared,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            lamb_weight_decay=lamb_weight_decay,
            exclude_from_weight_decay_fn=exclude_from_weight_decay_fn,
        )
        self.always_adapt = always_adapt

    def _update(
        self, param: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> None:
        if (excludes := options["exclude_from_weight_decay_fn"]) and excludes(param):
            options = options | {"lamb_weight_decay": 0.0}
        super()._update(param, grad, rate, state, options)

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        # The op wants this step's powers, and advances them. The state keeps the last step's.
        betas = o["beta1"], o["beta2"]
        pow1, pow2 = (ops.scale_(state[f"{b}_pow"], o[b]).clone() for b in ("beta1", "beta2"))
        kept = state["moment1"], state["moment2"], pow1, pow2, None, None
        factors = o["lamb_weight_decay"], *betas, o["epsilon"], self.always_adapt
        ops.lamb_(value, grad, rate, *kept, *factors)


class ASGD(_Stepping):
    """Descent along the mean of the last `batch_num` gradients, all of which it keeps."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(batch_num, int) or batch_num < 1:
            raise ValueError(f"batch_num must be an integer from 1 up, not {batch_num!r}")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, multi_precision)
        self._batch_num = batch_num

    def _new_state(self, param: Tensor) -> State:
        history = ops.stack([zeros_for(param)] * self._batch_num)
        return {"steps": _counter(param, 0, dtypes.int64), "d": zeros_for(param), "y": history}

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        turn = ops.reshape(state["steps"] % self._batch_num, [1])
        count = ops.minimum(ops.add_(state["steps"], 1), self._batch_num)
        oldest = ops.squeeze(ops.gather(state["y"], turn, 0), [0]).clone()
        ops.asgd_(value, grad, rate, state["d"], oldest, count, None)
        ops.scatter_(state["y"], turn, ops.unsqueeze(oldest, [0]))


class Rprop(_Stepping):
    """Steps against the gradient's sign. Each element's rate starts at `learning_rate`."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        learning_rate_range: Sequence[float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: Sequence[float] = (0.5, 1.2),
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, multi_precision)
        (low, high), (shrink, grow), first = learning_rate_range, etas, self.get_lr()
        if not 0 < low <= first <= high:
            raise ValueError(f"learning_rate {first} must lie in [{low}, {high}], and above 0")
        if not 0 < shrink < 1 < grow:
            raise ValueError(f"etas must be one number in (0, 1) and one above 1, not {etas}")
        self._first_rate, self._pairs = first, ([low, high], [shrink, grow])

    def _new_state(self, param: Tensor) -> State:
        return {"prevs": zeros_for(param), "learning_rates": zeros_for(param) + self._first_rate}

    def _step(self, value: Tensor, grad: Tensor, rate: Tensor, state: State, o: Options) -> None:
        bounds, etas = (Tensor(pair, "float64") for pair in self._pairs)
        ops.rprop_(value, grad, state["prevs"], state["learning_rates"], None, bounds, etas)
