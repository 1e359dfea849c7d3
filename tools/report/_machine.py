"""How long kernels and collectives take on a cluster."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.layout.spec import Spec

from ._cluster import FIT, NEARLY_FULL, Cluster, Fit
from ._ledger import ACTIVATION
from ._meter import Meter, Sent


class Loads(NamedTuple):
    """An entry for each call."""

    flops: Array
    touched: Array  # bytes loaded and stored
    launches: Array  # whether it ends a kernel. Arithmetic on single numbers is the host's
    is_product: Array
    is_tiled: Array
    is_single: Array  # whether it computes in float32 or wider, and so without tensor cores


def loads_of(meter: Meter) -> Loads:
    rows = []
    for (work, _, _), (reads, writes) in zip(meter.calls, meter.operands, strict=True):
        touched = sum([spec.local_bytes for spec in reads + writes])
        is_single = bool(reads) and not any(spec.is_half for spec in reads)
        launches = any(spec.shape for spec in writes)
        rows.append((work.flops, touched, launches, work.is_product, work.is_tiled, is_single))
    flops, touched, *flags = np.array(rows, float).reshape(-1, len(Loads._fields)).T
    return Loads(flops, touched, *(flag > 0 for flag in flags))


def moves_weights(meter: Meter, sent: Sent) -> bool:
    """Whether it carries parameters or their gradients, which no kernel is waiting for."""
    event, cargo = sent.event, sent.cargo
    if (event.axis, event.bytes) in meter.calls[sent.call][0].weight_moves:
        return True
    return cargo is not None and (cargo.role != ACTIVATION or cargo.is_update)


class Group(NamedTuple):
    """The ranks of a collective."""

    ranks: int
    nodes: int


def group_of(grid: Array, axis: int, node_size: int) -> Group:
    """Of the lines along that axis of a mesh, the one that touches the most nodes."""
    nodes = np.sort(grid // node_size, axis)
    return Group(grid.shape[axis], 1 + int(np.count_nonzero(np.diff(nodes, axis=axis), axis).max()))


def replicas_of(spec: Spec) -> int:
    layout = spec.layout
    pairs = zip(layout.placements, layout.mesh._sizes, strict=True) if layout else ()
    return prod(size for placement, size in pairs if not placement.is_shard())


class Machine:
    def __init__(self, cluster: Cluster, overlaps: bool = True, fit: Fit = FIT) -> None:
        self.gpu, self.fit, self.node_size = cluster.device, fit, cluster.node_size
        self.overlaps = overlaps
        self._network = self.gpu.inter_node_gbps * 1e9 / 8 * fit.network

    def kernels(self, loads: Loads) -> Array:
        """A roofline. A small product is slow, because it reuses little of what it loads."""
        gpu, fit = self.gpu, self.fit
        rate = np.where(loads.is_single, gpu.float32_flops or 0, gpu.flops) * gpu.sustained
        computing = loads.flops / np.where(loads.is_tiled, rate * fit.attention, rate)
        moving = loads.touched * np.where(loads.is_product, fit.reloads, 1) / gpu.memory_bandwidth
        return np.maximum(computing, moving)

    def paced(self, seconds: Any, launches: Any) -> Any:
        """The slower of the device and of the host that starts its kernels. Near a tie, each
        sometimes holds up the other."""
        return (seconds**4 + (launches * self.fit.launch) ** 4) ** (1 / 4)

    def bandwidth(self, kind: str, group: Group) -> float:
        ranks, nodes = group
        if nodes == 1:
            return self.gpu.link_bandwidth
        # Rings leave a node through the adapters of all their ranks in it. Other traffic has one.
        local = ranks / nodes
        gain = {"all_to_all": (ranks - 1) / (ranks - local), "send_recv": 1}.get(kind, local)
        return min(self.gpu.link_bandwidth, self._network * gain)

    def latency(self, kind: str) -> float:
        """Of a collective that a kernel waits for. The others travel in large buckets."""
        return self.fit.latency * (2 if kind == "all_reduce" else 1)

    def send(self, size: float, leaves_node: bool) -> float:
        """From one stage to another."""
        return size / self.bandwidth("send_recv", Group(2, 1 + leaves_node))

    def exposed(self, traffic: float, computing: float) -> float:
        """The seconds that traffic adds, if that much computing may run beside it."""
        return traffic - self.overlaps * (1 - self.fit.overlap) * min(traffic, computing)

    def reserved(self, tensors: Sequence[int]) -> int:
        """The bytes that a process holds when its tensors take these, by role."""
        fit, activations = self.fit, tensors[ACTIVATION]
        allowance = (sum(tensors) - activations) * fit.reserve + activations * fit.spare
        return sum(tensors) + round(allowance + fit.context)

    def crowding(self, reserved: int, stages: int) -> float:
        """The share by which a pipeline's step is longer because it only just fits.

        Sends in flight keep freed blocks from being used again, so the allocator runs dry and
        waits for the GPU. A layout that does not fit at all is priced as if it had the room.
        """
        depth = (reserved / (self.gpu.memory_gib * 2**30) - NEARLY_FULL) / (1 - NEARLY_FULL)
        return self.fit.crowding * depth if self.overlaps and stages > 1 and 0 < depth <= 1 else 0.0
