"""Run a program on microbatches under a schedule.

Every process walks the same list of tasks and sends, ordered by when the schedule starts them, and
computes only on the shards that it holds. Since all agree on that order, no send waits for ever.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.autograd.engine import grad
from gradsmith.runtime.autograd.sums import Total
from gradsmith.runtime.core.access import node_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.node import Leaf
from gradsmith.runtime.core.state import current_state, is_grad_enabled, no_grad
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.overflow import as_backward
from gradsmith.runtime.primitives.precision import retype

from ._cut import Cut
from ._graph import checked_program
from ._ir import Operation, Value, leaves
from ._program import Program
from ._replay import Compiler, Draws, Frame, Step, run
from ._schedule import Schedule, checked_name
from ._tasks import position

# Only the order of sends among tasks rests on this guess, and no result does.
_BACKWARD_TIME = 2


class _Piece(NamedTuple):
    """The work of one position, or the sends that follow it."""

    steps: list[Step]
    summed: list[int]  # values that it adds to the step's totals
    kept: list[int]  # values that are alike in all microbatches, and that the last ops read
    hooked: list[tuple[Tensor, int]]  # captured tensors with hooks, and their gradients
    frees: list[int]


class _Sums(NamedTuple):
    """What a step adds up over its microbatches."""

    values: dict[int, Total]
    hooked: dict[Leaf, Total]  # half-precision gradients, after their hooks


class Pipeline:
    """What `pipeline` gives. Call it with a list that has a tuple of inputs for each microbatch."""

    def __init__(self, program: Program, schedule: str | Schedule) -> None:
        self.program = checked_program("pipeline", program)
        self._schedule = schedule if isinstance(schedule, Schedule) else checked_name(schedule)
        self._compile(self._with_hooks())
        if isinstance(schedule, Schedule):
            self._check_schedule(schedule)

    @property
    def meshes(self) -> list[ProcessMesh]:
        """The mesh of each stage."""
        return list(self._cut.meshes)

    @property
    def chunks(self) -> int:
        """The number of chunks on each stage."""
        return self._cut.chunks

    def schedule(self, microbatches: int) -> Schedule:
        """The schedule of a step with that many microbatches."""
        if isinstance(self._schedule, str):
            return Schedule.named(self._schedule, self._cut.stages, microbatches, self.chunks)
        if self._schedule.microbatches != microbatches:
            raise ValueError(
                f"the schedule is for {self._schedule.microbatches} microbatches, "
                f"not {microbatches}"
            )
        return self._schedule

    def __call__(self, microbatches: Iterable[Sequence[Tensor]]) -> Any:
        """The sums of what the program gives for each microbatch, gradients included."""
        batches = self._checked(microbatches)
        if (hooked := self._with_hooks()) != self._hooked:
            self._compile(hooked)
        order = self._order(self.schedule(len(batches)))
        program, draws = self.program, Draws(len(batches) * self.program._key_count)
        frames: dict[int, Frame] = {}
        final = program._frame(self._blank, batches[0])
        sums = _Sums({}, {})
        with no_grad():
            for index, piece in order:
                if index not in frames:
                    frames[index] = program._frame(self._blank, batches[index])
                    frames[index][self._draws_slot] = draws, index * program._key_count
                _run(piece, frames[index], sums, final)
            totals = {id: self._result(id, sums) for id in list(sums.values)}
            for leaf, total in sums.hooked.items():
                leaf.grad = total.result() if leaf.grad is None else leaf.grad + total.result()
            for id in self._partial_sums:
                final[id] = totals[id] if id in self._outputs else totals.pop(id)
            run(self._last, final)
        inputs = [tensor for batch in batches for tensor in batch]
        uses = Counter(value.id for value in program._gradients.values())

        def found(value: Value) -> Tensor:
            """A gradient is let go once `.grad` has its copy, or a rank would hold all twice."""
            tensor = totals[value.id] if value.id in totals else final[value.id]
            uses[value.id] -= 1
            if not uses[value.id] and value.id not in returned:
                totals.pop(value.id, None)
                final[value.id] = None
            return tensor

        returned = {value.id for value in leaves(program.outputs)}
        return program._finish(found, inputs, hooked)

    def _result(self, id: int, sums: _Sums) -> Tensor:
        total = sums.values.pop(id)
        return as_backward(total.result) if id in self._backward else total.result()

    def _with_hooks(self) -> set[Value]:
        """A hook need not be linear, so it must see each microbatch's gradient."""
        nodes = {value: node_of(self.program._captures[value]) for value in self.program._gradients}
        return {value for value, node in nodes.items() if node and node.hooks and is_grad_enabled()}

    def _checked(self, microbatches: Any) -> list[Sequence[Tensor]]:
        if isinstance(microbatches, Tensor) or not isinstance(microbatches, Iterable):
            raise TypeError(f"a pipeline takes a list of input tuples, not {show(microbatches)}")
        batches = list(microbatches)
        for index, batch in enumerate(batches):
            if not isinstance(batch, (list, tuple)):
                raise TypeError(f"microbatch {index} must be a tuple of inputs, not {show(batch)}")
            self.program._check(batch, f"microbatch {index}: ")
        return batches

    def _check_schedule(self, schedule: Schedule) -> None:
        cut = self._cut
        if (schedule.stages, schedule.chunks) != (cut.stages, cut.chunks):
            raise ValueError(
                f"the schedule is for {schedule.stages} stages of {schedule.chunks} chunks, but "
                f"the program has {cut.stages} of {cut.chunks}"
            )
        for row in schedule.tasks if cut.writes else ():
            passes = sorted(row, key=lambda task: (task.phase, task.chunk))
            if passes != sorted(row, key=lambda task: (task.phase, task.chunk, task.microbatch)):
                raise ValueError(
                    "the program writes tensors in place, so each chunk must take the microbatches "
                    "in their order; sort the schedule's tasks"
                )

    def _order(self, schedule: Schedule) -> list[tuple[int, _Piece]]:
        events = []
        for start, end, stage, task in schedule.spans(1, _BACKWARD_TIME):
            at = position(task.phase, stage, task.chunk, self._cut.stages, self.chunks)
            events += [(start, 1, task.microbatch, 2 * at), (end, 0, task.microbatch, 2 * at + 1)]
        return [(index, self._pieces[piece]) for _, _, index, piece in sorted(events)]

    def _compile(self, hooked: set[Value]) -> None:
        program = self.program
        cut = self._cut = Cut(program, hooked)
        self._hooked = hooked
        each = [(program._captures[v], g.id) for v, g in program._gradients.items() if v in hooked]
        positions = range(2 * cut.stages * cut.chunks)
        groups = [side.get(at, []) for at in positions for side in (cut.work, cut.sends)]
        made_last = {id for op in cut.last for id in op._defines}
        read_last = {id for op in cut.last for id in op._reads} - made_last
        self._outputs = {value.id for value in program._results}
        self._backward = {id for op in program._ops if op.is_backward for id in op._defines}
        self._partial_sums = read_last & self._backward
        summed, kept = (
            self._outputs - made_last
        ) | self._partial_sums, read_last - self._partial_sums

        compiler = Compiler(program._size, program._keys)
        self._blank, self._draws_slot = compiler.blank, compiler.draws_slot
        self._last = compiler.steps(cut.last, self._outputs)
        ops = [op for group in groups for op in group]
        steps = iter(compiler.steps(ops, summed | kept))
        last_use = {id: at for at, group in enumerate(groups) for id in _touched(group)}
        handed: dict[int, list[int]] = defaultdict(list)
        for value in sorted(summed | kept):
            handed[last_use.get(value, 0)].append(value)
        self._pieces = [
            _Piece(
                [next(steps) for _ in group],
                [value for value in handed[at] if value in summed],
                [value for value in handed[at] if value in kept],
                [pair for pair in each if pair[1] in handed[at]],
                handed[at],
            )
            for at, group in enumerate(groups)
        ]


