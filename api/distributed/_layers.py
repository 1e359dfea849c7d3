"""Put a layer's parameters on a mesh."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from gradsmith.nn import Layer
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.links import links_of, marks_of
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import replicated
from gradsmith.runtime.layout.spec import Spec
from gradsmith.runtime.primitives.identity import convert
from gradsmith.runtime.primitives.reshard import reshard

_Layer = TypeVar("_Layer", bound=Layer)


def shard_layer(
    layer: _Layer,
    process_mesh: ProcessMesh,
    shard_fn: Callable[[str, Layer, ProcessMesh], object] | None = None,
    input_fn: Callable[[Any, ProcessMesh], Any] | None = None,
    output_fn: Callable[[Any, ProcessMesh], Any] | None = None,
) -> _Layer:
    """Call `shard_fn(name, sublayer, mesh)` on each layer, and replicate what it leaves dense.

    Parameters change in place, so ties, hooks, optimizers and state dicts go on holding them.
    `input_fn(inputs, mesh)` and `output_fn(outputs, mesh)` convert what each call takes and gives.
    """
    if not isinstance(layer, Layer):
        raise TypeError(f"shard_layer takes a Layer, not {show(layer)}")
    if not isinstance(process_mesh, ProcessMesh):
        raise TypeError(f"shard_layer takes a ProcessMesh, not {show(process_mesh)}")
    if shard_fn is not None:
        _apply(shard_fn, layer, process_mesh)
    for tensor, places in _holders(layer):
        _replicate(tensor, places, process_mesh)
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


def _apply(
    shard_fn: Callable[[str, Layer, ProcessMesh], object], layer: Layer, mesh: ProcessMesh
) -> None:
    holders = _holders(layer)
    tied = {id(tensor): places for tensor, places in holders if len(places) > 1}
    chosen: dict[int, Spec] = {}
    for name, sublayer in list(layer.named_sublayers(include_self=True)):
        own = (*sublayer._parameters.values(), *sublayer._buffers.values())
        watched = [(tensor, type_of(tensor)) for tensor in own if id(tensor) in tied]
        shard_fn(name, sublayer, mesh)
        for tensor, before in watched:
            spec = type_of(tensor)
            if spec is not before and chosen.setdefault(id(tensor), spec) is not spec:
                raise _two_layouts(tied[id(tensor)], f"{before} and {spec}")
    for tensor, places in holders:
        _retie(tensor, places)


def _replicate(tensor: Tensor, places: _Places, mesh: ProcessMesh) -> None:
    """State changes in place. A constant may serve other layers too, so these get a copy."""
    is_state = any(name in o._parameters or name in o._persistent for o, name in places)
    owners = {owner.full_name() for owner, _ in places}
    if not tensor.is_dist() and (is_state or not tensor.stop_gradient):
        convert(tensor, tensor.dtype, replicated(mesh), "shard_tensor")
        if type(tensor) is Tensor and tensor.stop_gradient:
            links_of(tensor).replicated_for = owners
        return
    others = links_of(tensor).replicated_for
    if not tensor.is_dist() or (others and not others & owners and tensor.process_mesh != mesh):
        copy = reshard(tensor, replicated(mesh), "shard_tensor")
        vars(copy).update(marks_of(tensor))
        _assign(places, copy)


def _two_layouts(places: _Places, made: str) -> ValueError:
    names = " and ".join(f"{owner.full_name()}.{name}" for owner, name in places)
    return ValueError(
        f"shard_layer: {names} are one tensor, but shard_fn made them {made}; "
        "give it one layout, and reshard it in forward where another is needed"
    )


def _assign(places: _Places, tensor: Tensor) -> None:
    for owner, name in places:
        setattr(owner, name, tensor)


def _retie(old: Tensor, places: _Places) -> None:
    held = [getattr(owner, name, None) for owner, name in places]
    new = [tensor for tensor in held if tensor is not old and tensor is not None]
    if len({type_of(tensor) for tensor in new}) > 1:
        raise _two_layouts(places, show(new))
    if new:
        _assign([place for place, t in zip(places, held, strict=True) if t is not None], new[0])


def _as_inputs(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
