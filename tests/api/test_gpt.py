"""The example GPT trains alike dense and on a mesh."""

import runpy
from pathlib import Path

import pytest
from meshes import mesh

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_sharded_losses_equal_dense_ones(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    train = runpy.run_path(str(EXAMPLES / "train_gpt.py"))["train"]
    dense = train(steps=6)
    assert train(mesh([[0, 1], [2, 3]], ["dp", "mp"]), 6) == pytest.approx(dense, rel=1e-5)
    assert dense[-1] < dense[0] - 0.1
