"""Memory for large arrays, which is used again once they have died.

The system allocator hands large blocks back to the kernel, so a training step would fault in the
same pages again and again. It also aligns to 16 bytes only, and vector stores that straddle cache
lines halve the speed of a pass.

No lock is taken, because an array can die at any moment, even inside `empty`. A block changes hands
by one `pop`, and the counters only steer how much is kept.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import Any, TypeVar
from weakref import ref

import numpy as np

from .meta import Array, Dims, DType

LARGE = 1 << 15
"""From this many elements on, an array's memory is worth keeping."""

_CACHE_LINE = 64


class _Pool:
    # Not globals, because arrays still die while the interpreter clears its modules.
    most_idle_bytes = 1 << 29
    most_over_peak = 1.25  # all that is held, over the most that was ever in use at once

    def __init__(self) -> None:
        self.idle: dict[int, list[memoryview]] = {}  # by size, the size longest unused first
        self.lent: dict[int, tuple[ref[Array], memoryview]] = {}  # by the id of the reference
        self.idle_bytes = self.lent_bytes = self.peak_bytes = 0

    def lend(self, count: int, dtype: DType) -> Array:
        size = count * dtype.itemsize
        try:
            memory = self.idle[size].pop()
            self.idle_bytes -= size
        except LookupError:
            memory = self.allocate(size)
        # NumPy makes this array the base of all its views, so it is the last of them to die.
        array = np.frombuffer(memory, dtype)
        reference = ref(array, self.take_back)
        self.lent[id(reference)] = reference, memory
        self.lent_bytes += size
        return array

    def allocate(self, size: int) -> memoryview:
        if self.on_collection not in gc.callbacks:
            gc.callbacks.append(self.on_collection)
        needed = self.lent_bytes + size
        spare = max(self.peak_bytes, needed) * self.most_over_peak - needed
        self.trim(min(spare, self.most_idle_bytes - size))
        raw = np.empty(size + _CACHE_LINE, np.uint8)
        self.peak_bytes = max(self.peak_bytes, needed)
        start = -raw.ctypes.data % _CACHE_LINE
        return raw.data[start : start + size]

    def take_back(self, reference: ref[Array]) -> None:
        _, memory = self.lent.pop(id(reference))
        size = len(memory)
        self.lent_bytes -= size
        if self.idle_bytes + size <= self.most_idle_bytes:
            self.idle[size] = blocks = self.idle.pop(size, [])
            blocks.append(memory)
            self.idle_bytes += size

    def trim(self, bound: float) -> None:
        """Free idle blocks down to that bound, and count them afresh."""
        idle = self.idle.copy()
        total = sum(size * len(blocks) for size, blocks in idle.items())
        for size, blocks in idle.items():
            with suppress(IndexError):
                while total > bound:
                    total -= len(blocks.pop())
            if not blocks:
                self.idle.pop(size, None)
        self.idle_bytes = total

    def on_collection(self, phase: str, info: dict[str, Any]) -> None:
        """A full collection empties the pool, as it does Python's own free lists."""
        if phase == "stop" and info["generation"] == 2:
            self.trim(0)
            self.peak_bytes = self.lent_bytes


_pool = _Pool()


def empty(shape: Dims, dtype: DType) -> Array:
    """Like `np.empty`, but a large array is aligned and takes the memory of one that has died."""
    count = prod(shape)
    if count < LARGE:
        return np.empty(shape, dtype)
    return _pool.lend(count, np.dtype(dtype)).reshape(shape)


def zeros(shape: Dims, dtype: DType) -> Array:
    out = empty(shape, dtype)
    out.fill(0)
    return out


def copy(x: Array) -> Array:
    """A C-contiguous copy."""
    if x.size < LARGE:
        return x.copy()
    out = empty(x.shape, x.dtype)
    out[...] = x
    return out


_Kernel = TypeVar("_Kernel", bound=Callable[..., Array])

given_up: set[int] = set()
"""The ids of the arrays that an in-place op, which is running now, is about to overwrite."""


def copy_to_change(x: Array) -> Array:
    """A C-contiguous copy, or `x` itself if it has been given up. See `changes_a_copy`."""
    return x if id(x) in given_up else copy(x)


def changes_a_copy(kernel: _Kernel) -> _Kernel:
    """Mark a kernel that returns `copy_to_change(x)` with a few changes, and raises before any.

    Run in place, the op then costs what it changes.
    """
    kernel.changes_a_copy = True  # type: ignore[attr-defined]
    return kernel
