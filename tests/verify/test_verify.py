import json
import sys

import numpy as np
import pytest
import verified_functions
import yaml
from click.testing import CliRunner

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import verify
from gradsmith.cli import main

BIND = "verified_functions"
ELEMENTWISE = {"dims": "... -> ..."}


def entry(kernel, rule=None, meta="like_x", args="(Tensor x)", samples=({"x": [5, 7]},), **keys):
    infer_meta = {"func": meta} | ({"spmd_rule": rule} if rule else {})
    fields = {"op": "mine", "args": args, "output": "Tensor(out)", "infer_meta": infer_meta}
    return fields | {"kernel": {"func": kernel}, "samples": list(samples)} | keys


def backward(**keys):
    return {"backward_op": "mine_grad", "forward": "mine", **keys}


def grad_kernel(name, **infer_meta):
    return backward(
        args="(Tensor x, Tensor out_grad)",
        output="Tensor(x_grad)",
        kernel={"func": name},
        infer_meta={"func": "like_x", **infer_meta},
    )


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(first, *rest):
        first = first | ({"backward": "mine_grad"} if rest else {})
        lines = (f"- {json.dumps(item)}\n" for item in (first, *rest))
        (tmp_path / "mine.yaml").write_text("".join(lines))
        return "mine.yaml"

    return write


@pytest.fixture
def run(write):
    return lambda *entries: verify.run(write(*entries), bind=BIND)


def only_error(report):
    (error,) = report.errors
    assert not report
    return error


def command(*args):
    return CliRunner().invoke(main, args)


def unit_rows(**rule):
    rule = {"dims": "...k, k -> ...k", **rule}
    samples = [{"x": [5, 7], "weight": [7]}]
    return entry(
        "unit_rows", rule, args="(Tensor x, Tensor weight)", samples=samples, domain="x != 0"
    )


@pytest.mark.parametrize(
    ("entries", "check", "text"),
    [
        ([entry("twice", samples=())], "samples", "nothing could be checked"),
        ([entry("twice", samples=[{"x": [0, 3]}])], "samples", "nothing could be checked"),
        ([entry("twice", samples=[{"x": [10**6, 10**6]}])], "samples", "is too large"),
        ([entry("root")], "samples", "gives NaN in out"),
        ([entry("broken")], "kernel", "KeyError: 'oops'"),
        ([entry("twice_over_its_input")], "kernel", "the kernel changes its input x"),
        ([entry("unrepeatable")], "kernel", "the op and its bare kernel disagree"),
        ([entry("row_peak")], "kernel", "gives float64[1, 1], the kernel gives float64[1]"),
        ([entry("twice", formula="out = x * 3")], "formula", "the formula and the kernel disagree"),
        ([entry("twice", {"dims": "abc -> abc"})], "sharding", "describes none of the samples"),
        ([entry("numbered", {"dims": "a_ -> a_"})], "sharding", "gives wrong values"),
        ([entry("right_on_one_axis", ELEMENTWISE)], "sharding", "on a mesh of 2x2"),
        ([entry("noisy_by_rank", ELEMENTWISE)], "sharding", "gives wrong values"),
        ([entry("ramp", ELEMENTWISE | {"linear": ["x"]})], "sharding", "(x P -> out P)"),
        (
            [
                entry("row_mean", {"dims": "nk -> n", "sum": "k"}, "one_for_each_row"),
                grad_kernel("spread_evenly"),
            ],
            "sharding",
            "(x S1 -> out P) gives wrong gradients",
        ),
        (
            [entry("twice"), grad_kernel("twice_grad", spmd_rule={"dims": "a_, __ -> a_"})],
            "sharding",
            "in mine_grad, the row (x S0, out_grad R -> x_grad S0)",
        ),
        (
            [
                entry("twice", samples=[{"x": {"shape": [5], "dtype": "int64"}}]),
                backward(formula="x_grad = out_grad * 2"),
            ],
            "gradient",
            "could not be checked",
        ),
        (
            [entry("twice"), backward(formula="x_grad = out_grad * 2 * sqrt(x) / sqrt(x)")],
            "gradient",
            "backward gives nan",
        ),
    ],
)
def test_a_mistake_gives_one_error(run, entries, check, text):
    error = only_error(run(*entries))
    assert (error.op, error.check) == ("mine", check)
    assert text in str(error)