def _touched(ops: Sequence[Operation]) -> list[int]:
    return [id for op in ops for id in (*op._reads, *op._defines)]


def _run(piece: _Piece, frame: Frame, sums: _Sums, final: Frame) -> None:
    run(piece.steps, frame)
    for id in piece.kept:
        final[id] = frame[id]
    for tensor, id in piece.hooked:
        if isinstance(leaf := node_of(tensor), Leaf) and leaf.spec.is_half:
            _add(sums.hooked, leaf, grad(tensor, tensor, frame[id])[0])
        else:
            tensor.backward(frame[id])
    for id in piece.summed:
        _add(sums.values, id, frame[id])
    for id in piece.frees:
        frame[id] = None


def _add(totals: dict[Any, Total], key: Any, part: Any) -> None:
    if key in totals:
        totals[key].add(part)
    elif current_state().dry and part.dtype == dtypes.float32:
        totals[key] = Total(retype(part, part.dtype))  # so that it does not count as a register
    else:
        totals[key] = Total(part)


def pipeline(program: Program, schedule: str | Schedule) -> Pipeline:
    """Cut a program into stages by mesh and into chunks by chunk id, to run it on microbatches.

    `schedule` is `"FThenB"`, `"1F1B"`, `"VPP"` or a Schedule of your own.
    """
    return Pipeline(program, schedule)
