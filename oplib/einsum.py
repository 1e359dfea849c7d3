"""Einstein sums. An equation is checked against its operands, and its ellipses spelled out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from gradsmith.runtime import Array, Dims, Meta, Rule, Term, dtypes

from . import helper
from ._naive import at, summed
from ._terms import contraction

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_WORTH_PLANNING = 1 << 15  # multiplications above which an order of GEMMs repays its search


class _Equation(NamedTuple):
    inputs: tuple[str, ...]
    output: str
    sizes: dict[str, int]

    def __str__(self) -> str:
        return f"{','.join(self.inputs)}->{self.output}"


def _ellipsis_width(term: str, shape: Dims) -> int:
    width = len(shape) - len(term.replace("...", ""))
    if width < 0 or (width and "..." not in term):
        raise ValueError(f"the term {term!r} does not fit an operand of shape {list(shape)}")
    return width


def _unused_letters(text: str, count: int) -> str:
    letters = "".join(letter for letter in ascii_letters if letter not in text)
    if count > len(letters):
        raise ValueError(f"the equation needs over {len(ascii_letters)} letters; split it in two")
    return letters[:count]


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
def _parse_equation(equation: str, shapes: tuple[Dims, ...]) -> _Equation:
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
    batch = _unused_letters(left, max(widths))
    inputs = tuple(
        term.replace("...", batch[len(batch) - width :])
        for term, width in zip(terms, widths, strict=True)
    )
    return _Equation(inputs, output.replace("...", batch), _sizes(inputs, shapes, left))


def einsum_infer_meta(x: list[Meta], equation: str) -> Meta:
    parsed = _parse_equation(equation, tuple(operand.shape for operand in x))
    shape = tuple(parsed.sizes[letter] for letter in parsed.output)
    return Meta(shape, dtypes.promote(*(operand.dtype for operand in x)))


def einsum_rule(x: list[Meta], equation: str) -> Rule:
    parsed = _parse_equation(equation, tuple(operand.shape for operand in x))
    diagonal = sorted({c for term in parsed.inputs for c in term if term.count(c) > 1})
    terms: list[Term] = [tuple(None if c in diagonal else c for c in t) for t in parsed.inputs]
    return contraction(terms, tuple(None if c in diagonal else c for c in parsed.output))


def einsum(x: list[Array], equation: str) -> Array:
    parsed = _parse_equation(equation, tuple(operand.shape for operand in x))
    plan = len(x) > 1 and prod(parsed.sizes.values()) > _WORTH_PLANNING
    out = np.einsum(str(parsed), *x, optimize=plan)
    # With one operand NumPy may return a view of it.
    return np.array(out, x[0].dtype, copy=len(x) == 1 or None)


def einsum_reference(x: list[Array], equation: str) -> Array:
    def spelled(term: str, ndim: int) -> list[Any]:
        head, dots, tail = term.partition("...")
        return [*head, *range(len(head + tail) - ndim if dots else 0, 0), *tail]

    left, arrow, right = equation.replace(" ", "").partition("->")
    if not arrow:
        right = "..." + "".join(c for c in sorted(left) if c.isalpha() and left.count(c) == 1)
    operands = [(a, spelled(term, a.ndim)) for a, term in zip(x, left.split(","), strict=True)]
    found = [pair for a, term in operands for pair in zip(term, a.shape, strict=True)]
    sizes = dict(sorted(found, key=lambda pair: pair[1] != 1))
    output = spelled(right, sum(map(str.isalpha, right)) + sum(type(c) is int for c in sizes))

    def term(i: Dims) -> tuple[list[int], Any]:
        index = dict(zip(sizes, i, strict=True))
        factors = (at(a, [index[c] for c in letters]) for a, letters in operands)
        return [index[c] for c in output], prod(factors)

    return summed([sizes[c] for c in output], map(term, np.ndindex(*sizes.values())))


def raw_einsum_reference(x: list[Array], equation: str) -> Any:
    return einsum_reference(x, equation), x, [np.zeros(operand.shape) for operand in x]


def _adjoint(parsed: _Equation, shapes: tuple[Dims, ...], i: int) -> tuple[str, bool, Dims]:
    own = parsed.inputs[i]
    others = [*parsed.inputs[:i], *parsed.inputs[i + 1 :]]
    known = set(parsed.output)
    for term, shape in zip(others, shapes[:i] + shapes[i + 1 :], strict=True):
        known.update(c for c, size in zip(term, shape, strict=True) if size == parsed.sizes[c])
    needs_ones = not known.issuperset(own)
    # An output cannot repeat a letter: a repeat gets a new one, tied to the old by an identity.
    repeats = [dim for dim, letter in enumerate(own) if own.index(letter) != dim]
    fresh = dict(zip(repeats, _unused_letters(str(parsed), len(repeats)), strict=True))
    inputs = [parsed.output, *others, *[own] * needs_ones, *(own[d] + fresh[d] for d in repeats)]
    output = "".join(fresh.get(dim, letter) for dim, letter in enumerate(own))
    return f"{','.join(inputs)}->{output}", needs_ones, tuple(shapes[i][dim] for dim in repeats)


@helper
def einsum_adjoints(equation: str, shapes: Sequence[Dims]) -> list[tuple[str, bool, Dims]]:
    """For each operand, the equation of its gradient, and what that takes beside the obvious.

    Its operands are the output's gradient, the other operands, ones like this operand if the flag
    is set, and an identity matrix of each listed size.
    """
    plain = tuple(tuple(shape) for shape in shapes)
    parsed = _parse_equation(equation, plain)
    return [_adjoint(parsed, plain, i) for i in range(len(plain))]
