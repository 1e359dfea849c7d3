"""`dry_run`, and the report that it fills."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gradsmith.debug._files import write_text
from gradsmith.debug._tables import as_text, for_rich
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.comm.events import Event, observing
from gradsmith.runtime.core.state import changed_state

from ._cluster import Cluster
from ._costs import Channel, Finding, RankCosts, Share, Totals
from ._ledger import ROLES
from ._machine import Machine
from ._meter import Meter
from ._on_cluster import on_cluster
from ._tables import tables_of
from ._timing import Estimate, Hardware, estimate

if TYPE_CHECKING:
    from rich.console import RenderableType

FORMAT = 1
"""The version of the JSON form."""


class Report:
    """The costs of a `dry_run` block. Each figure is that of the rank for which it is largest."""

    def __init__(self, hardware: Hardware | Cluster | None = None) -> None:
        self.hardware = None if hardware is None else _checked(hardware)
        self._meter = Meter()
        self._final: Totals | None = None
        self._is_open = True

    @property
    def _totals(self) -> Totals:
        if self._is_open:
            self._meter.settle_roles()
            return Totals(self._meter)
        self._final = self._final or Totals(self._meter)
        return self._final

    def restart(self) -> None:
        """Forget the work so far, such as building the model. What is alive stays counted."""
        if not self._is_open:
            raise RuntimeError("this dry run has ended; call restart() inside its block")
        self._meter.restart()

    @property
    def events(self) -> list[Event]:
        """Every collective of every mesh, as `record_comms` logs them."""
        return self._meter.events

    @property
    def ranks(self) -> list[RankCosts]:
        """The costs of each set of ranks that belong to the same meshes, such as a stage."""
        return self._totals.ranks

    @property
    def memory(self) -> dict[str, int]:
        """Bytes of parameters, gradients, optimizer state and activations, at the peak."""
        return max(self.ranks, key=lambda costs: costs.peak_bytes).memory

    @property
    def peak_bytes(self) -> int:
        return sum(self.memory.values())

    @property
    def flops(self) -> int:
        return max(costs.total.flops for costs in self.ranks)

    @property
    def sent(self) -> dict[Channel, int]:
        """Bytes by mesh axis and kind of collective."""
        return dict(max((costs.total for costs in self.ranks), key=lambda s: s.sent_bytes).sent)

    @property
    def replicated(self) -> list[Finding]:
        """The ops that gathered or reduced their inputs for lack of a rule, the costliest first."""
        return self._totals.replicated

    @property
    def implicit_reshards(self) -> list[Finding]:
        """The changes of layout that no call of `reshard` asked for, the costliest first."""
        return self._totals.implicit_reshards

    def estimate(
        self, hardware: Hardware | Cluster | None = None, overlap: bool = True
    ) -> Estimate:
        """The modelled step time on that hardware, or on the report's own.

        On a Cluster, with `overlap`, parameters and gradients travel while the GPUs compute.
        """
        hardware = _checked(self.hardware if hardware is None else hardware)
        found = self._time(hardware, overlap)
        if not isinstance(hardware, Cluster):
            return found
        machine = Machine(hardware, overlap)
        tensors = ([costs.memory[role] for role in ROLES] for costs in self.ranks)
        lost = machine.crowding(max(map(machine.reserved, tensors), default=0), len(self.ranks))
        waiting = found.waiting + found.seconds * lost
        return found._replace(seconds=found.seconds * (1 + lost), waiting=waiting)

    def _time(self, hardware: Hardware | Cluster, overlap: bool) -> Estimate:
        if isinstance(hardware, Cluster):
            return on_cluster(self._meter, self._totals.groups, hardware, overlap)
        return estimate(self._meter, self._totals.groups, hardware)

    def _estimate(self) -> Estimate | None:
        return None if self.hardware is None else self.estimate()

    def table(self, limit: int | None = 8) -> str:
        """The report as text, with `limit` rows in each list of details, or all for None."""
        return as_text(tables_of(self._totals, self._estimate(), limit))

    def __str__(self) -> str:
        return self.table()

    def __rich__(self) -> RenderableType:
        return for_rich(tables_of(self._totals, self._estimate(), 8))

    def to_json(self) -> str:
        """All the figures, in bytes, FLOPs and seconds."""
        totals, time = self._totals, self._estimate()
        data = {
            "format": FORMAT,
            "peak_bytes": max(costs.peak_bytes for costs in totals.ranks),
            "flops": max(costs.total.flops for costs in totals.ranks),
            "estimate": time and time._asdict() | {"note": time.note},
            "ranks": [_rank_json(costs) for costs in totals.ranks],
            "replicated": [finding._asdict() for finding in totals.replicated],
            "implicit_reshards": [finding._asdict() for finding in totals.implicit_reshards],
            "events": [event._asdict() for event in self.events],
        }
        return json.dumps(data)

    def export_json(self, path: str | os.PathLike[str]) -> None:
        write_text(path, self.to_json())

    def export_html(self, path: str | os.PathLike[str], title: str = "Dry run") -> None:
        """Write one page with memory over time and the tables. It loads and runs nothing."""
        from ._page import page

        write_text(path, page(title, self._totals, self._estimate()))


def _checked(hardware: Any) -> Hardware | Cluster:
    if not isinstance(hardware, Hardware | Cluster):
        raise TypeError(
            "an estimate needs gradsmith.report.Hardware(flops, bandwidth) or "
            f"gradsmith.planner.Cluster(gpu, gpus), not {hardware!r}"
        )
    return hardware


def _share_json(share: Share) -> dict[str, Any]:
    sent = [
        {"axis": axis, "kind": kind, "count": share.collectives[axis, kind], "bytes": size}
        for (axis, kind), size in share.sent.items()
    ]
    return {"calls": share.calls, "flops": share.flops, "sent": sent}


def _rank_json(costs: RankCosts) -> dict[str, Any]:
    return {
        "ranks": costs.ranks,
        "peak_bytes": costs.peak_bytes,
        "peak_at": costs.peak_at,
        "memory": costs.memory,
        **_share_json(costs.total),
        "by_op": {name: _share_json(share) for name, share in costs.by_op.items()},
        "by_line": {name: _share_json(share) for name, share in costs.by_line.items()},
        "timeline": [dict(zip(("call", *ROLES), point, strict=True)) for point in costs.timeline],
    }


@contextmanager
def metered(meter: Meter) -> Iterator[None]:
    with changed_state(dry=True), seeds.stream(0), observing(meter.events.append), meter:
        yield


@contextmanager
def dry_run(hardware: Hardware | Cluster | None = None) -> Iterator[Report]:
    """Run the block without data, and report what it would cost.

    No kernel runs and reading a value raises. Older tensors, their gradients, optimizers and the
    random state are as before when the block ends. With `hardware` the report estimates the time.
    """
    report = Report(hardware)
    meter = report._meter
    try:
        with metered(meter):
            yield report
    finally:
        try:
            meter.settle_roles()
        finally:
            report._is_open = False
            meter.close()
