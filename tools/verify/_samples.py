"""An entry's `samples`: the values drawn for one, and the smaller samples that resemble it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from operator import methodcaller
from typing import Any

import numpy as np

from gradsmith.codegen.model import Entry, Kind
from gradsmith.runtime import dtypes
from gradsmith.runtime.base.meta import Array, Dims, DType

MAX_ELEMENTS = 1_000_000
_USUAL, _WIDE = (-2, 2), (-8, 8)


@dataclass(frozen=True)
class Range:
    """A tensor of a sample, whose values are uniform in [low, high)."""

    shape: Dims
    dtype: DType
    low: float
    high: float

    @classmethod
    def of(cls, data: Any) -> Range:
        given = data if isinstance(data, dict) else {"shape": data}
        low, high = given.get("low", _USUAL[0]), given.get("high", _USUAL[1])
        if low >= high and not {"low", "high"} <= given.keys():  # one bound, past the other default
            low, high = (low, low + 4) if "low" in given else (high - 4, high)
        dtype = dtypes.as_dtype(given.get("dtype") or "float64")
        return cls(tuple(given["shape"]), dtype, low, high)

    def draw(self, rng: np.random.Generator) -> Array:
        if prod(self.shape) > MAX_ELEMENTS:
            limit = f"a sample's tensor may have {MAX_ELEMENTS:,} elements"
            raise ValueError(f"{list(self.shape)} is too large: {limit}, and a few dozen do best")
        kind = dtypes.category(self.dtype)
        values: Any
        if kind == dtypes.BOOL:
            values = rng.random(self.shape) < 0.5
        elif kind == dtypes.INTEGER:
            low = max(ceil(self.low), np.iinfo(self.dtype).min)
            values = rng.integers(low, max(ceil(self.high), low + 1), self.shape)
        else:
            values = rng.uniform(self.low, self.high, self.shape)
            if kind == dtypes.COMPLEX:
                values = values + 1j * rng.uniform(self.low, self.high, self.shape)
        return np.asarray(values).astype(self.dtype)

    @property
    def is_usual(self) -> bool:
        return (self.low, self.high) == _USUAL and self.dtype == dtypes.float64

    def widened(self) -> Range:
        """Past thresholds that the usual range stays under. A range that was chosen is kept."""
        return replace(self, low=_WIDE[0], high=_WIDE[1]) if self.is_usual else self

    def resized(self, old: int, new: int) -> Range:
        resized = replace(self, shape=tuple(new if size == old else size for size in self.shape))
        if dtypes.category(self.dtype) != dtypes.INTEGER:
            return resized
        # Integers that reach a size are most likely indices into it.
        low, high = -new if self.low == -old else self.low, new if self.high == old else self.high
        return replace(resized, low=low, high=high)


@dataclass(frozen=True, eq=False)
class Literal:
    """A tensor of a sample with given values. They may be sorted or the like, so none changes."""

    array: Array

    @property
    def shape(self) -> Dims:
        return self.array.shape

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    def draw(self, rng: np.random.Generator) -> Array:
        return self.array.copy()

    def widened(self) -> Literal:
        return self

    def resized(self, old: int, new: int) -> Literal:
        return self


def tensor_of(data: Any) -> Range | Literal:
    if isinstance(data, dict) and "values" in data:
        return Literal(np.array(data["values"], dtypes.as_dtype(data.get("dtype", "float64"))))
    return Range.of(data)


@dataclass(frozen=True)
class Sample:
    """A value for each argument: a tensor, a list of them, or what the caller would pass."""

    values: tuple[Any, ...]
    seed: int = 0

    @classmethod
    def of(cls, entry: Entry, data: dict[str, Any], seed: int) -> Sample:
        values = []
        for arg in entry.args:
            value = data.get(arg.name, arg.default and arg.default.value)
            if arg.kind is Kind.TENSORS and value is not None:
                value = [tensor_of(member) for member in value]
            elif arg.kind is Kind.TENSOR and isinstance(value, (list, dict)):
                value = tensor_of(value)
            values.append(value)
        return cls(tuple(values), seed)

    def map(self, function: Callable[[Range | Literal], Any]) -> tuple[Any, ...]:
        def mapped(value: Any) -> Any:
            if type(value) is list:
                return [mapped(member) for member in value]
            return function(value) if isinstance(value, (Range, Literal)) else value

        return tuple(map(mapped, self.values))

    @property
    def sizes(self) -> list[int]:
        """The distinct sizes of its dims that can change, largest first."""
        found: dict[type, set[int]] = {Range: set(), Literal: set()}
        self.map(lambda tensor: found[type(tensor)].update(tensor.shape))
        return sorted(found[Range] - found[Literal], reverse=True)

    def resized(self, old: int, new: int) -> Sample:
        """Dims of one size change together, as they are most likely one factor."""
        return replace(self, values=self.map(lambda tensor: tensor.resized(old, new)))

    def with_dim(self, tensors: Sequence[Range], dim: int, size: int | None) -> Sample:
        """Just these tensors get another size for that dim, or lose it."""

        def changed(tensor: Range | Literal) -> Range | Literal:
            if not isinstance(tensor, Range) or not any(tensor is other for other in tensors):
                return tensor
            at = dim % len(tensor.shape)
            sizes = () if size is None else (size,)
            return replace(tensor, shape=(*tensor.shape[:at], *sizes, *tensor.shape[at + 1 :]))

        return replace(self, values=self.map(changed))

    @property
    def kind(self) -> str:
        """The same for samples that differ only in their values."""
        return repr(self.map(lambda tensor: (tensor.shape, str(tensor.dtype))))

    def redrawn(self, number: int) -> Sample:
        return replace(self, seed=self.seed + 1000 * number)

    def smaller(self) -> Iterator[Sample]:
        """The boldest steps come first. The op may refuse any of them."""
        for old in self.sizes:
            for new in sorted({1, 2, 3, 4, old // 2, old - 1}):
                if 0 < new < old:
                    yield self.resized(old, new)


def variations(samples: Sequence[Sample]) -> Iterator[list[Sample]]:
    """For each flag or float that is alike in all samples, the samples with another value."""
    for at, (value, *others) in enumerate(zip(*(s.values for s in samples), strict=True)):
        if type(value) in (bool, float) and all(other == value for other in others):
            new = not value if type(value) is bool else 0.75 * value + 0.0625
            yield [replace(s, values=(*s.values[:at], new, *s.values[at + 1 :])) for s in samples]


def widened(samples: Sequence[Sample]) -> list[Sample]:
    wide = (replace(sample, values=sample.map(methodcaller("widened"))) for sample in samples)
    return [sample for sample in wide if sample not in samples]
