"""The step time of any dry run on a cluster."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache

import numpy as np

from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.layout.mesh import ProcessMesh

from ._cluster import Cluster
from ._costs import Meshes
from ._machine import Machine, group_of, loads_of, moves_weights, replicas_of
from ._meter import Meter
from ._timing import ClusterEstimate, Estimate, replay


def on_cluster(
    meter: Meter, groups: Collection[Meshes], cluster: Cluster, overlap: bool
) -> Estimate:
    highest = max((max(mesh._ranks) for meshes in groups for mesh in meshes if mesh), default=0)
    if highest >= cluster.gpus:
        raise ValueError(f"the step uses rank {highest}, but the cluster has {cluster.gpus} GPUs")
    machine, loads = Machine(cluster, overlap), loads_of(meter)
    calls = machine.kernels(loads)
    of_weights = np.array([moves_weights(meter, sent) for sent in meter.sent], bool)
    moves = _moves(meter, machine, of_weights)
    callers = np.array([sent.call for sent in meter.sent], int)
    is_collective = np.array([sent.event.axis is not None for sent in meter.sent], bool)
    by_mesh = defaultdict(list)
    for index, (_, mesh, _) in enumerate(meter.calls):
        by_mesh[mesh].append(index)
    for own in by_mesh.values():
        # The optimizer's share comes after the last product, and overlaps one pass at most.
        products = [index for index in own if loads.is_product[index]]
        passes = min(Counter(id(meter.calls[index]) for index in products).values(), default=1)
        end = max(products, default=own[-1])
        window = None
        for part in ([i for i in own if i <= end], [i for i in own if i > end]):
            sent = np.isin(callers, part) & is_collective
            waited, behind = sent & ~of_weights, sent & of_weights
            busy = calls[part].sum() + moves[waited].sum()
            paced = machine.paced(busy, loads.launches[part].sum() + waited.sum())
            if kernels := calls[part].sum():
                calls[part] *= 1 + (paced - busy) / kernels
            if traffic := moves[behind].sum():
                beside = paced if window is None else window
                moves[behind] *= machine.exposed(traffic, beside) / traffic
            window = paced / passes
    return ClusterEstimate(*replay(meter, groups, calls.tolist(), moves.tolist()))


def _moves(meter: Meter, machine: Machine, of_weights: Array) -> Array:
    @cache
    def rates(kind: str, axis: str, mesh: ProcessMesh) -> tuple[float, float]:
        group = group_of(mesh.mesh, mesh._axis(axis), machine.node_size)
        return machine.latency(kind), machine.bandwidth(kind, group)

    @cache
    def leaves_node(*meshes: ProcessMesh | None) -> bool:
        nodes = [[rank // machine.node_size for rank in mesh._ranks] for mesh in meshes if mesh]
        return any(other != nodes[0] for other in nodes)

    seconds = []
    for (event, call, mesh, cargo), is_bucketed in zip(meter.sent, of_weights, strict=True):
        if event.axis is None or mesh is None:
            size = event.bytes / (replicas_of(cargo.spec) if cargo else 1)
            seconds.append(machine.send(size, leaves_node(mesh, meter.calls[call][1])))
        else:
            latency, bandwidth = rates(event.kind, event.axis, mesh)
            seconds.append((0 if is_bucketed else latency) + event.bytes / bandwidth)
    return np.array(seconds, float)
