"""The planner's report is that of a full dry run of the example Llama."""

from dataclasses import replace

import numpy as np
import pytest
from llama import Llama, plan

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import planner
from gradsmith import program as ir
from gradsmith.planner import Layout
from gradsmith.report import Hardware

TINY = planner.Transformer(layers=5, hidden=64, heads=8, kv_heads=4, ffn=176, vocab=250)
LARGE = planner.Transformer(layers=4, hidden=4096, heads=32, kv_heads=8, ffn=14336, vocab=32000)


def dry_run(model, layout, seq, microbatches, schedule=None):
    axes = {"pp": layout.pp, "dp": layout.dp, "sep": layout.cp, "mp": layout.tp}
    axes = {name: size for name, size in axes.items() if size > 1 or name == "dp"}
    mesh = dist.ProcessMesh(np.arange(layout.gpus).reshape([*axes.values()]), [*axes])
    config = {"hidden_size": model.hidden, "intermediate_size": model.ffn}
    config |= {"num_attention_heads": model.heads, "num_key_value_heads": model.kv_heads}
    config |= {"num_hidden_layers": model.layers, "vocab_size": model.vocab}
    with dist.dry_run() as report:
        llama = Llama(config | {"tie_word_embeddings": model.tied}, layout.recompute)
        optimizer = gs.optimizer.AdamW(parameters=llama.parameters())
        settings = layout.zero, layout.sequence_parallel, layout.virtual_stages
        dist.parallelize(llama, optimizer, mesh, plan(mesh, *settings))
        gs.amp.decorate(llama, optimizer, "O2", layout.dtype, master_grad=True)
        optimizer.state_dict()
        shape = [layout.dp * layout.micro_batch, seq]
        ends = (mesh[at] if layout.pp > 1 else mesh for at in (0, -1))
        batch = [dist.shard_tensor(gs.zeros(shape, "int64"), end, [dist.Shard(0)]) for end in ends]
        step = schedule and ir.pipeline(ir.trace(llama.loss, *batch, grad=True), schedule)
        report.restart()
        if step:
            step([batch] * microbatches)
        for _ in range(0 if step else microbatches):
            llama.loss(*batch).backward()
        optimizer.step()
    dist.set_mesh(None)
    return report


def planned(model, layout, seq, microbatches):
    cluster = planner.Cluster("H100-80GB", layout.gpus)
    return planner.estimate(
        model, cluster, layout, seq, microbatches * layout.dp * layout.micro_batch
    )


def figures(report):
    return [(c.ranks, c.memory, c.total.flops, dict(c.total.sent)) for c in report.ranks]


@pytest.mark.parametrize(
    ("layout", "microbatches", "changes"),
    [
        (Layout(), 1, {}),
        (Layout(micro_batch=2, dtype="float16"), 3, {"layers": 1}),
        (Layout(dp=3), 3, {"tied": True}),
        (Layout(dp=3, zero=1), 1, {}),
        (Layout(dp=2, zero=2, recompute="selective"), 3, {}),
        (Layout(dp=4, zero=3, recompute="full"), 3, {"tied": True}),
        (Layout(tp=2), 3, {}),
        (Layout(tp=4, recompute="full"), 2, {}),
        (Layout(dp=2, tp=2, zero=1, sequence_parallel=True), 3, {}),
        (Layout(dp=2, tp=2, cp=2, zero=3, sequence_parallel=True, recompute="full"), 2, {}),
        (Layout(cp=2, micro_batch=3), 2, {"layers": 3}),
        (Layout(pp=2), 1, {}),
        (Layout(pp=3, dp=2, zero=1, recompute="full"), 1, {}),
        (Layout(pp=3, tp=2), 1, {}),
        (Layout(pp=4, tp=2, sequence_parallel=True), 1, {}),
    ],
    ids=str,
)
def test_memory_flops_and_bytes_are_equal(layout, microbatches, changes):
    job = replace(TINY, **changes), layout, 32, microbatches
    assert figures(planned(*job).report) == figures(dry_run(*job))


@pytest.mark.parametrize(
    ("layout", "microbatches", "schedule"),
    [
        (Layout(pp=2, dp=2, zero=1), 5, "1F1B"),
        (Layout(pp=4, tp=2, sequence_parallel=True, recompute="full"), 6, "1F1B"),
        (Layout(pp=2, virtual_stages=2), 10, "VPP"),
    ],
    ids=str,
)
def test_a_traced_pipeline_is_close(layout, microbatches, schedule):
    """A program frees each value at its last use, which is sooner than Python does."""
    job = LARGE, layout, 4096, microbatches
    ours, full = planned(*job), dry_run(*job, schedule)
    for stage, theirs in zip(ours.report.ranks, full.ranks, strict=True):
        assert stage.total.sent == pytest.approx(theirs.total.sent, rel=1e-3)
        assert stage.total.flops == pytest.approx(theirs.total.flops, rel=1e-4)
        assert stage.peak_bytes == pytest.approx(theirs.peak_bytes, rel=0.1)
    assert ours.seconds == pytest.approx(full.estimate(ours.cluster).seconds, rel=0.08)


@pytest.mark.parametrize(
    "layout",
    [
        Layout(dp=16, zero=3),
        Layout(dp=16, overlap=False),
        Layout(dp=4, tp=8, zero=1, sequence_parallel=True, recompute="full"),
    ],
    ids=str,
)
def test_a_model_of_the_users_gets_the_same_time(layout):
    job = LARGE, layout, 4096, 2
    ours, full = planned(*job), dry_run(*job)
    assert full.estimate(ours.cluster, layout.overlap).seconds == pytest.approx(
        ours.seconds, rel=0.02
    )
    assert ours.report.estimate(ours.cluster, layout.overlap).seconds == ours.seconds
    plain = Hardware(400e12, 50e9, 1e-5)
    assert [*ours.report.estimate(plain)] == pytest.approx([*full.estimate(plain)])
