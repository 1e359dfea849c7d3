"""Run ops through their own functions, so that modes see them as they see eager calls.

A *frame* is a list with a slot for each value, followed by the attributes of all ops.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from gradsmith.runtime import Tensor
from gradsmith.runtime.base.callers import traced_source
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.core.modes import without_settings
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.overflow import as_backward
from gradsmith.runtime.layout.spec import NoData, members

from ._ir import META, Operation, Value

Frame = list[Any]


class Step(NamedTuple):
    function: Callable[..., Any]
    arguments: Callable[[Frame], Sequence[Any]]
    result: int | Operation  # a slot, or the op if it has several results
    frees: tuple[int, ...]
    source: str | None


class Compiler:
    """Turns ops into steps. `blank` is the frame that every run starts from."""

    def __init__(self, size: int, keys: Mapping[int, int]) -> None:
        self.blank: Frame = [None] * size
        self._none, self._keys = self.slot(None), keys
        self.draws_slot = self.slot(None)  # for the `Draws`, and the index of the run's first

    def slot(self, content: Any) -> int:
        self.blank.append(content)
        return len(self.blank) - 1

    def steps(self, ops: Sequence[Operation], kept: Collection[int]) -> list[Step]:
        """A step for each op. Values that are not `kept` are freed at their last use."""
        seen, steps = set(kept), []
        for op in reversed(ops):
            frees = tuple({*op._reads, *op._defines} - seen)
            seen.update(frees)
            assert op._op is not None
            is_single = len(op.results) == 1 and isinstance(op.results[0], Value)
            result = op.results[0].id if is_single else op
            function = op._op.function
            if op.is_backward and any(v and v._type.is_half for v in members(op.results)):
                function = partial(as_backward, function)
            step = Step(function, self._arguments(op), result, frees, op.source)
            steps.append(self._drawing(step, self._keys[id(op)]) if op._draws else step)
        return steps[::-1]

    def _drawing(self, step: Step, index: int) -> Step:
        """Give a random op the key that it would get in eager calls, one after another."""
        slot = self.draws_slot

        def call(place: tuple[Draws, int], *args: Any) -> Any:
            return place[0].call(place[1] + index, step.function, *args)

        return step._replace(function=call, arguments=lambda f: (f[slot], *step.arguments(f)))

    def _arguments(self, op: Operation) -> Callable[[Frame], Sequence[Any]]:
        def slot(value: Value | None) -> int:
            if value is None:
                return self._none
            return self.slot(_stand_in(op, value)) if value.id == META else value.id

        slots: list[Any] = [[*map(slot, v)] if type(v) is tuple else slot(v) for v in op.operands]
        slots += [self.slot(value) for _, value in op._attributes]
        if len(slots) > 1 and tuple not in map(type, op.operands):
            return itemgetter(*slots)
        return lambda frame: [
            [frame[at] for at in place] if type(place) is list else frame[place] for place in slots
        ]


def _stand_in(op: Operation, value: Value) -> Tensor:
    spec = value._type
    layouts = (result._type.layout for result in members(op.results) if result is not None)
    # A sharded kernel is given blanks of its own.
    needs_arrays = spec.layout is None or any(layout and layout.is_local for layout in layouts)
    return wrap(spec.blank if needs_arrays else NoData(), spec)


@without_settings()  # the ops are those that the trace's settings made
def run(steps: Iterable[Step], frame: Frame) -> None:
    token = traced_source.set(None)
    try:
        for function, arguments, result, frees, source in steps:
            traced_source.set(source)
            if isinstance(result, int):
                frame[result] = function(*arguments(frame))
            else:
                _store(result, function(*arguments(frame)), frame)
            for slot in frees:
                frame[slot] = None
    finally:
        traced_source.reset(token)


def _store(op: Operation, returned: Any, frame: Frame) -> None:
    assert op._op is not None
    tensors = members(op._op.results(returned))
    for value, tensor in zip(members(op.results), tensors, strict=False):
        if value is not None:
            frame[value.id] = tensor


class Draws:
    """Takes `count` keys from the generator at once, so that they can be used in any order."""

    def __init__(self, count: int) -> None:
        self._seed, self._first = seeds.get_rng_state()
        for _ in range(count):
            seeds.draw()

    def call(self, index: int, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function that takes one key, and give it the one with that index."""
        with seeds.stream(self._seed):
            seeds.generator().count = self._first + index
            return function(*args)
