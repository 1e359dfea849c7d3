"""Plan a 70-billion-parameter transformer on 1,024 ranks, without any of them.

    python examples/plan_70b.py [FOLDER]

It dry-runs one training step in each of three layouts and prints them side by side. With a folder,
it also writes a page for each.
"""

import gc
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops, program
from gradsmith.distributed import Replicate, Shard
from gradsmith.report import Hardware

LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY = 80, 8192, 64, 24576, 32000
LENGTH, SEQUENCES, MICROBATCHES = 2048, 32, 16  # a microbatch has that many sequences in all
DTYPE = "bfloat16"

# Round figures for accelerators with fast links inside a machine. Put in your own.
HARDWARE = Hardware(flops=400e12, bandwidth={"tp": 200e9, "dp": 25e9, None: 25e9}, latency=5e-6)

R = Replicate()


class Layout(NamedTuple):
    data: int
    tensor: int
    pipeline: int
    splits_sequences: bool = False  # between the tensor-parallel parts of a layer


LAYOUTS = [Layout(32, 8, 4), Layout(16, 8, 8, splits_sequences=True), Layout(32, 4, 8)]


def parameter(shape, mesh, placement):
    value = gs.randn(shape, DTYPE) * 0.02 if len(shape) > 1 else gs.ones(shape, DTYPE)
    return dist.shard_tensor(value, mesh, [R, placement], stop_gradient=False)


class Block:
    """Attention and a gated MLP. Each splits its first weights by column and its last by row."""

    def __init__(self, mesh, stream):
        self.mesh, self.stream = mesh, stream
        self.norms = [parameter([WIDTH], mesh, R) for _ in range(2)]
        self.qkv = [parameter([WIDTH, WIDTH], mesh, Shard(1)) for _ in range(3)]
        self.out = parameter([WIDTH, WIDTH], mesh, Shard(0))
        self.gate, self.up = (parameter([WIDTH, HIDDEN], mesh, Shard(1)) for _ in range(2))
        self.down = parameter([HIDDEN, WIDTH], mesh, Shard(0))
        self.parameters = [*self.norms, *self.qkv, self.out, self.gate, self.up, self.down]

    def __call__(self, x, mask):
        h = normed(x, self.norms[0])
        q, k, v = ((h @ w).reshape([0, 0, HEADS, -1]).transpose([0, 2, 1, 3]) for w in self.qkv)
        scores = ops.matmul(q * (WIDTH // HEADS) ** -0.5, k, False, True)
        h = (ops.softmax(scores + mask, -1) @ v).transpose([0, 2, 1, 3]).reshape([0, 0, WIDTH])
        x = x + dist.reshard(h @ self.out, self.mesh, self.stream)
        h = normed(x, self.norms[1])
        h = ops.swiglu(h @ self.gate, h @ self.up)
        return x + dist.reshard(h @ self.down, self.mesh, self.stream)


def placed(x, mesh, placements):
    is_there = (x.process_mesh, x.placements) == (mesh, placements)
    return x if is_there else dist.reshard(x, mesh, placements)


def normed(x, scale):
    """Normalised where it lies, and then gathered if the sequences were split."""
    return placed(ops.rms_norm(x, scale), x.process_mesh, [Shard(0), R])


class Transformer:
    def __init__(self, layout):
        ranks = np.arange(layout.pipeline * layout.data * layout.tensor)
        grids = ranks.reshape(layout.pipeline, layout.data, layout.tensor)
        self.stages = stages = [dist.ProcessMesh(grid, ["dp", "tp"]) for grid in grids]
        self.stream = [Shard(0), Shard(1) if layout.splits_sequences else R]
        self.embedding = parameter([VOCABULARY, WIDTH], stages[0], Shard(0))
        self.blocks = [Block(stages[i * len(stages) // LAYERS], self.stream) for i in range(LAYERS)]
        self.norm = parameter([WIDTH], stages[-1], R)
        self.head = parameter([WIDTH, VOCABULARY], stages[-1], Shard(1))
        mask = ops.triu(gs.full([LENGTH, LENGTH], -1e9, DTYPE), 1)
        self.masks = {mesh: dist.shard_tensor(mask, mesh, [R, R]) for mesh in stages}
        self.parameters = [self.embedding, self.norm, self.head]
        self.parameters += [weight for block in self.blocks for weight in block.parameters]

    def loss(self, tokens, labels):
        x = ops.embedding(tokens, self.embedding)
        for block in self.blocks:
            x = block(placed(x, block.mesh, self.stream), self.masks[block.mesh])
        logits = normed(x, self.norm) @ self.head
        return gs.nn.functional.cross_entropy(logits, labels) / MICROBATCHES

    def microbatch(self):
        tokens = gs.randint(0, VOCABULARY, [SEQUENCES, LENGTH])
        ends = self.stages[0], self.stages[-1]
        return tuple(dist.shard_tensor(tokens, mesh, [Shard(0), R]) for mesh in ends)


def plan(layout):
    """The report of one step, and the number of parameters."""
    with dist.dry_run(HARDWARE) as report:
        model = Transformer(layout)
        optimizer = gs.optimizer.AdamW(1e-4, parameters=model.parameters)
        batches = [model.microbatch() for _ in range(MICROBATCHES)]
        step = program.pipeline(program.trace(model.loss, *batches[0], grad=True), "1F1B")
        optimizer.state_dict()  # makes the moments, which every step but the first starts with

        report.restart()
        step(batches)
        optimizer.step()
    return report, sum(weight.size for weight in model.parameters)


def column(layout, report):
    def sent(axis):
        return max(
            sum(size for (on, _), size in costs.total.sent.items() if on == axis)
            for costs in report.ranks
        )

    estimate = report.estimate()
    return {
        "data x tensor x pipeline": " x ".join(map(str, layout[:3])),
        "sequences split": "yes" if layout.splits_sequences else "no",
        "peak memory, GiB": f"{report.peak_bytes / 2**30:.1f}",
        **{f"  {role}": f"{size / 2**30:.1f}" for role, size in report.memory.items()},
        "TFLOPs": f"{report.flops / 1e12:.0f}",
        "sent over tp, GiB": f"{sent('tp') / 2**30:.1f}",
        "sent over dp, GiB": f"{sent('dp') / 2**30:.1f}",
        "sent between stages, GiB": f"{sent(None) / 2**30:.1f}",
        "modelled step, s": f"{estimate.seconds:.2f}",
        "  of which waiting": f"{estimate.waiting:.2f}",
    }


def main(folder=None):
    columns = []
    for layout in LAYOUTS:
        start = time.perf_counter()
        report, count = plan(layout)
        columns.append(column(layout, report))
        columns[-1]["planned in, s"] = f"{time.perf_counter() - start:.1f}"
        if folder is not None:
            name = "x".join(map(str, layout[:3]))
            Path(folder).mkdir(parents=True, exist_ok=True)
            report.export_html(Path(folder, f"{name}.html"), f"A 70B transformer on {name} ranks")
        del report
    print(f"{count / 1e9:.1f} billion parameters, {MICROBATCHES} microbatches; the busiest rank:\n")
    for row in columns[0]:
        print(f"{row:<26}" + "".join(f"{figures[row]:>14}" for figures in columns))
    print("\nThe step time is a model, not a measurement.")


if __name__ == "__main__":
    gc.set_threshold(100_000)  # a plan keeps many small notes, and none of them is garbage
    main(*sys.argv[1:2])
