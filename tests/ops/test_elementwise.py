"""Elementwise ops and activations, at the inputs where they are easy to get wrong."""

from math import inf, log, nan

import numpy as np
import pytest
from core_op_checks import M2, S0, P, array, assert_same, call, gradient, layout, normal, tensor
from ml_dtypes import bfloat16
from scipy import special

import gradsmith as gs

BIG = 2**60 + 1
FAR = array([-1000, 1000])

VALUES = [
    ("add", (array([1], "int64"), array([0.5], "float16")), array([1.5], "float16")),
    ("multiply", (array([3], bfloat16), 0.5), array([1.5], bfloat16)),
    ("divide", (array([1, -1, 0], "int32"), 0), array([inf, -inf, nan], "float32")),
    ("elementwise_pow", (array([-2, 0, 3], "float32"), 3), array([-8, 0, 27], "float32")),
    ("elementwise_pow", (2, array([0, 10], "int64")), array([1, 1024], "int64")),
    ("pow", (array([2**30 + 1], "int64"), 2.0), array([(2**30 + 1) ** 2], "int64")),
    ("pow", (array([4], "int64"), 0.5), array([2], "float32")),
    ("scale", (array([BIG], "int64"), 2.0, 1.0), array([2 * BIG + 1], "int64")),
    ("scale", (array([BIG], "int64"), 3.0, 3.0), array([3 * BIG + 3], "int64")),
    ("scale", (array([4], "int64"), 1.5, 0), array([6], "int64")),
    ("scale", (array([1024], "float16"), 2.0**-30, 0), array([2.0**-20], "float16")),
    ("clip", (array([BIG, -5], "int64"), 0, inf), array([BIG, 0], "int64")),
    ("clip", (array([nan, 3]), 0, 1), array([nan, 1])),
    ("cast", (array([1.9 + 1j, 1j], complex), "int32"), array([1, 0], "int32")),
    ("cast", (array([1j, 0], complex), "bool"), array([1, 0], bool)),
    ("abs", (array([3 + 4j], "complex64"),), array([5], "float32")),
    ("round", (array([0.5, 1.5, 1e308]), 0), array([0, 2, 1e308])),
    ("round", (array([1e308, inf]), 1), array([1e308, inf])),
    ("fmax", (array([nan, 1]), array([0, nan])), array([0, 1])),
    ("lerp", (array([1e20]), array([1]), 1.0), array([1])),
    ("add_n", ([array([2048], "float16")] + [array([1], "float16")] * 64,), array([2112], "f2")),
    ("exp", (array([0], bool),), array([1], "float32")),
    ("sqrt", (np.zeros((0, 3)),), np.zeros((0, 3))),
    ("relu", (array([nan, -inf, 2]),), array([nan, 0, 2])),
    ("sigmoid", (FAR,), array([0, 1])),
    ("logsigmoid", (FAR,), array([-1000, 0])),
    ("softplus", (FAR, 1.0, inf), array([0, 1000])),
    ("silu", (FAR,), array([0, 1000])),
    ("mish", (FAR, 20.0), array([0, 1000])),
    ("elu", (FAR, 2.0), array([-2, 1000])),
    ("gelu", (FAR, False), array([0, 1000])),
    ("gelu", (FAR, True), array([0, 1000])),
    ("hardshrink", (array([nan, 0.5, 1]),), array([nan, 0, 1])),
]

GRADIENTS = [
    ("elementwise_pow", (array([-3, 0, 2]), 2), 0, array([-6, 0, 4])),
    ("elementwise_pow", (array([-3, 0, 2]), 1), 0, array([1, 1, 1])),
    ("elementwise_pow", (array([-3, 0, 2]), 0), 0, array([0, 0, 0])),
    ("elementwise_pow", (array([0, 2]), array([2, 3])), 1, array([0, 8 * log(2)])),
    ("pow", (array([-3, 0]), 0), 0, array([0, 0])),
    ("add", (array([1], "float32"), array([1, 2])), 0, array([2], "float32")),
    ("remainder", (array([7, -7]), array([2, 2])), 1, array([-3, 4])),
    ("maximum", (array([0, 1, 2]), 1), 0, array([0, 0.5, 1])),
    ("minimum", (1, array([0, 1, 2])), 1, array([1, 0.5, 0])),
    ("fmin", (array([nan, 1]), array([0, nan])), 0, array([0, 1])),
    ("atan2", (array([0]), array([0])), 0, array([0])),
    ("abs", (array([3 + 4j, 0], complex),), 0, array([0.6 + 0.8j, 0], complex)),
    ("imag", (array([3 + 4j], complex),), 0, array([1j], complex)),
    ("asinh", (array([1e200]),), 0, array([1e-200])),
    ("logit", (array([0, 0.5, 1]), 0.1), 0, array([0, 4, 0])),
    ("silu", (array([-900, 900]),), 0, array([0, 1])),
    *[(name, (FAR,), 0, array([0, 1])) for name in ("elu", "celu", "softplus", "gelu")],
    ("gelu", (FAR, True), 0, array([0, 1])),
    ("mish", (FAR, 20.0), 0, array([0, 1])),
    ("logsigmoid", (FAR,), 0, array([1, 0])),
]

