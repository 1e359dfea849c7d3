"""One concrete call of an op, and the ways in which every check runs and compares it."""

from __future__ import annotations

import re
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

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

from ._arrays import coarsest, largest, weights_for, wide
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


class Tried(NamedTuple):
    """A row that has been imposed. `how` has its placements, or what else sets it apart."""

    op: Op
    label: str
    how: tuple[Any, ...]


@dataclass
class Subject:
    """An entry with its generated code, and what its checks have noted so far."""

    entry: Entry
    registry: Registry
    package: Any
    notes: dict[str, Check] = field(default_factory=dict)
    compared: list[Check] = field(default_factory=list)
    described: set[str] = field(default_factory=set)  # entries whose rule has fitted some call
    tried: Counter[Tried] = field(default_factory=Counter)  # on how many samples
    failed: set[Check] = field(default_factory=set)  # later checks leave those parts out

    @cached_property
    def op(self) -> Op:
        return self.package._package.op(self.entry.name)

    def aside(self) -> Subject:
        """For trials that must leave no record."""
        return replace(self, notes={}, compared=[], described=set(), tried=Counter())

    @property
    def backward(self) -> Entry:
        """The entry that answers for the op's gradient."""
        gradient = self.entry.gradient
        return gradient.entry if gradient and not gradient.is_builtin else self.entry


class _Arguments(Mode):
    """Gives a call's arguments, checked and converted, in place of its result."""

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        return args


class Precision(Mode):
    """Finds the bytes of the least precise real number that a formula's ops compute."""

    def __init__(self, entry: Entry) -> None:
        self.bytes = 8
        # A `reference` says what the op must give, however it gets there.
        self.counts = entry.kernel is None and entry.reference is None

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        result = proceed(*args)
        if self.counts:
            outputs = present(result if type(result) is tuple else [result])
            self.bytes = min(self.bytes, coarsest(np.empty(0, out.dtype) for out in outputs))
        return result


@dataclass(frozen=True, eq=False)
class Case:
    """Tensors are kept flat: lists are spread out and absent ones left out, as in a rule's rows."""

    subject: Subject
    arrays: tuple[Array, ...]
    slots: tuple[Any, ...]  # for each input: an index into `arrays`, a list of them, or None
    attributes: tuple[Any, ...]
    sample: Sample | None = None
    store: Callable[[int, Array], Array] | None = None  # copies an array, in its own memory order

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

    @cached_property
    def sources(self) -> list[Any]:
        """What the sample has for each array: a `Range`, a `Literal` or a number."""
        assert self.sample is not None
        return present(self.sample.values[: len(self.op.inputs)])

    def converted(self, convert: Callable[[DType], DType]) -> Case:
        return replace(self, arrays=tuple(a.astype(convert(a.dtype)) for a in self.arrays))

    def grouped(self, flat: Sequence[Any]) -> list[Any]:
        """From a value for each array to one for each input."""
        return [each(flat.__getitem__, slot) for slot in self.slots]

    def tensors(self, wanted: Iterable[int] = ()) -> list[Tensor]:
        return leaves(self.arrays, wanted, self.store)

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

    @property
    def writes(self) -> list[tuple[int, int]]:
        """The index of each array that the in-place form writes, and of the output that it gets."""

        def indices(name: str, names: Sequence[str]) -> list[int]:
            return [at for at, other in enumerate(names) if base_name(other) == name]

        return [
            pair
            for target, out in self.subject.entry.inplace
            for pair in zip(
                indices(target, self.input_names), indices(out, self.output_names), strict=False
            )
        ]

    @cached_property
    def differentiable(self) -> list[int]:
        """The arrays that the entry gives a gradient."""
        gradient, slots = self.subject.entry.gradient, self.slots
        if not self.op.is_composite:
            slots = tuple(slots[at] for at in sorted(gradient.results.values())) if gradient else ()
        else:
            pairs = zip(self.op.inputs, slots, strict=True)
            slots = tuple(s for name, s in pairs if name not in self.subject.entry.no_gradient)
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
        found = pull_back(outputs, sources, leaves(self.weights, (), self.store), create_graph)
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
    def precision(self) -> int:
        """The bytes of the least precise real number in the call, also inside its formula."""
        with Precision(self.subject.entry) as inside:
            if inside.counts:
                self.call(self.tensors())
        return min(inside.bytes, coarsest((*self.arrays, *self.outputs)))

    @cached_property
    def _rounding(self) -> tuple[float, float]:
        share = _ROUNDING[self.precision]
        return share, _INPUT_SHARE * max(map(largest, self.arrays), default=0.0)

    def _errors(self, ours: Array, theirs: Array) -> Array:
        """For each element, 0 or how far it is off beyond rounding."""
        differs = np.asarray(ours != theirs)
        if not dtypes.is_inexact(theirs.dtype) or not differs.any():
            return differs
        share, floor = self._rounding
        gap = np.abs(wide(ours) - wide(theirs))
        agrees = gap <= share * (largest(theirs) + floor)
        agrees |= ~differs | (np.isnan(ours) & np.isnan(theirs))
        return np.where(agrees, 0, np.where(np.isnan(gap), np.inf, gap))

    def agrees(self, ours: Array, theirs: Array) -> bool:
        return not self._errors(ours, theirs).any()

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
        for name, ours, theirs in zip(names, got, want, strict=True):
            if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                return f"{name}: {sides[0]} gives {show(ours)}, {sides[1]} gives {show(theirs)}"
            if (error := self._errors(ours, theirs)).any():
                at = np.unravel_index(error.argmax(), error.shape)
                values = f"{sides[0]} gives {ours[at]}, {sides[1]} gives {theirs[at]}"
                return f"{element(name, at)}: {values}"
        return None


def planned(subject: Subject, sample: Sample) -> Case | None:
    """The case of a sample that we made up, if `infer_meta` takes it."""
    try:
        case = Case.of_sample(subject, sample)
        return case if subject.op.kernel is None or case.plan else None
    except Exception:
        return None


def fault_of(test: Callable[[Case], None], case: Case) -> Fault | None:
    try:
        test(case)
    except Fault as fault:
        return fault
    except Exception as error:
        found = Fault("the op fails", case.describe(), raised(error))
        found.__cause__ = error
        return found
    return None


def is_refusal(case: Case, error: BaseException | None) -> bool:
    """Whether the op says no by design: to an index, a matrix, or in a statement of its kernel."""
    code = getattr(case.op.kernel, "__code__", None)
    has_index = any(array.dtype.kind in "iu" for array in case.arrays)
    while error is not None:
        if isinstance(error, np.linalg.LinAlgError) or (
            has_index and isinstance(error, IndexError)
        ):
            return True
        last = traceback.extract_tb(error.__traceback__)[-1]
        is_own = code is not None and last.filename == code.co_filename
        if is_own and re.search(r"\b(raise|assert)\b", last.line or ""):
            return True
        error = error.__cause__
    return False


def base_name(name: str) -> str:
    """That of the list, for one of its members."""
    return name.partition("[")[0]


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


def leaves(
    arrays: Iterable[Array],
    wanted: Iterable[int] = (),
    store: Callable[[int, Array], Array] | None = None,
) -> list[Tensor]:
    """Tensors with copies of the arrays, so that no run can spoil the next."""
    tensors = [wrap_array(store(at, a) if store else np.array(a)) for at, a in enumerate(arrays)]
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


def raised(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
