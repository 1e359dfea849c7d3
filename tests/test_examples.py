"""The examples compare themselves with dense runs, so running them tests them."""

import runpy
from pathlib import Path

import pytest
from modern_ops import FILES

from gradsmith import verify


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("demo", "3 x all_reduce over dp"),
        ("layouts", "reduce_scatter"),
        ("expert_parallel", "all_to_all"),
        ("modern_ops/run", "two layouts:\nno communication"),
    ],
)
def test_example(name, words, capsys):
    runpy.run_path(str(Path(__file__).parents[1] / f"examples/{name}.py"), run_name="__main__")
    assert words in capsys.readouterr().out


def test_ring_attention_verifies(monkeypatch):
    folder = Path(__file__).parents[1] / "examples/ring_attention"
    monkeypatch.syspath_prepend(folder)
    assert not verify.check(folder / "ops.yaml", bind="ring", jobs=1).notes


def test_the_modern_ops_verify_without_a_note():
    assert not verify.check(*FILES, bind="modern_kernels", jobs=1).notes
