"""Learning rate schedules. Call a schedule's `step()` after each step or epoch."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from math import cos, pi
from typing import Any

from gradsmith.nn._loading import load_into
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import data_of
from gradsmith.runtime.core.modes import about_to_change
from gradsmith.runtime.core.state import current_state

__all__ = [
    "CosineAnnealingDecay",
    "ExponentialDecay",
    "LRScheduler",
    "LambdaDecay",
    "LinearWarmup",
    "MultiStepDecay",
    "NoamDecay",
    "PiecewiseDecay",
    "StepDecay",
]


class LRScheduler:
    """Subclass it and define `get_lr` from `base_lr` and `last_epoch`."""

    verbose = False  # older pickles lack it

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if not learning_rate >= 0:
            raise ValueError(f"learning_rate must not be negative, and is {learning_rate}")
        self.base_lr, self.verbose = float(learning_rate), verbose
        # Tensors, so that loading a checkpoint into `state_dict()` restores the schedule.
        self._state = {"last_epoch": Tensor(last_epoch), "last_lr": Tensor(self.base_lr, "float64")}
        self.step()

    @property
    def last_epoch(self) -> int:
        return self._state["last_epoch"].item()

    @last_epoch.setter
    def last_epoch(self, epoch: int) -> None:
        about_to_change(self)
        self._store("last_epoch", epoch)

    @property
    def last_lr(self) -> float:
        return self._state["last_lr"].item()

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or to the one given."""
        about_to_change(self)
        self._store("last_epoch", self.last_epoch + 1 if epoch is None else epoch)
        self._store("last_lr", self.get_lr())
        if self.verbose:
            print(f"{type(self).__name__}: the rate of epoch {self.last_epoch} is {self.last_lr}")

    def _store(self, name: str, value: float) -> None:
        # This is bookkeeping on the host, and no op for modes to see.
        if current_state().dry:
            self._state[name] = Tensor(value, self._state[name].dtype)
        else:
            data_of(self._state[name])[()] = value

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self._state)

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        load_into(self._state, {name: state_dict[name] for name in self._state})


class LambdaDecay(LRScheduler):
    """The rate times `lr_lambda(epoch)`."""

    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class StepDecay(LRScheduler):
    """Multiplied by gamma every step_size epochs."""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.step_size, self.gamma = _positive("step_size", step_size), gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class ExponentialDecay(StepDecay):
    """Multiplied by gamma every epoch."""

    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        super().__init__(learning_rate, 1, gamma, last_epoch, verbose)


class MultiStepDecay(LRScheduler):
    """Multiplied by gamma at each milestone."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones, self.gamma = sorted(milestones), gamma
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect_right(self.milestones, self.last_epoch)


class PiecewiseDecay(LRScheduler):
    """The next of the values at each boundary."""

    def __init__(
        self,
        boundaries: Sequence[int],
        values: Sequence[float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if len(values) <= len(boundaries):
            raise ValueError(f"{len(boundaries)} boundaries need one more value, not {len(values)}")
        self.boundaries, self.values = boundaries, values
        super().__init__(values[0], last_epoch, verbose)

    def get_lr(self) -> float:
        return self.values[bisect_right(self.boundaries, self.last_epoch)]


class CosineAnnealingDecay(LRScheduler):
    """Half a cosine, down to eta_min at epoch T_max."""

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_max, self.eta_min = _positive("T_max", T_max), eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        share = (1 + cos(pi * self.last_epoch / self.T_max)) / 2
        return self.eta_min + (self.base_lr - self.eta_min) * share


class NoamDecay(LRScheduler):
    """A linear rise for warmup_steps, then the inverse square root of the step."""

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.d_model = _positive("d_model", d_model)
        self.warmup_steps = _positive("warmup_steps", warmup_steps)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        step = self.last_epoch
        share = min(max(step, 1) ** -0.5, step * self.warmup_steps**-1.5)
        return self.base_lr * self.d_model**-0.5 * share


class LinearWarmup(LRScheduler):
    """A line from start_lr to end_lr, and then `learning_rate`, a number or another schedule."""

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            rise = (self.end_lr - self.start_lr) * self.last_epoch / self.warmup_steps
            return self.start_lr + rise
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()


def _positive(name: str, value: int) -> int:
    if not value > 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return value
