"""What `generate --target torch` refuses or notes, and where. None of it needs PyTorch."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from gradsmith.cli import main

HEAD = "- op: f\n  args: (Tensor x)\n  output: Tensor(out)\n"
KERNEL = "  kernel: {func: twist}\n  no_gradient: x\n  infer_meta:\n    func: like_first\n"


def generate(body, *options):
    Path("ops.yaml").write_text(HEAD + body)
    bind = ["--bind", "zoo_kernels", "--bind", "user_functions"]
    return CliRunner().invoke(main, ["generate", "ops.yaml", "--no-format", *bind, *options])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("  formula: |\n    y = x\n    out = bernoulli(y)", "6:5: error: 'bernoulli' has no torch"),
        ("  invoke: cubed_impl(x)", "4:11: error: 'cubed_impl' takes gradsmith's tensors"),
        ("  invoke: exp(x)\n  torch: torch.exp(y)", "5:20: error: 'y' is not an argument"),
        ("  invoke: exp(x)\n  torch: y = x", "5:10: error: 'torch' ends with the op's result"),
        ("  invoke: exp(x)\n  torch: x._base", "5:10: error: '._base' is private"),
        (
            KERNEL + "    spmd_rule: {dims: bt -> bt, offsets: s}",
            "8:42: error: 's' is not a factor",
        ),
        (KERNEL + "    spmd_rule: {dims: bt -> bt}", "8:5: note: rows that shard f are left out"),
        (
            KERNEL + "    spmd_rule: {dims: bt -> bt, offsets: t}",
            "8:5: note: rows that shard t in f",
        ),
    ],
)
def test_diagnostics(body, message):
    result = generate(body, "--target", "torch", "--out", "my_ops")
    assert f"ops.yaml:{message}" in result.output
    assert result.exit_code == ("error" in message) != Path("my_ops").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out my_ops --bind-torch torch_functions", "--bind-torch goes with --target torch"),
        ("--out my_ops --target torch --bind-torch absent", "--bind-torch: no module 'absent'"),
        ("--out aten --target torch", "cannot register ops as torch.ops.aten"),
    ],
)
def test_bad_usage(options, message):
    result = generate("  invoke: exp(x)", *options.split())
    assert result.exit_code == 2 and message in result.output


def test_one_target_replaces_the_other_in_a_folder():
    generate("  invoke: exp(x)", "--out", "my_ops")
    assert generate("  invoke: exp(x)", "--out", "my_ops", "--target", "torch").exit_code == 0
    names = {path.name for path in Path("my_ops").iterdir()}
    assert names == {"__init__.py", "_f.py", "manifest.json"}