ERRORS = [
    ("add", (np.ones((2, 3)), np.ones(2)), ValueError, "do not broadcast"),
    ("subtract", (array([1], bool), array([1], bool)), TypeError, "bool is not supported"),
    ("bitwise_and", (array([1]), array([1])), TypeError, "bools or integers"),
    ("floor", (array([1j], complex),), TypeError, "complex128 is not supported"),
    ("pow", (array([2], "int64"), -1), ValueError, "integers have no power -1"),
    ("clip", (array([1]), 2, 1), ValueError, "lower bound 2 is above"),
    ("where", (array([1]), 1, 2), TypeError, "condition must be bool"),
    ("cast", (array([1]), None), TypeError, "dtype is None"),
    ("celu", (array([1]), 0.0), ValueError, "divided by 0"),
    ("prelu", (np.ones((2, 3)), np.ones(3), "CN", "channel"), ValueError, "use one of"),
    ("swiglu", (np.ones(3), None), ValueError, "must be even"),
    ("prelu", (np.ones((2, 3)), np.ones(2), "NCHW", "channel"), ValueError, "needs 3 slopes"),
]


@pytest.mark.parametrize(("name", "args", "want"), VALUES)
def test_value(name, args, want):
    assert_same(call(name, *args), want)


@pytest.mark.parametrize(("name", "args", "of", "want"), GRADIENTS)
def test_gradient(name, args, of, want):
    assert_same(gradient(name, *args, of=of), want)


@pytest.mark.parametrize(("name", "args", "error", "message"), ERRORS)
def test_error(name, args, error, message):
    with pytest.raises(error, match=f"{name}.*{message}"):
        call(name, *args)


def test_relu_stops_an_infinite_gradient():
    x = tensor(array([-1, 4]))
    gs.ops.sum(gs.ops.sqrt(gs.ops.relu(x))).backward()
    assert_same(x.grad, array([0, 0.25]))


def test_sigmoid_to_the_fourth_order():
    x = tensor(normal(5))
    s = np.polynomial.Polynomial([0, 1])
    got, want = gs.ops.sigmoid(x), s
    for _ in range(4):
        (got,) = gs.grad([gs.ops.sum(got)], [x], create_graph=True)
        want = want.deriv() * s * (1 - s)
        assert_same(got, want(1 / (1 + np.exp(-x.numpy()))))


@pytest.mark.parametrize(
    ("function", "placement"),
    [
        (lambda x: -x, "P"),
        (lambda x: x + x, "P"),
        (lambda x: x * 3 / 2, "P"),
        (lambda x: gs.ops.scale(x, 3), "P"),
        (lambda x: gs.ops.scale(x, 3, 1), "R"),
        (lambda x: 5 - x, "R"),
        (lambda x: x * x, None),
        (lambda x: 1 / x, "R"),
        (lambda x: x.astype("int64"), "R"),
        (lambda x: gs.ops.fill(x, 3), "R"),
    ],
)
def test_only_linear_ops_leave_a_sum_pending(function, placement):
    values = normal(2, 3) * 4
    pending = gs.ops.sum(tensor(values, M2, S0), [0])
    assert pending.placements == [P]
    out = function(pending)
    assert_same(out, function(tensor(values.sum(0))).numpy())
    assert placement in (None, layout(out))


def test_gelu_of_a_large_float64_tensor_takes_no_shortcut():
    x = np.linspace(-6, 6, 20_001)
    np.testing.assert_allclose(call("gelu", x).numpy(), x * special.ndtr(x), rtol=0, atol=1e-14)


def test_gelu_of_a_large_float32_tensor_is_exact_to_its_precision():
    x = np.r_[np.linspace(-12, 12, 20_001), -1e30, 1e30].astype("float32")
    wide = x.astype(float)
    gate = special.ndtr(wide)
    assert np.abs(call("gelu", x).numpy() - wide * gate).max(where=abs(x) < 13, initial=0) < 1e-6
    assert call("gelu", x).numpy()[-2:].tolist() == [0, x[-1]]
    slope = gate + wide * np.exp(-wide * wide / 2) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(gradient("gelu", x).numpy(), slope, rtol=0, atol=5e-7)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float64", "complex128"])
def test_choosing_on_large_tensors(dtype):
    condition, x, y = normal(40, 50) > 0, abs(normal(50)).astype(dtype), np.ones((2, 1, 1), dtype)
    assert_same(call("where", condition, x, y), np.where(condition, x, y))
    assert_same(call("zero_unless", np.ones((40, 50), dtype), condition), condition.astype(dtype))
