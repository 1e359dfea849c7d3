"""`parallelize`: read the configuration whole, and only then change the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from gradsmith.nn import Layer
from gradsmith.optimizer import Optimizer
from gradsmith.runtime import Tensor
from gradsmith.runtime.base.callers import warn
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import PARTIAL, Placement, Shard, replicated
from gradsmith.runtime.primitives.identity import convert

from .._meshes import get_mesh, set_mesh
from .._optimizers import ShardingStage1, ShardingStage2, ShardingStage3, shard_optimizer
from .plans import DATA, MODEL, PIPELINE, PlanBase, RowWiseParallel, SequencePlan, placed
from .stages import OnStage, chunks_of, matching, no_match, to_mesh

_KEYS = {
    "dp_config": ("sharding_level", "sharding_mesh_dim"),
    "mp_config": ("parallelize_plan",),
    "cp_config": ("parallelize_plan",),
    "pp_config": ("split_spec", "global_spec", "virtual_stages"),
}
_STAGES = {"0": None, "1": ShardingStage1, "2": ShardingStage2, "3": ShardingStage3}


class _Match(NamedTuple):
    layer: str
    plan: PlanBase
    named: list[str]  # the parameter that the pattern ends in, if any
    shards: dict[str, Placement]


def parallelize(
    model: Any,
    optimizer: Any = None,
    mesh: ProcessMesh | None = None,
    config: Mapping[str, Any] | None = None,
) -> tuple[Any, Any]:
    """Shard a dense model and its optimizer in place, and return them.

    The mesh's axes are named `dp`, `mp`, `sep` and `pp`. It becomes the one that `get_mesh` gives.
    """
    if not isinstance(model, Layer | None):
        raise TypeError(f"parallelize takes a Layer, not {show(model)}")
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"parallelize takes an Optimizer or None second, not {show(optimizer)}")
    if config is None:
        warn("parallelize does nothing without a config")
        return model, optimizer
    parts, mesh = _checked(config), mesh or get_mesh()
    if not isinstance(mesh, ProcessMesh):
        raise ValueError(f"parallelize needs a ProcessMesh, given or from set_mesh, not {mesh!r}")
    stage = _sharding_stage(parts["dp_config"], mesh) if "dp_config" in config else None
    if model is not None:
        _Model(model, mesh, parts).apply(shards_batch="dp_config" in config)
        if optimizer is None and isinstance(stage, ShardingStage3):
            for param in model.parameters():
                stage.prepare(param)
    set_mesh(mesh)
    return model, optimizer and shard_optimizer(optimizer, stage)


def parallelize_model(
    model: Layer, mesh: ProcessMesh | None = None, config: Mapping[str, Any] | None = None
) -> Any:
    return parallelize(model, None, mesh, config)[0]


def parallelize_optimizer(
    optimizer: Any, mesh: ProcessMesh | None = None, config: Mapping[str, Any] | None = None
) -> Any:
    return parallelize(None, optimizer, mesh, config)[1]


def _checked(config: Any) -> dict[str, Mapping[str, Any]]:
    def part(given: Any, where: str, valid: Any) -> Mapping[str, Any]:
        if not isinstance(given, Mapping):
            raise TypeError(f"parallelize: {where} must be a dict, not {show(given)}")
        if stray := [key for key, value in given.items() if key not in valid and value]:
            raise ValueError(f"parallelize: {where} has no key {stray[0]!r}; it has {list(valid)}")
        return given

    given = part(config, "config", _KEYS)
    return {key: part(given.get(key) or {}, key, valid) for key, valid in _KEYS.items()}


def _sharding_stage(config: Mapping[str, Any], mesh: ProcessMesh) -> ShardingStage1 | None:
    level = config.get("sharding_level") or 0
    if str(level) not in _STAGES:
        raise ValueError(f"parallelize: sharding_level is 0, 1, 2 or 3, not {level!r}")
    mesh._axis(DATA)
    kind = _STAGES[str(level)]
    stage = kind and kind(config.get("sharding_mesh_dim", DATA), mesh)
    if stage:
        stage._axes(mesh)
    return stage


class _Model:
    def __init__(self, model: Layer, mesh: ProcessMesh, parts: Mapping[str, Any]) -> None:
        self.model, self.layers = model, dict(model.named_sublayers(include_self=True))
        self.names, pipeline = list(self.layers), parts["pp_config"]
        self.meshes, self.chunks = [mesh], dict.fromkeys(self.names, 0)
        if pipeline.get("split_spec"):
            count, per_stage = mesh.get_dim_size(PIPELINE), pipeline.get("virtual_stages", 1)
            self.meshes = [mesh.get_mesh_with_dim(PIPELINE, index) for index in range(count)]
            self.chunks = chunks_of(self.names, pipeline["split_spec"], count, per_stage)
        shared = pipeline.get("global_spec") or []  # any layer's outputs may go to any stage
        for pattern in [shared] if isinstance(shared, str) else shared:
            if not matching(pattern, self.names):
                raise no_match("the global_spec", pattern, self.names)
        plans = [parts[key].get("parallelize_plan") or {} for key in ("mp_config", "cp_config")]
        if strays := [plan for plan in plans if not isinstance(plan, Mapping)]:
            raise TypeError(f"parallelize_plan must be a dict of layers' names, not {strays[0]!r}")
        self.matches = [m for plan in plans for pair in plan.items() for m in self._matches(*pair)]

    def mesh_of(self, name: str) -> ProcessMesh:
        return self.meshes[self.chunks[name] % len(self.meshes)]

    def _matches(self, pattern: str, plans: Any) -> Iterator[_Match]:
        found: list[tuple[str, list[str]]] = [(n, []) for n in matching(pattern, self.names)]
        if not found:
            owner, _, member = pattern.rpartition(".")
            owners = matching(owner.removesuffix("\\"), self.names)
            found = [(name, [member]) for name in owners if member in self.layers[name]._parameters]
        if not found:
            raise no_match("the pattern", pattern, self.names)
        for plan in plans if isinstance(plans, (list, tuple)) else [plans]:
            if not isinstance(plan, PlanBase):
                raise TypeError(
                    f"the plan for {pattern!r} must be like ColWiseParallel(): {plan!r}"
                )
            self.meshes[0]._axis(plan.axis)
            matches = [_Match(n, plan, named, self._shards(n, plan, named)) for n, named in found]
            if type(plan).shards is not PlanBase.shards and not any(m.shards for m in matches):
                raise ValueError(
                    f"parallelize: {pattern!r} matches no layer with a weight that "
                    f"{type(plan).__name__} can shard; name the Linear or Embedding itself"
                )
            yield from matches

    def _shards(self, name: str, plan: PlanBase, named: list[str]) -> dict[str, Placement]:
        own = self.layers[name]._parameters
        return plan.shards({key: own[key] for key in named or ("weight", "bias") if key in own})

    def apply(self, shards_batch: bool) -> None:
        if shards_batch:
            self.model.register_forward_pre_hook(partial(_shard_batch, self.meshes[0]))
        last_layers = list(self._enter_chunks()) if max(self.chunks.values()) else []
        self._place_state()
        is_by_position = any(isinstance(match.plan, SequencePlan) for match in self.matches)
        for name, plan, named, _ in self.matches:
            layer, mesh = self.layers[name], self.mesh_of(name)
            plan.apply(layer, mesh, named)
            if is_by_position and isinstance(plan, RowWiseParallel) and "bias" in layer._parameters:
                # Added to a pending sum, it would turn the reduce-scatter into an all-reduce.
                OnStage.of(layer, mesh).borrowed["bias"] = PARTIAL
        for layer, mesh in last_layers:
            layer.register_forward_post_hook(partial(to_mesh, mesh))

    def _enter_chunks(self) -> Iterator[tuple[Layer, ProcessMesh]]:
        """Hook the outermost layers of each chunk. Yield each last one and its next mesh."""
        spans: dict[str, set[int]] = defaultdict(set)
        for name, number in self.chunks.items():
            while name:
                spans[name].add(number)
                name = name.rpartition(".")[0]
        outermost: list[str] = []
        for name in self.names:
            is_inside = outermost and name.startswith(f"{outermost[-1]}.")
            if len(spans[name]) == 1 and self._computes(name) and not is_inside:
                outermost.append(name)
        for name, following in zip(outermost, [*outermost[1:], None], strict=True):
            layer, mesh = self.layers[name], self.mesh_of(name)
            layer.register_forward_pre_hook(partial(to_mesh, mesh))
            OnStage.of(layer, mesh).chunk_id = self.chunks[name]
            if following is not None and self.chunks[following] != self.chunks[name]:
                yield layer, self.mesh_of(following)

    def _computes(self, name: str) -> bool:
        return type(self.layers[name]).forward is not Layer.forward

    def _place_state(self) -> None:
        """A tensor that several layers share lives with the first, and the others borrow it."""
        wanted = {(m.layer, key): p for m in self.matches for key, p in m.shards.items()}
        for name, layer in self.layers.items():
            mesh = self.mesh_of(name)
            kept = {key: b for key, b in layer._buffers.items() if key in layer._persistent}
            for key, tensor in (layer._parameters | kept).items():
                placement = wanted.get((name, key))
                changes = {} if placement is None else {mesh._axis(MODEL): placement}
                layout = type_of(tensor).layout
                if layout is None:
                    convert(tensor, tensor.dtype, replicated(mesh).replace(changes), "shard_tensor")
                    tensor.skip_check_mesh = len(self.meshes) > 1  # another stage may use it
                elif key in layer._parameters and (layout.mesh, layout) != (
                    mesh,
                    layout.replace(changes),
                ):
                    OnStage.of(layer, mesh).borrowed[key] = placement


def _shard_batch(mesh: ProcessMesh, layer: Layer, inputs: tuple[Any, ...]) -> Any:
    """A first input that is still dense is the batch. Others are cut where they meet it."""
    if inputs and isinstance(first := inputs[0], Tensor) and first.ndim and not first.is_dist():
        return placed(first, mesh, DATA, Shard(0)), *inputs[1:]
    return None
