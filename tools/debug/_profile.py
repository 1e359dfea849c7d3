"""A mode that times ops, grad nodes, accumulations and collectives."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, NamedTuple

from gradsmith.runtime.base.callers import user_source
from gradsmith.runtime.comm.backend import communicator
from gradsmith.runtime.comm.events import Event, observing
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.modes import Mode
from gradsmith.runtime.core.node import Leaf, Node, tick
from gradsmith.runtime.core.op import Op

from ._calls import forward_source, named, note_source
from ._files import write_text
from ._tables import Table, as_text, for_rich

if TYPE_CHECKING:
    from rich.console import RenderableType


class Span(NamedTuple):
    """One timed call. Times are nanoseconds, and `start` counts from the start of the block."""

    category: str  # op, grad node, accumulation or communication
    name: str
    start: int
    duration: int
    own: int  # without the spans inside it
    details: dict[str, Any]


class Profile:
    """The spans of a `profile` block, in the order in which they ended. Print it for a table."""

    def __init__(self) -> None:
        self.spans: list[Span] = []

    def _table(self, limit: int | None = 20) -> Table:
        groups: dict[tuple[str, str], list[Span]] = defaultdict(list)
        for span in self.spans:
            groups[span.name, span.category].append(span)
        own = {key: sum(span.own for span in spans) for key, spans in groups.items()}
        everything = sum(own.values()) or 1
        rows = [
            (
                *key,
                f"{len(groups[key]):,}",
                f"{sum(span.duration for span in groups[key]) / 1e6:.3f}",
                f"{own[key] / 1e6:.3f}",
                f"{own[key] / everything:.0%}",
            )
            for key in sorted(own, key=lambda key: -own[key])
        ]
        columns = ("name", "category", ">calls", ">total ms", ">own ms", ">share")
        return Table("Profile", columns, rows).first(limit)

    def table(self, limit: int | None = 20) -> str:
        """Calls and time by name, the largest own time first. `limit=None` gives every row."""
        return as_text([self._table(limit)])

    def __str__(self) -> str:
        return self.table()

    def __rich__(self) -> RenderableType:
        return for_rich([self._table()])

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the spans in the Trace Event format, for Perfetto or chrome://tracing."""
        process = {"pid": communicator().rank, "tid": 0}
        events = [
            {"name": span.name, "cat": span.category, "ph": "X", **process}
            | {"ts": span.start / 1e3, "dur": span.duration / 1e3, "args": span.details}
            for span in sorted(self.spans, key=lambda span: (span.start, -span.duration))
        ]
        write_text(path, json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}))


class _Timer(Mode):
    def __init__(self, spans: list[Span]) -> None:
        self._spans, self._origin = spans, perf_counter_ns()
        self._inner = [0]  # for each open span, the time of those that have ended inside it

    def _begin(self, category: str, name: str, details: dict[str, Any]) -> Callable[[], None]:
        inner, depth = self._inner, len(self._inner)
        inner.append(0)
        start = perf_counter_ns()

        def end() -> None:
            duration = perf_counter_ns() - start
            own = duration - inner[depth]
            del inner[depth:]  # a collective that raised has never ended
            inner[-1] += duration
            self._spans.append(Span(category, name, start - self._origin, duration, own, details))

        return end

    def _timed(self, work: Callable[[], Any], category: str, name: str, **details: Any) -> Any:
        end = self._begin(category, name, details)
        try:
            return work()
        finally:
            end()

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        since, source = tick(), user_source()
        inputs = {name: show(tensor) for name, tensor in named(op.inputs, args)}
        result = self._timed(lambda: proceed(*args), "op", op.name, inputs=inputs, source=source)
        note_source(op, result, source, since)
        return result

    def on_node(self, node: Node, proceed: Callable[[], Any]) -> Any:
        return self._timed(proceed, "grad node", node.name, source=forward_source(node))

    def on_accumulate(self, node: Node, proceed: Callable[[], Any]) -> Any:
        name = "into a leaf" if type(node) is Leaf else f"for {node.producer.name}"
        return self._timed(proceed, "accumulation", f"accumulate {name}")

    def on_event(self, event: Event) -> Callable[[], None]:
        name = event.kind if event.axis is None else f"{event.kind} over {event.axis}"
        return self._begin("communication", name, event._asdict())


@contextmanager
def profile() -> Iterator[Profile]:
    """Time each op, grad node, accumulation and collective that this thread runs in the block."""
    result = Profile()
    with _Timer(result.spans) as timer, observing(timer.on_event):
        yield result
