"""Batches as DistTensors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from gradsmith._trees import map_tensors
from gradsmith.runtime import Tensor
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import REPLICATE, Shard, checked_mesh

from ._local import dtensor_from_local
from ._tensors import shard_tensor


class shard_dataloader:
    """The loader's batches, with dim 0 sharded over the axis `shard_dims` of `meshes`.

    Either may be a list with an item for each field of a batch, in the order of `input_keys` if it
    is a dict. With `is_dataset_splitted`, a process loads only its own part of each batch. The
    fields that `dense_tensor_idx` lists stay dense.
    """

    def __init__(
        self,
        dataloader: Iterable[Any],
        meshes: ProcessMesh | Sequence[Any],
        input_keys: Sequence[str] | None = None,
        shard_dims: Sequence[Any] | str | int | None = None,
        is_dataset_splitted: bool = False,
        dense_tensor_idx: Sequence[Any] | None = None,
    ) -> None:
        if is_dataset_splitted and shard_dims is None:
            raise ValueError("shard_dataloader: is_dataset_splitted needs shard_dims")
        self._loader, self._keys, self._is_split = dataloader, input_keys, is_dataset_splitted
        self._meshes, self._dims, self._dense = meshes, shard_dims, dense_tensor_idx or ()
        self._batches: Iterator[Any] | None = None

    def __len__(self) -> int:
        return len(self._loader)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        self._batches = None
        return map(self._batch, self._loader)

    def __next__(self) -> Any:
        """As in Paddle, it is an iterator too, which `iter` or a call takes back to the start."""
        self._batches = self._batches or iter(self)
        return next(self._batches)

    __call__ = __iter__

    def _batch(self, batch: Any) -> Any:
        if not isinstance(batch, Mapping):
            return self._placed(batch, self._meshes, self._dims, self._dense)
        keys = list(batch if self._keys is None else self._keys)
        if lacking := [key for key in keys if key not in batch]:
            raise ValueError(f"shard_dataloader: a batch has {list(batch)}, and no {lacking[0]!r}")
        fields = self._placed([batch[key] for key in keys], self._meshes, self._dims, self._dense)
        return {**batch, **dict(zip(keys, fields, strict=True))}

    def _placed(self, value: Any, meshes: Any, dims: Any, dense: Sequence[Any]) -> Any:
        if not isinstance(value, (list, tuple)):
            mesh, dim = _for_each(meshes, 1)[0], _for_each(dims, 1)[0]
            return map_tensors(lambda tensor: self._sharded(tensor, mesh, dim), value)
        fields = zip(value, _for_each(meshes, len(value)), _for_each(dims, len(value)), strict=True)
        placed = []
        for index, (field, mesh, dim) in enumerate(fields):
            # A list for each field says which of its members stay dense.
            own = dense[index] if index < len(dense) and isinstance(dense[index], list) else ()
            is_dense = index in dense or (isinstance(field, Tensor) and len(own) > 0)
            placed.append(field if is_dense else self._placed(field, mesh, dim, own))
        return placed

    def _sharded(self, tensor: Tensor, mesh: ProcessMesh, dim: Any) -> Tensor:
        axis = None if dim is None or not tensor.ndim else checked_mesh(mesh)._axis(dim)
        placements = [Shard(0) if at == axis else REPLICATE for at in range(mesh.ndim)]
        return (dtensor_from_local if self._is_split else shard_tensor)(tensor, mesh, placements)


def _for_each(given: Any, count: int) -> Sequence[Any]:
    items = given if isinstance(given, (list, tuple)) else [given]
    if len(items) not in (1, count):
        raise ValueError(f"shard_dataloader: a batch has {count} fields, unlike {given}")
    return items if len(items) == count else [items[0]] * count
