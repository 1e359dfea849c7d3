"""One concrete call of an op, and the ways in which every check runs and compares it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gradsmith.codegen.model import Entry, Registry
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.autograd.engine import grad
from gradsmith.runtime.base.meta import Array, DType
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.modes import Mode
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.core.tensor import wrap_array
from gradsmith.runtime.layout.spec import each, members
from gradsmith.runtime.plan.call import plan_call
from gradsmith.runtime.plan.meta_plan import Plan

from ._report import Check
from ._samples import Sample

# By the bytes of a real number: the share of the largest value that rounding may explain.
_ROUNDING = {2: 5e-2, 4: 1e-4, 8: 1e-9}
_INPUT_SHARE = 0.05  # terms can cancel, so a part of the largest input counts as well


class Fault(Exception):
    """A check failed. `entry` is the one to mend, if that is not the op's own."""

    def __init__(self, message: str, *details: str, entry: Entry | None = None) -> None:
        super().__init__(message)
        self.message, self.details, self.entry = message, details, entry


@dataclass
class Subject:
    """An entry with its generated code, and what its checks have noted so far."""

    entry: Entry
    registry: Registry
    package: Any
    notes: dict[str, Check] = field(default_factory=dict)
    compared: list[Check] = field(default_factory=list)
    described: set[str] = field(default_factory=set)  # entries whose rule has fitted some call
    failed: set[Check] = field(default_factory=set)  # later checks leave those parts out

    @cached_property
    def op(self) -> Op:
        return self.package._package.op(self.entry.name)

    @property
    def backward(self) -> Entry:
        """The entry that answers for the op's gradient."""
        gradient = self.entry.gradient
        return gradient.entry if gradient and not gradient.is_builtin else self.entry


class _Arguments(Mode):
    """Gives a call's arguments, checked and converted, in place of its result."""

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        return args


@dataclass(frozen=True, eq=False)
class Case:
    """Tensors are kept flat: lists are spread out and absent ones left out, as in a rule's rows."""

    subject: Subject
    arrays: tuple[Array, ...]
    slots: tuple[Any, ...]  # for each input: an index into `arrays`, a list of them, or None
    attributes: tuple[Any, ...]
    sample: Sample | None = None

    @classmethod
    def of_call(cls, subject: Subject, args: Sequence[Any]) -> Case:
        count, arrays = len(subject.op.inputs), []

        def slot(tensor: Tensor) -> int:
            arrays.append(tensor.numpy())
            return len(arrays) - 1

        slots = tuple(each(slot, value) for value in args[:count])
        return cls(subject, tuple(arrays), slots, tuple(args[count:]))

    @classmethod
    def of_sample(cls, subject: Subject, sample: Sample) -> Case:
        rng = np.random.default_rng(sample.seed)
        with _Arguments():
            args = subject.op.function(*sample.map(lambda tensor: wrap_array(tensor.draw(rng))))
        return replace(cls.of_call(subject, args), sample=sample)

    @property
    def op(self) -> Op:
        return self.subject.op

    def converted(self, convert: Callable[[DType], DType]) -> Case:
        return replace(self, arrays=tuple(a.astype(convert(a.dtype)) for a in self.arrays))

    def grouped(self, flat: Sequence[Any]) -> list[Any]:
        """From a value for each array to one for each input."""
        return [each(flat.__getitem__, slot) for slot in self.slots]

    def tensors(self, wanted: Iterable[int] = ()) -> list[Tensor]:
        return leaves(self.arrays, wanted)

    def call(self, tensors: Sequence[Tensor], function: Any = None) -> list[Tensor]:
        """The outputs. Every call draws the same random numbers."""
        with seeds.stream(0):
            result = (function or self.op.function)(*self.grouped(tensors), *self.attributes)
        return present(result if type(result) is tuple else [result])

    @cached_property
    def plan(self) -> Plan:
        """That of the dense call, for an op with a kernel."""
        return plan_call(self.op, *self.grouped(self.tensors()), *self.attributes).meta

    @cached_property
    def input_names(self) -> list[str]:
        return flat_names(self.op.inputs, self.slots)

    @cached_property
    def _dense(self) -> tuple[list[str], list[Array]]:
        with seeds.stream(0):
            result = self.op.function(*self.grouped(self.tensors()), *self.attributes)
        values = [result] if len(self.op.outputs) == 1 else list(result or ())
        return flat_names(self.op.outputs, values), [out.numpy() for out in present(values)]

    @property
    def output_names(self) -> list[str]:
        return self._dense[0]

    @property
    def outputs(self) -> list[Array]:
        return self._dense[1]

    @cached_property
    def differentiable(self) -> list[int]:
        """The arrays that the entry gives a gradient."""
        gradient, slots = self.subject.entry.gradient, self.slots
        if not self.op.is_composite:
            slots = tuple(slots[at] for at in sorted(gradient.results.values())) if gradient else ()
        return [at for at in present(slots) if dtypes.is_inexact(self.arrays[at].dtype)]

    @cached_property
    def weights(self) -> list[Array]:
        """An incoming gradient for each output."""
        return weights_for(self.outputs, 1)

    def backward(
        self, outputs: Sequence[Tensor], tensors: Sequence[Tensor], create_graph: bool = False
    ) -> list[Array]:
        """The gradients of the differentiable inputs."""
        sources = [tensors[at] for at in self.differentiable]
        found = pull_back(outputs, sources, leaves(self.weights), create_graph)
        return [gradient.numpy() for gradient in found]

    def dense_gradients(self, create_graph: bool = False) -> list[Array]:
        tensors = self.tensors(self.differentiable)
        return self.backward(self.call(tensors), tensors, create_graph)

    @cached_property
    def gradients(self) -> list[Array] | None:
        """The dense ones, if there are any that other results can be held against."""
        if "gradient" in self.subject.failed or not self.differentiable:
            return None
        try:
            return self.dense_gradients()
        except Exception:
            return None  # a gradient kernel's own backward, which only a third order would use

    @property
    def gradient_names(self) -> list[str]:
        return [f"grad({self.input_names[at]})" for at in self.differentiable]

    def describe(self, tensors: Sequence[Tensor] | None = None) -> str:
        values = (*self.grouped(tensors or self.tensors()), *self.attributes)
        named = zip(self.subject.entry.args, values, strict=False)  # a `mirror` is left out
        return f"{self.op.name}({', '.join(f'{arg.name}={show(v)}' for arg, v in named)})"

    @cached_property
    def _rounding(self) -> tuple[float, float]:
        share = _ROUNDING[coarsest((*self.arrays, *self.outputs))]
        return share, _INPUT_SHARE * max(map(largest, self.arrays), default=0.0)

    def difference(
        self,
        names: Sequence[str],
        got: Sequence[Array],
        want: Sequence[Array],
        sides: Sequence[str],
    ) -> str | None:
        """The worst element of the first pair that differs beyond rounding, with both values."""
        if len(got) != len(want):
            return f"{sides[0]} gives {len(got)} tensors, and {sides[1]} gives {len(want)}"
        share, floor = self._rounding
        for name, ours, theirs in zip(names, got, want, strict=True):
            if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                return f"{name}: {sides[0]} gives {show(ours)}, {sides[1]} gives {show(theirs)}"
            error = (ours != theirs).astype(float)
            if dtypes.is_inexact(theirs.dtype) and error.any():
                gap = np.abs(wide(ours) - wide(theirs))
                agrees = gap <= share * (largest(theirs) + floor)
                agrees |= (error == 0) | (np.isnan(ours) & np.isnan(theirs))
                error = np.where(agrees, 0, np.where(np.isnan(gap), np.inf, gap))
            if error.any():
                at = np.unravel_index(error.argmax(), error.shape)
                values = f"{sides[0]} gives {ours[at]}, {sides[1]} gives {theirs[at]}"
                return f"{element(name, at)}: {values}"
        return None


