"""Short forms of numbers, ranks and lines."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import pairwise


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    power = 0
    while value >= 999.5 and power < len(units) - 1:
        value, power = value / step, power + 1
    return f"{value:.3g} {units[power]}".strip()


def size_text(size: float) -> str:
    return _scaled(size, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"))


def count_text(count: float) -> str:
    return _scaled(count, 1000, ("", "k", "M", "G", "T", "P", "E"))


def ranks_text(ranks: Sequence[int]) -> str:
    steps = {second - first for first, second in pairwise(ranks)}
    if steps == {1} and len(ranks) > 2:
        return f"{ranks[0]}-{ranks[-1]}"
    if len(ranks) <= 4:
        return ", ".join(map(str, ranks))
    count = "" if len(steps) == 1 else f" ({len(ranks)} ranks)"
    return f"{ranks[0]}, {ranks[1]}, ..., {ranks[-1]}{count}"


def source_text(text: str) -> str:
    """With paths under the current folder made relative."""
    folder = os.getcwd()
    return text if folder.endswith(os.sep) else text.replace(folder + os.sep, "", 1)
