"""A whole step from its pieces, under 1F1B or, with virtual stages, its interleaved form.

Stages that have the same layers are worked out once, and microbatches that repeat are multiplied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from gradsmith.report._ledger import ACTIVATION, ROLES

from ._layout import Layout
from ._memory import Levels, Stretch, in_order
from ._pieces import Memory, Times
from ._sample import (
    BACKWARD,
    EMBEDDING,
    FIRST_BACKWARD,
    FIRST_LAYER,
    FORWARD,
    HEAD,
    LAYER,
    PHASES,
    REDUCE,
    UPDATE,
)

Counts = tuple[int, int, int, int]  # how often each part comes
Exposed = Callable[[float, float], float]


class Stages(NamedTuple):
    """Neighbours that hold the same parts."""

    numbers: range
    chunks: list[Counts]
    parts: Counts  # of all its chunks


class Timing(NamedTuple):
    seconds: float
    slowest: Stages
    exposed: float  # the seconds that its traffic of parameters and gradients adds


class Step:
    def __init__(self, layers: int, layout: Layout, microbatches: int, is_tied: bool) -> None:
        self.depth, self.chunks, self.microbatches = layout.pp, layout.virtual_stages, microbatches
        self.exchanges = is_tied and layout.pp > 1
        # As `parallelize` cuts them: stages take chunks in turn, and early ones get what is over.
        self._each, self._over = divmod(layers, self.depth * self.chunks)
        bounds = sorted({0, 1, self._over % self.depth, self.depth - 1, self.depth})
        self.stages = [self._stages(range(*pair)) for pair in pairwise(bounds)]

    def _stages(self, numbers: range) -> Stages:
        count, chunks = self.depth * self.chunks, []
        for at in range(numbers[0], count, self.depth):
            layers, is_first = self._each + (at < self._over), int(at == 0)
            chunks.append((is_first, is_first, layers - is_first, int(at == count - 1)))
        a, b, c, d = map(sum, zip(*chunks, strict=True))
        return Stages(numbers, chunks, (a, b, c, d))

    def repeats(self, phase: int) -> int:
        return {FORWARD: self.microbatches, BACKWARD: self.microbatches - 1}.get(phase, 1)

    def sends(self, stages: Stages) -> int:
        """Of the stream or its gradient, for each microbatch."""
        return 2 * self.chunks - stages.parts[EMBEDDING] - stages.parts[HEAD]

    def timing(self, times: Times, exposed: Exposed) -> Timing:
        """The step is as long as that of the stage which ends it latest, counting its waits."""
        rows = [self._phases(stages, times, exposed) for stages in self.stages]
        sending = times.send * self.chunks * (self.depth > 1)
        passes = [(row[FORWARD] + sending, row[BACKWARD] + sending) for row, _ in rows]
        whole = sum(len(s.numbers) * sum(own) for s, own in zip(self.stages, passes, strict=True))
        before, ends = 0.0, []
        for stages, (row, added), (forward, backward) in zip(
            self.stages, rows, passes, strict=True
        ):
            each = forward + backward
            for number in {stages.numbers[0], stages.numbers[-1]}:
                earlier = before + each * (number - stages.numbers[0])
                waiting = self._waiting(number, whole - earlier - each, forward, backward)
                working = self.microbatches * each + row[FIRST_BACKWARD] - row[BACKWARD]
                ends.append(Timing(earlier / self.chunks + working + waiting, stages, added))
            before += each * len(stages.numbers)
        last = max(ends, key=lambda timing: timing.seconds)
        closing = max(row[REDUCE] + row[UPDATE] for row, _ in rows)
        return last._replace(seconds=last.seconds + closing + times.exchange * self.exchanges)

    def _phases(self, stages: Stages, times: Times, exposed: Exposed) -> tuple[list[float], float]:
        """The seconds of each phase, and what traffic adds to a step."""
        a, b, c, d = stages.parts
        busy, traffic = (
            [a * w + b * x + c * y + d * z for w, x, y, z in table]
            for table in (times.busy, times.traffic)
        )
        # Gradients are reduced in the last backward pass, and weights gathered in the next forward.
        beside = *busy[:REDUCE], busy[BACKWARD], busy[FORWARD]
        added = list(map(exposed, traffic, beside))
        total = sum(self.repeats(phase) * added[phase] for phase in PHASES)
        return [own + more for own, more in zip(busy, added, strict=True)], total

    def _waiting(self, number: int, later: float, forward: float, backward: float) -> float:
        """For the stages after this one, which take `later` seconds for a microbatch."""
        ahead = self.depth - 1 - number
        if self.chunks > 1:
            return ahead * (forward + backward) / self.chunks
        # Forward passes fill the wait for the first gradient, and backward ones that for the last.
        warm_up = min(ahead, self.microbatches - 1)
        first, last = (max(later - warm_up * own, 0) for own in (forward, backward))
        return first + last if self.microbatches > ahead + 1 else max(first, last)

    def peaks(self, memory: Memory) -> list[Levels]:
        """Of the first among like stages, which has the most microbatches in flight."""
        steps = (in_order(self.course(stages, stages.numbers[0], memory)) for stages in self.stages)
        return [step.peak or step.change for step in steps]

    def course(self, stages: Stages, number: int, memory: Memory) -> Iterator[Stretch]:
        """A stage's step, without the microbatches that only repeat earlier ones."""
        yield in_order(memory.held[part].times(n) for part, n in enumerate(stages.parts))
        known: dict[tuple[int, Counts], Stretch] = {}

        def task(phase: int, chunk: int) -> Stretch:
            key = phase, stages.chunks[chunk]
            if key not in known:
                known[key] = _task(*key, memory)
            return known[key]

        for tasks, count in self._order(number):
            yield in_order(task(*pair) for pair in tasks).times(count)
        for phase in (REDUCE, UPDATE):
            yield in_order(memory.pieces[phase, p].times(n) for p, n in enumerate(stages.parts))

    def _order(self, number: int) -> Iterator[tuple[list[tuple[int, int]], int]]:
        """Tasks, each a phase and a chunk, and how often they come in a row."""
        depth, chunks, ahead = self.depth, self.chunks, self.depth - 1 - number
        if chunks == 1:
            count = min(self.microbatches, ahead + 2)
            warm_up, group = min(ahead, count), count
        else:
            count = min(self.microbatches, 4 * depth) * chunks
            warm_up, group = min(2 * ahead + (chunks - 1) * depth, count), depth
        # At moment i come forward pass i and backward pass i - warm_up, of those that exist.
        changes = {*range(0, count + 1, group), *range(1, group * chunks, group)}
        moments = sorted(changes | {at + warm_up for at in changes})
        for at, end in pairwise(moments):
            tasks = [(FORWARD, at // group % chunks)] if at < count else []
            if (back := at - warm_up) >= 0:
                is_first = back < group * chunks and back % group == 0
                chunk = chunks - 1 - back // group % chunks
                tasks.append((FIRST_BACKWARD if is_first else BACKWARD, chunk))
            yield tasks, end - at


def _task(phase: int, parts: Counts, memory: Memory) -> Stretch:
    """A pass through a chunk. What comes from another stage is added, and what goes is freed."""
    order = [EMBEDDING, FIRST_LAYER, LAYER, HEAD][:: 1 if phase == FORWARD else -1]
    comes, goes = memory.stream * (1 - parts[order[0]]), memory.stream * (1 - parts[order[-1]])
    if phase != FORWARD:  # in the sample, the head's loss lives to the end of the embedding's pass
        goes += memory.loss * (parts[HEAD] - parts[EMBEDDING])
    arrival, departure = (
        Stretch(tuple(size * (role == ACTIVATION) for role in range(len(ROLES))))
        for size in (comes, -goes)
    )
    inside = (memory.pieces[phase, part].times(parts[part]) for part in order if parts[part])
    return in_order([arrival, *inside, departure])
