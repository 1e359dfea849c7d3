"""What all optimizers share: parameter groups, the learning rate, clipping and state."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import gradsmith.generated as ops
from gradsmith.nn._clip import Everywhere, Pairs
from gradsmith.nn._layer import load_into
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.modes import about_to_change
from gradsmith.runtime.core.state import no_grad
from gradsmith.runtime.layout.spec import spec_of
from gradsmith.runtime.primitives.reshard import constant

from .lr import LRScheduler

Rate: TypeAlias = float | Tensor | LRScheduler
Parameters: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]] | None
Clip: TypeAlias = Callable[[Pairs], Pairs] | None
Options: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Tensor]


def zeros_for(param: Tensor) -> Tensor:
    """A piece of state: in the parameter's layout, and in at least single precision."""
    spec = type_of(param).without_partial()
    dtype = dtypes.float32 if dtypes.is_half(spec.dtype) else spec.dtype
    if spec.ragged:
        return ops.zeros_like(param, dtype)
    return constant(spec_of(spec.shape, dtype, spec.layout), 0)


def _checked_rate(rate: Any) -> Rate:
    if isinstance(rate, Tensor) and (rate.ndim or not dtypes.is_inexact(rate.dtype)):
        raise ValueError(f"a learning rate tensor must be a 0-D float, not {show(rate)}")
    if not isinstance(rate, (Real, Tensor, LRScheduler)):
        raise TypeError(
            f"learning_rate must be a number, a 0-D tensor or an LRScheduler, not {show(rate)}"
        )
    return rate if isinstance(rate, (Tensor, LRScheduler)) else float(rate)


class Optimizer:
    """A subclass defines `_new_state` and `_update`. Neither may read a tensor's values."""

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: float | None = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        **options: Any,
    ) -> None:
        self._learning_rate = _checked_rate(learning_rate)
        self._multi_precision = multi_precision
        if parameters is None or isinstance(parameters, (Tensor, Mapping)):
            raise TypeError(
                f"parameters must be a list, such as model.parameters(), not {show(parameters)}"
            )
        given: list[Any] = list(parameters)
        if not given:
            raise ValueError("parameters is empty; pass model.parameters()")
        options |= {"weight_decay": weight_decay, "grad_clip": grad_clip, "learning_rate": 1.0}
        self._parameter_list: list[Tensor] = []
        self._groups: list[tuple[list[Tensor], Options]] = []
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self._add_group(dict(group), options)
        self._positions = {id(param): index for index, param in enumerate(self._parameter_list)}
        if len(self._positions) < len(self._parameter_list):
            raise ValueError("a parameter is listed twice, and would be updated twice")
        self._states: dict[int, State] = {}

    def _add_group(self, group: Options, defaults: Options) -> None:
        if "params" not in group or group.keys() - {"params", *defaults}:
            raise ValueError(
                f"a parameter group has 'params' and any of {sorted(defaults)}, not {sorted(group)}"
            )
        params = list(group.pop("params"))
        for param in params:
            if not isinstance(param, Tensor) or not param.is_leaf:
                raise TypeError(f"only leaf tensors can be optimized, not {show(param)}")
        options = defaults | group
        if not isinstance(options["weight_decay"], Real | None):
            raise TypeError(f"weight_decay must be a number, not {show(options['weight_decay'])}")
        if not (options["grad_clip"] is None or callable(options["grad_clip"])):
            raise TypeError(
                f"grad_clip must be like nn.ClipGradByGlobalNorm(1.0), not {options['grad_clip']!r}"
            )
        options["weight_decay"] = float(options["weight_decay"] or 0)
        self._check(options)
        self._groups.append((params, options))
        self._parameter_list += params

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._positions = {id(param): index for index, param in enumerate(self._parameter_list)}

    def _check(self, options: Options) -> None:
        """Refuse a group's bad options."""

    def _new_state(self, param: Tensor) -> State:
        return {}

    def _update(
        self, param: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> None:
        """Write to `state.get("master", param)`."""
        raise NotImplementedError(f"{type(self).__name__} must define _update")

    def _state(self, param: Tensor) -> State:
        position = self._positions[id(param)]
        if position not in self._states:
            state = self._states[position] = self._new_state(param)
            if self._multi_precision and dtypes.is_half(param.dtype):
                state["master"] = ops.cast(param, "float32")
        return self._states[position]

    @no_grad
    def step(self) -> None:
        """Update the parameters that have a gradient."""
        about_to_change(self)
        rate = self._learning_rate
        rates = Everywhere(rate if isinstance(rate, Tensor) else Tensor(self.get_lr(), "float64"))
        for params, options in self._groups:
            pairs: Pairs = [
                (p, p.grad) for p in params if p.grad is not None and not p.stop_gradient
            ]
            if options["grad_clip"] is not None:
                pairs = options["grad_clip"](pairs)
            for param, grad in pairs:
                state = self._state(param)
                self._update(param, grad, rates.beside(param), state, options)
                if "master" in state:
                    param.set_value(state["master"])

    def minimize(self, loss: Tensor) -> None:
        """`step`, as in Paddle's dynamic mode: call `loss.backward()` first."""
        self.step()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Replace the gradients with zeros or with None."""
        for param in self._parameter_list:
            param.clear_grad(set_to_zero)

    clear_gradients = clear_grad

    def get_lr(self) -> float:
        rate = self._learning_rate
        return rate() if isinstance(rate, LRScheduler) else float(rate)

    def set_lr(self, value: float | Tensor) -> None:
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("an LRScheduler sets this optimizer's rate; call its step()")
        about_to_change(self)
        self._learning_rate = _checked_rate(value)

    @no_grad
    def state_dict(self) -> State:
        """The state's own tensors, made now if need be. Keys go by the parameters' positions."""
        about_to_change(self)
        flat = {
            f"param_{position}.{name}": tensor
            for position, param in enumerate(self._parameter_list)
            if not param.stop_gradient or position in self._states
            for name, tensor in self._state(param).items()
        }
        if isinstance(self._learning_rate, LRScheduler):
            flat |= {f"LR_Scheduler.{k}": t for k, t in self._learning_rate.state_dict().items()}
        return flat

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load tensors or arrays in place."""
        own = self.state_dict()
        if missing := [key for key in own if key not in state_dict]:
            raise ValueError(
                f"set_state_dict: the state lacks {show(missing)}; "
                "it must come from the same kind of optimizer over the same parameters"
            )
        load_into(own, state_dict)
