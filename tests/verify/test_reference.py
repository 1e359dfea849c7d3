import sys

import pytest

from gradsmith import verify

REGISTRY = """\
- op: halves
  args: (Tensor x, float factor = 2.0)
  output: Tensor(out), Tensor[](parts), Tensor(kept)
  intermediate: kept
  formula: |
    out = x * factor
    parts = unbind(x, 0)
    kept = x > 0
  reference: truth
  samples: [{x: [2, 3]}]
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(result):
        (tmp_path / "ops.yaml").write_text(REGISTRY)
        (tmp_path / "truths.py").write_text(f"def truth(x, factor): return {result}")
        return verify.run("ops.yaml", bind="truths")

    monkeypatch.chdir(tmp_path)
    yield run
    del sys.modules["truths"]


@pytest.mark.parametrize(
    "result", ["x * factor, list(x)", "x * factor + 0j, tuple(x), (x > 0).astype('int8')"]
)
def test_a_reference_gives_the_visible_outputs_or_all_in_any_dtype(run, result):
    assert run(result).errors == []


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ("x * factor + 1e-6, list(x)", "out[0, 0]: the op gives"),
        ("x * 2, list(x)", "out[0, 0]: the op gives"),
        ("x * factor, list(x), (x > 0) + 0.25", "kept[0, 0]: the op gives"),
        ("(x * factor)[None], list(x)", "reference gives an array float64[1, 1, 1]"),
        ("x * factor, []", "the op gives (out, parts[0]), the reference (out)"),
        ("x * factor", "must return a value for each of (out, parts), and gave 1"),
        ("{}['oops']", "KeyError: 'oops'"),
    ],
)
def test_a_mismatch_names_the_op_the_output_and_the_sample(run, result, text):
    (error,) = run(result).errors
    assert (error.op, error.check) == ("halves", "reference")
    assert error.details[0].startswith("halves(x=float64[") and text in error.details[1]
