"""Schedules: for each stage, the order of its forward and backward tasks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from math import inf
from numbers import Integral, Real
from typing import Any

from ._tasks import BACKWARD, FORWARD, Span, Task, position
from ._timeline import as_svg, as_text


@dataclass(frozen=True, init=False)
class Schedule:
    """`tasks` has a row for each stage. Making one checks that it is whole and cannot deadlock."""

    name: str
    tasks: tuple[tuple[Task, ...], ...]

    def __init__(self, tasks: Sequence[Sequence[Sequence[Any]]], name: str = "custom") -> None:
        if not _is_list(tasks) or not all(map(_is_list, tasks)):
            raise TypeError(f"a schedule is a list of tasks for each stage, not {tasks!r}")
        vars(self).update(name=str(name), tasks=tuple(tuple(map(_task, row)) for row in tasks))
        if not any(self.tasks):
            raise ValueError("a schedule needs at least one stage with tasks")
        self._check_whole()
        self.spans()

    @classmethod
    def named(cls, name: str, stages: int, microbatches: int, chunks: int = 1) -> Schedule:
        """`"FThenB"`, `"1F1B"` or `"VPP"`, for `chunks` chunks on each stage."""
        order = _ORDERS[checked_name(name)]
        for what, count in (("stages", stages), ("microbatches", microbatches), ("chunks", chunks)):
            if not _is_integer(count):
                raise TypeError(f"the number of {what} must be an integer, not {count!r}")
            if count < 1:
                raise ValueError(f"the number of {what} must be at least 1, not {count}")
        return cls([order(stage, stages, microbatches, chunks) for stage in range(stages)], name)

    @property
    def stages(self) -> int:
        return len(self.tasks)

    @property
    def microbatches(self) -> int:
        return 1 + max(task.microbatch for row in self.tasks for task in row)

    @property
    def chunks(self) -> int:
        return 1 + max(task.chunk for row in self.tasks for task in row)

    def spans(self, forward: float = 1, backward: float = 1) -> list[Span]:
        """When each task runs, by start, if a chunk takes these times and sending takes none."""
        for time in (forward, backward):
            if not isinstance(time, Real) or not 0 < time < inf:
                raise ValueError(f"the time of a chunk must be a positive number, not {time!r}")
        stages, chunks = self.stages, self.chunks
        ends: dict[tuple[int, int], float] = {}  # by microbatch and position
        rows: list[list[Span]] = [[] for _ in self.tasks]
        ready = list(range(stages))
        while ready:
            stage = ready.pop()
            row = rows[stage]
            while len(row) < len(self.tasks[stage]):
                task = self.tasks[stage][len(row)]
                at = position(task.phase, stage, task.chunk, stages, chunks)
                if at and (task.microbatch, at - 1) not in ends:
                    break
                start = max(ends.get((task.microbatch, at - 1), 0), row[-1].end if row else 0)
                end = start + (forward if task.phase == FORWARD else backward)
                ends[task.microbatch, at] = end
                row.append(Span(start, end, stage, task))
                ready.append((stage + (1 if task.phase == FORWARD else -1)) % stages)
        stuck = [
            f"stage {stage} waits to run {tasks[len(row)]}"
            for stage, (tasks, row) in enumerate(zip(self.tasks, rows, strict=True))
            if len(row) < len(tasks)
        ]
        if stuck:
            raise ValueError(
                f"the schedule would deadlock: {', '.join(stuck)}; a microbatch must go forward "
                "through the stages chunk by chunk, and then back the same way"
            )
        return sorted(span for row in rows for span in row)

    def idle_share(self, forward: float = 1, backward: float = 1) -> float:
        """The time that a stage waits in a step, over the time that it works."""
        work = self.microbatches * self.chunks * (forward + backward)
        return (max(span.end for span in self.spans(forward, backward)) - work) / work

    def peak_alive(self) -> list[int]:
        """For each stage, the most microbatches whose activations it holds at once."""

        def change(task: Task) -> int:
            return 0 if task.chunk else 1 if task.phase == FORWARD else -1

        return [max(accumulate(map(change, row))) for row in self.tasks]

    def timeline(self, forward: int = 1, backward: int = 1) -> str:
        """A drawing for the terminal, a line for each stage."""
        return as_text(self, forward, backward)

    def to_svg(self, forward: float = 1, backward: float = 1) -> str:
        return as_svg(self, forward, backward)

    def __str__(self) -> str:
        return self.timeline()

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _check_whole(self) -> None:
        microbatches, chunks = self.microbatches, self.chunks
        for stage, row in enumerate(self.tasks):
            counts = Counter(row)
            for task in _all_tasks(microbatches, chunks):
                if counts[task] != 1:
                    raise ValueError(
                        f"stage {stage} of the schedule runs {task} {counts[task]} times; "
                        "each stage must run every task once"
                    )


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple))


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _task(item: Any) -> Task:
    if not _is_list(item) or len(item) not in (2, 3) or not all(map(_is_integer, item[1:])):
        raise TypeError(f"a task is (phase, microbatch) or (phase, microbatch, chunk): {item!r}")
    if item[0] not in (FORWARD, BACKWARD) or min(item[1:]) < 0:
        raise ValueError(f"a task has the phase 'F' or 'B' and counts from 0, unlike {item!r}")
    return Task(item[0], *map(int, item[1:]))


def _all_tasks(microbatches: int, chunks: int) -> Iterator[Task]:
    for microbatch in range(microbatches):
        for chunk in range(chunks):
            yield from (Task(FORWARD, microbatch, chunk), Task(BACKWARD, microbatch, chunk))


def _f_then_b(stage: int, stages: int, microbatches: int, chunks: int) -> list[Task]:
    pairs = list(product(range(chunks), range(microbatches)))
    forwards = [Task(FORWARD, microbatch, chunk) for chunk, microbatch in pairs]
    return forwards + [
        Task(BACKWARD, microbatch, chunks - 1 - chunk) for chunk, microbatch in pairs
    ]


def _one_f_one_b(stage: int, stages: int, microbatches: int, chunks: int) -> list[Task]:
    # Microbatches enter at the pace at which a stage finishes them, and none of them ever waits.
    def time(task: Task) -> int:
        return 2 * chunks * task.microbatch + position(
            task.phase, stage, task.chunk, stages, chunks
        )

    return sorted(_all_tasks(microbatches, chunks), key=time)


def _interleaved(stage: int, stages: int, microbatches: int, chunks: int) -> list[Task]:
    if microbatches % stages:
        raise ValueError(
            f"VPP sends microbatches through the chunks in groups of one for each stage, so their "
            f"number must be a multiple of {stages}, not {microbatches}; or use 1F1B"
        )
    groups = product(range(0, microbatches, stages), range(chunks), range(stages))
    pairs = [(first + offset, chunk) for first, chunk, offset in groups]
    forwards = [Task(FORWARD, microbatch, chunk) for microbatch, chunk in pairs]
    backwards = [Task(BACKWARD, microbatch, chunks - 1 - chunk) for microbatch, chunk in pairs]
    warm_up = min(2 * (stages - 1 - stage) + (chunks - 1) * stages, len(pairs))
    steady = [task for pair in zip(forwards[warm_up:], backwards, strict=False) for task in pair]
    return forwards[:warm_up] + steady + backwards[len(pairs) - warm_up :]


_ORDERS: dict[str, Callable[[int, int, int, int], list[Task]]] = {
    "FThenB": _f_then_b,
    "1F1B": _one_f_one_b,
    "VPP": _interleaved,
}


def checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a schedule is a Schedule or one of {list(_ORDERS)}, not {name!r}")
    if name not in _ORDERS:
        raise ValueError(f"there is no schedule {name!r}; use one of {list(_ORDERS)}")
    return name
