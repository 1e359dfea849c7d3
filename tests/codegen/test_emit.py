"""Generated code under awkward names and text, and with mistakes that only running can show."""

import re
from pathlib import Path

import numpy as np
import pytest
from meshes import S0, S1, assert_close, leaf, mesh
from packages import generate

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.codegen.emit.scope import _IMPORTS, _LOCALS, _MEMBERS, MARK

PRODUCT = """
- op: {op}
  description: {description}
  args: (Tensor {x}, Tensor {y}, float {k} = 2)
  output: Tensor({out})
  infer_meta: {{func: like_first, spmd_rule: {{dims: "..., ... -> ..."}}}}
  kernel: {{func: product, param: [{x}, {y}]}}
  inplace: ({x} -> {out})
  backward: {op}_grad
- backward_op: {op}_grad
  forward: {op}
  formula: |
    {x}_grad = multiply({out}_grad, {y}) * float(len([{k}]))
    {y}_grad = {out}_grad * {x}
"""
USUAL = {"op": "mix", "x": "a", "y": "b", "k": "k", "out": "c", "description": "Mix."}
TEMPLATES = "".join(
    p.read_text() for p in (Path(__file__).parents[2] / "templates").glob("*.jinja")
)
OURS = sorted(
    {*_IMPORTS, *_LOCALS, *_MEMBERS, *re.findall(r"^ +([a-z]\w*) = ", TEMPLATES, re.MULTILINE)}
    | {"self", "ops", "builtin_ops", "wanted", "isinstance", "type", "OP", "Any", "Sequence"}
    | {"a_in", "a_wanted", "product_kernel", "like_first", "MixGrad", "mix", "float", "len"}
)


def run_product(package, names):
    for place in (leaf, lambda data: leaf(data, mesh([0, 1]), [S0])):
        x, y = place([1, 2]), place([3, 4])
        keywords = {names["x"]: x * 1, names["y"]: y, names["k"]: 3}
        (getattr(package, names["op"] + "_")(**keywords)).sum().backward()
        assert (x.grad.tolist(), y.grad.tolist()) == ([3, 4], [1, 2])


@pytest.mark.parametrize("role", ["y", "k", "out"])
def test_arguments_may_have_the_names_of_generated_locals(tmp_path, role):
    cases = [USUAL | {"op": f"mix{i or ''}", role: name} for i, name in enumerate(["mix", *OURS])]
    package = generate("".join(PRODUCT.format(**names) for names in cases), tmp_path)
    for names in cases:
        run_product(package, names)


def test_ops_may_have_them_too(tmp_path):
    names = ["isinstance", "type", "save", "state", "ops", "Op", "Tensor", "infer_meta", "tuple"]
    package = generate("".join(PRODUCT.format(**USUAL | {"op": name}) for name in names), tmp_path)
    for name in names:
        run_product(package, USUAL | {"op": name})


def test_a_description_stays_text(tmp_path):
    text = 'Größe x """; raise SystemExit; """ \\N{nothing} {{ 1 }} ends in a quote"'
    package = generate(PRODUCT.format(**USUAL | {"description": f"'{text}'"}), tmp_path)
    assert package.mix.__doc__ == text


def test_the_record_knows_its_source_and_samples(tmp_path):
    text = PRODUCT.format(**USUAL).replace(
        "  backward:", "  samples: [{a: [2], b: [2]}]\n  backward:"
    )
    record = generate(text, tmp_path)._package.op("mix")
    assert record.source.endswith(".yaml:2") and record.samples == [{"a": [2], "b": [2]}]


def test_what_is_missing_is_named_when_it_is_needed(tmp_path):
    text = """
- op: lacking
  args: (Tensor x)
  output: Tensor
  infer_meta: {func: NoSuchInferMeta}
  kernel: {func: no_such_kernel}
- op: half_done
  args: (Tensor x)
  output: Tensor
  infer_meta: {func: like_first, spmd_rule: NoSuchInferSpmd}
  kernel: {func: cubed}
  backward: half_done_grad
"""
    package = generate(text, tmp_path, allow_missing=True)
    with pytest.raises(NotImplementedError, match="without no_such_kernel, NoSuchInferMeta"):
        package.lacking(None)
    out = package.half_done(leaf([1, 2], mesh([0, 1]), [S0]))
    assert_close(out, [1.0, 8])
    with pytest.raises(NotImplementedError, match="half_done_grad is missing"):
        out.backward()


WRONG = """
- op: wrong
  args: (Tensor x)
  output: Tensor
  infer_meta: {{func: like_first, spmd_rule: {{dims: "{dims}"}}}}
  kernel: {{func: {kernel}}}
  backward: wrong_grad
- backward_op: wrong_grad
  forward: wrong
  formula: x_grad = {gradient}
"""


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_gradient_of_the_wrong_shape_is_an_error(tmp_path, is_sharded):
    text = WRONG.format(dims="... -> ...", kernel="cubed", gradient="sum(out_grad)")
    x = leaf([1, 2], mesh([0, 1]), [S0]) if is_sharded else leaf([1, 2])
    with pytest.raises(RuntimeError, match=r"wrong_grad gave a gradient of shape \[\]"):
        generate(text, tmp_path).wrong(x).backward()


def test_the_dense_check_names_a_wrong_rule_forward_and_backward(tmp_path):
    gradient = "transpose(wrong(transpose(out_grad, [1, 0])), [1, 0])"
    text = WRONG.format(dims="... -> ...", kernel="centered", gradient=gradient)
    wrong, array = generate(text, tmp_path).wrong, np.arange(8.0).reshape(2, 4)
    rows, columns = (leaf(array, mesh([0, 1]), [placement]) for placement in (S0, S1))
    with dist.check_against_dense(), dist.record_comms() as log:
        out = wrong(rows)
        assert not log.events
        with pytest.raises(
            RuntimeError, match=r"wrong\(x=float64\[2, 4\] \[S1\]\) differs"
        ) as info:
            wrong(columns)
        assert f"{__file__}:" in str(info.value)
        with pytest.raises(RuntimeError, match=r"in wrong_grad for the call at .*test_emit.py:\d+"):
            out.backward(gs.to_tensor(array))


def test_a_description_may_hold_the_mark_of_names(tmp_path):
    package = generate(PRODUCT.format(**USUAL | {"description": r'"a \x01x"'}), tmp_path)
    assert package.mix.__doc__ == f"a {MARK}x"
