"""Interned metadata. Equal specs are one object, so a plan is found by hashing identities."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from math import prod
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..base.dtypes import is_half, is_inexact
from ..base.meta import Array, Block, Dims, DType, Meta
from .placements import Layout


class Shape(tuple[int, ...]):
    """A tuple that also compares with and adds to lists, as Paddle scripts expect."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return tuple(self) == (tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Any) -> Shape:
        return Shape((*self, *other))

    def __radd__(self, other: Any) -> Shape:
        return Shape((*other, *self))

    def __getitem__(self, index: Any) -> Any:
        item = tuple.__getitem__(self, index)
        return Shape(item) if isinstance(index, slice) else item


class NoData:
    """Stands where a tensor's arrays would: in a dry run, and on ranks outside its mesh."""

    __slots__ = ("base", "__weakref__")

    def __init__(self, base: object = None) -> None:
        self.base = base  # what a view keeps alive

    def __array__(self, *_: object, **__: object) -> Array:
        raise RuntimeError("this tensor has no data")


class Spec:
    """A tensor's global shape, dtype and layout (None if dense). Get one from `spec_of`.

    A local tensor has the shape of its first shard, and is `ragged` if others may differ.
    """

    __slots__ = (
        "shape",
        "dtype",
        "layout",
        "ragged",
        "differentiable",
        "is_half",
        "__dict__",
        "__weakref__",
    )

    def __init__(self, shape: Dims, dtype: DType, layout: Layout | None, ragged: bool) -> None:
        self.shape, self.dtype, self.layout, self.ragged = shape, dtype, layout, ragged
        self.differentiable, self.is_half = is_inexact(dtype), is_half(dtype)

    def __repr__(self) -> str:
        placed = "" if self.layout is None else f" {self.layout}"
        return f"{self.dtype.name}{list(self.shape)}{placed}"

    def placed(self, layout: Layout | None) -> Spec:
        ragged = self.ragged and layout is not None and layout.is_local
        return spec_of(self.shape, self.dtype, layout, ragged)

    def without_partial(self) -> Spec:
        """What a gradient of such a tensor looks like."""
        layout = self.layout
        return self.placed(layout.without_partial) if layout and layout.partial_axes else self

    @cached_property
    def meta(self) -> Meta:
        return Meta(self.shape, self.dtype)

    @cached_property
    def public_shape(self) -> Shape:
        return Shape(self.shape)

    @cached_property
    def blank(self) -> Any:
        """Data for a tensor whose values are not needed."""
        if self.layout is None:
            return blank(self.shape, self.dtype)
        blocks = (self.layout.block(self.shape, cell) for cell in self.layout.cells)
        return [blank(block.shape, self.dtype) for block in blocks] or NoData()

    @cached_property
    def whole(self) -> Block:
        return Block(self.shape, (0,) * len(self.shape), self.shape)

    @cached_property
    def local_bytes(self) -> int:
        """What the busiest rank holds. The first block is never smaller than another."""
        block = self.layout.block(self.shape, self.layout.origin) if self.layout else self.whole
        return prod(block.shape) * self.dtype.itemsize


_specs: WeakValueDictionary[tuple[Any, ...], Spec] = WeakValueDictionary()
_lock = Lock()


@lru_cache(maxsize=1024)  # spares short-lived specs the weak table, and keeps their plans findable
def spec_of(shape: Dims, dtype: DType, layout: Layout | None = None, ragged: bool = False) -> Spec:
    with _lock:
        return _specs.setdefault((shape, dtype, layout, ragged), Spec(shape, dtype, layout, ragged))


def blank(shape: Dims, dtype: DType) -> Array:
    """An array that takes no memory. It is NaN, so that reading its values does not go unseen."""
    return np.broadcast_to(np.array(np.nan if is_inexact(dtype) else 0, dtype), shape)


def members(values: Iterable[Any]) -> Iterator[Any]:
    """One value for each tensor, where `values` has one for each argument or output."""
    for value in values:
        if type(value) in (list, tuple):
            yield from value
        else:
            yield value


def each(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to a tensor, or to each member of a list, and leave None alone."""
    if type(value) in (list, tuple):
        return [None if member is None else function(member) for member in value]
    return None if value is None else function(value)


def regroup(flat: Iterable[Any], like: Iterable[Any]) -> tuple[Any, ...]:
    """The inverse of `members`."""
    rest = iter(flat)
    return tuple(
        [next(rest) for _ in value] if type(value) in (list, tuple) else next(rest)
        for value in like
    )


def pack(outputs: Sequence[Any]) -> Any:
    """What a function with these outputs returns."""
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None
