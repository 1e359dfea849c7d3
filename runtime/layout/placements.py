"""Placements, and a layout: a mesh with a placement for each of its axes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any

from ..base.meta import Block, Dims
from .mesh import ProcessMesh


class Placement:
    """How a tensor lies along one mesh axis."""

    _text = ""

    def is_shard(self, dim: int | None = None) -> bool:
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicated(self) -> bool:
        return isinstance(self, Replicate)

    def is_partial(self) -> bool:
        return isinstance(self, Partial)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Placement) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Shard(Placement):
    """Each rank holds a piece of dim `dim`, cut as `np.array_split` cuts."""

    _letter = "S"

    def __init__(self, dim: int) -> None:
        try:
            self._dim = operator.index(dim)
        except TypeError:
            raise TypeError(f"Shard takes the number of a dim, not {dim!r}") from None
        self._text = f"{self._letter}{self._dim}"

    @property
    def dim(self) -> int:
        return self._dim

    def get_dim(self) -> int:
        return self._dim

    def __repr__(self) -> str:
        return f"Shard({self._dim})"


class Stored(Shard):
    """Sharded only to save memory. An op that has other inputs gathers it, and saves the shard.

    Users see it as a Shard.
    """

    _letter = "Z"


class Shared(Stored):
    """Stored, for a short-lived tensor: its ops share one gather, and so do their gradients."""

    _letter = "Y"


class Replicate(Placement):
    """Each rank holds the same values."""

    _text = "R"


class ReduceType(Enum):
    kRedSum, kRedMax, kRedMin, kRedProd, kRedAvg, kRedAny, kRedAll = range(7)


class Partial(Placement):
    """The value is the sum of what the ranks hold.

    Only `dtensor_from_local` takes another reduction, and it makes a sum of it.
    """

    _text = "P"
    _reduce_type = ReduceType.kRedSum

    def __init__(self, reduce_type: ReduceType = ReduceType.kRedSum) -> None:
        if not isinstance(reduce_type, ReduceType):
            raise TypeError(f"Partial takes a ReduceType, such as kRedSum, not {reduce_type!r}")
        if reduce_type is not ReduceType.kRedSum:
            self._reduce_type, self._text = reduce_type, f"P({reduce_type.name})"

    def reduce_type(self) -> ReduceType:
        return self._reduce_type

    def __repr__(self) -> str:
        return f"Partial({'' if self._text == 'P' else self._reduce_type})"


class Varying(Placement):
    """Each rank holds a value of its own, and there is no global one: a local tensor."""

    _text = "V"


REPLICATE, PARTIAL, VARYING = Replicate(), Partial(), Varying()


def parse_placement(text: str) -> Placement:
    """The inverse of `str`."""
    kind = {"S": Shard, "Z": Stored, "Y": Shared}.get(text[0])
    return kind(int(text[1:])) if kind else {"R": REPLICATE, "P": PARTIAL}[text]


def plain(placement: Placement) -> Placement:
    """As users see it."""
    return Shard(placement.dim) if isinstance(placement, Stored) else placement


def split(size: int, count: int, index: int) -> tuple[int, int]:
    """The start and the length of piece `index` of `count`."""
    base, extra = divmod(size, count)
    return index * base + min(index, extra), base + (index < extra)


class Layout:
    """Get one from `layout_of`, which makes equal layouts the same object as a rule.

    Ranks that differ only along replicated axes hold the same array. They form one *cell*, named
    by their coordinate with 0 on those axes, and a DistTensor keeps one array for each.
    """

    def __init__(self, mesh: ProcessMesh, placements: tuple[Placement, ...]) -> None:
        self.mesh, self.placements = mesh, placements
        self.origin = (0,) * len(placements)
        self.partial_axes = tuple(a for a, p in enumerate(placements) if p == PARTIAL)
        self.is_local = VARYING in placements
        self._distinct = tuple(placement != REPLICATE for placement in placements)
        self._hash = hash((mesh, placements))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Layout)
            and (self.placements, self.mesh) == (other.placements, other.mesh)
        )

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.placements))}]"

    def __repr__(self) -> str:
        return f"{self} on {self.mesh}"

    def replace(self, changes: Mapping[int, Placement]) -> Layout:
        if not changes:
            return self
        placements = (changes.get(axis, old) for axis, old in enumerate(self.placements))
        return layout_of(self.mesh, tuple(placements))

    @cached_property
    def without_partial(self) -> Layout:
        return self.replace(dict.fromkeys(self.partial_axes, REPLICATE))

    def cell_at(self, coordinate: Dims) -> Dims:
        return tuple(map(operator.mul, coordinate, self._distinct))

    @cached_property
    def cells(self) -> dict[Dims, int]:
        """The cells that this process hosts, each with the index of its array."""
        mesh = self.mesh
        found = sorted({self.cell_at(mesh._coordinates[rank]) for rank in mesh._hosted})
        return {cell: index for index, cell in enumerate(found)}

    def block(self, shape: Dims, coordinate: Dims) -> Block:
        """What the rank at `coordinate` holds. Axes on one dim cut it from the outermost in."""
        offset, size = [0] * len(shape), list(shape)
        for placement, count, index in zip(
            self.placements, self.mesh._sizes, coordinate, strict=True
        ):
            if isinstance(placement, Shard):
                start, size[placement.dim] = split(size[placement.dim], count, index)
                offset[placement.dim] += start
        return Block(shape, tuple(offset), tuple(size))


@lru_cache(maxsize=4096)
def layout_of(mesh: ProcessMesh, placements: tuple[Placement, ...]) -> Layout:
    return Layout(mesh, placements)


@lru_cache(maxsize=1024)
def replicated(mesh: ProcessMesh) -> Layout:
    return layout_of(mesh, (REPLICATE,) * len(mesh._sizes))


def checked_mesh(mesh: Any) -> ProcessMesh:
    if not isinstance(mesh, ProcessMesh):
        raise TypeError(f"the mesh must be a ProcessMesh, not {mesh!r}")
    return mesh


def checked_layout(mesh: Any, placements: Iterable[Placement], ndim: int) -> Layout:
    """The layout that a user asks for, for a tensor of `ndim` dims. Axes left out replicate."""
    mesh = checked_mesh(mesh)
    kinds = (Shard, Replicate, Partial)
    if not isinstance(placements, (list, tuple)) or not all(
        isinstance(placement, kinds) for placement in placements
    ):
        raise TypeError(
            f"placements must be a list of Shard(dim), Replicate() and Partial(): {placements!r}"
        )
    if len(placements) > mesh.ndim:
        raise ValueError(
            f"{mesh} has {mesh.ndim} axes, but {len(placements)} placements were given: "
            f"{list(placements)}; give one for each axis"
        )
    for placement in placements:
        if isinstance(placement, Shard) and not -ndim <= placement.dim < ndim:
            raise ValueError(f"{placement!r} is out of range for a tensor of {ndim} dims")
        if isinstance(placement, Partial) and placement != PARTIAL:
            raise ValueError(
                f"a tensor cannot be held as {placement!r}: a pending reduction is always a sum; "
                "use Partial(), or give the ranks' values to dtensor_from_local"
            )
    positive = (type(p)(p.dim % ndim) if isinstance(p, Shard) else p for p in placements)
    return layout_of(mesh, (*positive, *(REPLICATE,) * (mesh.ndim - len(placements))))
