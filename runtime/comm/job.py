"""Keep the processes of an MPI job in step, or end the job with the reason.

Before any data moves, the ranks concerned *meet*: each sends the others a note of what it is about
to do. Notes between two ranks arrive in order, whatever the group, so two ranks that took different
paths read different notes, and a rank that has finished leaves a last note that says so.
"""

from __future__ import annotations

import atexit
import json
import os
import time
import traceback
from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NamedTuple, NoReturn

from ..base.callers import user_source
from ..base.generator import SHARED
from . import launch
from .events import causes

_NOTE_BYTES = 1 << 14
_TEXT_LIMIT = 600  # characters of a field; JSON writes one in 12 bytes at most
_FINISHED = "finished"
# In seconds. A nap frees the processor as sched_yield does, but does not cost a whole time slice.
_SPIN, _BURST, _SHORTEST_NAP, _LONGEST_NAP = 5e-5, 1e-3, 1e-5, 2e-3
_LONG_BYTES = 1 << 16


class _Note(NamedTuple):
    action: str
    source: str
    seed: int | None
    draws: int


class Job:
    def __init__(self) -> None:
        self.timeout, self._compares_lines = launch.timeout(), launch.compares_lines()
        self.mpi = mpi = launch.started_mpi(self.timeout)
        self.rank: int = mpi.COMM_WORLD.rank
        self.size: int = mpi.COMM_WORLD.size
        launch.check_size(self.size)
        self._pid, self._parent = os.getpid(), os.getppid()
        launch.end_job_on_exception(self.rank, self._abort)
        self._action = "the start of the job"
        self._last_met: dict[int, tuple[_Note, _Note]] = {}
        self._inboxes: dict[int, bytearray] = {}
        # Copies keep our messages apart from each other and from the user's own.
        self.world, self._notes = self._copy_of_world(), self._copy_of_world()
        # MPI_Finalize deletes this attribute first, so the user may call it too.
        key = mpi.Comm.Create_keyval(delete_fn=lambda *_: self._finish())
        mpi.COMM_SELF.Set_attr(key, True)
        atexit.register(lambda: mpi.Is_finalized() or mpi.COMM_SELF.Delete_attr(key))

    def _copy_of_world(self) -> Any:
        copy, request = self.mpi.COMM_WORLD.Idup()
        self._poll(request.Test, lambda: "the other ranks", self.timeout)
        return copy

    def meet(self, ranks: Sequence[int], action: str) -> None:
        """Return once all `ranks` are about to do the same `action`."""
        self._action = ", ".join(map(str, (action, *causes())))[:_TEXT_LIMIT]
        generator = SHARED
        own = _Note(self._action, user_source()[-_TEXT_LIMIT:], generator.seed, generator.count)
        self._swap_notes(ranks, own, self._compare, self.timeout)

    def wait(self, requests: list[Any], size: int) -> None:
        """Finish the transfers, of `size` bytes, on which the ranks have met."""
        test = self.mpi.Request.Testall
        self._poll(
            lambda: test(requests), lambda: "its data", self.timeout, is_long=size > _LONG_BYTES
        )

    def _swap_notes(
        self,
        ranks: Sequence[int],
        own: _Note,
        read: Callable[[int, _Note, _Note], None],
        timeout: float,
    ) -> None:
        peers = [rank for rank in ranks if rank != self.rank]
        message = json.dumps(own).encode() + b"\n"
        for peer in set(peers) - self._inboxes.keys():
            self._inboxes[peer] = bytearray(_NOTE_BYTES)
        awaited = {peer: self._notes.Irecv(self._inboxes[peer], peer) for peer in peers}
        sends = [self._notes.Isend(message, peer) for peer in peers]

        def is_done() -> bool:
            for peer in [peer for peer, request in awaited.items() if request.Test()]:
                del awaited[peer]
                inbox = self._inboxes[peer]
                read(peer, own, _Note(*json.loads(inbox[: inbox.index(b"\n")])))
            return not awaited and self.mpi.Request.Testall(sends)

        self._poll(is_done, lambda: f"rank {', '.join(map(str, awaited))}", timeout)

    def _compare(self, peer: int, own: _Note, other: _Note) -> None:
        if other.action == _FINISHED:
            self._fail(
                f"mismatched collectives: rank {peer} has finished, but rank {self.rank} waits for "
                f"it in {own.action}, at {own.source}; every rank must make this call"
            )
        if own.action != other.action or (self._compares_lines and own.source != other.source):
            self._fail(
                "mismatched collectives: the ranks took different paths\n"
                f"  rank {self.rank} is in {own.action}, at {own.source}\n"
                f"  rank {peer} is in {other.action}, at {other.source}\n"
                "every rank must make the same calls on sharded tensors, in the same order"
            )
        before = self._last_met.get(peer, (None, None))
        self._last_met[peer] = own, other
        # One rank may draw alone. Once the other draws too, values that should be equal are not.
        if own[2:] != other[2:] and all(map(_has_drawn, (own, other), before)):
            self._fail(
                f"the random numbers of ranks {self.rank} and {peer} are out of step at "
                f"{own.source}, after {own.draws} and {other.draws} draws; make each draw on every "
                "rank, or call seed() on every rank after drawing on one"
            )

    def _poll(
        self,
        is_done: Callable[[], bool],
        awaited: Callable[[], str],
        timeout: float,
        is_long: bool = False,
    ) -> None:
        """MPI's own waits have no time limit, and spin on a processor that others may need."""
        start, spin_until = time.monotonic(), _SPIN
        while not is_done():
            waited = time.monotonic() - start
            if waited < spin_until:
                continue
            if waited > timeout:
                self._fail(
                    f"timed out: rank {self.rank} waited {timeout:g} s for {awaited()} in "
                    f"{self._action}, at {user_source()}; every rank must make this call, and "
                    "if one is only slow, raise GRADSMITH_TIMEOUT"
                )
            if timeout == inf and os.getppid() != self._parent:
                os._exit(1)  # the launcher has gone, and nothing else would end this wait
            if is_long:  # each poll moves only a little data, so most of the time goes to polls
                time.sleep(_SHORTEST_NAP)
                spin_until = time.monotonic() - start + _BURST
            else:
                time.sleep(min(waited / 50, _LONGEST_NAP))

    def _finish(self) -> None:
        """Tell the others, and wait for them. One that still needs this rank ends the job."""
        if os.getpid() == self._pid:
            last = _Note(_FINISHED, "", None, 0)
            self._swap_notes(range(self.size), last, lambda *_: None, inf)

    def _fail(self, reason: str) -> NoReturn:
        # An exception could be caught, and the ranks would then go on out of step.
        stack = "".join(traceback.format_stack()[:-1])
        launch.report(f"Stack of rank {self.rank}:\n{stack}gradsmith: error: {reason}")
        self._abort()

    def _abort(self) -> NoReturn:
        if os.getpid() == self._pid and not self.mpi.Is_finalized():
            launch.abort(self.mpi)
        os._exit(1)


def _has_drawn(now: _Note, before: _Note | None) -> bool:
    return now.draws > 0 and (before is None or now[2:] != before[2:])
