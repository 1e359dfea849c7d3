"""Draw a schedule, as text and as SVG."""

from __future__ import annotations

from html import escape
from typing import Any, TypeAlias

from ._tasks import BACKWARD, FORWARD, Task

Schedule: TypeAlias = Any  # which imports this module

_HUES = {FORWARD: 212, BACKWARD: 28}
_UNIT, _ROW, _LEFT, _TOP, _KEY = 30, 30, 70, 36, 150  # in pixels


def _title(schedule: Schedule, forward: float, backward: float) -> str:
    chunks = f" of {schedule.chunks} chunks" if schedule.chunks > 1 else ""
    return (
        f"{schedule.name}: {schedule.stages} stages{chunks}, {schedule.microbatches} microbatches, "
        f"idle {schedule.idle_share(forward, backward):.1%} of the working time"
    )


def as_text(schedule: Schedule, forward: int, backward: int) -> str:
    if not isinstance(forward, int) or not isinstance(backward, int):
        raise TypeError(f"text is drawn in whole units of time, not {forward!r} and {backward!r}")
    spans, has_chunks = schedule.spans(forward, backward), schedule.chunks > 1

    def label(task: Task) -> str:
        return f"{task.phase}{task.microbatch}" + (f":{task.chunk}" if has_chunks else "")

    width = max(len(label(span.task)) for span in spans)
    rows = [[".".ljust(width)] * int(max(span.end for span in spans)) for _ in schedule.tasks]
    for start, end, stage, task in spans:
        rest = ["-" * width] * int(end - start - 1)
        rows[stage][int(start) : int(end)] = [label(task).ljust(width), *rest]
    digits = len(str(schedule.stages - 1))
    lines = [f"stage {at:>{digits}} | {' '.join(row)}".rstrip() for at, row in enumerate(rows)]
    return "\n".join([_title(schedule, forward, backward), *lines])


def _box(x: float, y: float, width: float, height: float, fill: str, tip: str = "") -> str:
    title = f"<title>{tip}</title>" if tip else ""
    size = f'x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}"'
    return f'<rect {size} fill="{fill}" stroke="white">{title}</rect>'


def _text(x: float, y: float, text: object, anchor: str = "start") -> str:
    shown = escape("".join(c if c.isprintable() else " " for c in str(text)))
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{shown}</text>'


def as_svg(schedule: Schedule, forward: float, backward: float) -> str:
    spans, chunks = schedule.spans(forward, backward), schedule.chunks
    unit, title = _UNIT / min(forward, backward), _title(schedule, forward, backward)
    length, bottom = unit * max(span.end for span in spans), _TOP + _ROW * schedule.stages

    def colour(phase: str, chunk: int) -> str:
        return f"hsl({_HUES[phase]}, 75%, {84 - 24 * chunk // max(chunks - 1, 1)}%)"

    parts = [_text(10, 22, title)]
    for stage in range(schedule.stages):
        y = _TOP + _ROW * stage
        parts += [_text(10, y + 19, f"stage {stage}"), _box(_LEFT, y, length, _ROW, "#eeeeee")]
    for start, end, stage, task in spans:
        x, y, width = _LEFT + unit * start, _TOP + _ROW * stage, unit * (end - start)
        parts.append(_box(x, y, width, _ROW, colour(task.phase, task.chunk), str(task)))
        parts.append(_text(x + width / 2, y + 19, task.microbatch, "middle"))
    for chunk in range(chunks):
        for column, (phase, word) in enumerate(((FORWARD, "forward"), (BACKWARD, "backward"))):
            x, y = _LEFT + _KEY * column, bottom + 12 + 20 * chunk
            parts.append(_box(x, y, 14, 14, colour(phase, chunk)))
            parts.append(_text(x + 20, y + 11, f"{word}, chunk {chunk}" if chunks > 1 else word))
    width, height = max(_LEFT + length + 10, 20 + 7 * len(title)), bottom + 16 + 20 * chunks
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height}" '
        f'viewBox="0 0 {width:g} {height}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, _box(0, 0, width, height, "white"), *parts, "</svg>\n"])
