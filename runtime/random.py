"""Random numbers by global element position, so that a draw does not depend on the mesh."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

import numpy as np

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
                from .comm import communicator

                self.seed = communicator().gather_objects(int.from_bytes(os.urandom(8)))[0]
            self.count += 1
            return mix(mix(self.seed, 0), self.count)


_generator = ContextVar("generator", default=Generator())  # noqa: B039 (threads share it)
generator = _generator.get


def seed(seed: int) -> None:
    """Restart the random numbers. Every rank must give the same seed."""
    generator().seed, generator().count = operator.index(seed) & _MASK, 0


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
