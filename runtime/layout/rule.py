"""A sharding rule: which dims of an op's tensors are the same factor, and what becomes of each."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..base.meta import Block

Term = tuple[Hashable, ...]
Fits = Callable[[Sequence[Block]], bool]


class Each(NamedTuple):
    """A term for each member of a `Tensor[]`. A plain term serves all its members."""

    terms: Sequence[Iterable[Hashable]]


@dataclass(frozen=True)
class Product:
    """A dim that is a product of factors, outermost first: `(hg)` in an inline rule."""

    factors: tuple[Hashable, ...]


def factors(term: Iterable[Hashable]) -> Term:
    """`"...k_(hg)"` as `(..., "k", None, Product(("h", "g")))`. Anything else stays as it is."""
    if not isinstance(term, str):
        return tuple(term)
    special: dict[str, Hashable] = {"...": ..., "_": None}
    return tuple(
        Product(factors(token[1:-1])) if token[0] == "(" else special.get(token, token)
        for token in re.findall(r"\.\.\.|\(.*?\)|[^ ,]", term)
    )


def _terms(terms: Iterable[Any]) -> tuple[Term | Each, ...]:
    return tuple(
        Each(tuple(map(factors, term.terms))) if isinstance(term, Each) else factors(term)
        for term in terms
    )


def _all(values: Iterable[Any]) -> tuple[Any, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


class Rule:
    """How an op may be split along one mesh axis.

    `inputs` and `outputs` hold a term for each tensor that the kernel takes and returns. The other
    arguments are the keys of an inline rule. The manual's page on the registry describes them all.
    """

    __slots__ = (
        *("each", "fits", "inputs", "linear", "max", "merge"),
        *("min", "outputs", "rows", "stays", "sum", "weighed", "whole"),
    )

    def __init__(
        self,
        inputs: Iterable[Any] = (),
        outputs: Iterable[Any] = (),
        *,
        sum: Iterable[Hashable] = (),
        max: Iterable[Hashable] = (),
        min: Iterable[Hashable] = (),
        whole: Iterable[Hashable] = (),
        linear: Iterable[str | int | Iterable[str | int]] = (),
        fits: Fits | None = None,
        merge: Iterable[Hashable] = (),
        rows: Iterable[str] = (),
        each: Iterable[str] = (),
        stays: int | None = None,
        weighed: Iterable[Hashable] = (),
    ) -> None:
        self.stays = () if stays is None else (stays,)
        self.inputs, self.outputs = _terms(inputs), _terms(outputs)
        self.sum, self.max, self.min = factors(sum), factors(max), factors(min)
        self.whole, self.merge, self.weighed = factors(whole), factors(merge), factors(weighed)
        self.linear = tuple((g,) if isinstance(g, (str, int)) else tuple(g) for g in _all(linear))
        self.fits, self.rows, self.each = fits, _all(rows), _all(each)

    def extended(self, rows: Iterable[str] = (), each: Iterable[str] = ()) -> Rule:
        """With what an entry says beside its named rule."""
        rule = copy(self)
        rule.rows, rule.each = (*self.rows, *rows), (*self.each, *each)
        return rule

    @classmethod
    def parse(cls, dims: str = "", **rest: Any) -> Rule:
        """The rule that an inline `spmd_rule` with these keys describes."""
        if not dims and rest.get("rows"):
            return cls(**rest)
        inputs, arrow, outputs = dims.partition("->")
        if not arrow:
            raise ValueError(f"the rule {dims!r} needs '->' between its inputs and its outputs")
        return cls(inputs.split(","), outputs.split(","), **rest)

    def _key(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self.__slots__)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name in self.__slots__ if (value := getattr(self, name)))
        return f"Rule({', '.join(given)})"
