"""Random ops have no reference, so their draws are held against their distributions."""

import numpy as np
import pytest
from core_op_checks import M2, M4, M22, S0, S1, array, assert_same, call, tensor
from scipy import stats

import gradsmith as gs
from gradsmith.codegen.frontend import load_builtins

UPSCALE = "upscale_in_train"
DRAWS = 20_000

LAWS = [
    ("uniform", ([DRAWS], "float32", -1, 3, 0), stats.uniform(-1, 4)),
    ("gaussian", ([DRAWS], 1.0, 2.0, 0, "float64"), stats.norm(1, 2)),
    ("randint", (-(2**40), 2**40, [DRAWS]), stats.uniform(-(2**40), 2**41)),
    ("uniform_inplace", (np.zeros(DRAWS), -1, 3), stats.uniform(-1, 4)),
    ("gaussian_inplace", (np.zeros(DRAWS), 1, 2), stats.norm(1, 2)),
    ("truncated_gaussian_random", ([DRAWS], 1, 2, 0, -1, 2), stats.truncnorm(-1, 0.5, 1, 2)),
    ("randperm", (DRAWS, "int64"), stats.randint(0, DRAWS)),
    ("multinomial", (array([1, 2, 1]), DRAWS, True), stats.binom(2, 0.5)),
    ("randint", (-3, 4, [DRAWS]), stats.randint(-3, 4)),
    ("bernoulli", (np.full(DRAWS, 0.3),), stats.bernoulli(0.3)),
    ("binomial", (np.full(DRAWS, 7), array(0.3)), stats.binom(7, 0.3)),
    ("binomial", (np.full(DRAWS, 10**9), array(1 - 1e-8)), stats.binom(10**9, 1 - 1e-8)),
    ("poisson", (np.full(DRAWS, 0.7),), stats.poisson(0.7)),
    ("poisson", (np.full(DRAWS, 900.0),), stats.poisson(900)),
    ("exponential_", (gs.zeros([DRAWS]), 4), stats.expon(0, 0.25)),
    ("standard_gamma", (np.full(DRAWS, 0.4),), stats.gamma(0.4)),
    ("dirichlet", (np.tile([0.3, 2, 1], (DRAWS, 1)),), stats.beta(0.3, 3)),
    ("gumbel_softmax", (np.zeros((DRAWS, 2)),), stats.uniform()),
    ("gumbel_softmax", (np.log(np.tile([1, 2, 1], (DRAWS, 1))), 9, True), stats.bernoulli(0.25)),
    (
        "top_p_sampling",
        (np.tile([0.3, 0.1, 0.6], (DRAWS, 1)), np.full(DRAWS, 0.7), None, None),
        stats.rv_discrete(values=([0.3, 0.6], [1 / 3, 2 / 3])),
    ),
    (
        "dropout",
        (np.full(DRAWS, 0.75), None, 0.25, False, UPSCALE, 0, False),
        stats.bernoulli(0.75),
    ),
    (
        "dropout",
        (np.ones(DRAWS), None, 0.25, False, "downscale_in_infer", 0, False),
        stats.bernoulli(0.75),
    ),
]

VALUES = [
    ("dropout", (array([2]), None, 0.25, True, UPSCALE, 0, False), array([2])),
    ("dropout", (array([2]), None, 0.25, True, "downscale_in_infer", 0, False), array([1.5])),
    ("dropout", (array([np.inf]), None, 1, False, UPSCALE, 0, False), array([0])),
    ("bernoulli", (array([0, 1], "float16"),), array([0, 1], "float16")),
]

ERRORS = [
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


def test_every_op_has_a_reference_or_a_law():
    ops = [entry for entry in load_builtins().entries.values() if not entry.is_backward]
    # These are steps of the attention ops, and are checked through the references of those.
    steps = {"dropout_seed", "flash_attn_sequences", "flashmask_rows", "sequence_rows"}
    assert steps <= {name for op in ops if op.formula for name in op.formula.callees}
    assert {op.name for op in ops if not op.reference} - steps == {name for name, *_ in LAWS}


@pytest.mark.parametrize(("name", "args", "law"), LAWS)
def test_distribution(name, args, law):
    def draw():
        """Of the first output, the first column."""
        out = call(name, *args)
        return (out[0] if isinstance(out, tuple) else out).numpy().reshape(DRAWS, -1)[:, 0]

    gs.seed(0)
    first, second = draw(), draw()
    # Kolmogorov's bound for p = 0.001, which errs on the safe side for a discrete law.
    points = np.r_[first, law.ppf(np.linspace(0.01, 0.99, 99))]
    shares = np.searchsorted(np.sort(first), points, "right") / DRAWS
    assert np.abs(shares - law.cdf(points)).max() < 1.95 / DRAWS**0.5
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
