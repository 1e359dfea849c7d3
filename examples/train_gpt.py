"""Train a small GPT dense and on a 2x2 mesh, with dropout, AdamW and clipping. The losses agree."""

import numpy as np
from gpt import GPT, megatron, on_axis

import gradsmith as gs
import gradsmith.distributed as dist

TEXT = "a sharded program gives the values and gradients of the dense one, or raises. " * 8
LETTERS, IDS = np.unique(list(TEXT), return_inverse=True)
BATCH, CONTEXT = 8, 16


def train(mesh=None, steps=20):
    gs.seed(0)
    model = GPT(len(LETTERS), CONTEXT, dropout=0.1)
    if mesh is not None:
        dist.shard_layer(model, mesh, megatron)
    clip = gs.nn.ClipGradByGlobalNorm(1.0)
    optimizer = gs.optimizer.AdamW(3e-3, parameters=model.parameters(), grad_clip=clip)

    losses, rng = [], np.random.default_rng(0)
    for _ in range(steps):
        starts = rng.integers(len(IDS) - CONTEXT, size=(BATCH, 1))
        rows = gs.to_tensor(IDS[starts + np.arange(CONTEXT + 1)])
        if mesh is not None:
            rows = dist.shard_tensor(rows, mesh, on_axis(mesh, "dp", 0))
        loss = model.loss(rows[:, :-1], rows[:, 1:])
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    dense = train()
    sharded = train(dist.ProcessMesh([[0, 1], [2, 3]], dim_names=["dp", "mp"]))
    np.testing.assert_allclose(sharded, dense, rtol=1e-4)
    if dist.get_rank() == 0:
        print("step     dense   sharded")
        for step, pair in enumerate(zip(dense, sharded, strict=True)):
            print(f"{step:4}  {pair[0]:.6f}  {pair[1]:.6f}")
        print("The sharded losses equal the dense ones.")
