"""What can be asked for a layer: Paddle's plans for tensor, sequence and context parallelism."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gradsmith._trees import map_tensors
from gradsmith.nn import Layer
from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import (
    REPLICATE,
    Placement,
    Shard,
    Shared,
    layout_of,
    replicated,
)
from gradsmith.runtime.primitives.reshard import in_layout

DATA, MODEL, CONTEXT, PIPELINE = "dp", "mp", "sep", "pp"  # the names of the mesh's axes


def placed(x: Tensor, mesh: ProcessMesh, axis: str | None = None, new: Any = None) -> Tensor:
    """`x` on `mesh`, with a new placement on one axis. It keeps those on axes of the same name."""
    layout, goal = type_of(x).layout, replicated(mesh)
    if layout is not None and layout.mesh == mesh:
        goal = layout
    elif layout is not None:
        known = dict(zip(layout.mesh._names, layout.without_partial.placements, strict=True))
        goal = layout_of(mesh, tuple(known.get(name, REPLICATE) for name in mesh._names))
    return in_layout(x, goal if axis is None else goal.replace({mesh._axis(axis): new}), "reshard")


def _on(x: Tensor, axis: str) -> Placement:
    layout = type_of(x).layout
    has_axis = layout is not None and axis in layout.mesh._names
    return layout.placements[layout.mesh._axis(axis)] if layout and has_axis else REPLICATE


_Change = Callable[[Tensor], Tensor]


def _first(change: _Change, value: Any) -> Any:
    """Of several inputs or outputs, the first is the activation."""
    head = value[0] if isinstance(value, (tuple, list)) and value else value
    if not isinstance(head, Tensor):
        raise TypeError(f"a plan needs a tensor as the first input or output, not {show(head)}")
    return change(head) if head is value else type(value)((change(head), *value[1:]))


def _hook(change: _Change, layer: Layer, *sides: Any) -> Any:
    return _first(change, sides[-1])


def _before(layer: Layer, change: Callable[..., Tensor], *settings: Any) -> None:
    layer.register_forward_pre_hook(partial(_hook, partial(change, *settings)))


def _after(layer: Layer, change: Callable[..., Tensor], *settings: Any) -> None:
    layer.register_forward_post_hook(partial(_hook, partial(change, *settings)))


def _with(mesh: ProcessMesh, axis: str, placement: Placement, x: Tensor) -> Tensor:
    if isinstance(placement, Shard):
        placement = Shard(placement.dim % x.ndim)
    return placed(x, mesh, axis, placement)


def _split_sequence(mesh: ProcessMesh, transposes: bool, x: Tensor) -> Tensor:
    if x.ndim < 2 + transposes:
        raise ValueError(f"sequence parallelism needs [batch, sequence, hidden], not {show(x)}")
    x = x.swapaxes(0, 1) if transposes else x
    batch = _on(x, DATA)
    is_second = batch.dim == 0 if isinstance(batch, Shard) else not transposes
    return placed(x, mesh, MODEL, Shard(int(is_second and x.ndim > 2)))


def _join_sequence(mesh: ProcessMesh, transposes: bool, is_lazy: bool, x: Tensor) -> Tensor:
    """Lazily, the ops that read it gather it, and keep only this rank's part for backward."""
    x = x.swapaxes(0, 1) if transposes else x
    now = _on(x, MODEL)
    return placed(
        x, mesh, MODEL, Shared(now.dim) if is_lazy and isinstance(now, Shard) else REPLICATE
    )


class PlanBase:
    axis = MODEL

    def shards(self, parameters: dict[str, Tensor]) -> dict[str, Placement]:
        """The placement on `axis` of those of a layer's parameters that the plan shards."""
        return {}

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        """Add the plan's hooks."""


@dataclass
class ColWiseParallel(PlanBase):
    """Shard a weight by its columns, and a bias with it."""

    gather_output: bool = False

    def shards(self, parameters: dict[str, Tensor]) -> dict[str, Placement]:
        return {name: Shard(p.ndim - 1) for name, p in parameters.items() if p.ndim in (1, 2)}

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        if self.gather_output:
            _after(layer, _with, process_mesh, MODEL, REPLICATE)


@dataclass
class RowWiseParallel(PlanBase):
    """Shard a weight by its rows, or an embedding by its vocabulary. A bias stays whole."""

    is_input_parallel: bool = True

    def shards(self, parameters: dict[str, Tensor]) -> dict[str, Placement]:
        return {name: Shard(0) for name, p in parameters.items() if p.ndim == 2}

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        if not self.is_input_parallel:
            _before(layer, _with, process_mesh, MODEL, Shard(-1))


@dataclass
class _Prepare(PlanBase):
    fn: Any = None

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"{type(self).__name__} takes fn(process_mesh), which returns a hook")


class PrepareLayerInput(_Prepare):
    """Add the forward pre-hook that `fn(process_mesh=...)` returns."""

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        layer.register_forward_pre_hook(self.fn(process_mesh=process_mesh))


class PrepareLayerOutput(_Prepare):
    """Add the forward post-hook that `fn(process_mesh=...)` returns."""

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        layer.register_forward_post_hook(self.fn(process_mesh=process_mesh))


@dataclass
class SequencePlan(PlanBase):
    """With `need_transpose`, the layers inside the region see [sequence, batch, hidden]."""

    need_transpose: bool = True


class SequenceParallelBegin(SequencePlan):
    """From this layer's output on, activations are sharded by position."""

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        _after(layer, _split_sequence, process_mesh, self.need_transpose)


class SequenceParallelEnd(SequencePlan):
    """From this layer's input on, they are whole again."""

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        _before(layer, _join_sequence, process_mesh, self.need_transpose, True)


class SequenceParallelDisable(SequencePlan):
    """Between Begin and End, this layer sees all positions."""

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        _before(layer, _join_sequence, process_mesh, self.need_transpose, True)
        _after(layer, _split_sequence, process_mesh, self.need_transpose)


class SequenceParallelEnable(PlanBase):
    """This layer alone works on [sequence, batch, hidden], sharded by position."""

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        _before(layer, _split_sequence, process_mesh, True)
        _after(layer, _join_sequence, process_mesh, True, False)


@dataclass
class _ContextPlan(PlanBase):
    backend: str = "p2p"
    axis = CONTEXT

    def __post_init__(self) -> None:
        if self.backend not in ("p2p", "all2all"):
            raise ValueError(f"backend must be 'p2p' or 'all2all', not {self.backend!r}")


def _shard_inputs(mesh: ProcessMesh, dim: int, ndims: range, layer: Layer, inputs: Any) -> Any:
    def change(x: Tensor) -> Tensor:
        return placed(x, mesh, CONTEXT, Shard(dim)) if x.ndim in ndims else x

    return map_tensors(change, inputs)


class PrepareContextParallel(_ContextPlan):
    """Shard this layer's inputs, [batch, sequence], by position."""

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        layer.register_forward_pre_hook(partial(_shard_inputs, process_mesh, 1, range(2, 4)))


class ContextParallel(_ContextPlan):
    """For the layer that attends, and takes [batch, sequence, heads, size].

    With `all2all` it works on whole sequences of some heads. With `p2p` each rank keeps its
    queries, and attention fetches the keys.
    """

    def apply(
        self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str]
    ) -> None:
        dim = 2 if self.backend == "all2all" else 1
        layer.register_forward_pre_hook(partial(_shard_inputs, process_mesh, dim, range(3, 5)))
        _after(layer, _with, process_mesh, CONTEXT, Shard(1))
