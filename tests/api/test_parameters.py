"""A parameter is one object for life, and what is written to it takes effect."""

import copy
import pickle

import numpy as np
import pytest
from meshes import S0, S1, R, assert_close, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import nn
from gradsmith.optimizer import SGD, Adam, Momentum

W = np.arange(6.0).reshape(3, 2)


def linear():
    layer = nn.Linear(3, 2, bias_attr=False)
    layer.weight.set_value(W)
    return layer


def backward(layer):
    """Each weight gets the gradient 1."""
    layer(gs.ones([1, 3], layer.weight.dtype)).sum().backward()


def assign(layer, placement=S0):
    layer.weight = made = dist.shard_tensor(layer.weight, mesh([0, 1]), [placement])
    return made


CHANGES = {
    "shard_layer": lambda layer: dist.shard_layer(layer, mesh([0, 1])),
    "assignment": assign,
    "twice": lambda layer: (assign(layer), assign(layer, S1)),
    "cast": lambda layer: layer.astype("float64"),
    "data": lambda layer: setattr(layer.weight, "data", leaf(layer.weight, mesh([0, 1]), [S1])),
}


@pytest.mark.parametrize("change", CHANGES)
def test_all_that_holds_a_parameter_follows_it(change):
    layer, tied = linear(), linear()
    weight = tied.weight = layer.weight
    optimizer = Momentum(0.5, 0.5, layer.parameters())
    handle, state = weight.register_hook(lambda grad: grad * 2), optimizer.state_dict()
    backward(layer)
    optimizer.step()
    pending = layer(gs.ones([1, 3])).sum()
    CHANGES[change](layer)
    assert layer.weight is tied.weight is weight
    for held in (weight.grad, state["param_0.velocity"]):
        assert (held.dtype, held.placements) == (weight.dtype, weight.placements)
    pending.backward()
    assert handle.remove()
    backward(tied)
    assert_close(weight.grad, np.full((3, 2), 5))
    optimizer.step()
    assert_close(weight, W - 1 - 3)
    assert_close(state["param_0.velocity"], np.full((3, 2), 6))


