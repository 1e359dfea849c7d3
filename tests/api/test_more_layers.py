"""Layers beyond the basic ones, against values worked out by hand."""

import math

import numpy as np
import pytest

import gradsmith as gs
import gradsmith.nn.functional as F
from gradsmith import nn

T = gs.to_tensor
ROW = [[[1.0, 4.0, 2.0, 3.0]]]
LOG2 = math.log(2)


@pytest.fixture(autouse=True)
def seeded():
    gs.seed(0)


@pytest.mark.parametrize(
    ("function", "inputs", "expected"),
    [
        (F.conv1d, (ROW, [[[1.0, -1.0]]]), [[[-3, 2, -1]]]),
        (F.conv1d_transpose, (ROW, [[[1.0, -1.0]]]), [[[1, 3, -2, 1, -3]]]),
        (nn.MaxPool1D(2), (ROW,), [[[4, 3]]]),
        (nn.AvgPool1D(2, 2, 1, False), (ROW,), [[[0.5, 3, 1.5]]]),
        (nn.AvgPool2D([1, 2], divisor_override=1), ([ROW],), [[[[5, 5]]]]),
        (nn.AdaptiveAvgPool3D([None, 1, 2]), ([[ROW]],), [[[[[2.5, 2.5]]]]]),
        (nn.LPPool1D(2, 2), ([[[3.0, 4.0, 0.0, 0.0]]],), [[[5, 0]]]),
        (nn.MaxUnPool1D(2), ([[[4.0, 3.0]]], [[[1, 3]]]), [[[0, 4, 0, 3]]]),
        (nn.ReflectionPad1D([2, 1]), (ROW,), [[[2, 4, 1, 4, 2, 3, 2]]]),
        (nn.ConstantPad1D(1, 7.0), (ROW[0],), [[7, 1, 4, 2, 3, 7]]),
        (nn.Unfold([1, 2], [1, 2]), ([ROW],), [[[1, 4], [2, 3]]]),
        (nn.LocalResponseNorm(2, 2.0, 1.0, 0.0), ([[[1.0], [2.0]]],), [[[1], [0.4]]]),
        (nn.InstanceNorm1D(1, 0.0), ([[[1.0, 5.0]]],), [[[-1, 1]]]),
        (nn.PReLU(), ([-4.0, 2.0],), [-1, 2]),
        (nn.GLU(), ([6.0, 0.0],), [3]),
        (nn.CosineSimilarity(0), ([3.0, 4.0], [2.0, 0.0]), 0.6),
        (nn.MarginRankingLoss(1.0), ([1.0, 5.0], [3.0, 1.0], [1.0, 1.0]), 1.5),
        (nn.HingeEmbeddingLoss(1.0, "none"), ([3.0, 0.25], [1, -1]), [3, 0.75]),
        (nn.CosineEmbeddingLoss(0.5), ([[3.0, 4.0]], [[2.0, 0.0]], [-1]), 0.1),
        (nn.TripletMarginLoss(swap=True), ([[0.0]], [[2.0]], [[2.5]]), 2.5),
        (nn.SoftMarginLoss("none"), ([0.0, -1000.0], [1, 1]), [LOG2, 1000]),
        (nn.MultiLabelSoftMarginLoss(), ([[0.0, 50.0]], [[1, 1]]), LOG2 / 2),
        (nn.MultiMarginLoss(2), ([[1.0, 2.0, -1.0]], [0]), 4 / 3),
        (nn.MultiLabelMarginLoss(), ([[1.0, 2.0, 3.0]], [[2, 0, -1]]), 2 / 3),
        (nn.PoissonNLLLoss(), ([LOG2], [3.0]), 2 - 3 * LOG2),
        (nn.GaussianNLLLoss(), ([[1.0]], [[3.0]], [2.0]), LOG2 / 2 + 1),
        (F.sigmoid_focal_loss, ([0.0], [1.0]), LOG2 / 16),
        (F.dice_loss, ([[0.25, 0.75]], [[1]]), 0.25),
        (F.npair_loss, ([[0.0], [0.0]], [[2.0], [2.0]], [0, 1]), LOG2 + 0.002),
    ],
)
def test_values(function, inputs, expected):
    out = function(*map(T, inputs))
    assert out.shape == np.shape(expected)
    np.testing.assert_allclose(out.numpy(), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.conv2d(T(ROW), T(ROW), data_format="NCL"), "'NCL' is unknown"),
        (lambda: F.conv1d(T(ROW), T(ROW), padding=[[1, 0], [0, 0], [1, 1]]), "0 for N and C"),
        (lambda: F.grid_sample(T([ROW]), gs.zeros([1, 2, 2, 3])), r"\[1, any, any, 2\]"),
        (lambda: F.maxout(T([ROW]), 3, -1), "groups is 3"),
        (lambda: nn.LSTM(3, 4)(gs.zeros([1, 2, 5])), r"\[any, any, 3\]"),
        (lambda: nn.utils.remove_weight_norm(nn.Linear(1, 1)), "not under weight_norm"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_dropout2d_drops_whole_channels():
    layer, x = nn.Dropout2D(0.5, "NHWC"), gs.ones([4, 2, 3, 8])
    out = layer(x).numpy()
    assert set(out.flat) == {0, 2} and (out == out[:, :1, :1]).all()
    assert layer.eval()(x).equal_all(x)


def test_alpha_dropout_keeps_mean_and_variance():
    x = gs.randn([40000])
    out = F.alpha_dropout(x, 0.3)
    assert np.unique(out.numpy(), return_counts=True)[1].max() == pytest.approx(12000, abs=400)
    assert abs(float(out.mean())) < 0.02 and abs(float(out.std()) - 1) < 0.02


def test_weight_norm_comes_and_goes_without_changing_the_layer():
    layer, x = nn.Conv1D(2, 3, 2), gs.randn([1, 2, 4])
    before = layer(x).numpy()
    nn.utils.weight_norm(layer)
    assert list(layer.state_dict()) == ["bias", "weight_v", "weight_g"]
    layer.weight_v.set_value(layer.weight_v * 3)
    layer(x).sum().backward()
    assert layer.weight_g.grad.shape == [3]
    np.testing.assert_allclose(nn.utils.remove_weight_norm(layer)(x).numpy(), before, atol=1e-5)
    assert list(layer.state_dict()) == ["bias", "weight"]


def test_spectral_norm_leaves_a_largest_singular_value_of_one():
    layer = nn.utils.spectral_norm(nn.Linear(3, 4), n_power_iterations=30)
    (layer(gs.ones([3])) + layer(gs.ones([3]))).sum().backward()
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1, abs=1e-4)
    assert layer.weight_orig.grad is not None


