"""Edges of the draws, and known answers of the decoders and metrics."""

import numpy as np
import pytest
from core_op_checks import M2, M22, S0, S1, array, assert_same, call, layout, normal, tensor
from scipy import stats

import gradsmith as gs
import gradsmith.nn.functional as F

ROWS = 4000
TOKENS = np.tile([0.3, 0.1, 0.6], (ROWS, 1))


def ints(values):
    return array(values, "int64")


@pytest.fixture(autouse=True)
def seeded():
    gs.seed(0)


def test_certain_outcomes():
    assert call("binomial", ints([5, 5, 0]), array([0, 1, 0.5])).tolist() == [0, 5, 0]
    assert call("poisson", array([0, 1e-300])).tolist() == [0, 0]
    assert call("dirichlet", array([0, 3, 0])).tolist() == [0, 1, 0]
    assert call("gumbel_softmax", array([-np.inf, 0])).tolist() == [0, 1]


def test_extreme_parameters_give_sound_draws():
    shares = call("dirichlet", np.full((100, 3), 1e-5, "float32")).numpy()
    np.testing.assert_allclose(shares.sum(1), 1, 1e-6)
    for dtype in ("float16", "bfloat16", "float32"):
        assert (gs.standard_gamma(gs.to_tensor([0, 1e-6], dtype)) > 0).all()
    assert call("poisson", array(1e30)).item() == pytest.approx(1e30)


def test_a_hard_gumbel_draw_has_the_gradient_of_the_soft_one():
    def draw(hard):
        gs.seed(1)
        x = tensor(normal(4, 3))
        out = F.gumbel_softmax(x, 0.5, hard, 0)
        return out.numpy(), gs.grad([out], [x], [gs.to_tensor(normal(4, 3, seed=1))])[0].numpy()

    (soft, soft_grad), (hard, hard_grad) = draw(False), draw(True)
    np.testing.assert_array_equal(hard, soft == soft.max(0))
    np.testing.assert_allclose(hard_grad, soft_grad)
    assert soft_grad.all()


def test_rrelu_draws_slopes_only_while_training():
    layer, x = gs.nn.RReLU(0.1, 0.5), gs.full([ROWS], -1.0)
    assert stats.kstest(-layer(x).numpy(), stats.uniform(0.1, 0.4).cdf).pvalue > 0.001
    layer.eval()
    assert_same(layer(gs.to_tensor([-1.0, 2.0])), array([-0.3, 2], "float32"))


@pytest.mark.parametrize(
    ("p", "options", "shares"),
    [
        (0.7, {}, [1 / 7, 0, 6 / 7]),
        (0.7, {"mode": "non-truncated"}, [1 / 3, 0, 2 / 3]),
        (2, {"seed": 3}, [0.3, 0.1, 0.6]),
        (0, {}, [0, 0, 1]),
        (1, {"threshold": gs.full([ROWS], 0.2)}, [0.4, 0, 0.6]),
        (1, {"threshold": gs.full([ROWS], 0.9)}, [0, 0, 1]),
        (1, {"topp_seed": gs.arange(ROWS)}, [0.3, 0.1, 0.6]),
    ],
)
def test_top_p_sampling(p, options, shares):
    scores, ids = gs.top_p_sampling(tensor(TOKENS), gs.full([ROWS], p), **options)
    seen = np.bincount(ids.numpy()[:, 0], minlength=3) / ROWS
    np.testing.assert_allclose(seen, shares, atol=0.025)
    assert (seen == 0).tolist() == [share == 0 for share in shares]
    assert_same(scores, TOKENS[0][ids.numpy()])


def test_a_row_with_its_own_seed_draws_alike_anywhere():
    x, ps, seeds = gs.full([50, 9], 1 / 9), gs.ones([50]), gs.arange(50)
    _, ids, _, best = gs.top_p_sampling(x, ps, None, seeds, k=2, return_top=True)
    assert gs.top_p_sampling(x, ps, None, seeds.flip(0))[1].tolist() == ids.tolist()[::-1]
    assert best.tolist() == [[0, 1]] * 50


