import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import planner
from gradsmith.planner import Cluster, Gpu, Layout, Transformer

LLAMA = Transformer(layers=32, hidden=4096, heads=32, kv_heads=8, ffn=14336, vocab=128256)
GPT3 = Transformer(96, 12288, 96, 96, 49152, 51200, arch="gpt")
FSDP = Layout(dp=128, zero=3)


def price(layout, model=LLAMA, seq=8192, batch=128, gpu="H100-80GB", **cluster):
    return planner.estimate(model, Cluster(gpu, layout.gpus, **cluster), layout, seq, batch)


def test_the_parts_add_up():
    found = price(Layout(dp=2, tp=8, pp=3, zero=1, sequence_parallel=True))
    assert found.parameters == 8_030_261_248
    assert sum(found.time.values()) == pytest.approx(found.seconds)
    assert min(found.time[cause] for cause in ("bubble", "tensor parallel", "pipeline sends")) > 0
    assert sum(found.memory.values()) == found.peak_bytes > found.report.peak_bytes
    assert pickle.loads(pickle.dumps(found)) == found
    assert json.loads(found.report.to_json())["estimate"]["seconds"] == found.seconds
    assert "Step time" in str(found.report)


def test_tensor_parallelism_loses_to_fsdp_for_a_small_model():
    both = Layout(dp=16, tp=8, zero=3, sequence_parallel=True)
    assert price(both).seconds > 1.2 * price(FSDP).seconds


def test_each_figure_of_the_cluster_counts():
    usual = price(FSDP)
    for slower in ({"inter_node_gbps": 50}, {"node_size": 1}, {"memory_bandwidth": 1e12}):
        assert price(FSDP, **slower).seconds > 1.05 * usual.seconds
    assert price(replace(FSDP, overlap=False)).seconds > usual.seconds
    assert usual.fits and not price(FSDP, memory_gib=20).fits
    own = Gpu("mine", 989e12, 80, 3.35e12, 450e9, 400, float32_flops=67e12)
    assert price(FSDP, gpu=own).seconds == usual.seconds
    assert price(FSDP, gpu="b200").seconds < price(FSDP, gpu="H200").seconds < usual.seconds


def test_a_node_that_holds_the_job_never_uses_the_network():
    times = {price(FSDP, node_size=128, inter_node_gbps=gbps).seconds for gbps in (1, 400)}
    assert len(times) == 1


def test_the_dry_run_does_not_grow_with_the_job():
    small = price(Layout(dp=16, tp=8, pp=2, zero=1))
    deep = replace(LLAMA, layers=1000)
    large = price(Layout(dp=16, tp=8, pp=500, virtual_stages=2, zero=1), deep, batch=16 * 10**5)
    assert large._pieces is small._pieces


def test_unfused_attention_keeps_what_megatron_does():
    """Korthikanti et al. give s b h (34 + 5 a s / h) / t bytes for a layer."""
    layout = Layout(tp=8, sequence_parallel=True, flash=False)
    few, more = (price(layout, replace(GPT3, layers=n), 2048, 2).report.peak_bytes for n in (4, 5))
    weights = 18 * 12 * 12288**2 / 8
    assert more - few - weights == pytest.approx(2048 * 12288 * (34 + 5 * 16) / 8, rel=0.02)


def test_it_leaves_the_callers_state_alone():
    gs.seed(1)
    expected = gs.rand([2]).tolist()
    gs.seed(1)
    mesh = dist.get_mesh()
    with gs.no_grad(), dist.record_comms() as log:
        found = price(Layout(dp=2), Transformer(2, 16, 2, 2, 32, 11, "gpt"), 8, np.int64(4))
    assert found.memory["gradients"] and not log.events
    assert dist.get_mesh() is mesh and gs.rand([2]).tolist() == expected


def test_an_op_of_any_model_is_bound_by_memory_or_by_arithmetic():
    cluster = Cluster("A100-80GB", 1)

    def seconds(function, dtype):
        with dist.dry_run(cluster) as report:
            x = gs.zeros([16384, 16384], dtype)
            report.restart()
            function(x)
        return report.estimate().seconds

    assert seconds(gs.tanh, "float16") == pytest.approx(4 * 16384**2 / 2.039e12, rel=0.01)
    half, single = (seconds(lambda x: x @ x, dtype) for dtype in ("float16", "float32"))
    assert half == pytest.approx(2 * 16384**3 / 312e12 / cluster.device.sustained, rel=0.01)
    assert single == pytest.approx(16 * half, rel=0.01)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Layout(dp=0), "dp must be at least 1"),
        (lambda: Layout(tp=2.0), "tp must be a whole number"),
        (lambda: Layout(zero=True), "zero must be one of"),
        (lambda: Layout(recompute="all"), "'selective'"),
        (lambda: Layout(virtual_stages=2), "needs pp above 1"),
        (lambda: Cluster("A100", 8), "A100-40GB, A100-80GB$"),
        (lambda: Cluster("V100", 8), "planner.Gpu"),
        (lambda: Cluster("H100", 8, memory_gib=float("nan")), "finite and above 0"),
        (lambda: Cluster("H100", 10**9), "at most 131,072"),
        (lambda: replace(LLAMA, kv_heads=5), "must divide heads"),
        (lambda: planner.estimate(LLAMA, Cluster("H100", 8), FSDP, 8, 128), "has 8 GPUs"),
        (lambda: price(FSDP, batch=100), "multiple of dp . micro_batch = 128"),
        (lambda: price(FSDP, batch=2**24), "counts sequences"),
        (lambda: price(Layout(pp=33)), "as many layers"),
        (lambda: price(Layout(pp=3, virtual_stages=2)), "multiple of pp=3"),
    ],
)
def test_refusals(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_a_pipeline_that_only_just_fits_is_slower():
    layout = Layout(dp=2, tp=2, pp=4, zero=1)
    gib = price(layout).peak_bytes / 2**30
    roomy, tight, short = (price(layout, memory_gib=gib / share) for share in (0.85, 0.95, 1.05))
    assert (
        roomy.seconds == short.seconds == pytest.approx(tight.seconds - tight.time["full memory"])
    )
    assert tight.seconds > roomy.seconds and sum(tight.time.values()) == pytest.approx(
        tight.seconds
    )
    assert tight.report.estimate(tight.cluster).seconds == pytest.approx(tight.seconds)


@pytest.mark.parametrize(
    ("name", "value"), [("memory_gib", 80e9), ("memory_bandwidth", 3350), ("inter_node_gbps", 5e10)]
)
def test_a_figure_in_another_unit_gets_a_warning(name, value):
    with pytest.warns(UserWarning, match=f"no GPU has {name}="):
        Cluster("H100", 8, **{name: value})
