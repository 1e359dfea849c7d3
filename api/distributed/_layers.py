"""Put a layer's parameters on a mesh."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from gradsmith.nn import Layer
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import Replicate

from ._tensors import shard_tensor

_Layer = TypeVar("_Layer", bound=Layer)


def shard_layer(
    layer: _Layer,
    process_mesh: ProcessMesh,
    shard_fn: Callable[[str, Layer, ProcessMesh], object] | None = None,
    input_fn: Callable[[Any, ProcessMesh], Any] | None = None,
    output_fn: Callable[[Any, ProcessMesh], Any] | None = None,
) -> _Layer:
    """Call `shard_fn(name, sublayer, mesh)` on each layer, and replicate what it leaves dense.

    Tied parameters stay tied. Make the optimizer afterwards, since the parameters are new tensors.
    `input_fn(inputs, mesh)` and `output_fn(outputs, mesh)` convert what each call takes and gives.
    """
    if not isinstance(layer, Layer):
        raise TypeError(f"shard_layer takes a Layer, not {show(layer)}")
    if not isinstance(process_mesh, ProcessMesh):
        raise TypeError(f"shard_layer takes a ProcessMesh, not {show(process_mesh)}")
    before = _holders(layer)
    if shard_fn is not None:
        for name, sublayer in list(layer.named_sublayers(include_self=True)):
            shard_fn(name, sublayer, process_mesh)
    for tensor, places in before:
        _retie(tensor, places)
    for tensor, places in _holders(layer):
        if not tensor.is_dist():
            _assign(places, shard_tensor(tensor, process_mesh, [Replicate()] * process_mesh.ndim))
    if input_fn is not None:
        layer.register_forward_pre_hook(lambda _, given: _as_inputs(input_fn(given, process_mesh)))
    if output_fn is not None:
        layer.register_forward_post_hook(lambda _, __, out: output_fn(out, process_mesh))
    return layer


_Places = list[tuple[Layer, str]]


def _holders(layer: Layer) -> list[tuple[Tensor, _Places]]:
    """Each parameter and buffer, with the attributes that hold it."""
    found: dict[int, tuple[Tensor, _Places]] = {}
    for owner in layer.sublayers(include_self=True):
        for name, tensor in (*owner._parameters.items(), *owner._buffers.items()):
            found.setdefault(id(tensor), (tensor, []))[1].append((owner, name))
    return list(found.values())


def _assign(places: _Places, tensor: Tensor) -> None:
    for owner, name in places:
        setattr(owner, name, tensor)


def _retie(old: Tensor, places: _Places) -> None:
    held = [getattr(owner, name, None) for owner, name in places]
    new = [tensor for tensor in held if tensor is not old and tensor is not None]
    if len({type_of(tensor) for tensor in new}) > 1:
        names = " and ".join(f"{owner.full_name()}.{name}" for owner, name in places)
        raise ValueError(
            f"shard_layer: {names} are one tensor, but shard_fn made them {show(new)}; "
            "give it one layout, and reshard it in forward where another is needed"
        )
    if new:
        _assign([place for place, t in zip(places, held, strict=True) if t is not None], new[0])


def _as_inputs(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
