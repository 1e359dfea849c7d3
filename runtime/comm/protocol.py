"""What a back end must do. All else about sharding is the same code on every back end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ..base.meta import Array, Dims, DType


class Parcel(NamedTuple):
    """A piece of a tensor on its way from one rank to another."""

    sender: int
    receiver: int
    shape: Dims


class Grid(Protocol):
    """What a back end needs of a mesh."""

    def __contains__(self, rank: object) -> bool: ...

    @property
    def process_ids(self) -> list[int]: ...

    def _line(self, rank: int, axis: int) -> tuple[int, ...]: ...


class Communicator(Protocol):
    """A collective serves one line of ranks along a mesh axis.

    `parts` and list results have an array for each rank of the line that this process hosts, in
    the order of the line. Results are new arrays. Splits follow `np.array_split`, and `sizes` gives
    every rank's extent along the dim that is joined.
    """

    rank: int
    world_size: int
    entropy: int  # 64 random bits, the same in every process

    def hosted(self, ranks: Sequence[int]) -> Sequence[int]:
        """Those of `ranks` whose shards this process holds. Raises if one does not exist."""

    def all_reduce(self, mesh: Grid, axis: int, parts: list[Array], how: str) -> Array:
        """`how` is `sum`, `max` or `min`."""

    def all_gather(
        self, mesh: Grid, axis: int, parts: list[Array], dim: int, sizes: Dims
    ) -> Array: ...

    def reduce_scatter(
        self, mesh: Grid, axis: int, parts: list[Array], dim: int
    ) -> list[Array]: ...

    def all_to_all(
        self, mesh: Grid, axis: int, parts: list[Array], dim: int, sizes: Dims, new_dim: int
    ) -> list[Array]: ...

    def send_recv(
        self, parcels: Sequence[Parcel], outgoing: Mapping[int, Array], dtype: DType
    ) -> Mapping[int, Array]:
        """From the parcels that hosted ranks send to those they receive, both by their index."""

    def broadcast(self, mesh: Grid, array: Array | None, shape: Dims, dtype: DType) -> Array:
        """Give an array that the mesh's ranks hold to the processes outside it, which pass None."""

    def gather_objects(self, value: Any) -> list[Any]:
        """A small value from each process of the job, by rank."""
