"""Learning rate schedules. Call a schedule's `step()` after each step or epoch."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from math import ceil, cos, exp, inf, pi, prod
from typing import Any

from gradsmith.nn._loading import load_into
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import data_of
from gradsmith.runtime.core.modes import about_to_change
from gradsmith.runtime.core.state import current_state

__all__ = [
    "CosineAnnealingDecay",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialDecay",
    "InverseTimeDecay",
    "LRScheduler",
    "LambdaDecay",
    "LinearLR",
    "LinearWarmup",
    "MultiStepDecay",
    "MultiplicativeDecay",
    "NaturalExpDecay",
    "NoamDecay",
    "OneCycleLR",
    "PiecewiseDecay",
    "PolynomialDecay",
    "ReduceOnPlateau",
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

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.set_state_dict(state_dict)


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


class MultiplicativeDecay(LambdaDecay):
    """Multiplied by `lr_lambda(epoch)` at each epoch."""

    def get_lr(self) -> float:
        return prod(map(self.lr_lambda, range(1, self.last_epoch + 1)), start=self.base_lr)


class NaturalExpDecay(ExponentialDecay):
    """The rate times `exp(-gamma * epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr * exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(ExponentialDecay):
    """The rate over `1 + gamma * epoch`."""

    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class PolynomialDecay(LRScheduler):
    """A power of the time left, down to end_lr. With `cycle`, the end moves on once passed."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.decay_steps = _positive("decay_steps", decay_steps)
        self.end_lr, self.power, self.cycle = end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        spans = self.last_epoch / self.decay_steps
        done = spans / max(ceil(spans), 1) if self.cycle else min(spans, 1)
        return self.end_lr + (self.base_lr - self.end_lr) * (1 - done) ** self.power


class LinearLR(LRScheduler):
    """The rate times a factor that goes from start_factor to end_factor in total_steps."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = _positive("total_steps", total_steps)
        self.start_factor, self.end_factor = start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        done = min(self.last_epoch / self.total_steps, 1)
        return self.base_lr * (self.start_factor + (self.end_factor - self.start_factor) * done)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine of T_0 epochs, and then again, each time T_mult times as long."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not T_mult >= 1:
            raise ValueError(f"T_mult must be at least 1, not {T_mult}")
        self.T_0, self.T_mult, self.eta_min = _positive("T_0", T_0), T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def step(self, epoch: float | None = None) -> None:
        """The epoch may have a fraction, to step after each batch."""
        self._fraction = (epoch or 0) % 1
        super().step(None if epoch is None else int(epoch))

    def get_lr(self) -> float:
        time, period = self.last_epoch + self._fraction, self.T_0
        while self.T_mult > 1 and time >= period:
            time, period = time - period, period * self.T_mult
        share = (1 + cos(pi * (time % period) / period)) / 2
        return self.eta_min + (self.base_lr - self.eta_min) * share


class OneCycleLR(LRScheduler):
    """Up to max_learning_rate in phase_pct of the steps, and then down to end_learning_rate.

    With `three_phase`, it first falls back to where it started, as fast as it rose.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not 0 <= phase_pct <= 1 or (three_phase and phase_pct >= 0.5):
            raise ValueError(f"phase_pct must be 0 to 1, or below 0.5 in three phases: {phase_pct}")
        self.total_steps = _positive("total_steps", total_steps)
        self.anneal_strategy = _one_of("anneal_strategy", anneal_strategy, "cos", "linear")
        start, peak = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        self._corners = [(0.0, start), (peak, max_learning_rate)]
        self._corners += [(2 * peak, start)] * three_phase + [(total_steps - 1, end_learning_rate)]
        super().__init__(start, last_epoch, verbose)

    def get_lr(self) -> float:
        if (step := self.last_epoch) > self.total_steps:
            raise ValueError(f"step {step} is past the cycle's total_steps, {self.total_steps}")
        phases = list(pairwise(self._corners))
        (begin, first), (end, last) = next((p for p in phases if step <= p[1][0]), phases[-1])
        done = min((step - begin) / (end - begin), 1) if end > begin else 1
        share = (1 - cos(pi * done)) / 2 if self.anneal_strategy == "cos" else done
        return first + (last - first) * share


class CyclicLR(LRScheduler):
    """Triangles between two rates, whose height is scaled by `scale_fn` or else by `mode`."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if scale_fn is None:
            _one_of("mode", mode, "triangular", "triangular2", "exp_range")
        self._up = _positive("step_size_up", step_size_up)
        self._down = (
            self._up if step_size_down is None else _positive("step_size_down", step_size_down)
        )
        self.max_lr, self.mode, self.gamma = max_learning_rate, mode, exp_gamma
        self.scale_mode = _one_of("scale_mode", scale_mode, "cycle", "iterations")
        self.scale_fn = scale_fn
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles, step = divmod(self.last_epoch, self._up + self._down)
        height = min(step / self._up, 1 - (step - self._up) / self._down)
        if self.scale_fn:
            height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode != "triangular":
            height *= 0.5**cycles if self.mode == "triangular2" else self.gamma**self.last_epoch
        return self.base_lr + (self.max_lr - self.base_lr) * height


class ReduceOnPlateau(LRScheduler):
    """Multiplied by factor when the metric of `step` is no better for over patience epochs."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        if not factor < 1:
            raise ValueError(f"factor must be below 1, not {factor}")
        self.mode = _one_of("mode", mode.lower(), "min", "max")
        self.threshold_mode = _one_of("threshold_mode", threshold_mode.lower(), "rel", "abs")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        self.base_lr, self.verbose = float(learning_rate), verbose
        rates = {"last_lr": self.base_lr, "best": inf if self.mode == "min" else -inf}
        self._state = {name: Tensor(value, "float64") for name, value in rates.items()}
        self._state |= {n: Tensor(0) for n in ("last_epoch", "num_bad_epochs", "cooldown_counter")}

    def get_lr(self) -> float:
        return self.last_lr

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Go on to the next epoch, whose metric is a number or a tensor of one."""
        about_to_change(self)
        if cooling := self._state["cooldown_counter"].item():
            self._store("cooldown_counter", cooling - 1)
        elif not current_state().dry:
            self._judge(metrics.item() if hasattr(metrics, "item") else float(metrics))
        super().step(epoch)

    def _judge(self, metric: float) -> None:
        best, bad = self._state["best"].item(), self._state["num_bad_epochs"].item() + 1
        gain = best - metric if self.mode == "min" else metric - best
        if gain == inf or gain > self.threshold * (
            abs(best) if self.threshold_mode == "rel" else 1
        ):
            self._store("best", metric)
            bad = 0
        if bad > self.patience:
            self._store("cooldown_counter", self.cooldown)
            bad, lower = 0, max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self._store("last_lr", lower)
        self._store("num_bad_epochs", bad)


def _one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def _positive(name: str, value: int) -> int:
    if not value > 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return value
