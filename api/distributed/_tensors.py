"""Make DistTensors and change their layouts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from gradsmith.runtime import Tensor
from gradsmith.runtime.comm.backend import communicator
from gradsmith.runtime.core.access import leaf_of, node_of, stamp_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.links import dress_as
from gradsmith.runtime.core.state import no_grad
from gradsmith.runtime.core.tensor import check_flag, wrap_array
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import Placement, checked_layout
from gradsmith.runtime.primitives import reshard as _resharding


def get_rank() -> int:
    """The rank of this process. It is 0 in simulation."""
    return communicator().rank


def get_world_size() -> int:
    """The number of processes. It is 1 in simulation."""
    return communicator().world_size


def checked_tensor(function: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{function} takes a Tensor, not {show(value)}")
    return value


def shard_tensor(
    data: Any,
    mesh: ProcessMesh,
    placements: Sequence[Placement],
    stop_gradient: bool | None = None,
    *,
    dtype: Any = None,
    place: str | None = None,
) -> Tensor:
    """A new leaf with the global value `data`, which every rank must give alike.

    With `stop_gradient=None` it wants a gradient if `data` is a tensor that does. If `data` is the
    result of recorded ops, the gradient also flows on to them.
    """
    if place not in (None, "cpu"):
        raise ValueError(f"gradsmith runs on 'cpu' only, not on {place!r}")
    if stop_gradient is not None:
        check_flag("stop_gradient", stop_gradient)
    if isinstance(data, Tensor):
        source = data
    elif type(data) is np.ndarray and data.dtype.isnative and data.dtype.kind in "biuf":
        source = wrap_array(data)  # only the shards are copied
    else:
        source = Tensor(data, dtype)
    layout = checked_layout(mesh, placements, source.ndim)
    with nullcontext() if source.grad_fn and not stop_gradient else no_grad():
        converted = source if dtype is None or source.dtype == dtype else source.astype(dtype)
        tensor = _resharding.reshard(converted, layout, "shard_tensor")
    history, tensor.stop_gradient = node_of(tensor), True
    # A parameter stays a parameter, with its name and its other marks.
    dress_as(tensor, source)
    tensor.stop_gradient = source.stop_gradient if stop_gradient is None else stop_gradient
    if history is not None and (leaf := leaf_of(tensor)) is not None:
        leaf.pass_on(history, stamp_of(tensor))
    return tensor


def dtensor_from_fn(
    fn: Callable[..., Tensor],
    mesh: ProcessMesh,
    placements: Sequence[Placement],
    *args: Any,
    **kwargs: Any,
) -> Tensor:
    """`shard_tensor` of `fn(*args, **kwargs)`."""
    return shard_tensor(fn(*args, **kwargs), mesh, placements)


def reshard(dist_tensor: Tensor, mesh: ProcessMesh, placements: Sequence[Placement]) -> Tensor:
    """A copy in another layout, on any mesh. It is differentiable; a dense tensor is replicated."""
    layout = checked_layout(mesh, placements, checked_tensor("reshard", dist_tensor).ndim)
    return _resharding.reshard(dist_tensor, layout, "reshard")


def unshard_dtensor(dist_tensor: Tensor) -> Tensor:
    """A dense copy on every rank. It is differentiable."""
    return _resharding.reshard(checked_tensor("unshard_dtensor", dist_tensor), None, "reshard")
