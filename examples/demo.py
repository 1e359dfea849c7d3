"""Train one MLP dense and on a 2x2 mesh, with data and tensor parallelism, and compare."""

from collections import Counter

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.distributed import Replicate, Shard

STEPS = 30

# For each tensor: its shape, and its placements along the axes "dp" and "mp".
LAYOUT = {
    "x": ((50, 16), [Shard(0), Replicate()]),
    "y": ((50, 4), [Shard(0), Replicate()]),
    "w1": ((16, 33), [Replicate(), Shard(1)]),
    "b1": ((33,), [Replicate(), Shard(0)]),
    "w2": ((33, 4), [Replicate(), Shard(0)]),
}


def train(mesh: dist.ProcessMesh | None) -> tuple[list[float], Counter[tuple[str, str | None]]]:
    """The losses, and the collectives of one step by kind and mesh axis."""
    rng, tensors = np.random.default_rng(0), []
    for name, (shape, placements) in LAYOUT.items():
        tensor = gs.to_tensor(rng.normal(0, 0.5, shape), stop_gradient=name in ("x", "y"))
        tensors.append(tensor if mesh is None else dist.shard_tensor(tensor, mesh, placements))
    x, y, w1, b1, w2 = tensors

    losses = []
    for _ in range(STEPS):
        with dist.record_comms() as log:
            loss = (gs.tanh(x @ w1 + b1) @ w2 - y).square().mean()
            loss.backward()
            with gs.no_grad():
                for weight in (w1, b1, w2):
                    weight.subtract_(0.1 * weight.grad)
                    weight.grad = None
        losses.append(loss.item())
    return losses, Counter((event.kind, event.axis) for event in log.events)


def main() -> None:
    dense, _ = train(None)
    sharded, collectives = train(dist.ProcessMesh([[0, 1], [2, 3]], dim_names=["dp", "mp"]))
    np.testing.assert_allclose(sharded, dense, rtol=1e-9)
    if dist.get_rank() == 0:
        print(f"{'step':>4}  {'dense':>12}  {'2x2 mesh':>12}")
        for step in [*range(0, STEPS, 5), STEPS - 1]:
            print(f"{step:>4}  {dense[step]:>12.9f}  {sharded[step]:>12.9f}")
        print("\nThe losses are equal. Collectives in each step:")
        for (kind, axis), count in collectives.items():
            print(f"  {count} x {kind} over {axis}")


if __name__ == "__main__":
    main()
