"""Programs as JSON, and ops of a user's registry."""

import json
import sys

import numpy as np
import pytest
from meshes import S0, S1, assert_close, leaf, mesh
from packages import generate

import gradsmith.distributed as dist
from gradsmith import ops
from gradsmith import program as ir

X = np.random.default_rng(0).normal(size=(4, 4))
REGISTRY = """
- op: twice_sine
  args: (Tensor x)
  output: Tensor(out)
  formula: out = sin(x) * 2
  backward: twice_sine_grad
- backward_op: twice_sine_grad
  forward: twice_sine
  formula: x_grad = out_grad * 7
- op: own_exp
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: UnchangedInferMeta}
  kernel: {func: exp}
"""


@pytest.fixture
def traced():
    first, second = mesh([0, 1]), mesh([2, 3], ["mp"])
    x, w = leaf(X, first, [S0]), leaf(X.T, second, [S1])

    def fn(x):
        with ir.name_struct('é "quoted"'), ir.chunk(1):
            y = dist.reshard(ops.clip(x * X, -np.inf, 1), second, [S0]) @ w
        return ops.concat(ops.split_with_num(y, 2, 0), 1).mean() * 3

    return ir.trace(fn, x, grad=True), x


def test_a_round_trip_is_exact(traced):
    program, x = traced
    text = program.to_json()
    for form in (
        text,
        "\ufeff" + text,
        text.encode("utf-16"),
        json.dumps(json.loads(text), indent=1),
    ):
        loaded = ir.Program.from_json(form)
        assert (loaded.ops, str(loaded), loaded.to_json()) == (program.ops, str(program), text)
    assert [op.dist_attr for op in loaded.ops] == [op.dist_attr for op in program.ops]
    assert_close(loaded(x)[0], program(x)[0])
    assert_close(loaded.captures[0].grad, program.captures[0].grad)
    own = ir.dist_to_dense(program, 2)
    assert ir.Program.from_json(own.to_json()).ops == own.ops


def test_captures_can_be_supplied(traced):
    program, x = traced
    text = program.to_json(values=False)
    assert ir.Program.from_json(text, program.captures).captures[0] is program.captures[0]
    for captures, words in ((None, "without the values"), ([], "captures 1"), ([x], "traced for")):
        with pytest.raises(ValueError, match=words):
            ir.Program.from_json(text, captures)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"version": 3', '"version": 4', "newer"),
        ('"gradsmith.program"', '"other"', "not a program"),
        ('"matmul"', '"matmool"', "unknown op, 'matmool'"),
        ('"matmul"', '"__class__"', "unknown op"),
        ('"gradsmith.generated"', '"this"', "import its package 'this'"),
        ('"shape": [2, 4]', '"shape": [3, 4]', r"damaged at ops\[\d+\]: split_with_num gives"),
        ('"chunk_id": 1', '"chunk_id": "1"', "chunk id"),
        ('"data": "', '"data": "AAAA', "bytes are stored"),
        ("}]", "}", "not valid JSON"),
    ],
)
def test_bad_files(traced, old, new, words):
    text = traced[0].to_json()
    assert old in text
    with pytest.raises(ValueError, match=words):
        ir.Program.from_json(text.replace(old, new))
    assert "this" not in sys.modules


def test_any_missing_field_is_a_clear_error(traced):
    document = json.loads(traced[0].to_json())
    for part in (document, document["ops"][2], document["types"][0], document["captures"][0]):
        for key in list(part):
            kept = part.pop(key)
            with pytest.raises(ValueError, match="program"):
                ir.Program.from_json(json.dumps(document))
            part[key] = kept


def test_a_users_ops_are_traced_and_stored(tmp_path):
    package, x = generate(REGISTRY, tmp_path), leaf(X, mesh([0, 1]), [S0])
    program = ir.trace(lambda x: (package.twice_sine(x) + package.own_exp(x)).sum(), x, grad=True)
    loss, [grad] = ir.Program.from_json(program.to_json(), packages=[package])(x)
    assert_close(loss, (2 * np.sin(X) + np.exp(X)).sum())
    assert_close(grad, np.full_like(X, 7))
