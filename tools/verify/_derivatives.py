"""First and second derivatives against finite differences, and a gradient's bodies against each
other.

One random direction screens a whole input. Only a mismatch is narrowed down, to one element.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradsmith.codegen.model import Role
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.core.modes import Mode

from ._arrays import coarsest, largest, noise, weights_for, wide, widest
from ._case import Case, Fault, base_name, element, leaves, pull_back, raised

_EPSILON = {2: 2.0**-8, 4: 2.0**-23, 8: 2.0**-52}
_KINKS = 6  # elements that may be set aside because the function is not smooth there
_Function = Callable[[Sequence[Tensor]], list[Tensor]]


@dataclass
class _Probe:
    """The weighted sum of a function's outputs, as one of its inputs moves."""

    function: _Function
    arrays: Sequence[Array]
    weights: Sequence[Array]
    index: int
    epsilon: float

    @cached_property
    def gradient(self) -> Array:
        tensors = leaves(self.arrays, [self.index])
        outputs = self.function(tensors)
        return wide(pull_back(outputs, [tensors[self.index]], leaves(self.weights))[0].numpy())

    @property
    def share(self) -> float:
        return self.epsilon**0.375

    @cached_property
    def step(self) -> float:
        return self.share * (largest(self.arrays[self.index]) or 1.0)

    def terms(self, shift: Array | float) -> Array:
        arrays = list(self.arrays)
        arrays[self.index] = np.asarray(arrays[self.index] + shift, arrays[self.index].dtype)
        pairs = zip(self.function(leaves(arrays)), self.weights, strict=True)
        terms = [(wide(out.numpy()) * wide(w).conj()).real[w != 0] for out, w in pairs]
        return np.concatenate([np.zeros(0), *terms])

    @cached_property
    def center(self) -> Array:
        return self.terms(0.0)

    def slopes(self, direction: Array, step: float) -> tuple[float, float]:
        """The differences to the right and to the left."""
        right, left = (self.terms(sign * step * direction) - self.center for sign in (1, -1))
        return float(right.sum()) / step, -float(left.sum()) / step

    def excess(self, direction: Array) -> float:
        """By how much the gradient misses the central difference, beyond what rounding explains."""
        products = (self.gradient.conj() * direction).real[direction != 0]
        error = abs(products.sum() - sum(self.slopes(direction, self.step)) / 2)
        rounding = 16 * self.epsilon * (np.abs(self.center).sum() + self.step) / self.step
        excess = error - 4 * self.share * np.abs(products).sum() - rounding
        return float(excess) if np.isfinite(excess) else np.inf

    def worst(self, direction: Array) -> Array:
        """`direction`, cut down by halves to the element that misses most."""
        while len(live := np.flatnonzero(direction)) > 1:
            first = np.arange(direction.size).reshape(direction.shape) < live[len(live) // 2]
            direction = max(direction * first, direction * ~first, key=self.excess)
        return direction

    def mismatch(self) -> tuple[tuple[int, ...], float, float] | None:
        """An element, with its slope by the gradient and by differences."""
        direction = noise(np.random.default_rng([self.index, 2]), self.arrays[self.index])
        for _ in range(_KINKS):
            if not direction.any() or self.excess(direction) <= 0:
                break
            single = self.worst(direction)
            at = tuple(np.argwhere(single)[0])
            unit = np.asarray(single / (single[at] if single.dtype.kind != "c" else 1))
            right, left = self.slopes(unit, self.step)
            numeric, finer = (right + left) / 2, sum(self.slopes(unit, self.step / 4)) / 2
            # At a kink the two sides differ, and near a pole or a jump the two steps do.
            doubt = abs(right - left) + 8 * abs(numeric - finer)
            if np.isfinite(doubt) and self.excess(unit) > doubt:
                return at, float((self.gradient[at].conj() * unit[at]).real) + 0.0, numeric
            direction = np.asarray(direction - single)
        return None


def smooth_slope(case: Case, index: int, at: tuple[int, ...]) -> float | None:
    """The slope by one element of an input, unless the op has a kink, a jump or a pole there."""
    probe = _Probe(case.call, case.arrays, _taken_weights(case), index, _EPSILON[8])
    unit = np.zeros_like(case.arrays[index])
    unit[at] = 1
    try:
        slopes = [*probe.slopes(unit, probe.step), *probe.slopes(unit, probe.step / 4)]
    except Exception:
        return None
    is_smooth = np.ptp(slopes) < 1e-2 * (abs(slopes[0]) + 1)
    return float(np.mean(slopes)) + 0.0 if is_smooth else None


def _widened(case: Case) -> Case:
    """Differences need double precision, if the op takes it."""
    wider = case.converted(widest)
    try:
        return wider if wider.outputs else case
    except Exception:
        return case


def check_gradients(case: Case, is_brief: bool = False) -> None:
    """`is_brief` leaves out the notes and the second derivatives."""
    if not case.differentiable:
        return
    try:
        case.dense_gradients()
        case = _widened(case)
        weights = _taken_weights(case)
        if not any(weight.any() for weight in weights):
            return
        _check_first(case, weights)
        _check_body(case, "over arrays", "over ops", _under_a_mode(case))
        if (recorded := _recorded(case)) is not None:
            is_fused = case.subject.backward.is_backward and case.subject.backward.kernel
            plain = "by the gradient kernel" if is_fused else "without create_graph"
            _check_body(case, plain, "by the formula" if is_fused else "with it", recorded)
        if not is_brief:
            _note_forgotten(case, weights)
            _note_dropped(case, weights)
            if recorded is not None:
                _check_second(case, weights)
    except Fault:
        raise
    except Exception as error:
        details = case.describe(), raised(error)
        raise Fault("the gradient fails", *details, entry=case.subject.backward) from error


def _taken_weights(case: Case) -> list[Array]:
    """An output whose gradient the backward entry does not take counts as a constant."""
    outputs = case.call(case.tensors(case.differentiable))
    pairs = zip(outputs, case.weights, strict=True)
    return [np.zeros_like(weight) if out.stop_gradient else weight for out, weight in pairs]


def _check_first(case: Case, weights: Sequence[Array]) -> None:
    epsilon = _EPSILON[case.precision]
    for index in case.differentiable:
        probe = _Probe(case.call, case.arrays, weights, index, epsilon)
        _judge(case, probe, case.input_names[index], "the gradient of")


def _note_forgotten(case: Case, weights: Sequence[Array]) -> None:
    for index, (name, array) in enumerate(zip(case.input_names, case.arrays, strict=True)):
        is_meant = base_name(name) in case.subject.entry.no_gradient
        if index not in case.differentiable and array.dtype == dtypes.float64 and not is_meant:
            probe = _Probe(case.call, case.arrays, weights, index, _EPSILON[8])
            with suppress(Exception):  # its values may be codes that cannot be nudged
                if abs(probe.slopes(noise(np.random.default_rng(0), array), probe.step)[0]) > 0:
                    note = f"{name} gets no gradient, although the result depends on it"
                    case.subject.notes[note] = "gradient"


def _note_dropped(case: Case, weights: Sequence[Array]) -> None:
    hidden = {output.name for output in case.subject.entry.outputs if output.intermediate}
    for at, name in enumerate(case.output_names):
        if name in hidden or weights[at].any() or not dtypes.is_inexact(weights[at].dtype):
            continue
        alone = [w if other == at else np.zeros_like(w) for other, w in enumerate(case.weights)]
        for index in case.differentiable:
            probe = _Probe(case.call, case.arrays, alone, index, _EPSILON[8])
            if (
                abs(
                    probe.slopes(noise(np.random.default_rng(0), case.arrays[index]), probe.step)[0]
                )
                > 0
            ):
                note = f"no gradient flows back from {name}, although it depends on the inputs"
                case.subject.notes[note] = "gradient"


def _check_second(case: Case, weights: Sequence[Array]) -> None:
    """The gradient as a function of the inputs and of the incoming gradients."""
    count, wanted = len(case.arrays), case.differentiable

    def gradients(tensors: Sequence[Tensor]) -> list[Tensor]:
        is_recorded = not all(tensor.stop_gradient for tensor in tensors)
        sources = [tensors[at] for at in wanted]
        for source in sources:
            source.stop_gradient = False
        return pull_back(case.call(tensors[:count]), sources, tensors[count:], is_recorded)

    arrays = [*case.arrays, *weights]
    names = [*case.input_names, *(f"{name}_grad" for name in case.output_names)]
    outer = weights_for([gradient.numpy() for gradient in gradients(leaves(arrays))], 2)
    epsilon = _EPSILON[min(coarsest(arrays), case.precision)]
    for index in (*wanted, *(count + at for at, weight in enumerate(weights) if weight.any())):
        probe = _Probe(gradients, arrays, outer, index, epsilon)
        causes = _saved_constants(case) if index < count else []
        _judge(case, probe, names[index], "the second derivative by", *causes)


def _saved_constants(case: Case) -> list[str]:
    """A gradient that reads an output and takes none for it sees that output as a constant."""
    entry = case.subject.entry
    links = entry.gradient.names.values() if entry.gradient else ()
    read, taken = ({k.index for k in links if k.role is r} for r in (Role.OUTPUT, Role.OUTPUT_GRAD))
    named = zip(case.output_names, case.outputs, strict=True)
    floats = {base_name(name) for name, out in named if dtypes.is_inexact(out.dtype)}
    outputs = (entry.outputs[at] for at in sorted(read - taken))
    return [
        f"the gradient reads the saved {'intermediate' if out.intermediate else 'output'} "
        f"{out.name} and takes no {out.name}_grad, so a second derivative holds it constant; "
        f"compute it again from the inputs, or add the term for {out.name}_grad"
        for out in outputs
        if out.name in floats
    ]


def _judge(case: Case, probe: _Probe, name: str, what: str, *causes: str) -> None:
    if found := probe.mismatch():
        at, given, numeric = found
        both = f"backward gives {given:.8g}, finite differences give {numeric:.8g}"
        details = case.describe(), f"{element(name, at)}: {both}", *causes
        raise Fault(f"{what} {name} is wrong", *details, entry=case.subject.backward)
    case.subject.compared.append("gradient")


def _under_a_mode(case: Case) -> list[Array]:
    """A node then runs its body over ops, as it does for sharded tensors."""
    with Mode():
        return case.dense_gradients()


def _recorded(case: Case) -> list[Array] | None:
    """None if a gradient kernel has nothing to be differentiated again by."""
    try:
        return case.dense_gradients(create_graph=True)
    except RuntimeError as error:
        if "cannot be differentiated again" not in str(error):
            raise
        case.subject.notes[f"second derivatives were not checked: {error}"] = "gradient"
        return None


def _check_body(case: Case, plain: str, other: str, got: Sequence[Array]) -> None:
    sides = f"backward {other}", f"backward {plain}"
    if found := case.difference(case.gradient_names, got, case.dense_gradients(), sides):
        message = f"the gradient {plain} differs from that {other}"
        raise Fault(message, case.describe(), found, entry=case.subject.backward)
    case.subject.compared.append("gradient")
