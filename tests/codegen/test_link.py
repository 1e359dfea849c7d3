"""What the model holds for a sound registry."""

import ast
import math
from pathlib import Path

import pytest
from checking import FUNCTIONS, REGISTRY, edited, load, messages, sound

from gradsmith.codegen import frontend
from gradsmith.codegen.link.stored import StoredDrafts
from gradsmith.codegen.model import Constant, Link, Role

ROOT = Path(__file__).parents[2]
BODY = "  infer_meta: {func: fit_shape}\n  kernel: {func: anything}\n"


def op(args, extra="", output="Tensor(out)"):
    return f"- op: a\n  args: ({args})\n  output: {output}\n{BODY}{extra}"


def names(items):
    return [item.name for item in items]


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("bool v=false", False),
        ("int64_t v = 10000L", 10000),
        ("int64_t v = INT64_MAX", 2**63 - 1),
        ("int v = (2 << 12) - 1", 8191),
        ("float v = 0", 0.0),
        ("float v = -.5f", -0.5),
        ("float v = 1.0e-8f", 1e-8),
        ("float v = 1.0f/8", 0.125),
        ("double v = -INFINITY", -math.inf),
        ("Scalar v = 1", 1),
        ("Scalar(double) v = false", False),
        ('Scalar v = "1e-5"', 1e-5),
        ('str v = "a,(\\"b"', 'a,("b'),
        ("IntArray v = {}", ()),
        ("int[] v = {1, -1}", (1, -1)),
        ("float[] v = {1}", (1.0,)),
        ('str[] v = {"a,", "b"}', ("a,", "b")),
        ("DataType v = DataType::FLOAT16", "float16"),
        ("DataType v = DataType::UNDEFINED", None),
        ("Place v = CPUPlace()", "cpu"),
    ],
)
def test_a_default_is_python_data_of_its_kind(tmp_path, argument, value):
    (arg,) = sound(tmp_path, op(argument)).entries["a"].args
    assert repr(arg.default.value) == repr(value)


def test_a_restated_signature_may_rename(tmp_path):
    text = (
        edited("blend (Tensor x, Tensor y", "blend (Tensor x, Tensor w")
        .replace("Tensor y, Tensor out_grad, float alpha", "Tensor w, Tensor out_grad, int n = 1")
        .replace("y_grad", "w_grad")
    )
    registry = sound(tmp_path, text)
    gradient = registry.entries["blend"].gradient
    assert gradient.entry is registry.entries["blend_grad"]
    assert gradient.results == {"x_grad": 0, "w_grad": 1}
    assert gradient.names == {
        "x": Link(Role.INPUT, 0),
        "w": Link(Role.INPUT, 1),
        "out_grad": Link(Role.OUTPUT_GRAD, 0),
    }


def test_a_short_entry_derives_its_signature_to_any_order(tmp_path):
    text = op("Tensor x, Tensor bias, int n, int m = 2", "  optional: bias\n  backward: b\n") + (
        "- backward_op: b\n  forward: a\n  backward: c\n"
        "  formula: |\n    bias_grad = m * out_grad * bias\n    x_grad = n * out\n"
        "- {backward_op: c, forward: b, formula: out_grad_grad = bias_grad_grad * out_grad}\n"
    )
    entries = sound(tmp_path, text).entries
    b, c = entries["b"], entries["c"]
    assert names(b.args) == ["bias", "out", "out_grad", "n", "m"]
    assert [arg.optional for arg in b.inputs] == [True, False, False]
    assert b.args[-1].default == Constant(2)
    assert [(out.name, out.optional) for out in b.outputs] == [
        ("x_grad", False),
        ("bias_grad", True),
    ]
    assert names(c.args) == ["out_grad", "bias_grad_grad"]
    assert b.gradient.results == {"out_grad_grad": 2}
    assert b.gradient.names["bias_grad_grad"] == Link(Role.OUTPUT_GRAD, 1)


def test_a_formula_may_recompute_an_output_under_its_name(tmp_path):
    text = edited("spread = out_grad", "out = out_grad").replace("(spread", "(out")
    assert "out" not in sound(tmp_path, text).entries["fit"].gradient.names


