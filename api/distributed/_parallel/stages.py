"""Cut a model into the chunks of a pipeline, and run each layer on the mesh of its chunk."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from difflib import get_close_matches
from enum import Enum
from itertools import accumulate
from typing import Any

from gradsmith._scopes import chunk
from gradsmith._trees import map_tensors
from gradsmith.nn import Layer
from gradsmith.runtime import Tensor
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import Placement, split

from .plans import MODEL, placed


class SplitPoint(Enum):
    """Whether a stage ends before the layer that is named, or after it."""

    BEGINNING, END = range(2)


def no_match(what: str, pattern: object, names: Sequence[str]) -> ValueError:
    near = get_close_matches(str(pattern), names, 3, 0) if names else []
    return ValueError(f"parallelize: {what} {pattern!r} matches no layer; the nearest are {near}")


def chunks_of(names: Sequence[str], spec: Any, stages: int, per_stage: int) -> dict[str, int]:
    """The chunk of each layer. `names` are in the order of declaration, parents first."""
    points = (
        _named(names, spec) if isinstance(spec, Mapping) else _even(names, spec, stages * per_stage)
    )
    starts = set()
    for name, point in points.items():
        after = (n for n in names[names.index(name) + 1 :] if not n.startswith(f"{name}."))
        starts.add(name if point is SplitPoint.BEGINNING else next(after, None))
    if None in starts or (len(starts) + 1) % stages:
        raise ValueError(
            f"parallelize: split_spec cuts the model at {list(points)}, which must give each of "
            f"the {stages} stages the same number of chunks, and leave the last one a layer"
        )
    numbers = accumulate(name in starts for name in names)
    return dict(zip(names, map(int, numbers), strict=True))


def _named(names: Sequence[str], spec: Mapping[str, Any]) -> dict[str, SplitPoint]:
    points: dict[str, SplitPoint] = {}
    for pattern, point in spec.items():
        if not isinstance(point, SplitPoint):
            raise TypeError(f"split_spec maps {pattern!r} to {point!r}; use SplitPoint.END")
        if not (found := matching(pattern, names)):
            raise no_match("the split point", pattern, names)
        points |= dict.fromkeys(found, point)
    return points


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    try:
        return [name for name in names if name == pattern or re.fullmatch(pattern, name)]
    except (re.error, TypeError) as error:
        raise ValueError(f"parallelize: {pattern!r} is no regular expression: {error}") from None


def _even(names: Sequence[str], spec: Any, count: int) -> dict[str, SplitPoint]:
    """`spec` names lists of layers, or single layers. Earlier chunks get those left over."""
    chosen = set()
    for prefix in spec if isinstance(spec, (list, tuple)) else [spec]:
        if not (found := matching(rf"{prefix}\.\d+", names) or matching(prefix, names)):
            raise no_match("the split_spec", prefix, names)
        chosen.update(found)
    layers = [name for name in names if name in chosen]
    if len(layers) < count:
        raise ValueError(f"parallelize: {len(layers)} layers match {spec!r}, for {count} chunks")
    ends = (sum(split(len(layers), count, index)) - 1 for index in range(count - 1))
    return {layers[end]: SplitPoint.END for end in ends}


def to_mesh(mesh: ProcessMesh, layer: Layer, *sides: Any) -> Any:
    """A hook that brings the DistTensors among a layer's inputs, or else its outputs, to `mesh`."""
    return map_tensors(lambda x: placed(x, mesh) if x.is_dist() else x, sides[-1])


class OnStage:
    """Stands for a layer's `forward`, to do what hooks cannot.

    It moves keyword arguments and sets the chunk id. For the length of a call, the parameters in
    `borrowed` are copies with that placement, on this mesh.
    """

    def __init__(self, layer: Layer, mesh: ProcessMesh) -> None:
        self.layer, self.mesh, self.forward = layer, mesh, vars(layer).get("forward")
        self.chunk_id: int | None = None
        self.borrowed: dict[str, Placement | None] = {}

    @classmethod
    def of(cls, layer: Layer, mesh: ProcessMesh) -> OnStage:
        if not isinstance(vars(layer).get("forward"), cls):
            vars(layer)["forward"] = cls(layer, mesh)
        return vars(layer)["forward"]

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        layer, own = self.layer, self.layer._parameters
        forward = self.forward or type(layer).forward.__get__(layer)
        names = [name for name in self.borrowed if name in own]
        try:
            with nullcontext() if self.chunk_id is None else chunk(self.chunk_id):
                vars(layer).update({name: self._copy(own[name], name) for name in names})
                return forward(*inputs, **to_mesh(self.mesh, layer, keywords))
        finally:
            vars(layer).update({name: own[name] for name in names})

    def _copy(self, param: Tensor, name: str) -> Tensor:
        placement = self.borrowed[name]
        return placed(param, self.mesh, None if placement is None else MODEL, placement)
