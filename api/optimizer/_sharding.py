"""Where an optimizer keeps state, gradients and parameters: the stages of ZeRO."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeAlias

from gradsmith.runtime import Tensor
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import (
    REPLICATE,
    Layout,
    Shard,
    Stored,
    checked_mesh,
    replicated,
)
from gradsmith.runtime.primitives.identity import convert, keep_gradient
from gradsmith.runtime.primitives.reshard import in_layout

ShardFn: TypeAlias = Callable[[str, Tensor, Tensor], Tensor]


class Sharding:
    """Gradients stay pending sums until a step. `shard_fn` may move each piece of state."""

    def __init__(self, shard_fn: ShardFn | None = None) -> None:
        self._shard_fn = shard_fn

    def home_of(self, param: Tensor) -> Layout | None:
        """The layout in which the parameter is updated."""
        return type_of(param).without_partial().layout

    def prepare(self, param: Tensor) -> None:
        """Called for each parameter, and again whenever its layout or dtype has changed."""
        spec = type_of(param)
        if spec.differentiable and spec.layout is not None and not spec.layout.is_local:
            keep_gradient(param, waits=True)

    def placed(self, param: Tensor, state: dict[str, Tensor]) -> dict[str, Tensor]:
        if self._shard_fn is None:
            return state
        for name, tensor in state.items():
            if not tensor.ndim:  # a count of steps, which Paddle's functions do not expect
                continue
            state[name] = self._shard_fn(name, param, tensor)
            if not isinstance(state[name], Tensor) or state[name].shape != tensor.shape:
                raise TypeError(
                    f"shard_fn must return {name}, {show(tensor)}, in some layout, "
                    f"not {show(state[name])}"
                )
        return state


class ShardingStage1(Sharding):
    """Shard the optimizer's state over a mesh axis, or several. Gradients are reduced once a step.

    `mesh` is where parameters go that are still dense.
    """

    def __init__(
        self,
        sharding_mesh_dim: int | str | Sequence[str] = "dp",
        mesh: ProcessMesh | None = None,
    ) -> None:
        super().__init__()
        dims = sharding_mesh_dim
        given: list[Any] = list(dims) if isinstance(dims, (list, tuple)) else [dims]
        if not all(isinstance(dim, (int, str)) for dim in given):
            raise TypeError(f"sharding_mesh_dim must name an axis of the mesh, not {dims!r}")
        self._dims, self._mesh = given, mesh and checked_mesh(mesh)

    def __call__(self, key: str, param: Tensor, tensor: Tensor) -> Tensor:
        """`tensor`, which belongs to `param`, in the layout that this stage gives its state."""
        is_alike = tensor.shape == param.shape
        return in_layout(tensor, self.home_of(param), "reshard") if is_alike else tensor

    def _axes(self, mesh: ProcessMesh) -> list[int]:
        # A number counts the axes of the whole mesh, of which a stage of a pipeline has fewer.
        whole = self._mesh or mesh
        return [
            mesh._axis(whole._names[whole._axis(d)] if isinstance(d, int) else d)
            for d in self._dims
        ]

    def home_of(self, param: Tensor) -> Layout | None:
        """The first dim that no other axis cuts, so that gathering involves no other axis."""
        layout, shape = super().home_of(param), type_of(param).shape
        if layout is None or layout.is_local:
            return layout
        axes = [axis for axis in self._axes(layout.mesh) if layout.placements[axis] == REPLICATE]
        cut = {p.dim for p in layout.placements if isinstance(p, Shard)}
        ranks = prod(layout.mesh._sizes[axis] for axis in axes)
        free = [dim for dim in range(len(shape)) if dim not in cut and shape[dim] > 1]
        dim = min(free, key=lambda dim: shape[dim] < ranks, default=None)
        return layout if dim is None else layout.replace(dict.fromkeys(axes, Stored(dim)))

    def prepare(self, param: Tensor) -> None:
        if not param.is_dist():
            if self._mesh is None:
                raise ValueError(
                    f"{type(self).__name__}: the parameter {show(param)} is on no mesh; shard the "
                    "model first, give the stage a mesh, or call set_mesh"
                )
            convert(param, param.dtype, replicated(self._mesh), "shard_tensor")
        self.home_of(param)  # which refuses an axis that the mesh lacks
        super().prepare(param)


class ShardingStage2(ShardingStage1):
    """Shard the gradients too. Each backward pass reduces and scatters them."""

    def prepare(self, param: Tensor) -> None:
        super().prepare(param)
        if type_of(param).differentiable:
            keep_gradient(param, layout=self.home_of(param))


class ShardingStage3(ShardingStage1):
    """Shard the parameters too. Each op gathers those that it needs, forward and backward."""

    def prepare(self, param: Tensor) -> None:
        super().prepare(param)
        convert(param, param.dtype, self.home_of(param), "reshard")
