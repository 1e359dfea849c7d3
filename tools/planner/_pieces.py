"""A sample's figures as arrays, and from those the memory and the time of each piece.

Each size is kept as three terms: one that is fixed, one that grows with the microbatch, and one
that ZeRO spreads over the data-parallel ranks. So a search can scale one sample to many layouts.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from gradsmith.report._ledger import ACTIVATION, GRADIENT, ROLES
from gradsmith.report._machine import (
    Group,
    Machine,
    group_of,
    loads_of,
    moves_weights,
    replicas_of,
)
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.layout.placements import Stored
from gradsmith.runtime.layout.spec import Spec

from ._layout import Layout, grid_of, stage_axes
from ._memory import Stretch
from ._sample import BACKWARD, PARTS, PHASES, Job, Piece, sample_of

_FIXED, _BATCH, _SPREAD = _TERMS = range(3)
_PIECES = [(phase, part) for phase in PHASES for part in PARTS]

PRODUCTS, OTHER_KERNELS, LAUNCHING, TENSOR, CONTEXT, DATA = CAUSES = range(6)
_CAUSE_OF_AXIS = {"mp": TENSOR, "sep": CONTEXT, "dp": DATA}


class Times(NamedTuple):
    """Seconds, by phase and part."""

    causes: Array  # with a last dim for the causes
    busy: list[list[float]]  # their sums
    traffic: list[list[float]]  # of parameters and gradients, which may overlap that
    send: float  # of the stream, to another stage
    exchange: float  # of a tied table's gradient


class Memory(NamedTuple):
    pieces: dict[Piece, Stretch]
    held: dict[int, Stretch]  # by part, between steps
    stream: int
    loss: int


def _term(spec: Spec) -> int:
    on_data = spec.layout.placements[0] if spec.layout else None
    return _SPREAD if type(on_data) is Stored else _BATCH if on_data and on_data.is_shard() else 0


def _main_term(specs: tuple[Spec, ...]) -> int:
    terms = set(map(_term, specs))
    return _BATCH if _BATCH in terms else max(terms, default=_FIXED)


@lru_cache(maxsize=1024)
def _group(axes: tuple[tuple[str, int], ...], stages: int, axis: str, node_size: int) -> Group:
    names = [name for name, _ in axes]
    return group_of(grid_of({"pp": stages, **dict(axes)}), 1 + names.index(axis), node_size)


class Pieces:
    def __init__(self, job: Job) -> None:
        self.job, self.sample = job, sample_of(job)
        meter = self.sample.meter
        self._loads = loads_of(meter)
        starts, ends = np.array([self.sample.spans[piece] for piece in _PIECES]).T[:, :, None]
        calls = np.arange(len(meter.calls))
        self._has_call = ((starts <= calls) & (calls < ends)).astype(float)
        self._terms = np.array([_main_term(reads + writes) for reads, writes in meter.operands])
        self._touched = np.zeros((len(calls), len(_TERMS)))
        for row, (reads, writes) in zip(self._touched, meter.operands, strict=True):
            for spec in reads + writes:
                row[_term(spec)] += spec.local_bytes
        # By axis, kind and whether they carry weights: how many collectives, and their bytes.
        self._channels: dict[tuple[str, str, bool], Array] = {}
        for sent in meter.sent:
            key = str(sent.event.axis), sent.event.kind, moves_weights(meter, sent)
            totals = self._channels.setdefault(key, np.zeros((2, len(_PIECES))))
            totals += np.outer((1, sent.event.bytes), self._has_call[:, sent.call])

    def _scale(self, layout: Layout) -> Array:
        own = self.job.layout
        return np.array([1, layout.micro_batch / own.micro_batch, own.dp / layout.dp])

    def times(self, layout: Layout, machine: Machine) -> Times:
        scale, axes = self._scale(layout), tuple(stage_axes(layout).items())
        loads = self._loads._replace(
            flops=self._loads.flops * scale[self._terms], touched=self._touched @ scale
        )
        kernels, launches = machine.kernels(loads), self._has_call @ loads.launches
        causes, traffic = np.zeros((len(_PIECES), len(CAUSES))), np.zeros(len(_PIECES))
        causes[:, PRODUCTS] = self._has_call @ (kernels * loads.is_product)
        causes[:, OTHER_KERNELS] = self._has_call @ (kernels * ~loads.is_product)
        for (axis, kind, of_weights), (counts, sizes) in self._channels.items():
            group = _group(axes, layout.pp, axis, machine.node_size)
            seconds = (
                sizes * self._growth(axis, of_weights, layout) / machine.bandwidth(kind, group)
            )
            if of_weights:
                traffic += seconds
            elif group.ranks > 1:
                causes[:, _CAUSE_OF_AXIS[axis]] += seconds + counts * machine.latency(kind)
                launches += counts
        device = causes.sum(1)
        busy = machine.paced(device, launches)
        causes[:, LAUNCHING] = np.maximum(busy - device, 0)
        stream, table = self.sample.stream, self.sample.table
        leaves_node, shape = layout.gpus > machine.node_size, (len(PHASES), len(PARTS))
        return Times(
            causes.reshape(*shape, -1),
            busy.reshape(shape).tolist(),
            traffic.reshape(shape).tolist(),
            # As in Megatron, ranks that hold the same stream each send a part of it.
            machine.send(stream.local_bytes * scale[_BATCH] / replicas_of(stream), leaves_node),
            machine.send(table.local_bytes * scale[_term(table)], leaves_node),
        )

    def _growth(self, axis: str, of_weights: bool, layout: Layout) -> float:
        """Of what a rank sends, from the sample's layout to that one."""
        own = self.job.layout
        if axis == "dp":
            return (1 - 1 / layout.dp) / (1 - 1 / own.dp)
        if of_weights:
            return own.dp / layout.dp if own.zero else 1
        return layout.micro_batch / own.micro_batch

    def memory(self, layout: Layout) -> Memory:
        scale, pieces, calls = self._scale(layout), {}, self.sample.meter.calls
        for piece, levels in self._levels.items():
            scaled = np.rint(levels @ scale).astype(np.int64)
            pieces[piece] = Stretch(tuple(scaled[-1].tolist()))
            if len(scaled) > 1:
                at = int(scaled[:-1].sum(1).argmax())
                work, _, source = calls[self.sample.spans[piece][0] + at]
                peak = tuple(scaled[at].tolist())
                pieces[piece] = Stretch(pieces[piece].change, peak, f"{work.name} at {source}")
        held = {
            part: Stretch(tuple(map(round, (sizes @ scale).tolist())))
            for part, sizes in self._held.items()
        }
        stream = round(self.sample.stream.local_bytes * scale[_BATCH])
        return Memory(pieces, held, stream, self.sample.loss.local_bytes)

    @cached_property
    def _held(self) -> dict[int, Array]:
        held = {part: np.zeros((len(ROLES), len(_TERMS))) for part in PARTS}
        for part, storages in self.sample.held.items():
            for storage in storages:
                held[part][storage.role, _term(storage.spec)] += storage.size
        return held

    @cached_property
    def _levels(self) -> dict[Piece, Array]:
        """For each piece, the bytes that it has added at each call and at its end."""
        sample, meter = self.sample, self.sample.meter
        older = {id(storage) for storages in sample.held.values() for storage in storages}
        births, scratch = np.zeros((2, len(meter.calls) + 1, len(ROLES), len(_TERMS)))
        for storage in meter.ledger.storages:
            if id(storage) not in older:
                births[storage.born, storage.role, _term(storage.spec)] += storage.size
        for at, (work, _, _) in enumerate(meter.calls):
            scratch[at, ACTIVATION, _FIXED if work.weight_moves else _BATCH] = work.scratch
        levels = {}
        for piece, (start, end) in sample.spans.items():
            changes = births[start : end + 1].copy()
            changes[-1] = 0
            for storage in meter.ledger.ended[slice(*sample.deaths[piece])]:
                at = min(max(storage.died or 0, storage.born), end) - start
                changes[at, storage.role, _term(storage.spec)] -= storage.size
            if self.job.is_brief and piece[0] == BACKWARD:
                changes[:, GRADIENT] = 0  # the first pass stands in for it, but keeps no new ones
            levels[piece] = changes.cumsum(0)
            levels[piece][:-1] += scratch[start:end]
        return levels


pieces_of = lru_cache(maxsize=128)(Pieces)
