"""Work in forked processes, which start with all that this one knows.

Without `fork`, or with other threads running, the work is done here instead. So is the work of a
child that fails, and its error is then raised in the ordinary way.
"""

from __future__ import annotations

import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from io import BufferedReader
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCHES = 256  # so that a byte names one


def cores() -> int:
    """How many processes may work at once."""
    if not hasattr(os, "fork") or threading.active_count() > 1:
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Job(Generic[Result]):
    """A call that is made once: when its result is wanted, or ahead of that in a child."""

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function = function
        self._child: tuple[int, BufferedReader] | None = None
        self._results: list[Result] = []

    def start(self) -> None:
        if self._results or self._child or cores() == 1:
            return
        reading, writing = os.pipe()
        with open(writing, "wb") as pipe:
            try:
                pid = os.fork()
            except OSError:
                os.close(reading)
                return
            if pid == 0:
                try:
                    os.close(reading)
                    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle ones spin as NumPy loads
                    pipe.write(pickle.dumps(self._function()))
                    pipe.close()
                finally:
                    os._exit(0)  # the parent's buffers and exit handlers are not ours to run
        self._child = pid, open(reading, "rb")  # noqa: SIM115

    def give(self, result: Result) -> None:
        """The result is known from elsewhere."""
        self._results = self._results or [result]

    def result(self) -> Result:
        if self._child:
            with closing(self), suppress(EOFError, pickle.UnpicklingError):
                self._results.append(pickle.loads(self._child[1].read()))
        if not self._results:
            self._results.append(self._function())
        return self._results[0]

    def close(self) -> None:
        """End the child, if there is one."""
        if self._child:
            (pid, pipe), self._child = self._child, None
            pipe.close()
            with suppress(ProcessLookupError, ChildProcessError):
                if os.waitpid(pid, os.WNOHANG)[0] == 0:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)


def map_on_cores(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int,
    progress: Callable[[int, int], None] | None = None,
) -> list[Result]:
    """`function` of each item, in order. Each worker takes the next batch when it is free."""
    size = -(-len(items) // _BATCHES) or 1
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    parent = os.getpid()

    def work(numbers: Iterator[int]) -> dict[int, list[Result]]:
        results = {}
        for number in numbers:
            results[number] = list(map(function, batches[number]))
            if os.getpid() != parent:
                if os.getppid() != parent:  # it was killed
                    break
            elif progress:
                progress(number * size + len(batches[number]), len(items))
        return results

    with ExitStack() as stack:
        queue, filling = os.pipe()
        stack.callback(os.close, queue)
        os.write(filling, bytes(range(len(batches))))
        os.close(filling)
        taken = (byte[0] for byte in iter(lambda: os.read(queue, 1), b""))
        jobs = [stack.enter_context(closing(Job(lambda: work(taken)))) for _ in range(workers - 1)]
        for job in jobs:
            job.start()
        done = work(taken)
        for job in jobs:
            done |= job.result()
    done |= work(number for number in range(len(batches)) if number not in done)
    return [result for number in sorted(done) for result in done[number]]