def test_parameters_as_a_vector_and_their_gradients_clipped():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(T([1.0, -2.0, 3.0]), layer.parameters())
    vector = nn.utils.parameters_to_vector(layer.parameters())
    (vector * vector).sum().backward()
    nn.utils.clip_grad_value_(layer.parameters(), 5)
    assert float(nn.utils.clip_grad_norm_(layer.parameters(), 100, 1)) == 2 + 4 + 5


@pytest.mark.parametrize("shape", [(2, 5), (5, 2)])
def test_orthogonal(shape):
    values = nn.initializer.Orthogonal(3.0).values(shape, "float64").numpy()
    np.testing.assert_allclose(np.linalg.svd(values)[1], [3, 3])


def test_dirac_passes_its_input_through():
    x = gs.randn([1, 2, 4])
    out = nn.Conv1D(2, 4, 3, padding=1, weight_attr=nn.initializer.Dirac(2))(x)
    assert out.equal_all(gs.concat([x, x], 1))


def test_a_global_initializer_yields_only_to_an_attr():
    nn.initializer.set_global_initializer(*map(nn.initializer.Constant, (2.0, 3.0)))
    try:
        layer = nn.LayerNorm(1, bias_attr=nn.initializer.Constant(4.0))
    finally:
        nn.initializer.set_global_initializer(None)
    assert [float(p) for p in (*layer.parameters(), nn.LayerNorm(1).weight)] == [2, 4, 1]


def test_containers_own_what_they_hold_now():
    layers = nn.LayerDict({"a": nn.Linear(1, 1), "b": nn.Sequential(nn.ReLU(), nn.Tanh())})
    del layers["a"], layers["b"][0]
    layers["b"].insert(1, nn.PReLU())
    assert list(layers.state_dict()) == ["b.1._weight"]
    with pytest.raises(KeyError, match="another key"):
        layers["train"] = nn.ReLU()
