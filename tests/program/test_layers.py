"""Programs of layers, and the pipelined GPT of the examples."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import gradsmith as gs
from gradsmith import nn
from gradsmith import program as ir

EXAMPLES = Path(__file__).parents[2] / "examples"


def model():
    gs.seed(0)
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1D(4), nn.Dropout(0.5), nn.Linear(4, 1))


def test_layers_name_their_ops_and_keep_their_state():
    traced, eager = model(), model()
    batches = [(gs.randn([6, 4]),) for _ in range(3)]
    program = ir.trace(lambda x: (traced(x) ** 2).sum(), *batches[0], grad=True)
    assert [op.struct_name for op in program.ops if op.name == "affine"][:2] == ["/0/", "/3/"]
    gs.seed(1)
    ir.pipeline(program, "1F1B")(batches)
    gs.seed(1)
    for (x,) in batches:
        (eager(x) ** 2).sum().backward()
    for got, want in zip(traced.state_dict().values(), eager.state_dict().values(), strict=True):
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-5)
    for got, want in zip(traced.parameters(), eager.parameters(), strict=True):
        np.testing.assert_allclose(got.grad.numpy(), want.grad.numpy(), rtol=1e-4, atol=1e-4)
    optimizer = gs.optimizer.SGD(0.1, parameters=traced.parameters())
    with pytest.raises(RuntimeError, match="cannot trace"):
        ir.trace(optimizer.step)


def test_the_example_agrees_with_dense(monkeypatch, capsys, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / "pipeline_gpt.py"))["main"](tmp_path / "timeline.svg")
    assert "VPP: 2 stages of 2 chunks" in capsys.readouterr().out
    assert (tmp_path / "timeline.svg").read_text().startswith("<svg")
