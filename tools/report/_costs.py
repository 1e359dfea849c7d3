"""Add up a meter's notes. Ranks that belong to the same meshes have the same costs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.comm.events import Event
from gradsmith.runtime.layout.mesh import ProcessMesh

from ._ledger import ACTIVATION, ROLES, start_of
from ._meter import Meter
from ._work import Work

Channel = tuple[str | None, str]  # a mesh axis, or None between meshes, and a kind of collective
Meshes = frozenset[ProcessMesh | None]

_POINTS = 400  # of a timeline


@dataclass
class Share:
    """What a rank computes and sends: in all, in one op, or for one line."""

    calls: int = 0
    flops: int = 0
    collectives: Counter[Channel] = field(default_factory=Counter)
    sent: Counter[Channel] = field(default_factory=Counter)

    @property
    def sent_bytes(self) -> int:
        return self.sent.total()


class Finding(NamedTuple):
    """Calls that deserve a look. The figures are those of the rank that they cost the most."""

    op: str
    source: str
    what: str
    calls: int
    bytes: int


@dataclass
class RankCosts:
    """The costs of the busiest of `ranks`, which belong to the same meshes."""

    ranks: list[int]
    memory: dict[str, int]  # bytes by role, at the peak
    peak_at: str  # the op and the line
    timeline: list[tuple[int, ...]]  # the number of a call, then bytes by role; it has the peak
    total: Share
    by_op: dict[str, Share]
    by_line: dict[str, Share]

    @property
    def peak_bytes(self) -> int:
        return sum(self.memory.values())


def shares_of(
    calls: Iterable[tuple[Work, str, int]], sent: Iterable[tuple[Event, str, int]]
) -> tuple[Share, dict[str, Share], dict[str, Share]]:
    """The total, and those by op and by line. Each call and event has its line and its count."""
    total = Share()
    by_op: dict[str, Share] = defaultdict(Share)
    by_line: dict[str, Share] = defaultdict(Share)
    for work, source, count in calls:
        for share in (total, by_op[work.name], by_line[source]):
            share.calls += count
            share.flops += count * work.flops
    for event, source, count in sent:
        for share in (total, by_op[event.op], by_line[source]):
            share.collectives[event.axis, event.kind] += count
            share.sent[event.axis, event.kind] += count * event.bytes
    return total, dict(by_op), dict(by_line)


def _rank_groups(meter: Meter) -> dict[Meshes, list[int]]:
    """The ranks by the meshes that they belong to. None stands for dense work, which all do."""
    used = {id(mesh): mesh for _, mesh, _ in meter.distinct.values()}
    used |= {id(s.mesh): s.mesh for s in meter.ledger.storages if s.born == 0 or s.is_found}
    memberships: dict[int, list[ProcessMesh]] = defaultdict(list)
    for mesh in filter(None, set(used.values())):
        for rank in mesh._ranks:
            memberships[rank].append(mesh)
    groups: dict[Meshes, list[int]] = defaultdict(list)
    for rank in sorted(memberships) or [0]:
        groups[frozenset([None, *memberships[rank]])].append(rank)
    return groups


class Totals:
    """`ranks` has an entry for each group of ranks, and the findings cover all of them."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        counts = Counter(map(id, meter.calls))
        self._calls = [(*call, counts[id(call)]) for call in meter.distinct.values()]
        self._sent = Counter((s.event, s.mesh, meter.calls[s.call][2]) for s in meter.sent)
        self._changes = self._memory_changes()
        self.groups = groups = _rank_groups(meter)
        self.ranks = [self._costs(meshes, ranks) for meshes, ranks in groups.items()]
        # A traced program has made an op's gathers ops of their own, logged under its name.
        reasons = {w.name: w.why_replicated for w, *_ in self._calls if w.why_replicated}
        self.replicated = self._findings(
            groups, lambda work, op: reasons.get(op) if work.name != op else work.why_replicated
        )
        self.implicit_reshards = self._findings(groups, lambda work, _: work.implicit)

    def _memory_changes(self) -> dict[ProcessMesh | None, Array]:
        """For each mesh, rows of a time, a role and a number of bytes."""
        changes: dict[ProcessMesh | None, list[int]] = defaultdict(list)
        for storage in self._meter.ledger.storages:
            rows, start = changes[storage.mesh], start_of(storage)
            rows += (start, storage.role, storage.size)
            if storage.died is not None:
                rows += (max(storage.died, start), storage.role, -storage.size)
        for at, (work, mesh, _) in enumerate(self._meter.calls):
            if work.scratch:
                changes[mesh] += (at, ACTIVATION, work.scratch, at + 1, ACTIVATION, -work.scratch)
        return {mesh: np.array(rows, np.int64).reshape(-1, 3) for mesh, rows in changes.items()}

    def _costs(self, meshes: Meshes, ranks: list[int]) -> RankCosts:
        calls = self._meter.calls
        levels = np.zeros((len(calls) + 1, len(ROLES)), np.int64)
        for mesh in meshes & self._changes.keys():
            times, roles, sizes = self._changes[mesh].T
            np.add.at(levels, (times, roles), sizes)
        levels = levels.cumsum(0)
        totals = levels.sum(1)
        peak = int(totals.argmax())
        stretches = np.array_split(np.arange(len(totals)), min(len(totals), _POINTS))
        points = (int(stretch[totals[stretch].argmax()]) for stretch in stretches)
        return RankCosts(
            ranks,
            dict(zip(ROLES, levels[peak].tolist(), strict=True)),
            f"{calls[peak][0].name} at {calls[peak][2]}" if peak < len(calls) else "the end",
            [(at, *levels[at].tolist()) for at in points],
            *self._shares(meshes),
        )

    def _shares(self, meshes: Meshes) -> tuple[Share, dict[str, Share], dict[str, Share]]:
        return shares_of(
            ((work, line, n) for work, mesh, line, n in self._calls if mesh in meshes),
            ((event, line, n) for (event, mesh, line), n in self._sent.items() if mesh in meshes),
        )

    def _findings(
        self, groups: Iterable[Meshes], about: Callable[[Work, str], str | None]
    ) -> list[Finding]:
        sent: dict[tuple[str, str, str], dict[ProcessMesh | None, Counter[int]]] = {}
        for event, call, mesh, _ in self._meter.sent:
            work, _, source = self._meter.calls[call]
            name = event.op if work.name == "reshard" else work.name
            if what := about(work, name):
                by_mesh = sent.setdefault((name, source, what), {})
                by_mesh.setdefault(mesh, Counter())[call] += event.bytes
        found = []
        for key, by_mesh in sent.items():
            seen = ([calls for mesh, calls in by_mesh.items() if mesh in group] for group in groups)
            size, count = max(
                (sum(calls.total() for calls in own), len(set().union(*own))) for own in seen
            )
            found.append(Finding(*key, count, size))
        return sorted(found, key=lambda finding: -finding.bytes)
