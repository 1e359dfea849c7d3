"""The example Llama, tiny, in any layout. Run as a script, it compares layouts with dense."""

import sys
from contextlib import nullcontext
from math import prod
from typing import NamedTuple

import numpy as np
from llama import Llama, plan

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import program as ir

CONFIG = {"hidden_size": 16, "num_attention_heads": 4, "num_key_value_heads": 2}
CONFIG |= {"intermediate_size": 24, "vocab_size": 22, "num_hidden_layers": 4}


class Setup(NamedTuple):
    axes: str = ""  # such as "dp2 mp2"
    zero: int = 0
    sequence: bool = False
    recompute: str = "none"
    amp: str | None = None
    schedule: str | None = None
    chunks: int = 1
    context: str = "p2p"
    tied: bool = False

    @property
    def dense(self):
        return Setup(amp=self.amp, tied=self.tied)

    def build(self, config=CONFIG, dtype="float32"):
        """The model, and a function that takes one step on some microbatches and gives the loss."""
        gs.seed(0)
        model = Llama(config | {"tie_word_embeddings": self.tied}, self.recompute).astype(dtype)
        clip = gs.nn.ClipGradByGlobalNorm(1.0)
        optimizer = gs.optimizer.AdamW(
            0.02, epsilon=1e-3, parameters=model.parameters(), grad_clip=clip, multi_precision=True
        )
        if sizes := {axis[:-1]: int(axis[-1]) for axis in self.axes.split()}:
            ranks = np.arange(prod(sizes.values())).reshape(list(sizes.values()))
            mesh = dist.ProcessMesh(ranks.tolist(), list(sizes))
            settings = self.zero, self.sequence, self.chunks, self.context
            dist.parallelize(model, optimizer, mesh, plan(mesh, *settings))
        if self.amp == "O2":
            gs.amp.decorate(model, optimizer, "O2", "bfloat16", master_grad=True)
        pipelines = []

        def loss_of(ids, targets):
            with gs.amp.auto_cast(level=self.amp, dtype="bfloat16") if self.amp else nullcontext():
                return model.loss(ids, targets).astype("float32")

        def step(batches):
            if self.schedule and not pipelines:
                pipelines.append(
                    ir.pipeline(ir.trace(loss_of, *batches[0], grad=True), self.schedule)
                )
            losses = [pipelines[0](batches)[0]] if pipelines else []
            for batch in () if pipelines else batches:
                losses.append(loss_of(*batch))
                losses[-1].backward()
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
            return gs.add_n(losses)

        return model, step

    def losses(self):
        ids = gs.to_tensor(np.random.default_rng(0).integers(22, size=(2, 4, 9)))
        step = self.build()[1]
        return [step([(part[:, :-1], part[:, 1:]) for part in ids]).item() for _ in range(3)]

    def check(self, expected):
        np.testing.assert_allclose(self.losses(), expected, rtol=1e-2 if self.amp else 2e-5)


if __name__ == "__main__":
    for setup in [
        Setup("dp2 mp2", 3, True, "full", "O1", tied=True),
        Setup("pp2 dp2", 1, schedule="VPP", chunks=2, recompute="full", tied=True),
        Setup("dp2 sep2", 2, amp="O2"),
    ]:
        setup.check(setup.dense.losses())
    sys.stdout.write("all agree\n")
