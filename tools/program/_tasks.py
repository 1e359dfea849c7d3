"""The pieces of a schedule."""

from __future__ import annotations

from typing import NamedTuple

FORWARD, BACKWARD = "F", "B"


class Task(NamedTuple):
    """One microbatch's pass through one of a stage's chunks, which count from 0."""

    phase: str  # "F" or "B"
    microbatch: int
    chunk: int = 0

    def __str__(self) -> str:
        return f"{self.phase}{self.microbatch} of chunk {self.chunk}"


class Span(NamedTuple):
    start: float
    end: float
    stage: int
    task: Task


def position(phase: str, stage: int, chunk: int, stages: int, chunks: int) -> int:
    """A microbatch visits chunk 0 of every stage, then chunk 1, and so on, and then goes back."""
    forward = chunk * stages + stage
    return forward if phase == FORWARD else 2 * stages * chunks - 1 - forward
