"""Small pieces of Python text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

_UNSAFE = re.compile(r'["\\]|[^ -~]')


class Block(NamedTuple):
    """Statements, and the condition under which they run, if there is one."""

    condition: str
    lines: list[str]


def literal(value: Any) -> str:
    """Source for plain data. It is ASCII, whatever the data holds."""
    if isinstance(value, str):
        return ascii(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, (tuple, list)):
        return tuple_of(map(literal, value))
    if isinstance(value, dict):
        return "{" + commas(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    return ascii(value)


def docstring(text: str) -> str:
    """`text` as it may stand between triple quotes."""
    return _UNSAFE.sub(lambda match: _escaped(match[0]), text)


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if character.isprintable() else ascii(character)[1:-1]


def commas(items: Iterable[str]) -> str:
    return ", ".join(items)


def tuple_of(items: Iterable[str]) -> str:
    found = list(items)
    return f"({found[0]},)" if len(found) == 1 else f"({commas(found)})"


def unpacked(names: Iterable[str]) -> str:
    """The left side of an assignment from a sequence."""
    found = list(names)
    return f"[{found[0]}]" if len(found) == 1 else commas(found)
