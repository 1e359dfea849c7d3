"""The keys of random ops, which all ranks draw in step."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from ..base.generator import MASK, SHARED, Generator
from .backend import communicator

_generator = ContextVar("generator", default=SHARED)
generator = _generator.get


def draw() -> int:
    """The key of the next random op."""
    return generator().draw(lambda: communicator().entropy)


def seed(seed: int) -> None:
    """Restart the random numbers. Every rank must call it, with the same seed."""
    set_rng_state((operator.index(seed) & MASK, 0))


def get_rng_state() -> tuple[int, int]:
    """The seed, and the number of draws since."""
    own = generator()
    return communicator().entropy if own.seed is None else own.seed, own.count


def set_rng_state(state: Sequence[int]) -> None:
    """Go on from what `get_rng_state` gave. Every rank must call it, with the same state."""
    if not isinstance(state, (tuple, list)) or [type(value) for value in state] != [int, int]:
        raise TypeError(f"a random state is two integers from get_rng_state(), not {state!r}")
    if not all(0 <= value <= MASK for value in state):
        raise ValueError(f"{state} is no random state; take one from get_rng_state()")
    own = generator()
    before = own.seed, own.count
    own.count = 0  # ranks that had drawn apart are back in step from here on
    told = communicator().gather_objects(tuple(state))
    for rank, other in enumerate(told):
        if other != told[0]:
            own.seed, own.count = before
            raise ValueError(
                f"rank 0 gave seed {told[0][0]} ({told[0][1]} draws) and rank {rank} seed "
                f"{other[0]} ({other[1]} draws), so replicas would differ; give all ranks the same "
                "seed, as each shard gets its own random numbers anyway"
            )
    own.seed, own.count = state


@contextmanager
def stream(key: int) -> Iterator[None]:
    """Draw from a separate generator, and leave the current one where it is."""
    token = _generator.set(Generator(key))
    try:
        yield
    finally:
        _generator.reset(token)
