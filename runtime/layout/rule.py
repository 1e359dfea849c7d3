"""A sharding rule: which dims of an op's tensors are the same factor, and what becomes of each."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from ..base.meta import Block

Term = tuple[Hashable, ...]
Fits = Callable[[Sequence[Block]], bool]


class Each(NamedTuple):
    """A term for each member of a `Tensor[]`. A plain term serves all its members."""

    terms: Sequence[Iterable[Hashable]]


def factors(term: Iterable[Hashable]) -> Term:
    """`"...k_"` as `(..., "k", None)`. Anything but text is taken as it is."""
    if not isinstance(term, str):
        return tuple(term)
    letters = term.replace("...", ".").replace("_", "\0")
    special: dict[str, Hashable] = {".": ..., "\0": None}
    return tuple(special.get(letter, letter) for letter in letters if letter not in " ,")


def _terms(terms: Iterable[Any]) -> tuple[Term | Each, ...]:
    return tuple(
        Each(tuple(map(factors, term.terms))) if isinstance(term, Each) else factors(term)
        for term in terms
    )


class Rule:
    """How an op may be split along one mesh axis.

    `inputs` and `outputs` hold a term for each tensor that the kernel takes and returns. A term
    gives each dim a factor: any hashable label, None for a dim that stays whole, or `...` for
    broadcast dims. A tuple of labels offers the dim to each of them.

    A dim of size 1 is broadcast where its factor is larger elsewhere, and dims of other unequal
    sizes are split only where the cuts are proportional. `fits` replaces both tests: it gets the
    blocks that one rank would hold, inputs first, and says whether the kernel can serve them.

    `linear` lists inputs, by name or by position among `inputs`, that let a pending sum through.
    """

    __slots__ = ("fits", "inputs", "linear", "max", "min", "outputs", "sum", "whole")

    def __init__(
        self,
        inputs: Iterable[Any],
        outputs: Iterable[Any],
        *,
        sum: Iterable[Hashable] = (),
        max: Iterable[Hashable] = (),
        min: Iterable[Hashable] = (),
        whole: Iterable[Hashable] = (),
        linear: Iterable[str | int | Iterable[str | int]] = (),
        fits: Fits | None = None,
    ) -> None:
        self.inputs, self.outputs = _terms(inputs), _terms(outputs)
        self.sum, self.max, self.min = factors(sum), factors(max), factors(min)
        self.whole = factors(whole)
        groups = [linear] if isinstance(linear, str) else linear
        self.linear = tuple((g,) if isinstance(g, (str, int)) else tuple(g) for g in groups)
        self.fits = fits

    @classmethod
    def parse(cls, dims: str, **rest: Any) -> Rule:
        """The rule that an inline `spmd_rule` with these keys describes."""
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
