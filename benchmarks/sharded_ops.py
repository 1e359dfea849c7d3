"""A sharded multiply that needs no communication, beside PyTorch's DTensor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from timing import Row, interleaved, scaled
from torch.distributed._local_tensor import LocalTensor, LocalTensorMode
from torch.distributed.tensor import DTensor, Shard, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

import gradsmith.distributed as dist

BLOCK = np.random.default_rng(0).normal(size=(4, 4)).astype("float32")


def measure(ranks: int) -> list[list[float]]:
    """Every rank holds `BLOCK`. PyTorch's fake process group opens no socket."""
    mesh = dist.ProcessMesh(list(range(ranks)))
    ours = dist.shard_tensor(np.tile(BLOCK, (ranks, 1)), mesh, [dist.Shard(0)])
    torch.distributed.init_process_group("fake", rank=0, world_size=ranks, store=FakeStore())
    try:
        with LocalTensorMode(ranks) if ranks > 1 else nullcontext():
            devices = init_device_mesh("cpu", (ranks,))
            block = torch.tensor(BLOCK)
            if ranks > 1:
                block = LocalTensor({rank: block.clone() for rank in range(ranks)})
            theirs = DTensor.from_local(block, devices, [Shard(0)])
            local = (theirs * theirs).to_local()
            shards = list(local._local_tensors.values()) if ranks > 1 else [local]
            samples = interleaved(lambda: ours * ours, lambda: theirs * theirs)
        np.testing.assert_allclose((ours * ours).numpy(), np.concatenate(shards))
        return samples
    finally:
        torch.distributed.destroy_process_group()


def rows() -> Iterator[Row]:
    for ranks, target in ((1, 0.10), (2, 0.025), (8, 0.025)):
        ours, theirs = (scaled(samples, 1e6) for samples in measure(ranks))
        work = f"Sharded op, {ranks} simulated ranks" if ranks > 1 else "Sharded op, one rank"
        peer = "DTensor in LocalTensorMode" if ranks > 1 else "DTensor"
        yield Row(work, peer, ours, theirs, "µs", target)


if __name__ == "__main__":
    print(*rows(), sep="\n")
