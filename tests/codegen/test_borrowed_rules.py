"""`--borrow-rules`: an entry without a rule takes that of the built-in op with its kernel."""

import pytest
from click.testing import CliRunner

from gradsmith.cli import main

REGISTRY = """
- op: gelu
  args: (Tensor input, bool approximate = false)
  output: Tensor(out)
  infer_meta: {func: UnchangedInferMeta, param: [input]}
  kernel: {func: gelu}
  backward: gelu_grad

- op: total
  args: (Tensor[] terms)
  output: Tensor(sum)
  infer_meta: {func: AddNInferMeta}
  kernel: {func: add_n}
  no_gradient: terms
  samples: [{terms: [[5, 7], [5, 7]]}]
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ops.yaml").write_text(REGISTRY)
    return lambda line: CliRunner().invoke(main, f"{line} ops.yaml --allow-missing")


def test_explain_says_where_the_rule_came_from(run):
    assert "It has no rule, so it runs replicated." in run("explain gelu").stdout
    text = run("explain gelu --borrow-rules").stdout
    assert "The rule is borrowed from the built-in op 'gelu' (ops.yaml:" in text
    assert 'rt.Rule.parse("... -> ...")' in text


def test_it_speaks_of_the_entrys_own_arguments(run):
    assert 'linear=(("terms",),)' in run("explain total --borrow-rules").stdout


def test_the_borrowed_rows_verify(run):
    result = run("verify --borrow-rules")
    assert result.exit_code == 0, result.output
    assert "spmd_rule" not in result.stdout and "spmd_rule" in run("verify").stdout


def test_a_users_kernel_of_that_name_borrows_nothing(run, tmp_path):
    (tmp_path / "other_gelu.py").write_text("def gelu(x, approximate):\n    return x.cumsum(0)\n")
    assert "It has no rule" in run("explain gelu --borrow-rules --bind other_gelu").stdout
