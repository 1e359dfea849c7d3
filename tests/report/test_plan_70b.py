"""The example's figures against the closed formulas for such a model."""

import runpy
from pathlib import Path

import pytest

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/plan_70b.py"))


def check(layout, layers, microbatches):
    report, count = EXAMPLE["plan"](layout)
    width, hidden, vocabulary, length = 8192, 24576, 32000, 2048
    tokens = 32 * length * microbatches // layout.data
    own_layers, split = layers // layout.pipeline, layout.tensor
    in_layer = 4 * width**2 + 3 * width * hidden
    assert count == pytest.approx(layers * in_layer + 2 * width * vocabulary, rel=1e-3)

    # A weight costs 2 FLOPs a token and attention 4 * length * width. Backward costs twice that.
    # The last stage is the busiest, as it has the head.
    forward = own_layers * (2 * in_layer + 4 * length * width) + 2 * width * vocabulary
    assert report.flops == pytest.approx(3 * forward * tokens / split, rel=0.05)

    # Each layer all-reduces its bfloat16 activations twice in each direction, and the embedding or
    # the head once. Split sequences take a reduce-scatter and an all-gather of half the cost each.
    expected = (4 * own_layers + 1) * 2 * (split - 1) / split * tokens * width * 2
    sent = sum(size for (axis, _), size in report.sent.items() if axis == "tp")
    assert sent == pytest.approx(expected, rel=0.05)
    assert sum(len(costs.ranks) for costs in report.ranks) == 1024
    assert report.replicated == []
    return count


def test_the_whole_model():
    assert check(EXAMPLE["LAYOUTS"][0], layers=80, microbatches=16) > 70e9


@pytest.mark.parametrize("layout", EXAMPLE["LAYOUTS"][1:], ids=str)
def test_the_other_layouts_with_a_layer_on_each_stage(layout, monkeypatch):
    monkeypatch.setitem(EXAMPLE["plan"].__globals__, "LAYERS", layout.pipeline)
    monkeypatch.setitem(EXAMPLE["plan"].__globals__, "MICROBATCHES", 2)
    check(layout, layers=layout.pipeline, microbatches=2)


def test_it_prints_layouts_side_by_side(monkeypatch, tmp_path, capsys):
    layouts = [EXAMPLE["Layout"](2, 2, 2), EXAMPLE["Layout"](4, 2, 1)]
    for name, value in {"LAYERS": 2, "MICROBATCHES": 2, "LAYOUTS": layouts}.items():
        monkeypatch.setitem(EXAMPLE["main"].__globals__, name, value)
    EXAMPLE["main"](tmp_path)
    assert "2 x 2 x 2     4 x 2 x 1" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2x2x2.html", "4x2x1.html"]
