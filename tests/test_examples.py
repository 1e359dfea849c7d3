"""The examples compare themselves with dense runs, so running them tests them."""

import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("demo", "3 x all_reduce over dp"),
        ("layouts", "reduce_scatter"),
        ("expert_parallel", "all_to_all"),
    ],
)
def test_example(name, words, capsys):
    runpy.run_path(str(Path(__file__).parents[1] / f"examples/{name}.py"), run_name="__main__")
    assert words in capsys.readouterr().out
