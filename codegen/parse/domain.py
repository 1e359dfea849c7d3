"""An entry's `domain`: bounds on the elements of its inputs."""

from __future__ import annotations

import operator
import re
from itertools import combinations

from ..model import Bound
from .nodes import Node, Word
from .words import pieces, word

RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "!=": operator.ne,
}
_FLIPPED = str.maketrans("<>", "><")
_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_RELATION = r"[<>]=?|!="
_CONDITION = re.compile(
    rf"\s*+(?:({_NUMBER})\s*+({_RELATION})\s*+)?(?P<name>[A-Za-z_]\w*+)"
    rf"\s*+(?:({_RELATION})\s*+({_NUMBER})\s*+)?",
    re.ASCII,
)


def parse_domain(node: Node) -> tuple[tuple[Word, Bound], ...]:
    """Each bound with the name in it, as in `x > 0, -1 <= y <= 1`."""
    found: list[tuple[Word, Bound]] = []
    for text, start, end in pieces(node, "bounds such as x > 0, -1 <= y <= 1"):
        match = _CONDITION.fullmatch(text.value, start, end)
        if not match or not (match[1] or match[5]):
            message = "a domain compares inputs with numbers, as in x > 0, -1 <= y <= 1, z != 0"
            raise text.fault(start, message)
        left, before, _, after, right = match.groups()
        sides = [(before and before.translate(_FLIPPED), left), (after, right)]
        named = word(text, *match.span("name"))
        found += [(named, Bound(named.text, how, float(n))) for how, n in sides if n]
    for (_, one), (named, other) in combinations(found, 2):
        if one.name == other.name and _exclude_each_other(one, other):
            raise named.node.fault(named.offset, f"no value is both {one} and {other}")
    return tuple(found)


def _exclude_each_other(*bounds: Bound) -> bool:
    low, high = sorted(bound.number for bound in bounds)
    tried = (-float("inf"), low, (low + high) / 2, high, float("inf"))
    return not any(all(RELATIONS[b.relation](x, b.number) for b in bounds) for x in tried)