def test_the_copy_that_was_assigned_is_the_parameter_too():
    layer = linear()
    made = dist.shard_tensor(layer.weight, mesh([0, 1]), [S0])
    optimizer, pending = Momentum(1.0, 0.0, [made]), made.sum()
    handle = made.register_hook(lambda grad: grad * 3)
    optimizer.state_dict()
    layer.weight = layer.again = made
    layer.astype("float64")
    pending.backward()
    handle.remove()
    backward(layer)
    optimizer.step()
    assert len(layer.parameters()) == 1
    for seen in (made, layer.weight, copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        assert isinstance(seen, nn.Parameter) and seen.dtype == "float64"
        assert_close(seen, W - 4)
    made.stop_gradient = True
    assert layer.weight.stop_gradient


def test_a_copy_for_another_layer_leaves_its_source_alone():
    dense, other = linear(), linear()
    optimizer = SGD(1.0, other.parameters())
    other.weight = dist.shard_tensor(dense.weight, mesh([0, 1]), [S0])
    backward(other)
    assert not dense.weight.is_dist() and dense.weight.grad is None
    with pytest.warns(UserWarning, match="no optimizer trains"):
        optimizer.step()


@pytest.mark.filterwarnings("error")
def test_tying_after_the_optimizer_was_made_is_no_mistake():
    model = nn.Sequential(linear(), linear())
    optimizer = SGD(1.0, model.parameters())
    model[1].weight = model[0].weight
    backward(model[1])
    optimizer.step()
    assert_close(model[0].weight, W - 1)


def test_parameters_that_only_share_memory_do_not_part_in_silence():
    layer = linear()
    layer.turned = nn.Parameter(layer.weight.T)
    with pytest.warns(UserWarning, match="share memory"):
        layer.astype("float64")


@pytest.mark.parametrize("persistable", [False, True])
def test_a_constant_may_serve_layers_on_two_meshes(persistable):
    model, mask = nn.Sequential(linear(), linear()), gs.ones([2])
    for layer, ranks in zip(model, ([0], [1]), strict=True):
        layer.register_buffer("mask", mask, persistable)
        dist.shard_layer(layer, mesh(ranks))
    dist.shard_layer(model, mesh([0, 1]))
    assert [layer.mask.process_mesh for layer in model] == [mesh([0]), mesh([1])]


def test_a_dry_run_puts_a_converted_parameter_back():
    layer = linear()
    optimizer = Adam(parameters=layer.parameters())
    state = optimizer.state_dict()
    with dist.dry_run():
        backward(dist.shard_layer(layer, mesh([0, 1])).astype("float64"))
        optimizer.step()
    backward(layer)
    optimizer.step()
    for tensor in (layer.weight, layer.weight.grad, state["param_0.moment1"]):
        assert (tensor.is_dist(), tensor.dtype) == (False, "float32")


WRITES = {
    "set_value": lambda p: p.set_value(np.array([1.0, 5.0])),
    "item": lambda p: p.data.__setitem__(1, 5.0),
    "data": lambda p: setattr(p, "data", [1.0, 5.0]),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("placements", [None, [S0]])
def test_a_master_takes_what_was_written_and_keeps_its_other_bits(write, placements):
    p = nn.Parameter(leaf([1, 1], placements and mesh([0, 1]), placements).astype("bfloat16"))
    optimizer = SGD(2**-10, [p], multi_precision=True)
    p.grad = gs.ones([2])
    optimizer.step()
    WRITES[write](p)
    optimizer.step()
    assert optimizer.state_dict()["param_0.master"].tolist() == [1 - 2**-9, 5 - 2**-10]


def test_a_master_comes_and_goes_with_a_cast():
    layer = linear()
    state = SGD(1.0, layer.parameters(), multi_precision=True).state_dict()
    layer.astype("float16")
    assert list(state) == ["param_0.master"]
    layer.astype("float32")
    assert not state


def test_data_can_be_swapped_and_stepped():
    weight = dist.shard_layer(linear(), mesh([0, 1])).weight
    backup, weight.data = weight.data, gs.zeros([3, 2])
    assert (weight.placements, weight.sum().item()) == ([R], 0)
    weight.data = backup
    weight.data -= 1
    assert_close(weight, W - 1)
    with pytest.raises(ValueError, match="shape"):
        weight.data = gs.zeros([2])
    with pytest.raises(TypeError, match="int64"):
        weight.data = gs.zeros([3, 2], "int64")


def test_settings_work_or_say_that_they_do_not():
    for name in ("requires_grad", "trainable"):
        setattr(x := leaf([1]), name, False)
        assert x.stop_gradient
    assert not hasattr(x, "require_grad")
    with pytest.warns(UserWarning, match="stop_gradient"):
        x.require_grad = True


@pytest.mark.parametrize("placements", [None, [S0]])
def test_an_assigned_gradient_is_a_copy(placements):
    x, given = (leaf([1, 2], placements and mesh([0, 1]), placements).detach() for _ in "xg")
    x.grad = given
    given.scale_(10.0)
    assert_close(x.grad, [1, 2])


def test_set_state_dict_reads_everything_before_it_writes():
    model = nn.Sequential(linear(), linear()).astype("float16")
    first, second = model.parameters()
    second.set_value(-W)
    model.set_state_dict({"0.weight": second.detach(), "1.weight": first})
    with pytest.raises(ValueError, match=r"'1.weight'.*float16"):
        model.set_state_dict({"0.weight": W, "1.weight": W * 1e5})
    assert [first.tolist(), second.tolist()] == [(-W).tolist(), W.tolist()]
    model[1].weight = first
    with pytest.warns(UserWarning, match="one tensor"):
        model.set_state_dict({"0.weight": W, "1.weight": -W})
