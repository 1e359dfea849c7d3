"""Reductions, vector norms, softmax and layer norms: edge cases, and sharded reduced dims."""

from math import inf, log, nan

import numpy as np
import pytest
from core_op_checks import M4, M22, S0, S1, array, assert_same, call, gradient, normal, tensor

import gradsmith as gs
import gradsmith.distributed as dist

HALVES = np.full(100_000, 0.5, "float16")
EMPTY = np.zeros((2, 0))

VALUES = [
    ("sum", (array([100, 100], "int8"),), array(200, "int64")),
    ("sum", (np.ones((5000, 2), "float16"), [0]), array([5000, 5000], "float16")),
    ("sum", (np.ones((5000, 2)), [0], "float16"), array([5000, 5000], "float16")),
    ("sum", (array([2**63], "uint64"),), array(2**63, "uint64")),
    ("sum", (array(3), [-1]), array(3)),
    ("sum", (EMPTY, [1]), array([0, 0])),
    ("mean", (HALVES,), array(0.5, "float16")),
    ("mean", (array([1, 2], "int64"),), array(1.5, "float32")),
    ("mean", (EMPTY, [1]), array([nan, nan])),
    ("prod", (EMPTY, [1], False, False), array([1, 1])),
    ("max", (array([1, nan, 3]),), array(nan)),
    ("all", (EMPTY, [1]), array([1, 1], bool)),
    ("argmin", (array([1, nan, 0, nan]), 0), array(1, "int64")),
    ("argmax", (array(5), 0, True), array(0, "int64")),
    ("positions", (np.ones((2, 4, 2)), [0, 2]), array([[[0, 1]], [[2, 3]]], "int64")),
    ("logsumexp", (array([1e4, 1e4], "float32"),), array(1e4 + log(2), "float32")),
    ("logsumexp", (array([[-inf, -inf], [inf, 0]]), [1]), array([-inf, inf])),
    ("logsumexp", (EMPTY, [1]), array([-inf, -inf])),
    ("p_norm", (array([3e30, 4e30], "float32"),), array(5e30, "float32")),
    ("p_norm", (array([3, 0, -4]), 0), array(2)),
    ("p_norm", (array([3, -4]), -inf), array(3)),
    ("p_norm", (array([3j, 4], complex),), array(5)),
    ("frobenius_norm", (array([[inf, 1]]), [], False, True), array(inf)),
    ("softmax", (array([1e4, 1e4, -inf], "float32"), 0), array([0.5, 0.5, 0], "float32")),
    ("softmax", (EMPTY, 1), EMPTY),
    ("log_softmax", (array([0, 1e4]), 0), array([-1e4, 0])),
    ("layer_norm", (array([[1e8, 1e8 + 2]]), None, None, 0.0), array([[-1, 1]])),
    ("rms_norm", (array([300, -300], "float16"), array([2, 3], "f4")), array([2, -3], "float16")),
]

GRADIENTS = [
    ("mean", (HALVES,), np.full_like(HALVES, 1e-5)),
    ("max", (array([3, 1, 3]),), array([0.5, 0, 0.5])),
    ("min", (array([3, nan]),), array([0, 1])),
    ("prod", (array([[2, 0, 3], [0, 5, 0]]), [1], False, False), array([[0, 6, 0], [0, 0, 0]])),
    ("p_norm", (array([0, 0]),), array([0, 0])),
    ("p_norm", (array([0, 4]), 0.5), array([0, 1])),
    ("p_norm", (array([-2, 1, 2]), inf), array([-0.5, 0, 0.5])),
    ("frobenius_norm", (array([[0, 0]]), [], False, True), array([[0, 0]])),
    ("log_softmax", (array([0, 1e4]), 0), array([1, -1])),
]

ERRORS = [
    ("sum", (EMPTY, [2]), ValueError, "axis 2 is out of range"),
    ("softmax", (array(3), 1), ValueError, "axis 1 is out of range"),
    ("mean", (EMPTY, [0, -2]), ValueError, "names a dim twice"),
    ("max", (EMPTY, [1]), ValueError, "is empty"),
    ("argmax", (np.ones(2), 0, False, False, "float32"), TypeError, "indices cannot be float32"),
    ("reduce_as", (np.ones(3), np.ones((2, 3))), ValueError, "cannot be summed to"),
    ("layer_norm", (np.ones((2, 3)), np.ones(2), None), ValueError, r"the shape \[3\]"),
]

WIDTH = 401
ALONG_ROWS = [
    ("max", ([1],)),
    ("min", ([], True)),
    ("mean", ([1],)),
    ("argmax", (1,)),
    ("argmin", (0, True, True)),
    ("logsumexp", ([1],)),
    *[("p_norm", (order,)) for order in (0, 1, 2, 3, -1.5, inf)],
    ("frobenius_norm", ([0, 1], True, False)),
    ("softmax", (-1,)),
    ("log_softmax", (-1,)),
    ("layer_norm", (None, None)),
    ("rms_norm", (None,)),
]


@pytest.mark.parametrize(("name", "args", "want"), VALUES)
def test_value(name, args, want):
    assert_same(call(name, *args), want)


@pytest.mark.parametrize(("name", "args", "want"), GRADIENTS)
def test_gradient(name, args, want):
    assert_same(gradient(name, *args), want)


@pytest.mark.parametrize(("name", "args", "error", "message"), ERRORS)
def test_error(name, args, error, message):
    with pytest.raises(error, match=f"{name}.*{message}"):
        call(name, *args)


@pytest.mark.parametrize("placed", [(M4, S1), (M22, S1, S1), (M22, S0, S1)])
@pytest.mark.parametrize(("name", "attributes"), ALONG_ROWS)
def test_a_sharded_dim_moves_reduced_values_only(name, attributes, placed):
    values = normal(3, WIDTH)
    dense, sharded = tensor(values), tensor(values, *placed)
    want = getattr(gs.ops, name)(dense, *attributes)
    weights = gs.to_tensor(normal(*want.shape, seed=1))
    with dist.record_comms() as log:
        out = getattr(gs.ops, name)(sharded, *attributes)
        if not out.stop_gradient:
            out.backward(weights)
    assert all(event.bytes <= 64 for event in log.events)
    assert_same(out, want.numpy())
    if not want.stop_gradient:
        want.backward(weights)
        assert_same(sharded.grad, dense.grad.numpy())


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_sharded_arg_extrema_pick_the_first_tie_or_nan(name):
    values = np.zeros((3, WIDTH))
    values[0, [150, 390]], values[0, [220, 330]], values[1, [310, 205]] = 1, -1, nan
    assert_same(call(name, tensor(values, M4, S1), 1), getattr(np, name)(values, 1))


@pytest.mark.parametrize("wanted", range(3))
def test_layer_norm_gives_any_one_gradient_by_kernel_and_formula_alike(wanted):
    arrays = normal(3, 2, 5), normal(10), normal(10, seed=1)
    inputs = [gs.to_tensor(a, stop_gradient=i != wanted) for i, a in enumerate(arrays)]
    loss = gs.ops.sum(gs.ops.sin(gs.ops.layer_norm(*inputs)))
    (by_formula,) = gs.grad([loss], [inputs[wanted]], create_graph=True)
    assert_same(gs.grad([loss], [inputs[wanted]])[0], by_formula.numpy())


def test_the_mean_of_an_empty_sharded_dim_is_nan():
    assert_same(call("mean", tensor(EMPTY, M4, S1), [1]), array([nan, nan]))
