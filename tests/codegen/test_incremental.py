"""A run after an edit writes what a run from nothing writes, and reports what that reports."""

import pickle
import sys

import pytest
from click.testing import CliRunner

from gradsmith.cli import main
from gradsmith.codegen import frontend

REGISTRY = """\
# Ops of a user's own.
- op: stretch
  description: Stretches.
  args: (Tensor x, float by = 2.0)
  output: Tensor(out)
  python: stretch(x, by=3.0)
  infer_meta: {func: UnchangedInferMeta, param: [x]}
  kernel: {func: stretch}
  backward: stretch_grad

- backward_op: stretch_grad
  forward: stretch
  formula: x_grad = out_grad * by

- op: twice
  args: (Tensor x)
  output: Tensor(out)
  python: twice(x)
  method: doubled
  formula: out = stretch(x, by=2.0)[..., 0:]

- op: flipped
  args: (Tensor x)
  output: Tensor(out)
  formula: out = -x

- op: turned
  args: (Tensor x)
  output: Tensor(out)
  formula: out = x * 1j
"""
KERNELS = "def stretch(x, by):\n    return x * by\n"
QUICK = [
    ("Stretches.", "Stretches.\n\n\n"),
    ("Stretches.", "Makes it longer."),
    ("out_grad * by", "out_grad * by * x"),
    ("by=3.0", "by=4.0"),
    ("out = -x", "out = twice(relu(x))"),
    ("float by = 2.0", "float by = 5.0"),
]
WHOLE = [
    ("float by = 2.0", "float much = 2.0"),
    ("stretch(x, by=2.0)", "twice(x)"),
    ("out = -x", "out = -x\n  method: doubled"),
    ("out = -x", "out = -y"),
    ("  backward: stretch_grad\n", ""),
    ("op: flipped", "op: twice"),
    ("op: flipped", "op: relu"),
    ("Stretches.", '"Stretches.'),
    ("Stretches.", "&words Stretches."),
    ("# Ops", "Ops"),
    ("- op: flipped", "  op: flipped"),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """What a run says and leaves in the package, and whether it read the whole registry."""
    monkeypatch.chdir(tmp_path)
    reads, read = [], frontend._read
    monkeypatch.setattr(frontend, "_read", lambda *args: reads.append(1) or read(*args))

    def run(out, registry=REGISTRY, kernels=KERNELS):
        (tmp_path / "ops.yaml").write_text(registry)
        (tmp_path / "edited_kernels.py").write_text(kernels)
        reads.clear()
        result = CliRunner().invoke(main, f"generate ops.yaml --bind edited_kernels --out {out}")
        del sys.modules["edited_kernels"]
        files = {path.name: path.read_text() for path in (tmp_path / out).glob("*.*")}
        return (result.stderr, files if result.exit_code == 0 else None), bool(reads)

    (message, files), _ = run("kept")
    assert files and not message, message
    return run


@pytest.mark.parametrize(("old", "new"), QUICK + WHOLE)
def test_an_edit(run, old, new):
    assert old in REGISTRY
    edited = REGISTRY.replace(old, new)
    outcome, read_all = run("kept", edited)
    assert outcome == run("fresh", edited)[0]
    assert read_all == ((old, new) in WHOLE)
    assert run("kept")[0] == run("fresh")[0]


def test_an_edit_of_a_bound_function(run):
    kernels = KERNELS.replace("x, by", "x, by, more")
    (message, files), _ = run("kept", kernels=kernels)
    assert files is None and "cannot be called with (x, by)" in message


def test_an_edit_of_the_output(run, tmp_path):
    module = tmp_path / "kept/_twice.py"
    text = module.read_text()
    module.write_text(text + "oops\n")
    assert run("kept")[0][1]["_twice.py"] == text


class _Planted:
    def __reduce__(self):
        return open, ("planted", "w")


@pytest.mark.parametrize("content", [b"", b"\x80\x04junk", pickle.dumps(_Planted())])
def test_a_damaged_memory_is_ignored_and_runs_no_code(run, tmp_path, content):
    (tmp_path / "kept/__pycache__/registry.pickle").write_bytes(content)
    assert run("kept") == run("fresh")
    assert not (tmp_path / "planted").exists()
