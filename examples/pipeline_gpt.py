"""Train a GPT on 2 stages of 2 chunks with tensor parallelism, beside the same model in one piece.

python examples/pipeline_gpt.py [TIMELINE.svg]
mpiexec -n 4 python examples/pipeline_gpt.py
"""

import sys
from pathlib import Path

import numpy as np
from gpt import GPT, megatron

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import program as ir

LAYERS, MICROBATCHES, STEPS = 4, 4, 5
WORLD = dist.ProcessMesh([[0, 1], [2, 3]], dim_names=["pp", "mp"])
FIRST, LAST = WORLD[0], WORLD[1]
WHOLE = [dist.Replicate()]


class PipelinedGPT(GPT):
    """Its blocks take turns on the two stages. Both stages use the token table."""

    def __init__(self, **sizes):
        super().__init__(**sizes)
        self.tokens = dist.shard_layer(self.tokens, FIRST, lambda _, *own: megatron("tokens", *own))
        self.positions = dist.shard_layer(self.positions, FIRST)
        self.norm = dist.shard_layer(self.norm, LAST)
        for index, block in enumerate(self.blocks):
            dist.shard_layer(block, WORLD[index % 2], megatron)

    def loss(self, ids, targets):
        x = self.tokens(ids) + self.positions(gs.arange(ids.shape[1]))
        for index, block in enumerate(self.blocks):
            x = block(dist.reshard(x, WORLD[index % 2], WHOLE))
        table = dist.reshard(self.tokens.weight, LAST, self.tokens.weight.placements)
        return F.cross_entropy(gs.matmul(self.norm(x), table, transpose_y=True), targets)


def microbatches(step):
    """Runs of consecutive ids, and the id that follows each."""
    starts = np.random.default_rng(step).integers(0, 64, (MICROBATCHES, 4, 1))
    ids = (starts + np.arange(17)) % 64
    return [(gs.to_tensor(rows[:, :-1]), gs.to_tensor(rows[:, 1:])) for rows in ids]


def train(model, run_step):
    gs.seed(1)
    optimizer, losses = gs.optimizer.AdamW(1e-2, parameters=model.parameters()), []
    for step in range(STEPS):
        losses.append(run_step(microbatches(step)).item())
        optimizer.step()
        optimizer.clear_grad()
    return losses


def main(svg=None):
    gs.seed(0)
    dense = GPT(layers=LAYERS, dropout=0.1)
    gs.seed(0)
    model = PipelinedGPT(layers=LAYERS, dropout=0.1)

    def dense_step(batches):
        loss = sum(dense.loss(*batch) for batch in batches) / MICROBATCHES
        loss.backward()
        return loss

    traced = ir.trace(lambda *b: model.loss(*b) / MICROBATCHES, *microbatches(0)[0], grad=True)
    step = ir.pipeline(ir.assign_chunks(traced, "blocks.*", chunks=2), "VPP")
    losses, expected = train(model, lambda batches: step(batches)[0]), train(dense, dense_step)
    np.testing.assert_allclose(losses, expected, rtol=1e-3)

    if dist.get_rank() == 0:
        print(step.schedule(MICROBATCHES), end="\n\n")
        for index, (loss, other) in enumerate(zip(losses, expected, strict=True)):
            print(f"step {index}: loss {loss:.4f} pipelined, {other:.4f} dense")
        if svg is not None:
            Path(svg).write_text(step.schedule(MICROBATCHES).to_svg(1, 2), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:2])
