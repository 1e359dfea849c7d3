"""Mistakes that authors make in the ops of language models, and the keys that verify suggests."""

import itertools
import warnings
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from gradsmith import verify
from gradsmith.cli import main

FOLDER = Path(__file__).with_name("language_ops")
REGISTRY, KERNELS = ((FOLDER / name).read_text("utf-8") for name in ("ops.yaml", "kernels.py"))
MISTAKES = yaml.safe_load((FOLDER / "mistakes.yaml").read_text("utf-8"))
_numbers = itertools.count()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """The file and the module of one op, after some replacements."""
    monkeypatch.chdir(tmp_path)

    def write(op, *changes):
        registry = next(text for text in REGISTRY.split("\n\n") if f"- op: {op}\n" in text)
        kernels, module = KERNELS, f"language_kernels_{next(_numbers)}"
        for old, new in changes:
            assert (registry + kernels).count(old) == 1
            registry, kernels = registry.replace(old, new), kernels.replace(old, new)
        Path("ops.yaml").write_text(registry, "utf-8")
        Path(f"{module}.py").write_text(kernels, "utf-8")
        return "ops.yaml", module

    return write


@pytest.fixture
def run(write):
    def run(op, *changes):
        path, module = write(op, *changes)
        return verify.run(path, bind=module)

    return run


@pytest.mark.parametrize("op", dict.fromkeys(op for op, *_ in MISTAKES))
def test_an_honest_op_is_quiet(run, op):
    with warnings.catch_warnings(action="error"):
        report = run(op)
    assert [str(f) for f in report.findings if "second derivatives" not in f.message] == []


@pytest.mark.parametrize(("op", "old", "new", "cause"), MISTAKES)
def test_a_mistake_is_named(run, op, old, new, cause):
    errors = run(op, (old, new)).errors
    assert errors and cause in "\n".join(map(str, errors))


def test_repeated_indices_are_tried(run):
    once = "np.add.at(x_grad, rows, out_grad)", "x_grad[rows] += out_grad"
    (error,) = run(
        "dispatch", once, ("{x: [9, 3], rows: {shape", "{x: [12, 3], rows: {shape")
    ).errors
    assert "the gradient of x is wrong where rows is 0" in error.message


def test_a_domain_keeps_made_up_values_out(run):
    divides = "reduce_as(out_grad * x * open, y)", "reduce_as(out_grad * out / y, y)"
    assert run("gate", divides, ("  samples:", "  domain: y != 0\n  samples:")).findings == ()


def test_an_op_that_is_not_finite_at_zeros_is_noted_if_nothing_tells_the_truth(run):
    (note,) = run("fused_rmsprop_", (" + 1e-8", "")).findings
    assert note.severity == "note" and "not finite at zeros" in note.message


def test_flops_that_lack_a_dim_are_noted(run):
    (note,) = run("gqa", ("4 * q.size *", "4 * q.shape[1] * q.shape[2] *")).findings
    assert "(q S0, k R, v R -> out S0) splits the work" in note.message


def test_a_row_is_imposed_though_the_planner_would_not_choose_it(run):
    # The inputs fit the right row too, which comes first, and so wins every call that is planned.
    (error,) = run("gate", ("linear: [y]", 'linear: [y], rows: ["S0, S0 -> P"]')).errors
    assert error.message.startswith("the row (x S0, y S0 -> out P)")


@pytest.mark.parametrize(
    ("op", "old", "new", "suggestion"),
    [
        (
            "gqa",
            "s(hg)d, thd, the -> s(hg)e",
            "s_d, t_d, t_e -> s_e",
            '"a(b_)_, _b_, _bc -> a(b_)c"',
        ),
        ("dispatch", ', rows: ["S1, R -> S1, R", "P, R -> P, R"]', "", '"P, R -> P, R"]'),
        (
            "fused_rmsprop_",
            ", each: [params, grads, squares]",
            "",
            "each: [params, grads, squares]",
        ),
        ("causal", "[x, taps]", "[x]", "linear: [taps]"),
    ],
)
def test_what_a_rule_lacks_is_suggested_in_its_own_form(run, op, old, new, suggestion):
    (note,) = (note for note in run(op, (old, new)).notes if "lacks rows" in note.message)
    assert suggestion in note.details[-1]


@pytest.mark.parametrize("op", ["gqa", "dispatch", "fused_rmsprop_"])
def test_a_proposed_rule_lacks_nothing(run, op):
    entry = REGISTRY.partition(f"- op: {op}\n")[2]
    rule = next(line.strip() for line in entry.splitlines() if "spmd_rule" in line)
    (note,) = (note for note in run(op, (rule, "")).notes if note.check == "sharding")
    assert [f for f in run(op, (rule, note.details[0])).findings if f.check == "sharding"] == []


@pytest.mark.parametrize(
    ("op", "line"),
    [
        ("gqa", "h, in groups of 2 | S1 S1 S1 -> S1"),
        ("gqa", "gqa: 4 * q.size * k.shape[0], which is 1,680 for the first sample"),
        ("dispatch", "written | P R -> P R | R -> R"),
        ("fused_rmsprop_", "row | params[1] grads[1] squares[1] -> params_out[1] squares_out[1]"),
        ("fused_rmsprop_", "Domain: squares >= 0."),
        ("score_total", "t, in two stages | S1 -> pieces"),
        ("score_total", "lse = logsumexp(lse_pieces, [0])"),
    ],
)
def test_explain_shows_each_form(write, op, line):
    path, module = write(op)
    output = CliRunner().invoke(main, ["explain", op, path, "--bind", module]).output
    assert line in [" ".join(text.split()) for text in output.splitlines()]


PARTLY_MISSING = """
- {op: tanh, args: (Tensor input), output: Tensor, infer_meta: {func: UnchangedInferMeta},
   kernel: {func: tanh}}
- {op: lost, args: (Tensor x), output: Tensor, infer_meta: {func: UnchangedInferMeta},
   kernel: {func: nowhere}, samples: [{x: [3]}]}
- {op: bare, args: (Tensor x), output: Tensor, formula: out = -x}
- {op: half_done, args: (Tensor x), output: Tensor, formula: out = -x, backward: half_done_grad,
   samples: [{x: [3]}]}
- {backward_op: half_done_grad, forward: half_done, formula: x_grad = unwritten(out_grad)}
"""


def test_allow_missing_verifies_what_can_run(tmp_path):
    (path := tmp_path / "ops.yaml").write_text(PARTLY_MISSING, "utf-8")
    report = verify.check(path, allow_missing=True)
    assert report.comparisons["tanh"] > 0 and list(report.skipped) == ["bare", "lost"]
    assert any("for want of a function" in note.message for note in report.notes)

    def command(*words):
        return CliRunner().invoke(main, [*words, str(path), "--allow-missing"])

    assert CliRunner().invoke(main, ["verify", str(path)]).exit_code == 1
    assert command("verify").exit_code == 0 and "Skipped 2 ops" in command("verify").output
    assert "no op can be verified" in command("verify", "--op", "lost").output
    assert "It cannot run without nowhere" in command("explain", "lost").output


def test_no_row_is_suggested_that_would_move_a_target_or_leave_it_pending():
    assert not verify.check(ops=["sgd_", "adagrad_"], jobs=1).notes
