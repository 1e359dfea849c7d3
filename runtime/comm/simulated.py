"""The default back end: one process hosts every rank."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..base import dtypes
from ..base.errors import quiet
from ..base.meta import Array, Dims, DType
from .protocol import Grid, Parcel

_REDUCTIONS = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def reduce_parts(parts: Sequence[Array], how: str) -> Array:
    """Combine arrays in their order, half-precision ones in float32."""
    dtype = parts[0].dtype
    total = np.array(parts[0], dtypes.float32 if dtypes.is_half(dtype) else dtype, order="C")
    for part in parts[1:]:
        quiet().run(_REDUCTIONS[how], total, part, out=total)
    return quiet().run(total.astype, dtype, copy=False)


def _split(array: Array, count: int, dim: int) -> list[Array]:
    return [part.copy() for part in np.array_split(array, count, dim)]


class Simulated:
    rank = 0
    world_size = 1

    def __init__(self) -> None:
        self.entropy = int.from_bytes(os.urandom(8))

    def hosted(self, ranks: Sequence[int]) -> Sequence[int]:
        return ranks

    def all_reduce(self, mesh: Grid, axis: int, parts: list[Array], how: str) -> Array:
        return reduce_parts(parts, how)

    def all_gather(self, mesh: Grid, axis: int, parts: list[Array], dim: int, sizes: Dims) -> Array:
        return np.concatenate(parts, dim)

    def reduce_scatter(self, mesh: Grid, axis: int, parts: list[Array], dim: int) -> list[Array]:
        return _split(reduce_parts(parts, "sum"), len(parts), dim)

    def all_to_all(
        self, mesh: Grid, axis: int, parts: list[Array], dim: int, sizes: Dims, new_dim: int
    ) -> list[Array]:
        return _split(np.concatenate(parts, dim), len(parts), new_dim)

    def send_recv(
        self, parcels: Sequence[Parcel], outgoing: Mapping[int, Array], dtype: DType
    ) -> Mapping[int, Array]:
        return outgoing

    def broadcast(self, mesh: Grid, array: Array | None, shape: Dims, dtype: DType) -> Array:
        assert array is not None
        return array

    def gather_objects(self, value: Any) -> list[Any]:
        return [value]
