"""Interleaved timing, and the rows of the table."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import NamedTuple

ROUNDS = 15
_SECONDS_PER_SAMPLE = 0.01


class Row(NamedTuple):
    """`ours` and `theirs` hold a sample from each round, in `unit`. `target` bounds their ratio."""

    work: str
    peer: str
    ours: Sequence[float]
    theirs: Sequence[float]
    unit: str
    target: float

    def __str__(self) -> str:
        ratios = [a / b for a, b in zip(self.ours, self.theirs, strict=True)]
        low, ratio, high = statistics.quantiles(ratios, n=4) if len(ratios) > 1 else ratios * 3
        ours, theirs = (f"{statistics.median(s):.4g} {self.unit}" for s in (self.ours, self.theirs))
        verdict = "met" if ratio <= self.target else "missed"
        return (
            f"| {self.work} | {ours} | {self.peer} | {theirs} "
            f"| **{ratio:.3g}** ({low:.3g} to {high:.3g}) | {self.target:g}, {verdict} |"
        )


def _seconds(function: Callable[[], object], calls: int, clock: Callable[[], float]) -> float:
    start = clock()
    for _ in range(calls):
        function()
    return (clock() - start) / calls


def interleaved(
    *functions: Callable[[], object],
    rounds: int = ROUNDS,
    clock: Callable[[], float] = time.perf_counter,
) -> list[list[float]]:
    """Seconds per call of each function, in each round. Turns make drift hit all alike."""
    counts = []
    for function in functions:
        function()
        counts.append(max(1, int(_SECONDS_PER_SAMPLE / _seconds(function, 1, clock))))
    samples = [list(map(_seconds, functions, counts, repeat(clock))) for _ in range(rounds)]
    return [list(column) for column in zip(*samples, strict=True)]


def scaled(samples: Sequence[float], factor: float) -> list[float]:
    return [sample * factor for sample in samples]
