"""Work on large arrays in blocks that stay in the cache, and share the blocks among the cores.

The cuts depend on shapes alone, so no result depends on the number of threads.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .buffers import LARGE, empty
from .errors import quiet
from .meta import Array, Dims, DType

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_Result = TypeVar("_Result")

BLOCK = 1 << 16
"""Elements in a block. Smaller ones would have the threads queue for the interpreter's lock."""

_FEWEST_SHARED_BLOCKS = 4
_MOST_THREADS = 4
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

# To fill its ufunc buffer, NumPy copies a broadcast operand whose rows are shorter than that.
_context = quiet()
_context.run(np.setbufsize, 2048)


@cache
def thread_count() -> int:
    """The cores that this process may use, within the limits that BLAS libraries obey."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, _MOST_THREADS]
    for name in _THREAD_LIMITS:
        with suppress(ValueError):
            limits.append(int(os.environ.get(name, "").partition(",")[0]))
    return min(limit for limit in limits if limit > 0)


@cache
def _helpers() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MOST_THREADS - 1, "gradsmith")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)
    os.register_at_fork(after_in_child=thread_count.cache_clear)


def _share(task: Callable[[int], _Result], count: int) -> list[_Result]:
    """`task` of each number below `count`. The caller works too, and awaits no idle helper."""
    results: list[Any] = [None] * count
    waiting = list(reversed(range(count)))

    def work() -> None:
        while True:
            try:
                number = waiting.pop()
            except IndexError:
                return
            results[number] = task(number)

    futures: list[Future[None]] = []
    try:
        if count >= _FEWEST_SHARED_BLOCKS:
            with suppress(RuntimeError):  # no thread can start, as when the interpreter exits
                for _ in range(thread_count() - 1):
                    futures.append(_helpers().submit(_context.copy().run, work))
        _context.copy().run(work)
    finally:
        waiting.clear()
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in filter(None, errors):
        raise error
    return results


def in_blocks(function: Callable[..., _Result], *arrays: Array | None) -> list[_Result]:
    """Call `function` with matching blocks of the arrays, and return its results in order.

    The arrays are cut along their first dim, in which they must agree; None is passed on. Calls may
    run at once in several threads, so each must write only to its own blocks.
    """
    given = [array for array in arrays if array is not None]
    length, size = len(given[0]), 0
    for array in given:
        size = max(size, array.size)
        if len(array) != length:
            shapes = [list(array.shape) for array in given]
            raise ValueError(f"in_blocks needs arrays that agree in their first dim, not {shapes}")
    count = min(length, round(size / BLOCK))
    if count < 2:
        return [function(*arrays)]

    def task(number: int) -> _Result:
        cut = slice(length * number // count, length * (number + 1) // count)
        return function(*[None if array is None else array[cut] for array in arrays])

    return _share(task, count)


def by_elements(function: Callable[..., object], shape: Dims, dtype: DType, *args: Array) -> Array:
    """A result that `function(*blocks, out)` fills, as a ufunc does, from broadcast arguments."""
    result = empty(shape, dtype)
    arrays = [*args, result]
    if result.size < LARGE:
        function(*arrays)
        return result
    if all(a.ndim == 0 or (a.shape == shape and a.flags.c_contiguous) for a in arrays):
        arrays = [array.reshape(-1) if array.ndim else array for array in arrays]
    while arrays[-1].ndim > 1 and len(arrays[-1]) == 1:
        arrays = [array[0] if array.ndim == arrays[-1].ndim else array for array in arrays]
    out = arrays[-1]

    def fill(*blocks: Array | None) -> None:
        function(
            *[whole if cut is None else cut for whole, cut in zip(arrays, blocks, strict=True)]
        )

    in_blocks(fill, *[a if a.ndim == out.ndim and len(a) == len(out) else None for a in arrays])
    return result


def apply(ufunc: np.ufunc, shape: Dims, dtype: DType, *arrays: Array) -> Any:
    """`ufunc(*arrays)`, whose result is large and has that shape and dtype."""
    if any(array.ndim > 1 and array.strides[-1] > array.strides[-2] > 0 for array in arrays):
        return ufunc(*arrays)  # NumPy follows a transposed operand's order, which blocks cannot
    return by_elements(ufunc, shape, dtype, *arrays)