@pytest.mark.parametrize("placed", [(M2, S1), (M22, S1, S0)])
@pytest.mark.parametrize(
    "draw",
    [
        lambda x: gs.binomial(x * 40, x),
        lambda x: gs.poisson(x * 40),
        lambda x: x.detach().exponential_(),
        lambda x: F.gumbel_softmax(x, hard=True),
        lambda x: gs.top_p_sampling(x, gs.ones([3]))[1],
    ],
)
def test_a_draw_does_not_depend_on_the_mesh(draw, placed):
    values = stats.norm.cdf(normal(3, 5))
    dense = draw(tensor(values)).numpy()
    gs.seed(0)
    assert_same(draw(tensor(values, *placed)), dense)


def test_edit_distance_of_words():
    def padded(*words):
        tokens = ints([[*word.ljust(7).encode()] for word in words])
        return tensor(tokens, M2, S0), tensor(ints([*map(len, words)]))

    (hyps, have), (refs, want) = padded("kitten", "", "flaw"), padded("sitting", "ab", "lawn")
    count, out = F.loss.edit_distance(hyps, refs, False, None, have, want)
    assert (count.tolist(), out.tolist(), layout(out)) == ([3], [[3], [2], [2]], "S0")
    with pytest.raises(ValueError, match="ignored_tokens"):
        F.edit_distance(hyps, refs, ignored_tokens=[32])


def test_viterbi_decoder_prefers_the_best_path_to_the_best_tags():
    potentials = tensor(array([[[1, 0], [0, 3], [9, 9]], [[2, 0], [9, 9], [9, 9]]]), M2, S0)
    decoder = gs.text.ViterbiDecoder(gs.to_tensor([[0.0, -5], [0, 0]]), False)
    scores, paths = decoder(potentials, gs.to_tensor([2, 1]))
    assert (scores.tolist(), paths.tolist()) == ([3, 2], [[1, 1], [0, 0]])


@pytest.mark.parametrize("window", [0, 1, 2])
def test_auc_is_the_share_of_ordered_pairs_in_its_window(window):
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 9, (4, 30, 1)) / 8, rng.integers(0, 2, (4, 30, 1))
    kept = [gs.zeros([(window + 1) * 9 + (window > 0)], "int64")] * 2
    for x, label in zip(scores, labels, strict=True):
        area, *kept = gs.auc(tensor(x, M2, S0), tensor(label), *kept, None, "ROC", 8, window)
    x, is_positive = scores[-window:], labels[-window:] > 0
    wins = stats.mannwhitneyu(x[is_positive], x[~is_positive]).statistic
    assert area.item() == pytest.approx(wins / is_positive.sum() / (~is_positive).sum())


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("binomial", (ints([3]), array([1.5])), "prob holds 1.5"),
        ("poisson", (array([np.nan]),), "x holds nan"),
        ("dirichlet", (array([0, 0]),), "a value above 0"),
        ("exponential_", (gs.ones([1]), 0), "lam is 0"),
        ("gumbel_softmax", (array([1]), 0), "temperature is 0"),
        ("rrelu", (array([1]), 0.5, 0.25), "must rise"),
        ("gather_tree", (ints([[[1]], [[1]]]), ints([[[0]], [[-1]]])), "parents holds -1"),
        ("viterbi_decode", (np.ones((1, 2, 3)), np.ones((3, 3)), ints([3])), "lengths holds 3"),
        ("edit_distance", (ints([[1]]), ints([[1]]), None, ints([0]), True), "reference is empty"),
        (
            "auc",
            (array([[2]]), ints([1]), ints([0, 0]), ints([0, 0]), None, "ROC", 1, 0),
            "holds 2",
        ),
        ("auc", (array([[1]]), ints([1]), ints([0]), ints([0]), None), "must hold 16385 counts"),
    ],
)
def test_error(name, args, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call(name, *args)