@pytest.mark.parametrize(
    ("expression", "reads", "values"),
    [
        ("x * x.shape[n]", "n x", "n x"),
        ("anything(x.ndim, x.size, x.dtype, len(xs), x is None)", "x xs", ""),
        ("fit(x, like=xs[0])", "x xs", "x"),
        ("fit(x, -xs[0])", "x xs", "x xs"),
        ("anything([fit(x, t) for t in xs[1:]])", "x xs", "x"),
        ("anything([t * i for i, t in enumerate(xs)])", "xs", "xs"),
        ("anything([fit(a, b) for a, b in zip([x], xs)])", "x xs", "x"),
        ("anything([x.shape for x in xs])", "xs", ""),
        ("anything([t.shape for t in [x]])", "x", "x"),
    ],
)
def test_metadata_reads_are_told_from_value_reads(tmp_path, expression, reads, values):
    text = op("Tensor x, Tensor[] xs, int n", f"  formula: out = {expression}\n")
    formula = sound(tmp_path, REGISTRY, text).entries["a"].formula
    (assignment,) = formula.assignments
    assert (assignment.reads, assignment.reads_values) == (set(reads.split()), set(values.split()))
    assert formula.callees.keys() <= {"anything", "fit"}


def test_invoke_is_a_formula_of_one_call_and_wins(tmp_path):
    call = "anything_impl (x, 0.0f, 1f, true, x.dtype(), {1, 2}, DataType::INT64, out)"
    entry = sound(tmp_path, op("Tensor x", f"  invoke: {call}\n")).entries["a"]
    (assignment,) = entry.formula.assignments
    assert (entry.kernel, entry.infer_meta, assignment.targets) == (None, None, ("out",))
    expected = "anything_impl(x, 0.0, 1.0, True, x.dtype, [1, 2], 'int64')"
    assert ast.unparse(assignment.value) == expected


def test_data_type_lists_candidates(tmp_path):
    kernel = "kernel: {func: anything, data_type: 'dtype > complex(x) > DataType::FLOAT32'}"
    text = op("Tensor x, DataType dtype").replace("kernel: {func: anything}", kernel)
    assert sound(tmp_path, text).entries["a"].data_type == ("dtype", "x", Constant("float32"))


def test_the_old_local_shape_is_accepted_with_the_new_spelling(tmp_path):
    text = op("Tensor x, IntArray shape").replace("fit_shape", "fit_shape, local_shape: shape")
    registry, (warning,) = load(tmp_path, text)
    assert registry.entries["a"].local_shape == "out"
    assert warning.message.endswith("write 'local_shape: out'")


def test_functions_are_found_loosely_with_their_keywords(tmp_path):
    functions = FUNCTIONS + "def fit(value, like, axis, *, shard): ...\n"
    entries = sound(tmp_path, REGISTRY, functions=functions).entries
    meta = entries["blend"].infer_meta.function
    assert (meta.name, meta.module, meta.attribute) == (
        "BlendInferMeta",
        "bound",
        "blend_infer_meta",
    )
    assert entries["fit"].kernel.function.keywords == {"shard"}


def test_a_ufunc_takes_its_inputs_only(tmp_path):
    functions = FUNCTIONS + "from numpy import add as fit\n"
    assert messages(tmp_path, REGISTRY, functions=functions) == [
        "24:18: error: kernel bound.fit(x1, x2, /) cannot be called with (value, like, axis)"
    ]


def test_a_bound_function_hides_a_builtin_unless_it_is_a_library_import(tmp_path):
    builtins = sound(tmp_path, REGISTRY)
    functions = "def blend(x, y, alpha, beta): ...\ndef fit(): ...\nfit.__module__ = 'scipy.stats'"
    entries = sound(tmp_path, REGISTRY, functions=functions, builtins=builtins).entries
    assert entries["blend"].kernel.function.module == "bound"
    assert entries["fit"].kernel.function.module == "builtin"


def test_builtins_hold_what_a_formula_reaches_and_no_more(tmp_path):
    text = op("Tensor x", "  formula: out = fit(x, x)\n")
    registry = sound(tmp_path, text, builtins=sound(tmp_path, REGISTRY))
    assert list(registry.builtins) == ["fit", "fit_grad"]
    fit = registry.target(registry.entries["a"].formula.callees["fit"])
    assert fit.gradient.is_builtin
    assert fit.gradient.entry is registry.builtins["fit_grad"]
    assert fit.gradient.entry.formula.callees["fit"].is_builtin


