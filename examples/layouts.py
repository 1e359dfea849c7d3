"""One residual MLP in the classic layouts. Each gives the dense gradients; the traffic differs."""

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.distributed import Replicate, Shard

MESH = dist.ProcessMesh([0, 1], dim_names=["x"])
SHAPES = [(4, 6, 8), (8, 32), (32, 8)]  # the input (batch, length, width) and the two weights


def mlp(x: gs.Tensor, up: gs.Tensor, down: gs.Tensor) -> gs.Tensor:
    return gs.gelu(x @ up) @ down


def plain(x: gs.Tensor, up: gs.Tensor, down: gs.Tensor) -> gs.Tensor:
    """Data and tensor parallelism need nothing but the placements."""
    return x + mlp(x, up, down)


def sequence_parallel(x: gs.Tensor, up: gs.Tensor, down: gs.Tensor) -> gs.Tensor:
    """Outside the MLP each rank keeps a part of the sequence."""
    whole = dist.reshard(x, MESH, [Replicate()])
    return x + dist.reshard(mlp(whole, up, down), MESH, [Shard(1)])


def zero3(x: gs.Tensor, up: gs.Tensor, down: gs.Tensor) -> gs.Tensor:
    """The weights are stored in pieces, and gathered for their use."""
    return x + mlp(x, *(dist.reshard(weight, MESH, [Replicate()]) for weight in (up, down)))


LAYOUTS = {
    "data parallel": (plain, [Shard(0), Replicate(), Replicate()]),
    "tensor parallel (Megatron)": (plain, [Replicate(), Shard(1), Shard(0)]),
    "sequence parallel": (sequence_parallel, [Shard(1), Shard(1), Shard(0)]),
    "sharded parameters (ZeRO-3)": (zero3, [Shard(0), Shard(0), Shard(0)]),
}


def main() -> None:
    rng = np.random.default_rng(0)
    dense = [gs.to_tensor(rng.normal(size=shape), stop_gradient=False) for shape in SHAPES]
    plain(*dense).square().mean().backward()

    for name, (model, placements) in LAYOUTS.items():
        sharded = [dist.shard_tensor(t, MESH, [p]) for t, p in zip(dense, placements, strict=True)]
        with dist.record_comms() as forward:
            loss = model(*sharded).square().mean()
        with dist.record_comms() as backward:
            loss.backward()
        for ours, theirs in zip(sharded, dense, strict=True):
            np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), atol=1e-10)
        print(name)
        for side, log in (("forward", forward), ("backward", backward)):
            events = [f"{event.kind} ({event.bytes} B)" for event in log.events]
            print(f"  {side:<9} {', '.join(events) or 'nothing'}")


if __name__ == "__main__":
    main()