@pytest.mark.parametrize(
    "entries",
    [
        [entry("noisy", ELEMENTWISE), backward(formula="x_grad = out_grad")],
        [unit_rows(whole="k", linear=["weight"])],
        [entry("twice", samples=[{"x": []}], inplace="(x -> out)")],
        *(
            [
                entry("twice", ELEMENTWISE, samples=[{"x": {"shape": [5, 3], "dtype": dtype}}]),
                backward(formula="x_grad = out_grad * 2"),
            ]
            for dtype in ("float16", "bfloat16", "float32", "complex64")
        ),
        [  # every element is on the kink
            entry("ramp", samples=[{"x": {"shape": [3], "low": 0, "high": 0}}]),
            backward(formula="x_grad = out_grad * (x > 0)"),
        ],
    ],
)
def test_a_right_op_passes(run, entries):
    report = run(*entries)
    assert report.errors == [] and report.comparisons["mine"] > 0


def test_a_failure_names_the_line_the_smallest_call_and_both_values(run):
    error = only_error(run(unit_rows()))
    assert error.place.startswith("mine.yaml:1:")
    assert error.message == "the row (x S1, weight S0 -> out S1) gives wrong values"
    assert error.details[0] == "mine(x=float64[1, 2] [S1], weight=float64[2] [S0]) on a mesh of 2"
    assert "sharded gives" in error.details[1] and "dense gives" in error.details[1]


def test_a_wrong_gradient_names_the_backward_entry_and_does_not_cascade(run):
    forward = entry("twice", ELEMENTWISE, inplace="(x -> out)")
    error = only_error(run(forward, backward(formula="x_grad = flip(out_grad, [0]) * 2")))
    assert error.place.startswith("mine.yaml:2:")


def test_one_wrong_element_in_a_large_sample_is_found(run):
    formula = "x_grad = out_grad * where(x == max(x), x * 0, x * 0 + 2)"
    error = only_error(run(entry("twice", samples=[{"x": [60, 60]}]), backward(formula=formula)))
    assert "backward gives 0," in error.details[1]


def test_an_in_place_form_that_differs_is_found(run, monkeypatch):
    from gradsmith.runtime.dispatch import in_place

    monkeypatch.setattr(in_place, "write", lambda target, value: target)
    assert only_error(run(entry("twice", inplace="(x -> out)"))).check == "inplace"


def test_rows_run_on_even_uneven_and_empty_shards(run, monkeypatch):
    monkeypatch.setattr(verified_functions, "seen_shapes", seen := [])
    assert run(entry("watched", {"dims": "a -> a"}, samples=[{"x": [6]}]))
    # Six elements on 2 ranks, on 4, and on 7, where the kernel is spared the empty shard.
    sizes = " ".join(str(size) for (size,) in seen)
    assert "6 3 3 2 2 1 1 1 1 1 1 1 1 " in sizes


@pytest.mark.parametrize(
    "wrong",
    [
        entry("summed_along", ELEMENTWISE, args="(Tensor x, int axis=0)", samples=[{"x": [1, 7]}]),
        entry(
            "product",
            {"dims": "mk, nk -> m_", "sum": "k"},
            "product_meta",
            "(Tensor x, Tensor y)",
            [{"x": [5, 7], "y": [7, 3]}],
        ),
    ],
)
def test_a_row_that_the_sample_keeps_out_is_still_tried(run, wrong):
    assert only_error(run(wrong)).check == "sharding"


def test_rows_that_the_rule_lacks_are_noted(run):
    (note,) = run(unit_rows(whole="k")).notes
    assert note.details[0].endswith(": (x R, weight P -> out P)")
    assert run(unit_rows(whole="k", linear=["weight"])).notes == []


@pytest.mark.parametrize(
    ("op", "rule"),
    [
        (entry("twice", samples=[{"x": [5]}, {"x": [2, 3]}]), '{dims: "... -> ...", linear: [x]}'),
        (entry("row_peak", meta="one_for_each_row"), '{dims: "ab -> a", max: b}'),
        (
            entry(
                "product",
                None,
                "product_meta",
                "(Tensor x, Tensor y)",
                [{"x": [4, 4], "y": [4, 4]}],
            ),
            '{dims: "ac, cb -> ab", sum: c, linear: [x, y]}',
        ),
        (
            entry(
                "summed_along",
                args="(Tensor x, int axis)",
                samples=[{"x": [5, 7], "axis": 0}, {"x": [5, 7], "axis": 1}],
            ),
            '{dims: "__ -> __", linear: [x]}',
        ),
    ],
)
def test_the_proposed_rule_can_be_pasted(run, op, rule):
    (note,) = run(op).notes
    assert note.details == (f"spmd_rule: {rule}",)
    assert run(op | {"infer_meta": op["infer_meta"] | yaml.safe_load(note.details[0])}).ok


def test_what_the_gradient_leaves_out_is_noted(run):
    (note,) = run(entry("twice", ELEMENTWISE | {"linear": ["x"]}), grad_kernel("twice_grad")).notes
    assert "second derivatives were not checked" in note.message
    formula = "weight_grad = reduce_as(out_grad * out, weight) / weight"
    report = run(unit_rows(whole="k", linear=["weight"]), backward(formula=formula))
    assert [note.message for note in report.notes] == [
        "x gets no gradient, although the result depends on it"
    ]


