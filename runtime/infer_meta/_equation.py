"""An einsum equation, checked against its operands and with its ellipses spelled out."""

from __future__ import annotations

import re
from functools import lru_cache
from string import ascii_letters
from typing import NamedTuple

from ..meta import Dims

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class Equation(NamedTuple):
    inputs: tuple[str, ...]
    output: str
    sizes: dict[str, int]

    def __str__(self) -> str:
        return f"{','.join(self.inputs)}->{self.output}"


def unused_letters(text: str, count: int) -> str:
    letters = "".join(letter for letter in ascii_letters if letter not in text)
    if count > len(letters):
        raise ValueError(f"the equation needs over {len(ascii_letters)} letters; split it in two")
    return letters[:count]


def _ellipsis_width(term: str, shape: Dims) -> int:
    width = len(shape) - len(term.replace("...", ""))
    if width < 0 or (width and "..." not in term):
        raise ValueError(f"the term {term!r} does not fit an operand of shape {list(shape)}")
    return width


def _sizes(terms: tuple[str, ...], shapes: tuple[Dims, ...], written: str) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for letter, size in zip(term, shape, strict=True):
            # Size 1 broadcasts between operands, but not along a diagonal of one.
            first, known = shape[term.index(letter)], sizes.get(letter, 1)
            if first != size or (known != 1 and size not in (1, known)):
                name = letter if letter in written else "..."
                other = first if first != size else known
                raise ValueError(f"{name!r} stands for dims of sizes {other} and {size}")
            sizes[letter] = size if known == 1 else known
    return sizes


@lru_cache(maxsize=1024)
def parse_equation(equation: str, shapes: tuple[Dims, ...]) -> Equation:
    left, arrow, output = "".join(equation.split()).partition("->")
    terms = left.split(",")
    for term in (*terms, output):
        if not _TERM.fullmatch(term):
            raise ValueError(f"the term {term!r} may hold only letters and one '...'")
    if len(terms) != len(shapes):
        raise ValueError(f"the equation has {len(terms)} terms for {len(shapes)} operands")
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    for letter in output.replace("...", ""):
        if letter not in left or output.count(letter) > 1:
            raise ValueError(
                f"{letter!r} must be in an operand's term, and in the output only once"
            )
    widths = [_ellipsis_width(term, shape) for term, shape in zip(terms, shapes, strict=True)]
    batch = unused_letters(left, max(widths))
    inputs = tuple(
        term.replace("...", batch[len(batch) - width :])
        for term, width in zip(terms, widths, strict=True)
    )
    return Equation(inputs, output.replace("...", batch), _sizes(inputs, shapes, left))
