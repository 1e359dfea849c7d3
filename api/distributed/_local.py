"""Step out of the global view into code that each rank runs on its own shard, and back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from numbers import Integral
from typing import Any

from gradsmith.runtime import Tensor
from gradsmith.runtime.autograd.gathering import whole
from gradsmith.runtime.base.callers import warn
from gradsmith.runtime.base.dtypes import as_dtype
from gradsmith.runtime.base.meta import Dims
from gradsmith.runtime.comm.backend import communicator
from gradsmith.runtime.core.access import data_of, node_of, type_of
from gradsmith.runtime.core.arguments import as_ints, show
from gradsmith.runtime.core.node import Leaf
from gradsmith.runtime.core.state import changed_state, current_state, is_grad_enabled
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import (
    PARTIAL,
    REPLICATE,
    VARYING,
    Layout,
    Partial,
    Placement,
    ReduceType,
    Shard,
    checked_layout,
    checked_mesh,
    layout_of,
)
from gradsmith.runtime.layout.spec import NoData, spec_of
from gradsmith.runtime.primitives import cyclic
from gradsmith.runtime.primitives import local as _local
from gradsmith.runtime.primitives.reshard import copy_of

from ._tensors import checked_tensor


def _varying(layout: Layout) -> Layout:
    return layout_of(
        layout.mesh, tuple(p if p == REPLICATE else VARYING for p in layout.placements)
    )


def _from_all_processes(own: Mapping[Any, Any]) -> dict[Any, Any]:
    return {
        key: value for told in communicator().gather_objects(own) for key, value in told.items()
    }


def per_rank(mesh: ProcessMesh, fn: Callable[[int], Any], stop_gradient: bool = True) -> Tensor:
    """A local tensor, in which each rank holds `fn(rank)`. Shapes may differ, dtypes may not."""
    layout = layout_of(mesh, (VARYING,) * checked_mesh(mesh).ndim)
    with changed_state(dry=False):
        arrays = {rank: Tensor(fn(rank)).numpy() for rank in mesh._hosted}
    metas = _from_all_processes({rank: (a.shape, a.dtype.name) for rank, a in arrays.items()})
    first = mesh._ranks[0]
    for rank, (shape, dtype) in metas.items():
        if (len(shape), dtype) != (len(metas[first][0]), metas[first][1]):
            raise ValueError(
                f"per_rank: rank {first} has {metas[first][1]}{list(metas[first][0])} and rank "
                f"{rank} has {dtype}{list(shape)}; all need one dtype and one number of dims"
            )
    shape, dtype = metas[mesh._hosted[0] if mesh._hosted else first]
    ragged = any(other != shape for other, _ in metas.values())
    shards = [arrays[rank] for rank in mesh._ranks if rank in arrays]
    data = shards if shards and not current_state().dry else NoData()
    tensor = wrap(data, spec_of(shape, as_dtype(dtype), layout, ragged))
    tensor.stop_gradient = stop_gradient
    return tensor


def dtensor_to_local(
    dist_tensor: Tensor, mesh: ProcessMesh | None = None, placements: object = None
) -> Tensor:
    """A view in which each rank sees its own shard, or its own term of a pending sum.

    Replicated axes stay replicated, and a dense tensor is returned as it is. With `mesh` and
    `placements` Paddle is told the gradient's layout, which follows by itself here.
    """
    spec = type_of(checked_tensor("dtensor_to_local", dist_tensor))
    layout = spec.layout
    if layout is None or layout.is_local:
        return dist_tensor
    is_trained = not dist_tensor.stop_gradient and is_grad_enabled()
    if placements is None and is_trained and whole(spec) is not spec:
        warn(
            f"dtensor_to_local: ZeRO-3 has cut {show(dist_tensor)}, so each rank sees less of it "
            "than under another stage; use local_map, or pass the mesh and placements to mean this"
        )
    last = tuple(size - 1 for size in layout.mesh._sizes)
    ragged = layout.block(spec.shape, layout.origin).shape != layout.block(spec.shape, last).shape
    shape = layout.block(spec.shape, next(iter(layout.cells), layout.origin)).shape
    return _local.dtensor_to_local(
        dist_tensor, spec_of(shape, spec.dtype, _varying(layout), ragged)
    )


def dtensor_from_local(
    local_tensor: Tensor,
    mesh: ProcessMesh,
    placements: Sequence[Placement],
    shape: Sequence[int] | None = None,
) -> Tensor:
    """The DistTensor whose shards are the ranks' values of `local_tensor`.

    Without `shape`, the ranks exchange their sizes to find the global one.
    """
    ndim = checked_tensor("dtensor_from_local", local_tensor).ndim
    for axis, placement in enumerate(placements if isinstance(placements, (list, tuple)) else ()):
        if isinstance(placement, Partial) and placement != PARTIAL:
            return _from_other_reduction(local_tensor, mesh, list(placements), shape, axis)
    layout = checked_layout(mesh, placements, ndim)
    _check_source(local_tensor, layout)
    varying = _local.vary(local_tensor, _varying(layout), "dtensor_from_local")
    shapes = _local_shapes(varying, is_exchanged=shape is None)
    found = _global_shape(shapes, layout, varying) if shape is None else as_ints(shape)
    for at, have in shapes.items():
        want = layout.block(found, at).shape if len(found) == len(have) else None
        if have != want:
            raise ValueError(
                f"dtensor_from_local: rank {mesh.mesh[at]} holds shape {list(have)}, which is not "
                f"its part of a tensor {list(found)} placed {layout}"
                f"{'' if want is None else f', {list(want)}'}; cut shards as np.array_split does"
            )
    return _local.dtensor_from_local(varying, spec_of(found, varying.dtype, layout))


_REDUCTIONS = {
    ReduceType.kRedMax: "max",
    ReduceType.kRedMin: "min",
    ReduceType.kRedProd: "prod",
    ReduceType.kRedAny: "any",
    ReduceType.kRedAll: "all",
}


def _from_other_reduction(
    local: Tensor, mesh: ProcessMesh, placements: list[Any], shape: Sequence[int] | None, axis: int
) -> Tensor:
    """A mean becomes a pending sum. Any other reduction is carried out now."""
    how = placements[axis].reduce_type()
    if len({p for p in placements if isinstance(p, Partial)}) > 1:
        raise ValueError(f"dtensor_from_local: {placements} mixes reductions; use one kind")
    axes = [at for at, placement in enumerate(placements) if placement == placements[axis]]
    count = prod(map(checked_mesh(mesh).get_dim_size, axes))
    if how is ReduceType.kRedAvg:
        summed = [PARTIAL if at in axes else p for at, p in enumerate(placements)]
        return dtensor_from_local(local / count, mesh, summed, shape)
    shifted = (Shard(p.dim % local.ndim + 1) if isinstance(p, Shard) else p for p in placements)
    stacked = [Shard(0) if at in axes else p for at, p in enumerate(shifted)]
    whole = dtensor_from_local(local[None], mesh, stacked, shape and [count, *shape])
    return getattr(whole, _REDUCTIONS[how])(0)


def shift(local: Tensor, axis: str | int, by: int = 1) -> Tensor:
    """Each rank gets the block of the rank `by` before it on a mesh axis, cyclically.

    Where the ranks hold the same values, as they do of a dense tensor, it is a copy.
    """
    layout = type_of(checked_tensor("shift", local)).layout
    if isinstance(axis, bool) or not isinstance(axis, (str, Integral)):
        raise TypeError(f"shift: axis must be a mesh axis's name or number, not {show(axis)}")
    if not isinstance(by, Integral):
        raise TypeError(f"shift: by must be an integer, the same on all ranks, not {show(by)}")
    if layout is None:
        return copy_of(local)
    number = layout.mesh._axis(axis if isinstance(axis, str) else int(axis))
    if layout.is_local:
        return cyclic.shift(local, number, int(by))
    if set(layout.placements) != {REPLICATE}:
        raise ValueError(
            f"shift: {type_of(local)} is not a local tensor; use dtensor_to_local first, "
            "or roll to move the elements of the global tensor"
        )
    return copy_of(local)


def _check_source(tensor: Tensor, layout: Layout) -> None:
    have = type_of(tensor).layout
    if have is None:
        return
    if have.mesh != layout.mesh:
        raise ValueError(
            f"dtensor_from_local: the local tensor is on {have.mesh}, not on {layout.mesh}; "
            "make the DistTensor on its own mesh and reshard that"
        )
    if not have.is_local and set(have.placements) != {REPLICATE}:
        raise ValueError(
            f"dtensor_from_local: {type_of(tensor)} is a DistTensor already; use reshard, "
            "or dtensor_to_local first"
        )
    is_claimed = (VARYING, REPLICATE) in zip(have.placements, layout.placements, strict=True)
    has_history = node_of(tensor) is not None and type(node_of(tensor)) is not Leaf
    if is_claimed and has_history and current_state().records:
        raise RuntimeError(
            f"dtensor_from_local: the local tensor {have} varies on an axis that {layout} calls "
            "replicated, so its gradient would be counted once for each rank; divide it by the "
            "number of ranks and use Partial(), or detach it"
        )


def _local_shapes(tensor: Tensor, is_exchanged: bool) -> dict[Dims, Dims]:
    """Shard shapes by mesh coordinate: this process's, or after an exchange everybody's."""
    spec, layout = type_of(tensor), _local.layout_of_tensor(tensor)
    if current_state().dry:
        if spec.ragged and is_exchanged:
            raise RuntimeError("dtensor_from_local: a dry run cannot measure shards; give shape")
        cells = {layout.cell_at(at) for at in layout.mesh._coordinates.values()}
        return {} if spec.ragged else dict.fromkeys(cells, spec.shape)
    held = (
        () if type(data_of(tensor)) is NoData else zip(layout.cells, data_of(tensor), strict=True)
    )
    own = {cell: shard.shape for cell, shard in held}
    return _from_all_processes(own) if is_exchanged else own


def _global_shape(shapes: Mapping[Dims, Dims], layout: Layout, tensor: Tensor) -> Dims:
    """Each dim is the sum over the ranks that cut it, taken at 0 on the other axes."""

    def extent(dim: int) -> int:
        others = [a for a, placement in enumerate(layout.placements) if placement != Shard(dim)]
        return sum(shape[dim] for at, shape in shapes.items() if not any(at[a] for a in others))

    return tuple(map(extent, range(tensor.ndim)))