def test_check_raises_with_the_errors(write):
    path = write(unit_rows())
    assert verify.op_names(path, bind=BIND) == ["mine"]
    with pytest.raises(AssertionError, match=r"mine\.yaml:1:.*gives wrong values"):
        verify.check(path, bind=[BIND])
    with pytest.raises(ValueError, match="the registry has faults"):
        verify.check(path)
    with pytest.raises(ValueError, match="did you mean 'mine'"):
        verify.check(path, bind=BIND, ops="mien")


def test_verifying_leaves_no_trace(run):
    gs.seed(3)
    expected = gs.ops.bernoulli(gs.to_tensor(np.full(64, 0.5))).numpy()
    gs.seed(3)
    path = list(sys.path)
    with gs.no_grad(), dist.record_comms() as log:
        assert run(entry("noisy", ELEMENTWISE), backward(formula="x_grad = out_grad"))
    assert (gs.ops.bernoulli(gs.to_tensor(np.full(64, 0.5))).numpy() == expected).all()
    assert not log.events and not hasattr(gs.Tensor, "mine") and sys.path == path


def test_processes_give_the_same_report(write):
    path = write(unit_rows())
    assert verify.run(path, bind=BIND, jobs=2) == verify.run(path, bind=BIND, jobs=1)


def test_exit_statuses(write):
    assert command("verify", write(unit_rows(whole="k")), "--bind", BIND).exit_code == 0
    failed = command("verify", write(unit_rows()), "--bind", BIND)
    assert failed.exit_code == 1 and "error: mine: the row (x S1" in failed.output
    assert command("verify", "mine.yaml").exit_code == 1
    assert command("verify", "mine.yaml", "--bind", BIND, "--op", "other").exit_code == 2
    assert command("verify", "--bind", BIND).exit_code == 2
    assert command("explain", "other", "mine.yaml", "--bind", BIND).exit_code == 2


def test_a_backward_entry_or_an_in_place_form_stands_for_its_op():
    assert list(verify.check(ops=["tanh_grad", "tanh_", "gather_grad"]).comparisons) == [
        "tanh",
        "gather",
    ]


def test_explain_shows_signature_saved_tensors_rows_and_code():
    lines = [" ".join(line.split()) for line in command("explain", "mv").output.splitlines()]
    assert lines[0] == "mv(x: Operand, vec: Operand, *, name: str | None = None) -> Tensor"
    assert "x input values, for vec_grad" in lines
    assert "m | S0 R -> S0 | S0 -> S0 P" in lines
    assert "k | S1 S0 -> P | R -> S1 S0" in lines
    assert "class MvGrad(rt.GradNode, op=OP):" in lines


def test_explain_needs_neither_samples_nor_a_working_kernel(write):
    for op, text in [
        (entry("twice", ELEMENTWISE, samples=()), "give the entry a sample"),
        (entry("broken", ELEMENTWISE), "Sample 1 has no rows"),
        (entry("twice"), "It has no rule"),
    ]:
        result = command("explain", "mine", write(op), "--bind", BIND)
        assert result.exit_code == 0 and text in result.output


@pytest.mark.parametrize(
    ("attribute", "forward", "gradient"),
    [
        (", bool cubed = false", "x * x * (x * cubed + 1)", "2 * x"),
        (", float slope = 0.5", "x * slope", "0.5"),
        ("", "clip(x, -6, 6)", "1"),
    ],
)
def test_a_gradient_is_checked_beyond_what_the_samples_reach(run, attribute, forward, gradient):
    op = {"op": "mine", "args": f"(Tensor x{attribute})", "output": "Tensor(out)"}
    op |= {"formula": f"out = {forward}", "samples": [{"x": [5, 7]}]}
    error = only_error(run(op, backward(formula=f"x_grad = out_grad * {gradient}")))
    assert "the gradient of x is wrong" in error.message


def test_an_output_that_passes_no_gradient_back_is_noted(run):
    op = {"op": "mine", "args": "(Tensor x)", "output": "Tensor(a), Tensor(b)"}
    op |= {"formula": "a = x * 2\nb = x * 3", "samples": [{"x": [5, 7]}]}
    (note,) = run(op, backward(formula="x_grad = a_grad * 2")).notes
    assert "no gradient flows back from b" in note.message


def test_rounding_inside_a_formula_is_no_fault(write):
    formula = 'out = cast(sum(cast(x, "float32") ** 2, [-1]), x.dtype)'
    fields = {"op": "mine", "args": "(Tensor x)", "output": "Tensor", "formula": formula}
    result = CliRunner().invoke(main, ["verify", str(write(fields | {"samples": [{"x": [5, 7]}]}))])
    assert result.exit_code == 0, result.output
