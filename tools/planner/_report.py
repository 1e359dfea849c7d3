"""The report that a dry run of the whole step would give, multiplied out from its pieces."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gradsmith.report import Estimate, Finding, Hardware, RankCosts, Report
from gradsmith.report._cluster import Cluster
from gradsmith.report._costs import shares_of
from gradsmith.report._ledger import ROLES
from gradsmith.report._machine import Machine
from gradsmith.report._timing import ClusterEstimate, duration
from gradsmith.report._work import Work
from gradsmith.runtime.comm.events import Event

from ._layout import Layout
from ._memory import Stretch
from ._pieces import CAUSES, DATA, PRODUCTS, TENSOR, Pieces, Times
from ._sample import EMBEDDING, HEAD, PARTS, PHASES
from ._step import Exposed, Stages, Step


class _Totals:
    """Stands for the totals of a meter."""

    def __init__(self, pieces: Pieces, layout: Layout, step: Step) -> None:
        self._sample, self._step = pieces.sample, step
        self._memory, self._size = pieces.memory(layout), layout.gpus // layout.pp
        self.ranks = [costs for stages in step.stages for costs in self._costs(stages)]
        self.replicated = self._findings(lambda work: work.why_replicated)
        self.implicit_reshards = self._findings(lambda work: work.implicit)

    def _counts(self, stages: Stages) -> Counter[int]:
        """How often such a stage makes each call of the sample."""
        counts: Counter[int] = Counter()
        for (phase, part), span in self._sample.spans.items():
            if count := self._step.repeats(phase) * stages.parts[part]:
                counts.update(dict.fromkeys(range(*span), count))
        return counts

    def sent(self, stages: Stages) -> list[tuple[Event, str, int]]:
        sample, step, counts = self._sample, self._step, self._counts(stages)
        sent = [(s.event, s.event.source, counts[s.call]) for s in sample.meter.sent]
        is_end = stages.parts[EMBEDDING] or stages.parts[HEAD]
        for spec, count in (
            (sample.stream, step.sends(stages) * step.microbatches),
            (sample.table, int(step.exchanges and is_end)),
        ):
            event = Event("send_recv", spec.local_bytes, "reshard", None, "pipeline")
            sent.append((event, event.source, count))
        return [row for row in sent if row[2]]

    def _costs(self, stages: Stages) -> Iterator[RankCosts]:
        calls = self._sample.meter.calls
        made = ((calls[at][0], calls[at][2], n) for at, n in self._counts(stages).items())
        shares = shares_of(made, self.sent(stages))
        for number in stages.numbers:
            whole, timeline = Stretch(), list[tuple[int, ...]]()
            for stretch in self._step.course(stages, number, self._memory):
                levels = Stretch(whole.change).then(stretch)
                timeline.append((len(timeline), *(levels.peak or levels.change)))
                whole = whole.then(stretch)
            ranks = list(range(number * self._size, (number + 1) * self._size))
            memory = dict(zip(ROLES, whole.peak or (), strict=True))
            yield RankCosts(ranks, memory, whole.at, timeline, *shares)

    def _findings(self, about: Callable[[Work], str]) -> list[Finding]:
        meter, found = self._sample.meter, dict[tuple[str, str, str], tuple[int, int]]()
        for counts in map(self._counts, self._step.stages):
            own: dict[tuple[str, str, str], Counter[int]] = {}
            for event, call, _, _ in meter.sent:
                work, _, source = meter.calls[call]
                if counts[call] and (what := about(work)):
                    key = event.op if work.name == "reshard" else work.name, source, what
                    own.setdefault(key, Counter())[call] += event.bytes * counts[call]
            for key, sizes in own.items():
                figures = sizes.total(), sum(counts[call] for call in sizes)
                found[key] = max(found.get(key, figures), figures)
        findings = (Finding(*key, calls, size) for key, (size, calls) in found.items())
        return sorted(findings, key=lambda finding: -finding.bytes)


class StepReport(Report):
    def __init__(self, pieces: Pieces, layout: Layout, step: Step, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._pieces, self._layout, self._step, self._is_open = pieces, layout, step, False

    @cached_property
    def _totals(self) -> Any:
        return _Totals(self._pieces, self._layout, self._step)

    @property
    def events(self) -> list[Event]:
        """Stage by stage, with equal ones together."""
        events = []
        for stages in self._step.stages:
            for event, _, count in self._totals.sent(stages):
                events += [event] * (count * len(stages.numbers))
        return events

    def _estimate(self) -> Estimate | None:
        return self.estimate(overlap=self._layout.overlap)

    def _time(self, hardware: Hardware | Cluster, overlap: bool) -> Estimate:
        exposed: Exposed
        kind: type[Estimate]
        if isinstance(hardware, Cluster):
            if hardware.gpus < self._layout.gpus:
                needed = self._layout.gpus
                raise ValueError(f"the step uses {needed} GPUs, but there are {hardware.gpus}")
            machine, kind = Machine(hardware, overlap), ClusterEstimate
            times, exposed = self._pieces.times(self._layout, machine), machine.exposed
        else:
            times, exposed, kind = self._plain_times(hardware), lambda traffic, _: traffic, Estimate
        seconds, slowest, traffic = self._step.timing(times, exposed)
        causes = np.einsum(
            "a,b,abc", list(map(self._step.repeats, PHASES)), slowest.parts, times.causes
        )
        sending = times.send * self._step.sends(slowest) * self._step.microbatches
        compute, moving = float(causes[:TENSOR].sum()), float(causes[TENSOR:].sum())
        moving += traffic + sending
        return kind(seconds, compute, moving, max(round(seconds - compute - moving, 12), 0.0))

    def _plain_times(self, hardware: Hardware) -> Times:
        sample = self._pieces.sample
        by_call = np.zeros((len(sample.meter.calls), len(CAUSES)))
        by_call[:, PRODUCTS] = [work.flops / hardware.flops for work, _, _ in sample.meter.calls]
        for event, call, mesh, _ in sample.meter.sent:
            by_call[call, DATA] += duration(event, mesh, hardware)
        causes = np.zeros((len(PHASES), len(PARTS), len(CAUSES)))
        for piece, span in sample.spans.items():
            causes[piece] = by_call[slice(*span)].sum(0)
        moves = (
            Event("send_recv", s.local_bytes, "", None, "") for s in (sample.stream, sample.table)
        )
        sends = [duration(e, None, hardware) if self._layout.pp > 1 else 0.0 for e in moves]
        return Times(causes, causes.sum(2).tolist(), (0 * causes[..., 0]).tolist(), *sends)