def present(values: Iterable[Any]) -> list[Any]:
    return [value for value in members(values) if value is not None]


def flat_names(names: Iterable[str], values: Iterable[Any]) -> list[str]:
    return [
        f"{name}[{index}]" if type(value) is list else name
        for name, value in zip(names, values, strict=True)
        for index, member in enumerate(members([value]))
        if member is not None
    ]


def element(name: str, at: Iterable[Any]) -> str:
    index = [int(position) for position in at]
    return f"{name}{index}" if index else name


def leaves(arrays: Iterable[Array], wanted: Iterable[int] = ()) -> list[Tensor]:
    """Tensors with copies of the arrays, so that no run can spoil the next."""
    tensors = [wrap_array(np.array(array)) for array in arrays]
    for index in wanted:
        tensors[index].stop_gradient = False
    return tensors


def pull_back(
    outputs: Sequence[Tensor],
    sources: Sequence[Tensor],
    weights: Sequence[Tensor],
    create_graph: bool = False,
) -> list[Tensor]:
    """The gradient of each source, with zeros for one that the outputs do not reach."""
    found = grad(outputs, sources, weights, create_graph=create_graph, allow_unused=True)
    return [
        wrap_array(np.zeros(source.shape, source.dtype)) if gradient is None else gradient
        for gradient, source in zip(found, sources, strict=True)
    ]


def noise(rng: np.random.Generator, like: Array) -> Array:
    """Values of either sign with a size in [0.5, 1.5), so that no element goes unseen."""

    def part() -> Any:
        return rng.uniform(0.5, 1.5, like.shape) * rng.choice((-1, 1), like.shape)

    return np.asarray(part() + 1j * part() if like.dtype.kind == "c" else part())


def weights_for(outputs: Sequence[Array], seed: int) -> list[Array]:
    """Random weights, which are zero where an output is not finite."""
    rng = np.random.default_rng([seed, 1])  # another stream than any sample's
    return [np.asarray(noise(rng, out) * np.isfinite(out)).astype(out.dtype) for out in outputs]


def wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def largest(array: Array) -> float:
    """The largest finite magnitude, or 0 for integers."""
    if not dtypes.is_inexact(array.dtype):
        return 0.0
    sizes = np.abs(wide(array))
    return float(np.max(sizes, initial=0.0, where=np.isfinite(sizes)))


def coarsest(arrays: Iterable[Array]) -> int:
    """The bytes of the least precise real number among the arrays."""
    inexact = (array.dtype for array in arrays if dtypes.is_inexact(array.dtype))
    return min((d.itemsize // 2 if d.kind == "c" else d.itemsize for d in inexact), default=8)


def raised(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
