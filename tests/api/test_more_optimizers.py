"""The optimizers over Paddle's steps: against the textbook, sharded, resumed and dry."""

import numpy as np
import pytest

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import optimizer as optimizers

MESH = dist.ProcessMesh([[0, 1], [2, 3]], dim_names=["dp", "mp"])
START, *GRADS = np.random.default_rng(0).normal(size=(9, 5, 3))
OPTIONS = {
    "Adagrad": {"initial_accumulator_value": 0.5, "weight_decay": 0.1},
    "Adadelta": {},
    "Adamax": {},
    "ASGD": {"batch_num": 3},
    "Lamb": {},
    "NAdam": {},
    "RAdam": {"beta2": 0.9},
    "RMSProp": {"centered": True, "momentum": 0.5},
    "Rprop": {},
}
each = pytest.mark.parametrize("name", OPTIONS)


def make(name, placements=None, dtype="float64"):
    param = gs.to_tensor(START, dtype, stop_gradient=False)
    if placements:
        param = dist.shard_tensor(START, MESH, placements, stop_gradient=False)
    return param, getattr(optimizers, name)(0.1, parameters=[param], **OPTIONS[name])


def train(param, optimizer, grads=GRADS):
    for grad in grads:
        (param * gs.to_tensor(grad, param.dtype)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    return param


def test_asgd_follows_the_mean_of_the_last_gradients():
    means = [np.mean(GRADS[max(t - 2, 0) : t + 1], 0) for t in range(len(GRADS))]
    np.testing.assert_allclose(train(*make("ASGD")).numpy(), START - 0.1 * sum(means))


@pytest.mark.parametrize("name", ["Adamax", "RAdam", "Rprop"])
def test_the_first_step_is_free_of_bias(name):
    direction = GRADS[0] if name == "RAdam" else np.sign(GRADS[0])
    np.testing.assert_allclose(train(*make(name), GRADS[:1]).numpy(), START - 0.1 * direction)


@each
def test_a_run_resumes_in_another_layout_and_under_zero(name, tmp_path):
    param, optimizer = make(name, [dist.Shard(1), dist.Shard(0)])
    train(param, optimizer, GRADS[:4])
    dist.save_state_dict({"param": param, "state": optimizer.state_dict()}, tmp_path)
    param, optimizer = make(name, [dist.Replicate(), dist.Shard(1)])
    optimizer = dist.shard_optimizer(optimizer, dist.ShardingStage1("dp", MESH))
    dist.load_state_dict({"param": param, "state": optimizer.state_dict()}, tmp_path)
    got = train(param, optimizer, GRADS[4:]).numpy()
    np.testing.assert_allclose(got, train(*make(name)).numpy(), 1e-10)


@each
def test_a_dry_step_sends_no_parameter(name):
    param, optimizer = make(name, [dist.Shard(1), dist.Shard(0)])
    with dist.dry_run():
        param.grad = gs.ones_like(param)
        with dist.record_comms() as log:
            optimizer.step()
    assert bool(log.events) == (name == "Lamb")
    assert all(event.bytes <= 16 for event in log.events)
    assert np.array_equal(param.numpy(), START)


@each
def test_half_precision_keeps_its_dtype(name):
    param = train(*make(name, dtype="float16"))
    assert param.dtype == "float16"
    np.testing.assert_allclose(param.numpy(), train(*make(name)).numpy(), atol=0.02)
