"""Loss scaling."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import reduce
from math import inf
from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.nn._loading import load_into
from gradsmith.optimizer import Optimizer
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import data_of, type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.modes import CASTING, about_to_change, without_settings
from gradsmith.runtime.core.state import current_state, no_grad
from gradsmith.runtime.layout.placements import PARTIAL, VARYING, Layout
from gradsmith.runtime.layout.spec import spec_of
from gradsmith.runtime.primitives.local import relabel
from gradsmith.runtime.primitives.reshard import in_layout

_LARGEST = float(np.finfo(np.float32).max)
# Each option's lower and upper bound, which it must not reach.
_BOUNDS = {
    "incr_ratio": (1, inf),
    "decr_ratio": (0, 1),
    "incr_every_n_steps": (0, inf),
    "decr_every_n_nan_or_inf": (0, inf),
    "init_loss_scaling": (0, _LARGEST),
}


def _checked(**options: Any) -> dict[str, Any]:
    for name, value in options.items():
        low, high = _BOUNDS[name]
        if not low < value < high:
            bounds = f"above {low}" if high == inf else f"between {low} and {high:g}"
            raise ValueError(f"{name} must be {bounds}, not {value}")
    return options


class GradScaler:
    """Multiplies the loss so that small gradients fit float16, and skips steps that overflow."""

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable, self._is_dynamic = bool(enable), bool(enable and use_dynamic_loss_scaling)
        self._options = _checked(
            incr_ratio=incr_ratio,
            decr_ratio=decr_ratio,
            incr_every_n_steps=incr_every_n_steps,
            decr_every_n_nan_or_inf=decr_every_n_nan_or_inf,
        )
        # Tensors for life, so that a traced program and a state dict see every change.
        self._scale = Tensor([1.0], "float32")
        self._state = {"scale": self._scale, "incr_count": Tensor(0), "decr_count": Tensor(0)}
        self.set_init_loss_scaling(init_loss_scaling if enable else 1.0)
        # Since the last update, by the id of an optimizer.
        self._overflowed: dict[int, bool] = {}
        self._stepped: set[int] = set()

    @without_settings(CASTING)
    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale, in at least float32."""
        if not isinstance(var, Tensor):
            raise TypeError(f"scale takes a Tensor, not {show(var)}")
        return var * ops.reshape(ops.assign(self._scale), ()) if self._enable else var

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale. `step` does so if you have not."""
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scaler works on an Optimizer, not on {show(optimizer)}")
        if not self._enable:
            return
        if id(optimizer) in self._overflowed:
            done = "step()" if id(optimizer) in self._stepped else "unscale_()"
            raise RuntimeError(f"{done} has been called for this optimizer; call update() first")
        about_to_change(self)
        optimizer._reduce_gradients()
        grads = [p.grad for p in optimizer._parameter_list if p.grad is not None]
        flags = _unscaled(grads, self._scale)
        # A dry run has no values, and prices a step that is taken.
        self._overflowed[id(optimizer)] = not current_state().dry and any(map(bool, flags))

    def step(self, optimizer: Optimizer) -> None:
        """`optimizer.step()`, unless a gradient is infinite or NaN on some rank."""
        if id(optimizer) not in self._overflowed or id(optimizer) in self._stepped:
            self.unscale_(optimizer)
        if not self._overflowed.get(id(optimizer)):
            with without_settings(CASTING):
                optimizer.step()
        about_to_change(self)
        if self._is_dynamic:
            self._stepped.add(id(optimizer))
        else:  # there is nothing to update, so a script need not call it
            self._overflowed.pop(id(optimizer), None)

    def update(self) -> None:
        """End the step. Shrink the scale after overflows, and grow it after enough good steps."""
        if self._is_dynamic and not self._overflowed:
            raise RuntimeError("update() has no step to learn from; call step(optimizer) first")
        about_to_change(self)
        overflowed = any(self._overflowed.values())
        self._overflowed, self._stepped = {}, set()
        if not self._is_dynamic or current_state().dry:
            return
        way, other = ("decr", "incr") if overflowed else ("incr", "decr")
        count = self._state[f"{way}_count"].item() + 1
        if (
            count
            >= self._options["decr_every_n_nan_or_inf" if overflowed else "incr_every_n_steps"]
        ):
            count, scale = 0, self._scale.item() * self._options[f"{way}_ratio"]
            if 1 / _LARGEST < scale < _LARGEST:
                self._store("scale", scale)
        self._store(f"{way}_count", count)
        self._store(f"{other}_count", 0)

    def _store(self, name: str, value: float) -> None:
        data_of(self._state[name])[...] = value  # on the host, and no op for modes to see

    def minimize(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """`step` and `update`. Call `backward()` on the scaled loss first."""
        self.step(optimizer)
        self.update()
        return optimizer._minimized()

    def state_dict(self) -> dict[str, Any]:
        """The options, and the scaler's own tensors for the scale and the counts."""
        dynamic = {"use_dynamic_loss_scaling": self._is_dynamic}
        return {**self._state, **self._options, **dynamic} if self._enable else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if not self._enable:
            return
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            raise ValueError(
                f"load_state_dict: the state lacks {', '.join(missing)}; "
                "it must come from a scaler that was enabled"
            )
        options = _checked(**{name: state_dict[name] for name in self._options})
        load_into(self._state, {name: state_dict[name] for name in self._state})
        about_to_change(self)
        self._options, self._is_dynamic = options, bool(state_dict["use_dynamic_loss_scaling"])
        if not current_state().dry:
            self._first_scale = self._scale.item()

    set_state_dict = load_state_dict

    def is_enable(self) -> bool:
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        return self._is_dynamic

    def get_init_loss_scaling(self) -> float:
        return self._first_scale

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Go on from this scale."""
        _checked(init_loss_scaling=new_init_loss_scaling)
        about_to_change(self)
        self._first_scale = new_init_loss_scaling
        if not current_state().dry:
            self._store("scale", new_init_loss_scaling)

    def get_incr_ratio(self) -> float:
        return self._options["incr_ratio"]

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        self._options |= _checked(incr_ratio=new_incr_ratio)

    def get_decr_ratio(self) -> float:
        return self._options["decr_ratio"]

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        self._options |= _checked(decr_ratio=new_decr_ratio)

    def get_incr_every_n_steps(self) -> int:
        return self._options["incr_every_n_steps"]

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        self._options |= _checked(incr_every_n_steps=new_incr_every_n_steps)

    def get_decr_every_n_nan_or_inf(self) -> int:
        return self._options["decr_every_n_nan_or_inf"]

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        self._options |= _checked(decr_every_n_nan_or_inf=new_decr_every_n_nan_or_inf)


@no_grad
@without_settings(CASTING)
def _unscaled(grads: list[Tensor], scale: Tensor) -> list[Tensor]:
    """For each mesh, a dense flag of whether a result is not finite. No gradient moves."""
    alike: dict[Layout | None, list[Tensor]] = defaultdict(list)
    for grad in grads:
        alike[type_of(grad).layout].append(grad)
    flags: dict[Any, list[Tensor]] = defaultdict(list)
    for group in alike.values():
        flag = _agreed(ops.check_finite_and_unscale_(group, scale)[1])
        flags[flag.process_mesh].append(flag)
    return [in_layout(reduce(ops.logical_or, found), None, "unscale") for found in flags.values()]


def _agreed(flag: Tensor) -> Tensor:
    """Each rank has its own flag for local tensors."""
    layout = type_of(flag).layout
    if layout is None or not layout.is_local:
        return flag
    count = ops.cast(flag, "int32")
    axes = (axis for axis, placement in enumerate(layout.placements) if placement == VARYING)
    summed = layout.replace(dict.fromkeys(axes, PARTIAL))
    return relabel(count, spec_of((1,), count.dtype, summed)) > 0