FORWARD = REGISTRY.split("\n\n")[0] + "\n"
BOTH = "\n\n".join(REGISTRY.split("\n\n")[:2])


@pytest.mark.parametrize(
    ("text", "serves"),
    [
        (BOTH, False),
        (FORWARD, True),
        (edited("{func: blend_grad}", "{func: lost}", BOTH), True),
        (
            edited(
                "{func: blend_grad}", "{func: blend_grad}\n  infer_meta: {spmd_rule: lost}", BOTH
            ),
            True,
        ),
        (edited("kernel: {func: blend_grad}", "invoke: lost(x, out_grad)", BOTH), True),
        (edited("out_grad, float alpha", "out_grad, float beta", BOTH), True),
        (edited("float beta", "int beta", FORWARD).replace("1.0", "1"), False),
        (edited("float alpha = 0.5, float beta", "float beta = 0.5, float alpha", FORWARD), False),
    ],
)
def test_a_builtin_gradient_serves_where_functions_are_missing(tmp_path, text, serves):
    builtins = sound(tmp_path, REGISTRY)
    registry, _ = load(tmp_path, text, functions="", allow_missing=True, builtins=builtins)
    entry = registry.entries["blend"]
    assert bool(entry.gradient and entry.gradient.is_builtin) == serves
    assert ("blend_grad" in registry.builtins) == serves
    assert entry.missing_backward == (None if entry.gradient else "blend_grad")


@pytest.mark.parametrize(("passed", "serves"), [("x, y", True), ("y, x", False)])
def test_a_builtin_alias_lends_the_gradient_of_its_target(tmp_path, passed, serves):
    args = "Tensor x, Tensor y, int axis"
    builtins = sound(tmp_path, REGISTRY, op(args, f"  invoke: fit({passed}, axis)\n"))
    text = op(args, "  backward: lost\n")
    registry, _ = load(tmp_path, text, allow_missing=True, builtins=builtins)
    assert (registry.entries["a"].gradient is not None) == serves


def test_a_builtin_kernel_with_other_outputs_does_not_fit(tmp_path):
    text = op("Tensor value, Tensor like, int axis", output="Tensor(out), Tensor(shape)")
    text = text.replace("kernel: {func: anything}", "kernel: {func: fit}")
    assert messages(tmp_path, text, functions="", builtins=sound(tmp_path, REGISTRY)) == [
        "5:18: error: kernel builtin.fit(value, like, axis) returns 1 output (out), "
        "unlike this entry"
    ]


@pytest.fixture
def damaged(tmp_path, monkeypatch):
    stored = tmp_path / "generated" / "registry.json"
    stored.parent.mkdir()
    stored.write_text('{"version": 99}')
    monkeypatch.setattr(frontend, "stored_path", lambda: stored)


@pytest.mark.usefixtures("damaged")
@pytest.mark.parametrize(("name", "is_read"), [("ops.yaml", False), ("mine.yaml", True)])
def test_the_source_of_the_builtins_never_reads_them(tmp_path, name, is_read):
    (tmp_path / name).write_text("- {op: a, args: (Tensor x), output: Tensor, invoke: lost(x)}")
    _, found = frontend.load_registry([tmp_path / name])
    assert any("its format is version 99, not 1" in each.message for each in found) == is_read


def test_the_stored_builtins_are_the_registry_of_the_project():
    registry, found = frontend.load_registry([ROOT / "ops.yaml", ROOT / "backward.yaml"])
    assert [str(each) for each in found] == []
    stored = frontend.load_builtins().entries
    assert list(stored) == list(registry.entries)
    for name, entry in registry.entries.items():
        assert repr(stored[name].data) == repr(entry.data)
        assert names(stored[name].args) == names(entry.args)


def test_only_the_built_ins_that_a_registry_reaches_are_read(tmp_path, monkeypatch):
    read, get = set(), StoredDrafts.__getitem__
    monkeypatch.setattr(StoredDrafts, "__getitem__", lambda s, n: read.add(n) or get(s, n))
    path = tmp_path / "ops.yaml"
    path.write_text("- {op: mine, args: (Tensor x), output: Tensor, formula: out = exp(x)}\n")
    assert frontend.load_registry([path], [], False)[1] == []
    assert "exp" in read and "conv2d" not in read
