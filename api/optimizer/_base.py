"""What all optimizers share: parameter groups, the learning rate, clipping and state."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import gradsmith.generated as ops
from gradsmith.nn._clip import Everywhere, Pairs
from gradsmith.nn._loading import load_into
from gradsmith.regularizer import L2Decay, WeightDecayRegularizer, checked_regularizer
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.core.access import data_of, leaf_of, stamp_of, type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.links import links_of, original_of
from gradsmith.runtime.core.modes import about_to_change
from gradsmith.runtime.core.state import current_state, no_grad
from gradsmith.runtime.layout.overflow import as_backward
from gradsmith.runtime.layout.spec import Spec, spec_of
from gradsmith.runtime.primitives.identity import convert
from gradsmith.runtime.primitives.reshard import constant, in_layout

from ._saved import RATE, Loading, OptimizerState, Roster, entries_in
from ._sharding import Sharding
from .lr import LRScheduler

Rate: TypeAlias = float | Tensor | LRScheduler
Parameters: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]] | None
Decay: TypeAlias = float | WeightDecayRegularizer | None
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
    """A subclass defines `_new_state` and `_update`. Neither may read a tensor's values.

    `_new_state` also says in which layouts and dtypes the state is kept when a parameter changes.
    """

    _decouples_decay = False  # whether `weight_decay` stays out of the gradient
    _sharding: Sharding | None = None  # set by `shard_optimizer`
    _set_rate: Tensor | None = None  # the number that `set_lr` gave, where a load can write it

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Decay = None,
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
        self._states: dict[int, State] = {}
        self._link()
        if len(self._positions) < len(self._parameter_list):
            raise ValueError("a parameter is listed twice, and would be updated twice")

    def _link(self) -> None:
        """Make the fields that no pickle holds."""
        self._positions = {id(param): index for index, param in enumerate(self._parameter_list)}
        self._specs: dict[int, Spec] = {}  # of each parameter, when its state was last fitted
        self._in_step: dict[int, tuple[int, int]] = {}  # when it and its master were written
        self._handed_out: WeakValueDictionary[int, OptimizerState] = WeakValueDictionary()
        self._roster = Roster(self)
        for param in self._parameter_list:
            links_of(param).followers[id(self)] = self

    def _add_group(self, group: Options, defaults: Options) -> None:
        if "params" not in group or group.keys() - {"params", *defaults}:
            raise ValueError(
                f"a parameter group has 'params' and any of {sorted(defaults)}, not {sorted(group)}"
            )
        params = list(group.pop("params"))
        for param in params:
            if not isinstance(param, Tensor) or not param.is_leaf:
                raise TypeError(f"only leaf tensors can be optimized, not {show(param)}")
        params = list(map(original_of, params))
        options = defaults | group
        decay = options["weight_decay"]
        if isinstance(decay, WeightDecayRegularizer) and not self._decouples_decay:
            is_fused = type(decay) is L2Decay
            options |= {"weight_decay": decay._coeff} if is_fused else _penalized(decay)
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

    def __getstate__(self) -> dict[str, Any]:
        linked = ("_positions", "_specs", "_in_step", "_handed_out", "_roster")
        return {name: value for name, value in vars(self).items() if name not in linked}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._link()

    def _check(self, options: Options) -> None:
        """Refuse a group's bad options."""

    def _new_state(self, param: Tensor) -> State:
        return {}

    def _update(
        self, param: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> None:
        """Write to `state.get("master", param)`."""
        raise NotImplementedError(f"{type(self).__name__} must define _update")

    @no_grad
    def _fresh_state(self, param: Tensor) -> State:
        part = self._part(param)
        state = self._new_state(part)
        if self._multi_precision and dtypes.is_half(param.dtype):
            state["master"] = ops.cast(part, "float32")
        return state if self._sharding is None else self._sharding.placed(param, state)

    def _part(self, param: Tensor) -> Tensor:
        """The parameter in the layout in which it is updated."""
        if self._sharding is None:
            return param
        return in_layout(param, self._sharding.home_of(param), "reshard")

    @no_grad
    def _reduce_gradients(self) -> None:
        """Bring each `.grad` into that layout. Only `shard_optimizer` leaves any in another."""
        for leaf, param in ((leaf_of(p), p) for p in self._parameter_list if self._sharding):
            if self._sharding and leaf is not None and leaf.grad is not None:
                reduced = as_backward(in_layout, leaf.grad, self._sharding.home_of(param), "step")
                about_to_change(leaf)
                leaf.grad = reduced

    def _state(self, param: Tensor) -> State:
        """The parameter's state, made now or fitted to its layout and dtype if need be."""
        position = self._positions[id(param)]
        if self._specs.get(position) is not type_of(param):
            state = self._fresh_state(param)
            old, spec = self._states.get(position), type_of(param)
            for name, tensor in (old or {}).items():
                if name in state:
                    if type_of(tensor).shape != type_of(state[name]).shape:
                        raise ValueError(
                            f"a parameter has become {spec}, but its {name} is "
                            f"{type_of(tensor)}; make a new optimizer after changing a shape"
                        )
                    convert(tensor, state[name].dtype, type_of(state[name]).layout, "reshard")
                if name in state or name != "master":
                    state[name] = tensor
            self._keep(position, state)
            if old is None and "master" in state:
                self._in_step[position] = _written(param, state["master"])
        return self._states[position]

    def _keep(self, position: int, state: State) -> None:
        before = self._states.get(position, {})
        self._states[position] = state
        self._specs[position] = type_of(self._parameter_list[position])
        for name in (*state, *before):
            if state.get(name) is not before.get(name):
                self._publish(f"param_{position}.{name}", state.get(name))

    def _publish(self, key: str, tensor: Tensor | None) -> None:
        """Keep the state dicts that were taken earlier complete."""
        if tensor is not None and key != RATE:
            vars(tensor)["_roster"] = self._roster
        for state in () if current_state().dry else list(self._handed_out.values()):
            if tensor is None:
                state.pop(key, None)
            else:
                state[key] = tensor

    def _follow(self, tensor: Tensor) -> None:
        about_to_change(self)
        if id(tensor) not in self._positions:  # it was given as a copy that a layer took since
            self._positions |= {id(original_of(p)): i for i, p in enumerate(self._parameter_list)}
        position = self._positions[id(tensor)]
        self._in_step.pop(position, None)
        if self._sharding is not None:
            self._sharding.prepare(tensor)
        if position in self._states:
            self._state(tensor)

    def _give_gradient(self, param: Tensor) -> None:
        if not param.stop_gradient and param.grad is None:
            param.grad = ops.zeros_like(param)
            param.clear_grad()  # dense zeros then take no memory

    def _update_master(
        self, param: Tensor, grad: Tensor, rate: Tensor, state: State, options: Options
    ) -> None:
        master, position = state["master"], self._positions[id(param)]
        if self._in_step.get(position) != _written(param, master):
            # The parameter is the truth. Where the master still rounds to it, that has more bits.
            part = self._part(param)
            agrees = ops.equal(ops.cast(master, param.dtype), part)
            master.set_value(ops.where(agrees, master, ops.cast(part, master.dtype)))
        self._update(param, grad, rate, state, options)
        param.set_value(master)
        self._in_step[position] = _written(param, master)

    @no_grad
    def step(self) -> None:
        """Update the parameters that have a gradient."""
        about_to_change(self)
        self._reduce_gradients()
        rate = self._learning_rate
        rates = Everywhere(rate if isinstance(rate, Tensor) else Tensor(self.get_lr(), "float64"))
        for param in self._parameter_list:
            if links_of(param).successor is not None:
                _warn_if_left_behind(param)
        for params, options in self._groups:
            pairs: Pairs = [
                (p, p.grad) for p in params if p.grad is not None and not p.stop_gradient
            ]
            if options["grad_clip"] is not None:
                pairs = options["grad_clip"](pairs)
            for param, grad in pairs:
                self._step_one(param, grad, rates.beside(param), options)

    def _step_one(self, param: Tensor, grad: Tensor, rate: Tensor, options: Options) -> None:
        state = self._state(param)
        if param.regularizer is not None:
            decay = options["weight_decay"] * self._decouples_decay
            options = options | _penalized(checked_regularizer(param.regularizer), decay)
        if "regularizer" in options:
            value = self._part(param)
            wide = ops.cast(value, "float32") if dtypes.is_half(value.dtype) else value
            grad = grad + options["regularizer"](wide)
        if "master" in state:
            self._update_master(param, grad, rate, state, options)
        elif (part := self._part(param)) is param:
            self._update(param, grad, rate, state, options)
        else:  # each rank updates its part, and the parts are gathered
            self._update(param, grad, rate, state | {"master": part}, options)
            param.set_value(part)

    def minimize(self, loss: Tensor) -> tuple[None, list[tuple[Tensor, Tensor]]]:
        """`step`, as in Paddle's dynamic mode: call `loss.backward()` first."""
        self.step()
        return self._minimized()

    def _minimized(self) -> tuple[None, list[tuple[Tensor, Tensor]]]:
        """What Paddle's `minimize` gives: no static ops, and each parameter with its gradient."""
        return None, [(p, p.grad) for p in self._parameter_list if p.grad is not None]

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Replace the gradients with zeros or with None."""
        for param in self._parameter_list:
            param.clear_grad(set_to_zero)

    clear_gradients = clear_grad

    def get_lr(self) -> float:
        rate = self._learning_rate if self._set_rate is None else self._set_rate
        return rate() if isinstance(rate, LRScheduler) else float(rate)

    def set_lr(self, value: float | Tensor) -> None:
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("an LRScheduler sets this optimizer's rate; call its step()")
        about_to_change(self)
        rate = self._learning_rate = _checked_rate(value)
        if not isinstance(rate, float):
            self._set_rate = None
        elif self._set_rate is None or current_state().dry:
            self._set_rate = Tensor(rate, "float64")
        else:
            data_of(self._set_rate)[()] = rate  # on the host, and no op for modes to see
        self._publish(RATE, rate if isinstance(rate, Tensor) else self._set_rate)

    @no_grad
    def state_dict(self) -> State:
        """The state's own tensors, made now if need be. Keys go by the parameters' positions."""
        about_to_change(self)
        flat = OptimizerState(
            (f"param_{position}.{name}", tensor)
            for position, param in enumerate(self._parameter_list)
            if not param.stop_gradient or position in self._states
            for name, tensor in self._state(param).items()
        )
        for tensor in flat.values():
            vars(tensor)["_roster"] = self._roster
        self._roster.entries()  # the last ones serve if the tensors outlive the optimizer
        rate = self._learning_rate if self._set_rate is None else self._set_rate
        if isinstance(rate, LRScheduler):
            flat |= {f"LR_Scheduler.{name}": t for name, t in rate.state_dict().items()}
        elif isinstance(rate, Tensor):
            flat[RATE] = rate
        flat.optimizer, self._handed_out[id(flat)] = self, flat
        return flat

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load tensors or arrays in place. Saved tensors find their parameters in any order."""
        keys = {key for key in state_dict if isinstance(key, str)}
        plan = Loading(self, keys, entries_in(state_dict), self._roster.entries())
        if missing := [key for key, source in plan.sources.items() if source not in keys]:
            raise ValueError(
                f"set_state_dict: the state lacks {show(missing)}; "
                "it must come from the same kind of optimizer over the same parameters"
            )
        plan.warn_of_unused()
        load_into(plan.targets, {key: state_dict[str(at)] for key, at in plan.sources.items()})
        plan.finish()


def _penalized(regularizer: WeightDecayRegularizer, decay: float = 0.0) -> Options:
    return {"regularizer": regularizer, "weight_decay": decay}


def _written(param: Tensor, master: Tensor) -> tuple[int, int]:
    return stamp_of(param)[0], stamp_of(master)[0]


def _warn_if_left_behind(param: Tensor) -> None:
    heir = param
    while (successor := links_of(heir).successor) is not None:
        heir = successor
    if not heir.stop_gradient and heir.grad is not None and not links_of(heir).followers:
        warnings.warn(
            f"the optimizer holds {param.name}, but a layer has since been given {heir.name} in "
            "its place, which no optimizer trains; use set_value(), or make the optimizer again",
            stacklevel=4,
        )
        links_of(param).successor = None
