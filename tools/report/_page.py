"""The report as one HTML page. Every value goes through the template's escaping."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from itertools import accumulate
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, Template

from gradsmith.debug._tables import printable

from ._costs import RankCosts, Totals
from ._ledger import ROLES
from ._tables import tables_of
from ._timing import Estimate
from ._words import count_text, ranks_text, size_text

_WIDTH, _HEIGHT = 840, 240  # of a chart's plot
_CHARTS = 32
_LAYERS = (0, 2, 1, 3)  # the roles from the bottom up, the steadiest first


@cache
def _environment() -> Environment:
    return Environment(
        loader=FunctionLoader(lambda name: (files("gradsmith.report") / name).read_text("utf-8")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
    )


def template(name: str) -> Template:
    return _environment().get_template(name)


def _chart(costs: RankCosts) -> dict[str, Any]:
    """Stacked steps. Each point holds until the next."""
    end, top = costs.timeline[-1][0] + 1, costs.peak_bytes or 1
    edges = [0, *(point[0] * _WIDTH / end for point in costs.timeline[1:]), _WIDTH]
    stacks = [list(accumulate(point[1 + role] for role in _LAYERS)) for point in costs.timeline]
    areas = []
    for layer, role in enumerate(_LAYERS):
        steps = (
            f"V{_HEIGHT * (1 - stack[layer] / top):.1f}H{right:.1f}"
            for stack, right in zip(stacks, edges[1:], strict=True)
        )
        areas.append((role, f"M0 {_HEIGHT}{''.join(steps)}V{_HEIGHT}Z"))
    peak = max(range(len(stacks)), key=lambda index: stacks[index][-1])
    return {
        "ranks": ranks_text(costs.ranks),
        "peak": size_text(costs.peak_bytes),
        "peak_x": round((edges[peak] + edges[peak + 1]) / 2, 1),
        "areas": areas[::-1],  # each covers the foot of the taller one behind it
        "levels": [(_HEIGHT * (1 - i / 4), size_text(costs.peak_bytes * i / 4)) for i in range(5)],
        "times": [(_WIDTH * i / 4, f"{round((end - 1) * i / 4):,}") for i in range(5)],
    }


def page(title: str, totals: Totals, estimate: Estimate | None) -> str:
    groups = sorted(totals.ranks, key=lambda costs: -costs.peak_bytes)
    figures = [
        ("peak memory", size_text(groups[0].peak_bytes)),
        ("FLOPs", count_text(max(costs.total.flops for costs in groups))),
        ("sent", size_text(max(costs.total.sent_bytes for costs in groups))),
        *([] if estimate is None else [("a step, modelled", f"{estimate.seconds:.3g} s")]),
    ]
    return template("page.html.jinja").render(
        title=title,
        figures=figures,
        roles=ROLES,
        charts=[_chart(costs) for costs in groups[:_CHARTS]],
        tables=tables_of(totals, estimate, 100),
        width=_WIDTH,
        height=_HEIGHT,
    )
