"""A grid of ranks with named axes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ..base.meta import Array, Dims
from ..comm.backend import communicator


class ProcessMesh:
    """`ProcessMesh([[0, 1], [2, 3]], dim_names=["dp", "mp"])`. Equal grids and names are equal."""

    def __init__(self, mesh: Any, dim_names: Sequence[str] | None = None) -> None:
        grid = _grid(mesh)
        self._sizes: Dims = grid.shape
        self._ranks: tuple[int, ...] = tuple(grid.ravel().tolist())
        self._names = _names(dim_names, grid.ndim)
        self._key = (self._sizes, self._ranks, self._names)
        self._hash = hash(self._key)
        self._hosted = communicator().hosted(self._ranks)

    @property
    def shape(self) -> list[int]:
        return list(self._sizes)

    @property
    def ndim(self) -> int:
        return len(self._sizes)

    @property
    def process_ids(self) -> list[int]:
        return list(self._ranks)

    @property
    def dim_names(self) -> list[str]:
        return list(self._names)

    @property
    def mesh(self) -> Array:
        """The ranks as an array."""
        return np.array(self._ranks).reshape(self._sizes)

    def get_dim_size(self, dim: str | int) -> int:
        """The number of ranks along an axis."""
        return self._sizes[self._axis(dim)]

    def get_mesh_with_dim(self, dim_name: str, index: int | None = None) -> ProcessMesh:
        """The sub-mesh at `index` along an axis, or without one, this mesh with that axis first."""
        axis = self._axis(dim_name)
        names = [self._names[axis], *self._names[:axis], *self._names[axis + 1 :]]
        moved = ProcessMesh(np.moveaxis(self.mesh, axis, 0), names)
        return moved if index is None else moved[index]

    def __getitem__(self, index: Any) -> ProcessMesh:
        """A sub-mesh. An integer drops its axis and a slice keeps it."""
        picks = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(pick, (int, np.integer, slice)) for pick in picks):
            raise TypeError(f"index a mesh with integers and slices, not {index!r}")
        try:
            grid = self.mesh[picks]
        except IndexError:
            raise IndexError(f"index {index} is out of range for {self}") from None
        dropped = {axis for axis, pick in enumerate(picks) if not isinstance(pick, slice)}
        names = [name for axis, name in enumerate(self._names) if axis not in dropped]
        return ProcessMesh(grid, names) if names else ProcessMesh([grid], self._names[-1:])

    def __contains__(self, rank: object) -> bool:
        return rank in self._coordinates

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, ProcessMesh) and self._key == other._key)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessMesh, (self.mesh.tolist(), self._names)

    def __repr__(self) -> str:
        if len(self._ranks) > 32:
            ranks = f"<{'x'.join(map(str, self._sizes))} ranks from {self._ranks[0]}>"
            return f"ProcessMesh({ranks}, dim_names={self.dim_names})"
        return f"ProcessMesh({self.mesh.tolist()}, dim_names={self.dim_names})"

    def _axis(self, dim: str | int) -> int:
        if isinstance(dim, int) and -self.ndim <= dim < self.ndim:
            return dim % self.ndim
        if dim not in self._names:
            raise ValueError(f"{self} has no axis {dim!r}; use one of {self.dim_names}")
        return self._names.index(str(dim))

    def _line(self, rank: int, axis: int) -> tuple[int, ...]:
        """The ranks that differ from this one along `axis` only."""
        at: list[Any] = list(self._coordinates[rank])
        at[axis] = slice(None)
        return tuple(self.mesh[tuple(at)].tolist())

    @cached_property
    def _coordinates(self) -> dict[int, Dims]:
        return dict(zip(self._ranks, product(*map(range, self._sizes)), strict=True))


def _grid(mesh: Any) -> Array:
    try:
        grid = np.array(mesh)
    except ValueError:
        raise ValueError(f"the rows of a mesh must have one length, unlike {mesh}") from None
    if grid.size == 0:
        raise ValueError("a mesh needs at least one rank")
    if grid.ndim == 0 or grid.dtype.kind not in "iu":
        raise TypeError(f"a mesh is a nested list of integer ranks, such as [0, 1], not {mesh!r}")
    if grid.min() < 0:
        raise ValueError(f"rank {grid.min()} is negative; ranks count from 0")
    rank, count = Counter(grid.ravel().tolist()).most_common(1)[0]
    if count > 1:
        raise ValueError(f"rank {rank} is repeated in the mesh {grid.tolist()}; list each once")
    return grid


def _names(names: Sequence[str] | None, ndim: int) -> tuple[str, ...]:
    if names is None:
        return tuple(f"d{axis}" for axis in range(ndim))
    if not isinstance(names, (list, tuple)) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"dim_names must be a list of strings, not {names!r}")
    if len(names) != ndim:
        raise ValueError(f"the mesh has {ndim} axes, but dim_names has {len(names)}: {names}")
    if len(set(names)) != ndim:
        raise ValueError(f"dim_names repeats a name: {names}; give each axis its own")
    return tuple(names)
