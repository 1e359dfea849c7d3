"""Random numbers by global element position, so that a draw does not depend on the mesh."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

import numpy as np

from .comm import communicator
from .meta import Array, Block

_MASK = (1 << 64) - 1
# The increment and the multipliers of the SplitMix64 generator.
_STEP, _FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def mix(key: int, index: int) -> int:
    """A new 64-bit key from a key and a number."""
    z = (key + (index + 1) * _STEP) & _MASK
    z = ((z ^ (z >> 30)) * _FIRST) & _MASK
    z = ((z ^ (z >> 27)) * _SECOND) & _MASK
    return z ^ (z >> 31)


class Generator:
    """Hands out one key for each call of a random op. Its whole state is two integers."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed, self.count = seed, 0
        self._lock = Lock()

    def draw(self) -> int:
        with self._lock:
            if self.seed is None:
                self.seed = communicator().entropy
            self.count += 1
            return mix(mix(self.seed, 0), self.count)


SHARED = Generator()
"""The generator of all threads, which every rank keeps in the same state."""

_generator = ContextVar("generator", default=SHARED)
generator = _generator.get


def seed(seed: int) -> None:
    """Restart the random numbers. Every rank must call it, with the same seed."""
    set_rng_state((operator.index(seed) & _MASK, 0))


def get_rng_state() -> tuple[int, int]:
    """The seed, and the number of draws since."""
    own = generator()
    return communicator().entropy if own.seed is None else own.seed, own.count


def set_rng_state(state: Sequence[int]) -> None:
    """Go on from what `get_rng_state` gave. Every rank must call it, with the same state."""
    if not isinstance(state, (tuple, list)) or [type(value) for value in state] != [int, int]:
        raise TypeError(f"a random state is two integers from get_rng_state(), not {state!r}")
    if not all(0 <= value <= _MASK for value in state):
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


def bits(key: int, block: Block) -> Array:
    """64 random bits for each element of the block."""
    z = np.full((1,) * len(block.shape) or (1,), (key + _STEP) & _MASK, np.uint64)
    stride = _STEP
    for dim in reversed(range(len(block.shape))):
        positions = np.arange(block.offset[dim], block.offset[dim] + block.shape[dim], dtype="u8")
        z = z + (positions * np.uint64(stride)).reshape(-1, *(1,) * (len(block.shape) - dim - 1))
        stride = (stride * block.global_shape[dim]) & _MASK
    for shift, multiplier in ((30, _FIRST), (27, _SECOND)):
        z ^= z >> np.uint64(shift)
        z *= np.uint64(multiplier)
    z ^= z >> np.uint64(31)
    return z.reshape(block.shape)


def unit(key: int, block: Block) -> Array:
    """Float64 values in [0, 1) for each element of the block."""
    return np.asarray((bits(key, block) >> np.uint64(11)) * 2.0**-53)
