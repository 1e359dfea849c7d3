"""The report's tables, which the terminal and the page share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gradsmith.debug._tables import Table

from ._costs import Finding, RankCosts, Share, Totals
from ._ledger import ROLES
from ._timing import Estimate
from ._words import count_text, ranks_text, size_text, source_text


def tables_of(totals: Totals, estimate: Estimate | None, limit: int | None) -> list[Table]:
    """A summary, and then lists of details with `limit` rows each."""
    fullest = max(totals.ranks, key=lambda costs: costs.peak_bytes)
    busiest = max(totals.ranks, key=lambda costs: (costs.total.flops, costs.total.sent_bytes))
    loudest = max(totals.ranks, key=lambda costs: costs.total.sent_bytes)
    summary = [_ranks(totals.ranks, fullest), _collectives(loudest)]
    if estimate is not None:
        summary.append(Table("Step time", (), (), str(estimate)))
    replicated = _findings("Replicated for lack of a rule", "why", totals.replicated)
    details = [
        _findings("Costliest implicit reshards", "change", totals.implicit_reshards),
        _shares(f"By op, on rank {busiest.ranks[0]}", "op", busiest.by_op),
        _shares(f"By line, on rank {busiest.ranks[0]}", "line", busiest.by_line),
    ]
    warnings = [replicated.first(limit or (None if limit is None else 3))]
    shown = warnings + [table.first(limit) for table in details]
    return summary + [table for table in shown if table.rows]


def _ranks(groups: Sequence[RankCosts], fullest: RankCosts) -> Table:
    rows = [
        (
            ranks_text(costs.ranks),
            size_text(costs.peak_bytes),
            *map(size_text, costs.memory.values()),
            count_text(costs.total.flops),
        )
        for costs in groups
    ]
    columns = ("ranks", ">peak", *(f">{role}" for role in ROLES), ">FLOPs")
    note = f"Rank {fullest.ranks[0]} peaks in {source_text(fullest.peak_at)}."
    return Table("Memory and work of the busiest rank", columns, rows, note)


def _collectives(costs: RankCosts) -> Table:
    total = costs.total
    rows = [
        (axis or "between meshes", kind, f"{total.collectives[axis, kind]:,}", size_text(size))
        for (axis, kind), size in total.sent.most_common()
    ]
    title = f"Collectives of rank {costs.ranks[0]}"
    return Table(title, ("axis", "kind", ">count", ">sent"), rows, "" if rows else "None.")


def _findings(title: str, about: str, findings: Sequence[Finding]) -> Table:
    rows = [
        (op, source_text(source), what, f"{calls:,}", size_text(size))
        for op, source, what, calls, size in findings
    ]
    return Table(title, ("op", "line", about, ">calls", ">sent"), rows)


def _shares(title: str, key: str, shares: Mapping[str, Share]) -> Table:
    """Sorted by the larger of a row's two shares: of the FLOPs, and of the bytes."""
    flops = sum(share.flops for share in shares.values()) or 1
    sent = sum(share.sent_bytes for share in shares.values()) or 1
    weights = {name: max(s.flops / flops, s.sent_bytes / sent) for name, s in shares.items()}
    rows = [
        (source_text(name), count_text(shares[name].flops), _sent_text(shares[name]))
        for name in sorted(weights, key=lambda name: -weights[name])
        if weights[name]
    ]
    return Table(title, (key, ">FLOPs", "sent"), rows)


def _sent_text(share: Share) -> str:
    return ", ".join(
        f"{size_text(size)} {kind}{f' over {axis}' if axis else ''}"
        for (axis, kind), size in share.sent.most_common()
    )
