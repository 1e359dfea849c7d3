"""A model of the step time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

from gradsmith.runtime.comm.events import Event
from gradsmith.runtime.layout.mesh import ProcessMesh

from ._costs import Meshes
from ._meter import Meter, Sent

MODEL = (
    "This is a model, not a measurement: every op runs at the given FLOP/s, collectives run as "
    "rings, and nothing overlaps."
)


@dataclass(frozen=True)
class Hardware:
    """A device's FLOP/s, with bandwidth in bytes a second and latency in seconds.

    Each of the last two is one number for all links, or a dict by mesh axis, in which the key None
    stands for the links between meshes.
    """

    flops: float
    bandwidth: float | Mapping[str | None, float]
    latency: float | Mapping[str | None, float] = 0.0

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            by_axis = name != "flops" and isinstance(given, Mapping)
            for value in given.values() if by_axis else [given]:
                if isinstance(value, bool) or not isinstance(value, Real):
                    raise TypeError(f"Hardware: {name} must be a number, not {value!r}")
                if not (float(value) >= 0 if name == "latency" else float(value) > 0):
                    least = "0 or more" if name == "latency" else "above 0"
                    raise ValueError(f"Hardware: {name} must be {least}, not {value}")

    def _link(self, name: str, axis: str | None) -> float:
        given: Any = getattr(self, name)
        if isinstance(given, Mapping) and axis not in given:
            link = "between meshes" if axis is None else f"over the mesh axis {axis!r}"
            raise ValueError(f"the step sends {link}; add the key {axis!r} to Hardware's {name}")
        return float(given[axis] if isinstance(given, Mapping) else given)


class Estimate(NamedTuple):
    """Modelled seconds: for the step, and how the rank that works the longest spends them."""

    seconds: float
    compute: float
    communication: float
    waiting: float

    @property
    def note(self) -> str:
        return MODEL

    def __str__(self) -> str:
        return (
            f"{self.seconds:.3g} s a step: {self.compute:.3g} computing, "
            f"{self.communication:.3g} communicating, {self.waiting:.3g} waiting. {self.note}"
        )


class ClusterEstimate(Estimate):
    @property
    def note(self) -> str:
        return "This is a model, fitted to published training runs, and not a measurement."


def duration(event: Event, mesh: ProcessMesh | None, hardware: Hardware) -> float:
    hops = 1
    if event.kind != "send_recv" and event.axis is not None and mesh is not None:
        hops = (mesh.get_dim_size(event.axis) - 1) * (2 if event.kind == "all_reduce" else 1)
    latency, bandwidth = (hardware._link(name, event.axis) for name in ("latency", "bandwidth"))
    return hops * latency + event.bytes / bandwidth


def estimate(meter: Meter, groups: Collection[Meshes], hardware: Hardware) -> Estimate:
    duration_of = cache(lambda event, mesh: duration(event, mesh, hardware))
    calls = [work.flops / hardware.flops for work, _, _ in meter.calls]
    return replay(meter, groups, calls, [duration_of(s.event, s.mesh) for s in meter.sent])


def replay(
    meter: Meter, groups: Collection[Meshes], calls: Sequence[float], moves: Sequence[float]
) -> Estimate:
    """Run a clock for each group of ranks, given the seconds of each call and of each move.

    A collective waits for all its ranks. A move between meshes delays only its receivers, which
    gives a pipeline its bubbles.
    """
    members: dict[ProcessMesh | None, list[int]] = defaultdict(list)
    for index, meshes in enumerate(groups):
        for mesh in meshes:
            members[mesh].append(index)
    sent_by_call: dict[int, list[tuple[Sent, float]]] = defaultdict(list)
    for sent, seconds in zip(meter.sent, moves, strict=True):
        sent_by_call[sent.call].append((sent, seconds))
    clock, compute, communication = ([0.0] * len(groups) for _ in range(3))
    for index, (_, mesh, _) in enumerate(meter.calls):
        own = members[mesh]
        for sent, seconds in sent_by_call.get(index, ()):
            start = max(clock[group] for group in members[sent.mesh] or own)
            for group in own if sent.event.axis is None else members[sent.mesh]:
                clock[group] = max(clock[group], start) + seconds
                communication[group] += seconds
        for group in own if calls[index] else ():
            clock[group] += calls[index]
            compute[group] += calls[index]
    busiest = max(zip(compute, communication, strict=True), key=sum)
    return Estimate(max(clock), *busiest, max(0.0, round(max(clock) - sum(busiest), 12)))
