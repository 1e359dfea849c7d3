"""The classic layouts communicate the textbook minimum, and give the dense gradients."""

from collections import Counter

import numpy as np
import pytest
from meshes import S0, S1, R, assert_close, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops

WIDTH, HEADS, LENGTH = 8, 4, 6
SHAPES = {
    **dict.fromkeys(["q", "k", "v", "o"], (WIDTH, WIDTH)),
    "up": (WIDTH, 4 * WIDTH),
    "up_bias": (4 * WIDTH,),
    "down": (4 * WIDTH, WIDTH),
    "down_bias": (WIDTH,),
    "scale": (WIDTH,),
    "table": (11, WIDTH),
}
MEGATRON = {"q": S1, "k": S1, "v": S1, "o": S0, "up": S1, "up_bias": S0, "down": S0}


def mlp(p, x):
    return ops.gelu(x @ p["up"] + p["up_bias"]) @ p["down"]


def attention(p, x):
    def heads(name):
        return ops.transpose(ops.reshape(x @ p[name], [0, 0, HEADS, -1]), [0, 2, 1, 3])

    scores = ops.matmul(heads("q"), heads("k"), False, True) * 0.5
    mask = gs.to_tensor(np.triu(np.full((LENGTH, LENGTH), -1e9), 1))
    mixed = ops.softmax(scores + mask, -1) @ heads("v")
    return ops.reshape(ops.transpose(mixed, [0, 2, 1, 3]), [0, 0, -1]) @ p["o"]


def normed(p, x):
    return ops.layer_norm(x, p["scale"], None, 1e-5, 2)


def move(x, placement):
    return dist.reshard(x, x.process_mesh, [placement]) if x.is_dist() else x


def traffic(model, placements, batch, default=R, ranks=(0, 1)):
    """The kinds of collective forward and backward, and the number of parameters used."""
    line, rng = mesh(list(ranks)), np.random.default_rng(0)
    arrays = {name: rng.normal(size=shape) / 3 for name, shape in SHAPES.items()}
    arrays["x"] = rng.normal(size=(batch, LENGTH, WIDTH))
    dense = {name: leaf(array) for name, array in arrays.items()}
    sharded = {n: leaf(a, line, [placements.get(n, default)]) for n, a in arrays.items()}
    model(dense, dense["x"]).square().mean().backward()
    with dist.record_comms() as forward:
        loss = model(sharded, sharded["x"]).square().mean()
    with dist.record_comms() as backward:
        loss.backward()
    used = [name for name in dense if dense[name].grad is not None]
    for name in used:
        assert sharded[name].grad.placements == sharded[name].placements
        assert_close(sharded[name].grad, dense[name].grad)
    counts = (Counter(event.kind for event in log.events) for log in (forward, backward))
    return *counts, len(used) - 1


def block(p, x):
    x = x + attention(p, normed(p, x))
    return x + mlp(p, normed(p, x)) + p["down_bias"]


@pytest.fixture(params=[1, 2, 5, 64])
def batch(request):
    return request.param


def test_data_parallel(batch):
    forward, backward, parameters = traffic(block, {"x": S0}, batch)
    assert (forward, backward) == ({}, {"all_reduce": parameters})


@pytest.mark.parametrize("ranks", [(0, 1), (0, 1, 2, 3)], ids=str)
@pytest.mark.parametrize("part", [mlp, attention])
def test_megatron(part, batch, ranks):
    def model(p, x):
        return x + (part(p, normed(p, x)) + p["down_bias"])

    forward, backward, _ = traffic(model, MEGATRON, batch, ranks=ranks)
    assert forward == backward == {"all_reduce": 1}


@pytest.mark.parametrize("part", [mlp, attention])
def test_sequence_parallel(part, batch):
    def model(p, x):
        return x + move(part(p, move(x.tanh(), R)), S1)

    forward, backward, _ = traffic(model, MEGATRON | {"x": S1}, batch)
    assert forward == backward == {"all_gather": 1, "reduce_scatter": 1}


def test_parameters_sharded_over_the_data_axis(batch):
    names = ["q", "k", "v", "o", "up", "up_bias", "down", "down_bias", "scale"]

    def model(p, x):
        return block({name: move(p[name], R) for name in names}, x)

    forward, backward, parameters = traffic(model, {}, batch, default=S0)
    assert (forward, backward) == ({"all_gather": parameters}, {"reduce_scatter": parameters})


@pytest.mark.parametrize("is_view", [False, True])
def test_tied_weights_are_reduced_once(is_view):
    def model(p, x):
        ids = ops.argmax(x, 2)
        hidden = ops.embedding(ids, p["table"]) + x
        if is_view:
            return hidden @ ops.transpose(p["table"], [1, 0])
        return ops.matmul(hidden, p["table"], False, True)

    assert traffic(model, {"x": S0}, 4) == ({}, {"all_reduce": 1}, 1)


def test_data_and_tensor_parallel_together():
    grid, rng = mesh([[0, 1], [2, 3]], ["dp", "mp"]), np.random.default_rng(0)
    names = ["up", "up_bias", "down"]
    p = {name: leaf(rng.normal(size=SHAPES[name]), grid, [R, MEGATRON[name]]) for name in names}
    x = leaf(rng.normal(size=(4, LENGTH, WIDTH)), grid, [S0, R])
    with dist.record_comms() as log:
        (x + mlp(p, x)).square().mean().backward()
    assert Counter((event.kind, event.axis) for event in log.events) == {
        ("all_reduce", "mp"): 2,
        ("all_reduce", "dp"): 3,
    }
