"""A search's result as tables, as JSON and as a page."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from gradsmith.debug._tables import Table
from gradsmith.report._cluster import NEARLY_FULL
from gradsmith.report._page import template
from gradsmith.report._words import count_text

from ._estimate import Estimate
from ._layout import RECOMPUTES
from ._search import Found
from ._settings import settings

FORMAT = 1
"""The version of the JSON form."""

_WIDTH, _HEIGHT = 840, 340  # of the plot
_SLOWEST_PLOTTED = 2  # times the fastest
_SHORT = {"tensor parallel": "tp", "context parallel": "cp", "data parallel": "dp"}
_SHORT |= {"pipeline sends": "pp"}


def best_of(found: Sequence[Estimate], count: int) -> list[Estimate]:
    """The fastest, without those that differ from a faster one only in their virtual stages."""
    firsts: dict[object, Estimate] = {}
    for each in found:
        firsts.setdefault(replace(each.layout, virtual_stages=1), each)
    return list(firsts.values())[:count]


def _gib(size: float) -> str:
    return f"{size / 2**30:.1f}"


def heading(chosen: Estimate) -> str:
    return (
        f"{count_text(chosen.parameters).replace('G', 'B')} parameters on {chosen.cluster.gpus:,} "
        f"x {chosen.cluster.device.name}, {chosen.global_batch:,} x {chosen.seq:,} tokens a step"
    )


def notes(chosen: Estimate) -> list[str]:
    """The error to expect."""
    gpu, window = chosen.cluster.device, chosen.model.window
    found = [
        "On published A100 and H100 runs, the mean error is 4% to 9% in step time and 10% in "
        "memory. Some runs were several times slower, so time the first few layouts."
    ]
    if not gpu.is_confirmed:
        found.append(f"No measurement has confirmed the figures for {gpu.name}.")
    if chosen.peak_bytes > NEARLY_FULL * gpu.memory_gib * 2**30:
        found.append(
            f"The chosen layout fills over {NEARLY_FULL:.0%} of the memory. Some such runs have "
            "been several times slower than predicted; --memory-gib leaves more room."
        )
    if window is not None and window < chosen.seq:
        found.append(
            f"The sliding window of {window:,} tokens is priced as full attention, which is slower."
        )
    return found


def tables(best: Sequence[Estimate], ranked: int) -> list[Table]:
    layouts, memory, time = [], [], []
    causes = [cause for cause in best[0].time if any(each.time[cause] for each in best)]
    for number, each in enumerate(best, 1):
        layout = each.layout
        degrees = layout.dp, layout.tp, layout.pp, layout.cp, layout.virtual_stages
        counts = map(str, (number, *degrees, layout.micro_batch, layout.zero))
        speed = f"{each.seconds:#.4g}", f"{each.tokens_per_second:,.0f}", f"{each.mfu:.1%}"
        layouts.append((*counts, layout.recompute, *speed, _gib(each.peak_bytes)))
        memory.append((str(number), *map(_gib, each.memory.values())))
        time.append((str(number), *(f"{each.time[cause] / each.seconds:.1%}" for cause in causes)))
    columns = ">#", ">dp", ">tp", ">pp", ">cp", ">virtual", ">microbatch", ">ZeRO", "recompute"
    return [
        Table(
            f"The fastest that fit, of {ranked:,} layouts",
            (*columns, ">step, s", ">tokens/s", ">MFU", ">GiB"),
            layouts,
        ),
        Table("Memory of the fullest GPU, GiB", (">#", *(f">{r}" for r in best[0].memory)), memory),
        Table("Time by cause", (">#", *(f">{_SHORT.get(c, c)}" for c in causes)), time),
    ]


def _record(each: Estimate) -> dict[str, Any]:
    names = "seconds", "peak_bytes", "tokens_per_second", "mfu", "memory", "time"
    return asdict(each.layout) | {name: getattr(each, name) for name in names}


def as_json(found: Found, chosen: Estimate | None) -> str:
    data: dict[str, Any] = {"format": FORMAT, "layouts": list(map(_record, found))}
    if chosen is None:
        data["closest"] = found.closest and _record(found.closest)
        data["gpus_needed"] = found.enough and found.enough.cluster.gpus
        data["notes"] = [found.advice]
    else:
        data["chosen"] = found.index(chosen)
        data |= {"settings": settings(chosen), "notes": notes(chosen)}
    return json.dumps(data, indent=2)


def page(title: str, found: Found, best: Sequence[Estimate], chosen: Estimate) -> str:
    room, fastest = chosen.cluster.device.memory_gib, found[0].seconds
    shown = [each for each in found if each.seconds <= _SLOWEST_PLOTTED * fastest or each in best]
    spread = max(shown[-1].seconds - fastest, 0.05 * fastest)
    low, high = fastest - 0.08 * spread, fastest + 1.05 * spread
    points = [
        {
            "x": round(each.peak_bytes / 2**30 / room * _WIDTH, 1),
            "y": round((high - each.seconds) / (high - low) * _HEIGHT, 1),
            "kind": RECOMPUTES.index(each.layout.recompute),
            "text": str(each),
            "number": best.index(each) + 1 if each in best else 0,
        }
        for each in shown
    ]
    figures = [
        ("a step", f"{chosen.seconds:.3g} s"),
        ("tokens a second", count_text(chosen.tokens_per_second)),
        ("MFU", f"{chosen.mfu:.0%}"),
        ("peak memory", f"{_gib(chosen.peak_bytes)} GiB"),
    ]
    return template("plan.html.jinja").render(
        title=title,
        heading=heading(chosen),
        chosen=str(chosen.layout),
        figures=figures,
        notes=notes(chosen),
        points=_labelled(points),
        left_out=len(found) - len(shown),
        kinds=RECOMPUTES,
        sizes=[(_WIDTH * i / 4, f"{room * i / 4:.3g}") for i in range(5)],
        times=[(_HEIGHT * i / 4, f"{high - (high - low) * i / 4:.3g}") for i in range(5)],
        tables=tables(best, found.ranked),
        settings={name: text.splitlines() for name, text in settings(chosen).items()},
        width=_WIDTH,
        height=_HEIGHT,
    )


def _labelled(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Of numbered points that lie on one another, only the fastest shows its number."""
    placed: list[dict[str, Any]] = []
    for point in points:
        is_free = all(
            abs(point["x"] - p["x"]) > 12 or abs(point["y"] - p["y"]) > 12 for p in placed
        )
        point["label"] = str(point["number"]) if point["number"] and is_free else ""
        placed += [point] * bool(point["label"])
    return sorted(points, key=lambda point: bool(point["number"]))
