"""The closed forms of a pipeline, against its schedule played task by task."""

import random

import pytest

from gradsmith.planner import Layout
from gradsmith.planner._memory import Stretch, in_order
from gradsmith.planner._pieces import Memory, Times
from gradsmith.planner._sample import BACKWARD, FIRST_BACKWARD, FORWARD, REDUCE, UPDATE
from gradsmith.planner._step import Step, _task
from gradsmith.program import Schedule


def pipelines(count):
    rng = random.Random(0)
    for _ in range(count):
        depth, chunks = rng.randint(2, 6), rng.choice([1, 1, 2, 3])
        microbatches = rng.randint(1, 20) if chunks == 1 else depth * rng.randint(1, 6)
        layers = rng.randint(2 * depth * chunks, 6 * depth * chunks)
        step = Step(layers, Layout(pp=depth, virtual_stages=chunks), microbatches, False)
        name = "1F1B" if chunks == 1 else "VPP"
        yield rng, step, Schedule.named(name, depth, microbatches, chunks)


def test_memory_is_that_of_every_task_in_turn():
    for rng, step, schedule in pipelines(60):
        pieces = {}
        for part in range(4):
            kept, grads = rng.randint(1, 100), rng.randint(1, 300)
            changes = {FORWARD: (0, kept), FIRST_BACKWARD: (grads, -kept), BACKWARD: (0, -kept)}
            for phase, (new, own) in (changes | {REDUCE: (0, 0), UPDATE: (0, 0)}).items():
                peak = 0, new, 0, max(own, 0) + rng.randint(0, 50)
                pieces[phase, part] = Stretch((0, new, 0, own), peak)
        memory = Memory(pieces, dict.fromkeys(range(4), Stretch()), 0, 0)
        for stages, peak in zip(step.stages, step.peaks(memory), strict=True):
            tasks = (
                _task(
                    FORWARD if phase == "F" else BACKWARD if microbatch else FIRST_BACKWARD,
                    stages.chunks[chunk],
                    memory,
                )
                for phase, microbatch, chunk in schedule.tasks[stages.numbers[0]]
            )
            ending = (pieces[p, i].times(n) for p in (3, 4) for i, n in enumerate(stages.parts))
            assert sum(peak) == sum(in_order([*tasks, *ending]).peak)


def test_time_is_near_that_of_every_task_in_turn():
    errors = []
    for rng, step, schedule in pipelines(100):
        costs = [0.1, 1, 1, rng.uniform(0, 2)]
        busy = [[factor * cost for cost in costs] for factor in (1, 2, 2, 0, 0)]
        found = step.timing(Times(None, busy, [[0] * 4] * 5, 0, 0), lambda a, b: a)
        chunks = {n: stages.chunks for stages in step.stages for n in stages.numbers}
        clocks, arrivals = [0] * step.depth, [0] * step.microbatches
        for _, _, stage, (phase, microbatch, chunk) in schedule.spans():
            pairs = zip(chunks[stage][chunk], busy[phase == "B"], strict=True)
            end = max(clocks[stage], arrivals[microbatch]) + sum(n * cost for n, cost in pairs)
            clocks[stage] = arrivals[microbatch] = end
        errors.append(abs(found.seconds / max(clocks) - 1))
    assert sum(errors) / len(errors) < 0.02 and max(errors) < 0.1


@pytest.mark.parametrize("chunks", [1, 3])
def test_even_stages_have_the_textbook_bubble(chunks):
    step = Step(24, Layout(pp=4, virtual_stages=chunks), 8, False)
    busy = [[0, cost, cost, 0] for cost in (1, 2, 2, 0, 0)]
    seconds = step.timing(Times(None, busy, [[0] * 4] * 5, 0, 0), lambda a, b: a).seconds
    assert seconds == pytest.approx(8 * 18 * (1 + 3 / (8 * chunks)))
