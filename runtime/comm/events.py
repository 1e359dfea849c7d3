"""The log of collectives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from ..base.callers import user_source

_Result = TypeVar("_Result")


class Event(NamedTuple):
    """One collective over one mesh axis, or one move between meshes (then `axis` is None)."""

    kind: str
    bytes: int  # what the busiest rank sends
    op: str
    axis: str | None
    source: str  # the user's `file:line`


# Called as a collective starts. It may return a function, which is called when it has ended.
Observer = Callable[[Event], Callable[[], object] | None]
_observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())
_causes: ContextVar[tuple[object, ...]] = ContextVar("causes", default=())
causes = _causes.get


class caused_by:
    """Say what the collectives of a block are for. Ranks that say otherwise are out of step."""

    __slots__ = ("_cause", "_token")

    def __init__(self, cause: object) -> None:
        self._cause = cause  # only a back end that compares it makes it a str

    def __enter__(self) -> None:
        self._token = _causes.set((self._cause, *_causes.get()))

    def __exit__(self, *_: object) -> None:
        _causes.reset(self._token)


def communicate(
    kind: str, size: int, op: str, axis: str | None, work: Callable[[], _Result]
) -> _Result:
    """Do `work`, and tell the observers."""
    observers = _observers.get()
    endings = []
    if observers:
        event = Event(kind, size, op, axis, user_source())
        endings = [observer(event) for observer in observers]
    with caused_by(op):
        result = work()
    for ending in reversed(endings):
        if ending is not None:
            ending()
    return result


@contextmanager
def observing(observer: Observer, alone: bool = False) -> Iterator[None]:
    token = _observers.set((observer,) if alone else (*_observers.get(), observer))
    try:
        yield
    finally:
        _observers.reset(token)


class CommLog:
    """The collectives of a `record_comms` block, in order."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def __str__(self) -> str:
        lines = (
            f"{e.kind:<14} {e.axis or '-':<6} {e.bytes:>12,} B  {e.op}  {e.source}"
            for e in self.events
        )
        return "\n".join(lines) or "no communication"


@contextmanager
def record_comms() -> Iterator[CommLog]:
    """Log the collectives that this thread runs in the block."""
    log = CommLog()
    with observing(log.events.append):
        yield log
