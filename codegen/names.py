"""How the names in a registry are spelled in Python, compared and suggested."""

from __future__ import annotations

import difflib
import keyword
from collections.abc import Iterable, Sequence

_KEYWORDS = frozenset(keyword.kwlist)
_MANY = 50


def python_module(namespace: str) -> str:
    """The module of a generated package that has the Python functions of a namespace."""
    return f"python_{namespace.replace('.', '_')}" if namespace else "python"


def python_name(name: str) -> str:
    """The spelling of an argument or output: `lambda` becomes `lambda_`."""
    return name + "_" if name in _KEYWORDS else name


def op_name(name: str) -> str:
    """The spelling of an op: `lambda` becomes `lambda_op`, as `lambda_` would mean in-place."""
    return name + "_op" if name in _KEYWORDS else name


def loose(name: str) -> str:
    """What is left of a name when case and underscores are ignored."""
    return name.replace("_", "").lower()


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is most likely a misspelling of."""
    spelled = {candidate.lower(): candidate for candidate in sorted(candidates)}
    wanted = name.lower()[:200]
    cutoff, letters = 0.6, set(wanted)
    if len(spelled) > _MANY:  # something is always fairly near, so ask for more
        cutoff, slack = 0.75, 2 + len(wanted) // 4
        alike = (known for known in spelled if abs(len(known) - len(wanted)) <= slack)
        spelled = {known: spelled[known] for known in alike if len(letters ^ set(known)) <= 4}
    close = difflib.get_close_matches(wanted, spelled, n=5, cutoff=cutoff)
    # difflib underrates two swapped letters, the commonest slip, and abbreviations.
    same_size = (known for known in spelled if len(known) == len(wanted) > 2)
    close = [known for known in same_size if sorted(known) == sorted(wanted)] or close
    close.sort(key=lambda known: known != wanted)
    if not close and len(spelled) <= _MANY and len(wanted) > 2:
        close = [known for known in spelled if known.startswith(wanted)]
    return spelled[close[0]] if close else None


def misplaced(names: Sequence[str], expected: Sequence[str]) -> int | None:
    """The first position where two lists hold different names, each known to the other list."""
    for index, (name, other) in enumerate(zip(names, expected, strict=False)):
        if name != other and name in expected and other in names:
            return index
    return None


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
