"""Layers own their members, and compute the same dense and sharded."""

import copy
import pickle

import numpy as np
import pytest
from meshes import S0, S1, R, assert_close, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn
from gradsmith._scopes import current_struct_name

RNG = np.random.default_rng(0)


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.parts = nn.LayerList([nn.Linear(4, 4), nn.Linear(4, 4, bias_attr=False)])
        self.parts[1].weight = self.parts[0].weight
        self.register_buffer("count", gs.zeros([1]))
        self.scratch = gs.zeros([1])

    def forward(self, x):
        return self.parts[1](self.parts[0](x))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_members(clone):
    model = clone(Tied())
    assert list(model.state_dict()) == ["count", "parts.0.weight", "parts.0.bias", "parts.1.weight"]
    assert len(model.parameters()) == len(model.buffers()) == 2
    assert model.astype("float64").parts[1].weight.dtype == gs.float64
    assert not model.eval().parts[0].training
    with pytest.raises(TypeError, match="set_value"):
        model.parts[0].bias = gs.zeros([4])


def test_a_state_that_does_not_fit_loads_nothing():
    layer = nn.Linear(2, 3)
    before = layer.weight.numpy()
    with pytest.raises(ValueError, match="'bias'"):
        layer.set_state_dict({"weight": np.ones((2, 3)), "bias": np.ones(2)})
    assert_close(layer.weight, before)
    with pytest.warns(UserWarning, match="bias"):
        assert layer.set_state_dict({"weight": np.ones((2, 3)), "x": 1}) == (["bias"], ["x"])
    assert_close(layer.weight, np.ones((2, 3)))


def test_sublayers_name_their_scopes():
    model, seen = nn.Sequential(("body", Tied())), []
    model.body.parts[1].register_forward_pre_hook(lambda *_: seen.append(current_struct_name()))
    model(gs.ones([1, 4]))
    assert seen == ["/body/parts.1/"]


def test_shard_layer_keeps_ties_and_replicates_the_rest():
    def split(name, layer, on):
        if name == "parts.0":
            layer.weight = dist.shard_tensor(layer.weight, on, [S1])

    model = dist.shard_layer(Tied(), mesh([0, 1]), split)
    assert model.parts[0].weight is model.parts[1].weight
    assert [t.placements for t in model.state_dict().values()] == [[R], [S1], [R], [S1]]

    def split_both_ways(name, layer, on):
        if isinstance(layer, nn.Linear):
            layer.weight = dist.shard_tensor(layer.weight, on, [dist.Shard(int(name[-1]))])

    with pytest.raises(ValueError, match="one tensor"):
        dist.shard_layer(Tied(), mesh([0, 1]), split_both_ways)


@pytest.mark.parametrize("placements", [None, [S0, R], [R, S1], [S0, S1], [S0, S0]])
@pytest.mark.parametrize(("weighted", "smoothing"), [(False, 0), (True, 0), (False, 0.1)])
def test_cross_entropy_with_ignored_targets(placements, weighted, smoothing):
    logits, labels = RNG.normal(size=(5, 7)), np.array([-100, -100, 6, 0, 3])
    classes = RNG.uniform(1, 2, 7) if weighted else np.ones(7)
    logs = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    targets = np.eye(7)[labels % 7] * (1 - smoothing) + smoothing / 7
    shares = np.where(labels < 0, 0, classes[labels % 7])[:, None]
    shares /= shares.sum()

    on = placements and mesh([[0, 1], [2, 3]])
    x, y = leaf(logits, on, placements), gs.to_tensor(labels)
    y = dist.shard_tensor(y, on, [p if p == S0 else R for p in placements]) if on else y
    weight = gs.to_tensor(classes) if weighted else None
    loss = nn.CrossEntropyLoss(weight, label_smoothing=smoothing)(x, y)
    loss.backward()
    assert_close(loss, -(shares * targets * logs).sum())
    assert_close(x.grad, shares * (np.exp(logs) - targets))


def test_cross_entropy_of_nothing_is_zero():
    assert F.cross_entropy(gs.ones([2, 3]), gs.to_tensor([-100, -100])).item() == 0


def test_a_convolutional_network_on_an_uneven_batch():
    dense = nn.Sequential(
        nn.Conv2D(2, 3, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2D(3),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.Dropout(0.3),
        nn.Flatten(),
        nn.RMSNorm(12),
        nn.Linear(12, 2),
    ).astype("float64")
    sharded, images = dist.shard_layer(copy.deepcopy(dense), mesh([0, 1])), RNG.random((5, 2, 4, 4))
    for model, x in ((dense, leaf(images)), (sharded, leaf(images, mesh([0, 1]), [S0]))):
        gs.seed(0)
        model(x).square().sum().backward()
    for a, b in zip(sharded.parameters(), dense.parameters(), strict=True):
        assert_close(a.grad, b.grad)
    assert_close(sharded[1]._mean, 0.1 * dense[0](leaf(images)).mean([0, 2, 3]))
    assert_close(sharded.eval()(leaf(images)), dense.eval()(leaf(images)))


def test_causal_attention():
    q, k, v = RNG.normal(size=(3, 2, 5, 3, 4))
    weights = np.tril(np.exp(np.einsum("bshd,bthd->bhst", q, k) / 2))
    expected = np.einsum("bhst,bthd->bshd", weights / weights.sum(-1, keepdims=True), v)
    inputs = [leaf(a) for a in (q, k, v)]
    assert_close(F.scaled_dot_product_attention(*inputs, is_causal=True), expected)
    mask = gs.ones([5, 5], "bool").tril()
    assert_close(F.scaled_dot_product_attention(*inputs, mask), expected)


@pytest.mark.parametrize(
    ("initializer", "std"),
    [
        (None, (2 / 300) ** 0.5),
        (nn.initializer.KaimingNormal(), (2 / 100) ** 0.5),
        (nn.initializer.TruncatedNormal(), 0.8796),
        (nn.initializer.TruncatedNormal(std=0.02), 0.02),
    ],
)
def test_initializers(initializer, std):
    gs.seed(0)
    assert nn.Linear(100, 200, initializer).weight.std().item() == pytest.approx(std, rel=0.02)


def test_a_layer_refuses_an_option_that_its_function_lacks():
    with pytest.raises(TypeError, match=r"GELU.*approx"):
        nn.GELU(approx=True)
