"""Dry-run a model of two layers on one stage's mesh, and cut the notes into pieces.

A step of any depth, on any number of stages and microbatches, is a sequence of those pieces.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import amp
from gradsmith.optimizer import AdamW
from gradsmith.report._ledger import Storage
from gradsmith.report._meter import Meter
from gradsmith.report._report import metered
from gradsmith.runtime import Tensor, dtypes
from gradsmith.runtime.base.callers import traced_source
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.node import Node, tick
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import Shard, replicated
from gradsmith.runtime.layout.spec import Spec, spec_of
from gradsmith.runtime.primitives.reshard import constant, in_layout

from ._layout import Layout, grid_of, stage_axes
from ._network import Network, config_of, maybe_recompute
from ._transformer import Transformer

# The parts of a model. The first layer differs from the rest: the embedding's sum may be pending.
EMBEDDING, FIRST_LAYER, LAYER, HEAD = PARTS = range(4)
NAMES = ("embedding", "layers", "layers", "head")  # a report has these in place of the user's lines
# The phases of a step. The first backward pass makes the gradients, and the others add to them.
FORWARD, FIRST_BACKWARD, BACKWARD, REDUCE, UPDATE = PHASES = range(5)

Piece = tuple[int, int]  # a phase and a part


class Sample(NamedTuple):
    meter: Meter
    spans: dict[Piece, tuple[int, int]]  # the calls of each piece
    deaths: dict[Piece, tuple[int, int]]  # its stretch of the ledger's `ended`
    held: dict[int, list[Storage]]  # what each part has before a step and after it
    stream: Spec  # of what one layer gives the next
    loss: Spec
    parameters: dict[int, int]  # how many each part has
    table: Spec  # of the embedding's gradient, once it is reduced


class _Cutter(Meter):
    """Notes where each piece starts. A node belongs to the part whose forward made it."""

    def __init__(self) -> None:
        super().__init__()
        self.starts: list[tuple[Piece | None, int, int]] = []
        self.ticks: dict[int, int] = {}
        self.phase = FORWARD

    def begin(self, piece: Piece | None) -> None:
        if not self.starts or self.starts[-1][0] != piece:
            self.starts.append((piece, len(self.calls), len(self.ledger.ended)))
            traced_source.set(NAMES[piece[1]] if piece else None)

    def forward(self, part: int) -> None:
        self.ticks[part] = tick()
        self.begin((FORWARD, part))

    def on_node(self, node: Node, proceed: Callable[[], Any]) -> Any:
        if parts := [part for part, at in self.ticks.items() if at < node.order]:
            self.begin((self.phase, max(parts)))
        return super().on_node(node, proceed)


@lru_cache(maxsize=64)
def _mesh(axes: tuple[tuple[str, int], ...]) -> ProcessMesh:
    return ProcessMesh(grid_of(dict(axes)), [name for name, _ in axes])


class Job(NamedTuple):
    """All that a sample depends on. A brief one has one layer and one microbatch."""

    model: Transformer
    layout: Layout
    seq: int
    is_brief: bool
    reduces_stream: bool  # a pending sum cannot go on to the next stage


def job_of(model: Transformer, layout: Layout, seq: int, is_brief: bool = False) -> Job:
    layers = 1 if is_brief else min(model.layers, 2)
    # Across stages, each end has a table of its own, and they exchange gradients once a step.
    short = replace(model, layers=layers, tied=bool(model.tied) and layout.pp == 1)
    reduces = layout.pp > 1 and layout.tp > 1 and not layout.sequence_parallel
    return Job(short, replace(layout, pp=1, virtual_stages=1, overlap=True), seq, is_brief, reduces)


def sample_of(job: Job) -> Sample:
    return Context().run(_sample, job)  # free of the caller's modes


def _sample(job: Job) -> Sample:
    model, layout, seq, is_brief, _ = job
    meter, mesh = _Cutter(), _mesh(tuple(stage_axes(layout).items()))
    traced_source.set(NAMES[EMBEDDING])
    with metered(meter):
        network = _built(model, layout, seq, mesh)
        parameters = _by_part(network)
        optimizers = {part: _optimizer(own, layout, mesh) for part, own in parameters.items()}
        by_batch = replicated(mesh).replace({0: Shard(0)})
        batch = spec_of((layout.dp * layout.micro_batch, seq), dtypes.int64, by_batch)
        ids, targets = constant(batch, 0), constant(batch, 0)
        tensors = {p: [*own, *optimizers[p].state_dict().values()] for p, own in parameters.items()}
        tensors[EMBEDDING].append(ids)
        tensors[HEAD].append(targets)
        held = {part: list(filter(None, map(meter._storage, own))) for part, own in tensors.items()}
        meter.restart()
        for meter.phase in (FIRST_BACKWARD, BACKWARD)[: 1 if is_brief else 2]:
            stream, loss = _microbatch(meter, network, job, ids, targets)
        # Here layers are all alike.
        stepping = [part for part in optimizers if part != FIRST_LAYER or model.layers == 1]
        for part in stepping:
            meter.begin((REDUCE, part))
            optimizers[part]._reduce_gradients()
        for part in stepping:
            meter.begin((UPDATE, part))
            optimizers[part].step()
        meter.begin(None)
        meter.settle_roles(network.parameters())
        meter.close()
    spans, deaths = _stretches(meter)
    counts = {part: sum(p.size for p in own) for part, own in parameters.items()}
    held.setdefault(LAYER, held[FIRST_LAYER])
    counts.setdefault(LAYER, counts[FIRST_LAYER])
    table = type_of(network.embed_tokens.weight.grad)
    return Sample(meter, spans, deaths, held, stream, loss, counts, table)


def _built(model: Transformer, layout: Layout, seq: int, mesh: ProcessMesh) -> Network:
    network = Network(model, layout, seq)
    amp.decorate(network, None, "O2", layout.dtype, master_grad=True)
    before = dist.get_mesh()
    dist.parallelize(network, None, mesh, config_of(layout))
    dist.set_mesh(before)
    return network


def _by_part(network: Network) -> dict[int, list[Tensor]]:
    table = network.embed_tokens.weight
    parts = {EMBEDDING: [p for p in (network.positions, table) if p is not None]}
    parts |= {FIRST_LAYER + i: layer.parameters() for i, layer in enumerate(network.layers)}
    last = (*network.norm.parameters(), network.lm_head.weight)
    return parts | {HEAD: [param for param in last if param is not table]}


def _optimizer(parameters: list[Tensor], layout: Layout, mesh: ProcessMesh) -> AdamW:
    stages = (dist.ShardingStage1, dist.ShardingStage2, dist.ShardingStage3)
    axes = config_of(layout)["dp_config"]["sharding_mesh_dim"]
    stage = stages[layout.zero - 1](axes, mesh) if layout.zero else None
    return dist.shard_optimizer(AdamW(parameters=parameters, multi_precision=True), stage)


def _microbatch(
    meter: _Cutter, network: Network, job: Job, ids: Tensor, targets: Tensor
) -> tuple[Spec, Spec]:
    meter.ticks.clear()
    meter.forward(EMBEDDING)
    x = network.embed(ids)
    if job.reduces_stream:
        x = in_layout(x, type_of(x).without_partial().layout, "reshard")
    for part, layer in enumerate(network.layers, FIRST_LAYER):
        meter.forward(part)
        x = maybe_recompute(job.layout.recompute == "full", layer, x)
    meter.forward(HEAD)
    stream, logits = type_of(x), network.logits(x)
    del x
    loss = F.cross_entropy(logits, targets)
    del logits
    meter.begin((meter.phase, HEAD))
    loss.backward()
    return stream, type_of(loss)


def _stretches(meter: _Cutter) -> tuple[dict[Piece, tuple[int, int]], ...]:
    """The calls and the deaths of every piece. One that did not run is like one that did."""
    found: tuple[dict[Piece, tuple[int, int]], ...] = {}, {}
    for (piece, *start), (_, *end) in zip(meter.starts, meter.starts[1:], strict=False):
        for stretches, first, last in zip(found, start, end, strict=True):
            assert piece is not None
            stretches[piece] = first, last
    for stretches in found:
        for phase in PHASES:
            ran = phase if (phase, HEAD) in stretches else FIRST_BACKWARD
            for part in PARTS:
                like = part if (ran, part) in stretches else FIRST_LAYER + LAYER - part
                stretches[phase, part] = stretches[ran, like]
    return found
