"""Functions and layers that are written for one rank's shards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from gradsmith._trees import leaves, map_leaves, map_tensors
from gradsmith.nn import Layer
from gradsmith.runtime import Tensor
from gradsmith.runtime.autograd.gathering import whole
from gradsmith.runtime.base.callers import warn
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import Placement, checked_layout, checked_mesh, replicated
from gradsmith.runtime.primitives.reshard import in_layout

from ._local import dtensor_from_local, dtensor_to_local
from ._tensors import reshard

_Placements = Sequence[Placement] | None


def local_map(
    func: Callable[..., Any],
    out_placements: Sequence[_Placements],
    in_placements: Sequence[_Placements] | None = None,
    process_mesh: ProcessMesh | None = None,
    reshard_inputs: bool = False,
) -> Callable[..., Any]:
    """`func` on local tensors. Each positional input and each output has placements or None."""

    @wraps(func)
    def mapped(*args: Any, **keywords: Any) -> Any:
        given = leaves(args)
        wanted = iter(_one_each(given, in_placements or [None] * len(given), "in_placements"))
        meshes = (leaf.process_mesh for leaf in given if isinstance(leaf, Tensor))
        mesh = process_mesh or next(filter(None, meshes), None)
        local = map_leaves(lambda leaf: _entering(leaf, next(wanted), mesh, reshard_inputs), args)
        result = func(*local, **keywords)
        placed = _one_each(leaves(result), out_placements, "out_placements")
        return _leaving(result, [None if own is None else (mesh, own) for own in placed])

    return mapped


class LocalLayer(Layer):
    """A layer whose `forward` sees local tensors. Each output gets a `(mesh, placements)`.

    The gradients' layouts follow by themselves, so `grad_dist_attrs` is not needed.
    """

    def __init__(self, out_dist_attrs: Sequence[Any], grad_dist_attrs: object = None) -> None:
        super().__init__()
        self.out_dist_attrs = out_dist_attrs

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        local = map_tensors(lambda x: dtensor_to_local(_without_zero(x)), inputs)
        result = super().__call__(*local, **keywords)
        return _leaving(result, _one_each(leaves(result), self.out_dist_attrs, "out_dist_attrs"))


def _one_each(values: Sequence[Any], items: Sequence[Any], name: str) -> Sequence[Any]:
    if len(items) != len(values):
        raise ValueError(f"{name} has {len(items)} items for the values {show(values)}")
    return items


def _entering(value: Any, placements: _Placements, mesh: Any, may_reshard: bool) -> Any:
    if not isinstance(value, Tensor):
        return value
    if not value.is_dist():
        _check_dense(value, placements, mesh)
        return value
    if placements is None:
        return dtensor_to_local(_without_zero(value))
    goal = checked_layout(mesh, placements, value.ndim)
    if value.placements != list(goal.placements):
        value = _without_zero(value)
    if (value.process_mesh, value.placements) != (mesh, list(goal.placements)):
        if not may_reshard:
            raise ValueError(
                f"local_map: the input {show(value)} is not placed {goal!r}; "
                "reshard it, or pass reshard_inputs=True"
            )
        value = reshard(value, mesh, placements)
    return dtensor_to_local(value, mesh, placements)


def _without_zero(value: Tensor) -> Tensor:
    """A weight as it would be without ZeRO, whose stage must not change what a function sees."""
    return in_layout(value, whole(type_of(value)).layout, "local_map")


def _check_dense(value: Tensor, placements: _Placements, mesh: Any) -> None:
    """As in Paddle it is the rank's own part, which simulated ranks cannot each have."""
    if placements is None or mesh is None or len(checked_mesh(mesh)._hosted) < 2:
        return
    if checked_layout(mesh, placements, value.ndim) != replicated(mesh):
        warn(
            f"local_map: the input {show(value)} is dense, so every rank takes all of it as its "
            f"part of {list(placements)}; to split it, call shard_tensor first"
        )


def _leaving(result: Any, places: Sequence[Any]) -> Any:
    rest = iter(places)

    def joined(value: Any) -> Any:
        place = next(rest)
        if place is not None and place[0] is None:
            raise ValueError("local_map: no input is a DistTensor, so it needs a process_mesh")
        return value if place is None else dtensor_from_local(value, *place)

    return map_leaves(joined, result)
