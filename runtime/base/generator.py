"""The state behind random ops: a seed, and the number of keys drawn since."""

from __future__ import annotations

from collections.abc import Callable
from threading import Lock

MASK = (1 << 64) - 1
# The increment and the multipliers of the SplitMix64 generator.
STEP, FIRST, SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


def mix(key: int, index: int) -> int:
    """A new 64-bit key from a key and a number."""
    z = (key + (index + 1) * STEP) & MASK
    z = ((z ^ (z >> 30)) * FIRST) & MASK
    z = ((z ^ (z >> 27)) * SECOND) & MASK
    return z ^ (z >> 31)


class Generator:
    """Hands out one key for each call of a random op. Its whole state is two integers."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed, self.count = seed, 0
        self._lock = Lock()

    def draw(self, entropy: Callable[[], int]) -> int:
        """`entropy` gives the seed, if the user gave none."""
        with self._lock:
            if self.seed is None:
                self.seed = entropy()
            self.count += 1
            return mix(mix(self.seed, 0), self.count)


SHARED = Generator()
"""The generator of all threads, which every rank keeps in the same state."""
