"""Ranks as threads of this process, with DTensor's real dispatch and collectives.

    with Ranks((2, 2)) as ranks:
        outs = ranks.run(lambda mesh: fn(distribute(x, mesh, placements)))
        copies = ranks.whole(outs)

One rank runs at a time, until it ends or waits in a collective. So runs repeat exactly, each rank
has a random state of its own, and a deadlock is seen the moment that it happens.
"""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor

from . import _private
from ._shards import join

T = TypeVar("T")
_here = threading.local()


class RankError(RuntimeError):
    """A rank raised the error in `__cause__`."""

    def __init__(self, rank: int, error: BaseException) -> None:
        super().__init__(f"rank {rank}: {type(error).__name__}: {error}")
        self.rank = rank
        self.__cause__ = error


class Hang(RuntimeError):
    """Ranks disagree about a collective, so real processes would hang or abort."""


class _Cancelled(BaseException):
    """Unwinds a rank after another has failed."""


@dataclass
class _Meeting:
    """One collective, and the data of the ranks that have come to it."""

    collective: Any
    size: int
    data: dict[int, Any] = field(default_factory=dict)
    done: bool = False

    def join(self, rank: int, data: Any) -> Any:
        self.data[rank] = data
        _here.rank.sent.append(data)
        if len(self.data) == self.size:
            everyone = [self.data[i] for i in range(self.size)]
            self._check_sizes(everyone)
            self.collective.work(everyone)
            self.done = True
        else:
            _here.rank.wait(self)
        return _private.finished_work(data)

    @property
    def name(self) -> str:
        return type(self.collective).__name__

    def _check_sizes(self, everyone: list[Any]) -> None:
        # The copies would broadcast, where a real back end hangs or aborts.
        if self.name in ("AllReduce", "AllGather", "ReduceScatter", "Broadcast"):
            sizes = [[t.numel() for t in _private.tree_leaves(data)] for data in everyone]
            if any(size != sizes[0] for size in sizes):
                raise Hang(f"the ranks come to {self.name} with tensors of different sizes")


def _meet(collective: Any, group: Any) -> _Meeting:
    meetings: dict[str, _Meeting] = _here.rank.meetings
    meeting = meetings.get(group.group_name)
    if meeting is None or meeting.done:
        meeting = meetings[group.group_name] = _Meeting(collective, group.size())
    elif type(meeting.collective) is not type(collective):
        raise Hang(f"calls {type(collective).__name__} while another rank is in {meeting.name}")
    return meeting


class _Rank(threading.Thread):
    """A thread that runs only between `resume` and its next pause."""

    def __init__(self, number: int, meetings: dict[str, _Meeting]) -> None:
        super().__init__(name=f"gradsmith rank {number}", daemon=True)
        self.number, self.meetings = number, meetings
        self.job: Callable[[int], Any] | None = None
        self.result: Any = None
        self.error: BaseException | None = None
        self.waits_in: _Meeting | None = None
        self.random_state = torch.get_rng_state()
        self.sent: list[Any] = []
        self.stuck = False
        self._go, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        self.start()

    def run(self) -> None:
        _here.rank = self
        while not self.stuck and self._go.acquire() and self.job:
            try:
                self.result = self.job(self.number)
                _private.settle(self.sent)
                self.sent = []
            except BaseException as error:
                self.error = error
            self.job = None
            self._paused.release()
        self._paused.release()

    def wait(self, meeting: _Meeting) -> None:
        if self.stuck:
            raise _Cancelled
        self.waits_in = meeting
        self._paused.release()
        self._go.acquire()
        self.waits_in = None
        if not meeting.done:
            raise _Cancelled

    def resume(self, timeout: float) -> None:
        torch.set_rng_state(self.random_state)
        paused = False
        try:
            self._go.release()
            paused = self._paused.acquire(timeout=timeout)
        finally:  # on Ctrl-C too
            if not paused:
                self.stuck = True
                self._interrupt()
        self.random_state = torch.get_rng_state()

    def _interrupt(self) -> None:
        """End a loop in Python. A thread that is blocked in C ends when that call returns."""
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Cancelled)
        )


class Ranks:
    """A mesh of the given shape. `timeout` is the seconds a rank may run between collectives."""

    def __init__(self, shape: Sequence[int], timeout: float = 60) -> None:
        self.shape, self.timeout = tuple(shape), timeout
        self._ranks: list[_Rank] = []
        self._meshes: list[DeviceMesh] = []
        self._meetings: dict[str, _Meeting] = {}

    def __enter__(self) -> Ranks:
        with ExitStack() as stack:
            stack.enter_context(_private.threaded_groups(_meet))
            stack.callback(self._stop)
            self._start()
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def run(self, job: Callable[[DeviceMesh], T]) -> list[T]:
        """Each rank's `job(mesh)`, or a RankError. All start from the caller's random state."""
        if any(rank.stuck for rank in self._ranks):
            self._stop()
            self._start()
        return self._run(lambda number: job(self._meshes[number]), self.timeout)

    def whole(self, parts: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Every copy of a tensor that the ranks hold between them, given each rank's part."""
        tensors = [part for part in parts if isinstance(part, DTensor)]
        if len(tensors) < len(parts):
            return [part.detach() for part in parts]
        # Only DTensor can say what its private placements, or shards of wrong sizes, amount to.
        return join(tensors) or self.run(lambda mesh: _gathered(tensors[mesh.get_rank()]))

    def _start(self) -> None:
        size, store = math.prod(self.shape), dist.HashStore()

        def connect(number: int) -> DeviceMesh:
            dist.init_process_group("threaded", rank=number, world_size=size, store=store)
            return init_device_mesh("cpu", self.shape)

        _private.forget_meshes()
        self._meetings = {}
        self._ranks = [_Rank(number, self._meetings) for number in range(size)]
        self._meshes = self._run(connect, threading.TIMEOUT_MAX)

    def _stop(self) -> None:
        self._ranks = [rank for rank in self._ranks if not rank.stuck]
        try:
            self._run(lambda _: dist.destroy_process_group(), threading.TIMEOUT_MAX)
        finally:
            with torch.random.fork_rng(devices=[]):
                for rank in self._ranks:
                    rank.resume(threading.TIMEOUT_MAX)  # with no job, which ends it
                    rank.join()

    def _run(self, job: Callable[[int], T], timeout: float) -> list[T]:
        state = torch.get_rng_state()
        for rank in self._ranks:
            rank.job, rank.error, rank.random_state = job, None, state
        try:
            self._take_turns(timeout)
        finally:
            for rank in self._ranks:
                while rank.waits_in and not rank.stuck:
                    rank.resume(timeout)
                rank.job = None
            self._meetings.clear()
            torch.set_rng_state(state)
        return [rank.result for rank in self._ranks]

    def _take_turns(self, timeout: float) -> None:
        while busy := [rank for rank in self._ranks if rank.job]:
            rank = next((r for r in busy if not r.waits_in or r.waits_in.done), busy[0])
            if rank.waits_in and not rank.waits_in.done:
                hang = Hang(f"waits in {rank.waits_in.name} for a rank that never comes")
                raise RankError(rank.number, hang)
            rank.resume(timeout)
            if rank.stuck:
                raise RankError(rank.number, TimeoutError(f"hangs: no answer in {timeout:g} s"))
            if rank.error:
                raise RankError(rank.number, rank.error)


def _gathered(tensor: DTensor) -> torch.Tensor:
    return tensor.detach().full_tensor().clone()
