"""Constants, ranges and random draws."""

import numpy as np
import pytest
from core_op_checks import M2, M4, M22, S0, S1, array, assert_same, call, tensor
from scipy import stats

import gradsmith as gs

UPSCALE = "upscale_in_train"


def bounds(*numbers, dtype="float64"):
    return [array([number], dtype) for number in numbers]


VALUES = [
    ("full", ([2], 2**60 + 1, "int64"), array([2**60 + 1] * 2, "int64")),
    ("full", ([0, 2], 1j, "complex64"), np.zeros((0, 2), "complex64")),
    ("ones", ([], None), array(1, "float32")),
    ("full_like", (array([0], "int8"), 2.9), array([2], "int8")),
    ("eye", (2, -1), np.eye(2, dtype="float32")),
    ("arange", (*bounds(0, 0.3, 0.1, dtype="float32"), None), array([0, 0.1, 0.2], "float32")),
    ("arange", (*bounds(5, 0, -2, dtype="int64"), "int32"), array([5, 3, 1], "int32")),
    ("arange", (*bounds(5, 0, 1), None), array([])),
    ("linspace", (*bounds(0, 1), array([3], "int32"), "float64", "cpu"), array([0, 0.5, 1])),
    ("dropout", (array([2]), None, 0.25, True, UPSCALE, 0, False), array([2])),
    ("dropout", (array([2]), None, 0.25, True, "downscale_in_infer", 0, False), array([1.5])),
    ("dropout", (array([np.inf]), None, 1, False, UPSCALE, 0, False), array([0])),
    ("bernoulli", (array([0, 1], "float16"),), array([0, 1], "float16")),
]

ERRORS = [
    ("zeros", ([-1],), ValueError, "none of them negative"),
    ("full", ([1], 300, "uint8"), ValueError, "300 does not fit uint8"),
    ("full", ([1], np.nan, "int64"), ValueError, "nan does not fit int64"),
    ("arange", (*bounds(0, 1, 0), None), ValueError, "in steps of 0"),
    ("uniform", ([1], "int64", 0, 1, 0), TypeError, "cannot draw int64"),
    ("uniform", ([1], None, 1, 0, 0), ValueError, "min <= max"),
    ("randint", (0, 300, [1], "uint8"), ValueError, "does not fit uint8"),
    ("bernoulli", (array([1.5]),), ValueError, "holds 1.5"),
    ("dropout", (array([1]), None, 2, False, UPSCALE, 0, False), ValueError, "p is 2"),
]


@pytest.mark.parametrize(("name", "args", "want"), VALUES)
def test_value(name, args, want):
    assert_same(call(name, *args), want)


@pytest.mark.parametrize(("name", "args", "error", "message"), ERRORS)
def test_error(name, args, error, message):
    with pytest.raises(error, match=message):
        call(name, *args)


@pytest.mark.parametrize(
    ("name", "args", "law"),
    [
        ("uniform", ([20_000], "float32", -1, 3, 0), stats.uniform(-1, 4)),
        ("gaussian", ([20_000], 1.0, 2.0, 0, "float64"), stats.norm(1, 2)),
        ("randint", (-(2**40), 2**40, [20_000]), stats.uniform(-(2**40), 2**41)),
    ],
)
def test_distribution(name, args, law):
    gs.seed(0)
    first, second = (call(name, *args).numpy() for _ in range(2))
    assert stats.kstest(first, law.cdf).pvalue > 0.001
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def test_rounding_never_reaches_the_upper_bound():
    assert call("uniform", [50_000], "float16", 0, 1, 1).numpy().max() < 1


def test_a_seed_attribute_fixes_the_draw():
    draws = [call("gaussian", [4], 0.0, 1.0, seed, None).numpy().tolist() for seed in (5, 5, 6)]
    assert draws[0] == draws[1] != draws[2]


def test_dropout_keeps_the_expectation_and_passes_the_gradient_where_it_keeps():
    x = tensor(np.ones(20_000))
    out = call("dropout", x, None, 0.25, False, UPSCALE, 3, True)
    gs.ops.sum(out).backward()
    assert out.numpy().mean() == pytest.approx(1, abs=0.02)
    assert_same(x.grad, out.numpy())


@pytest.mark.parametrize("placed", [(M2, S0), (M4, S1), (M22, S0, S1), (M22, S0, S0)])
@pytest.mark.parametrize(
    ("name", "rest"), [("bernoulli", ()), ("dropout", (None, 0.5, False, UPSCALE, 0, False))]
)
def test_a_draw_does_not_depend_on_the_mesh(name, rest, placed):
    def draws(*placed):
        gs.seed(0)
        x = tensor(np.full((3, 6), 0.5), *placed)
        return [call(name, x, *rest).numpy().tolist() for _ in range(2)]

    first, second = draws()
    assert first != second
    assert draws(*placed) == [first, second]
