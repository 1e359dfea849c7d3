"""Memory over a step, from what each piece adds and how far it rises on the way."""

from __future__ import annotations

from collections.abc import Iterable
from operator import add
from typing import NamedTuple

from gradsmith.report._ledger import ROLES

Levels = tuple[int, ...]  # bytes by role


class Stretch(NamedTuple):
    """Some calls in a row. Both figures count from the level at their start."""

    change: Levels = (0,) * len(ROLES)
    peak: Levels | None = None  # None without calls
    at: str = ""  # the call that peaks

    def then(self, other: Stretch) -> Stretch:
        change = tuple(map(add, self.change, other.change))
        if other.peak is not None:
            later = tuple(map(add, self.change, other.peak))
            if self.peak is None or sum(later) > sum(self.peak):
                return Stretch(change, later, other.at)
        return Stretch(change, self.peak, self.at)

    def times(self, count: int) -> Stretch:
        """Of repeats, the first or the last is the highest."""
        if count <= 1:
            return self if count else Stretch()
        before = Stretch(tuple([size * (count - 1) for size in self.change]))
        last = before.then(self)
        return last if sum(self.change) > 0 else Stretch(last.change, self.peak, self.at)


def in_order(stretches: Iterable[Stretch]) -> Stretch:
    whole = Stretch()
    for stretch in stretches:
        whole = whole.then(stretch)
    return whole
