import runpy
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from gradsmith import planner
from gradsmith.planner import Cluster, Layout, Transformer
from gradsmith.planner._search import _Search

MODEL = Transformer(layers=7, hidden=2048, heads=16, kv_heads=1, ffn=8192, vocab=32000)


def test_no_layout_that_fits_is_faster_than_the_first():
    cluster, steps = Cluster("A100-40GB", 3, node_size=1, memory_gib=9), []
    found = planner.search(MODEL, cluster, 2048, 6, most=4, progress=lambda *at: steps.append(at))
    assert [each.seconds for each in found] == sorted(each.seconds for each in found)
    assert steps and all(done < total for done, total in steps)
    assert all(each == planner.estimate(MODEL, cluster, each.layout, 2048, 6) for each in found)
    assert all(each.fits for each in found)
    layouts = [Layout(pp=3, virtual_stages=chunks) for chunks in (1, 2)]
    layouts += [Layout(dp=3, zero=zero) for zero in (1, 3)]
    every = (
        planner.estimate(MODEL, cluster, replace(layout, recompute=recompute), 2048, 6)
        for layout, recompute in product(layouts, ("none", "full"))
    )
    assert found[0].seconds == min(each.seconds for each in every if each.fits)


@pytest.mark.parametrize(
    "layout",
    [
        Layout(dp=16, tp=2, cp=2, zero=3, micro_batch=4, recompute="full", sequence_parallel=True),
        Layout(dp=8, pp=2, zero=2, micro_batch=2),
        Layout(pp=3, micro_batch=2),
    ],
    ids=str,
)
def test_a_sketch_is_near_the_estimate(layout):
    job = _Search(replace(MODEL, kv_heads=4), Cluster("H100", layout.gpus), 4096, 192)
    sketch = job._best_schedule(layout)
    exact = job.estimate(sketch.layout)
    assert sketch.seconds == pytest.approx(exact.seconds, rel=0.04)
    assert sketch.peak_bytes == pytest.approx(exact.peak_bytes, rel=0.02)


def test_a_sketch_counts_gradients_once_however_many_microbatches():
    model = Transformer(80, 8192, 64, 8, 28672, 128256)
    job = _Search(model, Cluster("H100", 24), 8192, 64)
    sketch = job.leanest(Layout(tp=8, pp=3, sequence_parallel=True))
    assert sketch.peak_bytes == pytest.approx(job.estimate(sketch.layout).peak_bytes, rel=0.02)


@pytest.mark.parametrize("node_size", [1, 8])
def test_when_nothing_fits_it_says_what_would(node_size):
    cluster = Cluster("A100-40GB", 1, node_size=node_size, memory_gib=8)
    with pytest.warns(UserWarning, match=r"closest is one GPU.*GiB of 8\. 2 GPUs would do"):
        found = planner.search(MODEL, cluster, 2047, 6)
    assert found == [] and not found.closest.fits
    assert found.enough.fits and found.enough.cluster.gpus == 2


def test_a_number_of_gpus_that_nothing_divides():
    with pytest.warns(UserWarning, match="No layout uses 11 GPUs.* 16 GPUs would do"):
        assert planner.search(MODEL, Cluster("H100", 11), 2047, 16) == []


def test_the_example(tmp_path, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/plan_70b.py"))
    small = {"MODEL": MODEL, "CLUSTER": Cluster("H100", 3), "BY_HAND": Layout(pp=3)}
    example["main"].__globals__.update(small, SEQ=2048, BATCH=1)
    example["main"](tmp_path)
    assert "1 x 1 x 3 x 1" in capsys.readouterr().out
    assert "Memory over time" in (tmp_path / "2.html").read_text()
