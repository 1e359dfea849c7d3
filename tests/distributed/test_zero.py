"""The stages of ZeRO train as dense does, with the bytes and the memory of the textbook."""

from collections import Counter

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import nn
from gradsmith import program as ir

STAGES = [None, dist.ShardingStage1, dist.ShardingStage2, dist.ShardingStage3]


def build(stage=None, on=None, width=6, dtype="float64", kind=gs.optimizer.AdamW):
    gs.seed(0)
    layers = [nn.Linear(width, width), nn.LayerNorm(width), nn.Linear(width, width)]
    model = nn.Sequential(*layers).astype(dtype)
    clip = nn.ClipGradByGlobalNorm(0.1)
    optimizer = kind(0.01, parameters=model.parameters(), grad_clip=clip, multi_precision=True)
    if on is not None:
        dist.shard_layer(model, on)
        dist.shard_optimizer(optimizer, stage and stage("dp"))
    return model, optimizer


def train(model, optimizer, on=None, steps=3, clears=True):
    losses = []
    for step in range(steps):
        for part in range(2):
            x = gs.to_tensor(np.sin(np.arange(30.0) + step + 9 * part).reshape(5, 6))
            loss = model(dist.shard_tensor(x, on, [S0]) if on else x).tanh().square().mean()
            loss.backward()
            losses.append(loss.item())
        optimizer.step()
        if clears:
            optimizer.clear_grad(set_to_zero=step % 2)
    return losses


@pytest.mark.parametrize("clears", [True, False])
@pytest.mark.parametrize("kind", [gs.optimizer.AdamW, gs.optimizer.Momentum])
@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_trains_as_dense(stage, kind, clears):
    grid = mesh([[0, 1], [2, 3], [4, 5], [6, 7]], ["dp", "mp"])
    expected = train(*build(kind=kind), clears=clears)
    np.testing.assert_allclose(train(*build(stage, grid, kind=kind), grid, clears=clears), expected)


@pytest.mark.parametrize(("first", "second"), [(1, 3), (3, 2), (2, 0)])
def test_a_run_resumes_under_another_stage(tmp_path, first, second):
    def state(model, optimizer):
        return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}

    lines = mesh([0, 1], ["dp"]), mesh([0, 1, 2], ["dp"])
    before, after = build(STAGES[first], lines[0]), build(STAGES[second], lines[1])
    train(*before, lines[0])
    dist.save_state_dict(state(*before), tmp_path)
    dist.load_state_dict(state(*after), tmp_path)
    np.testing.assert_allclose(train(*after, lines[1]), train(*before, lines[0]))


def dry_step(stage, microbatches, traced=False):
    line = mesh(list(range(8)), ["dp"])
    with dist.dry_run() as report:
        model = nn.Sequential(*(nn.Linear(512, 512, bias_attr=False) for _ in range(16)))
        optimizer = gs.optimizer.Adam(
            parameters=model.astype("bfloat16").parameters(), multi_precision=True
        )
        dist.shard_layer(model, line)
        dist.shard_optimizer(optimizer, stage and stage("dp"))
        x = dist.shard_tensor(gs.ones([8, 512], "bfloat16"), line, [S0], stop_gradient=False)
        pipeline = ir.pipeline(ir.trace(lambda x: model(x).sum(), x, grad=True), "1F1B")
        for _ in range(2):
            report.restart()
            for _ in range(0 if traced else microbatches):
                model(x).sum().backward()
            if traced:
                pipeline([(x,)] * microbatches)
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
    sent = Counter()
    for event in report.events:
        sent[event.kind] += event.bytes / (16 * 512 * 512 * 2 * 7 / 8)
    return sent, report.peak_bytes / (16 * 512 * 512)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    ("stage", "sent", "bytes_each"),
    [
        (0, {"all_reduce": 2}, 16),
        (1, {"reduce_scatter": 1, "all_gather": 1}, 4 + 12 / 8),
        (2, {"reduce_scatter": 3, "all_gather": 1}, 2 + 14 / 8),
        (3, {"reduce_scatter": 3, "all_gather": 6}, 16 / 8),
    ],
)
def test_bytes_and_memory_are_the_textbooks(stage, sent, bytes_each, traced):
    """In units of the model's size, for three microbatches."""
    found, peak = dry_step(STAGES[stage], 3, traced)
    assert found == pytest.approx(sent)
    # A pipeline holds float32 sums, beside the gradients of the chunk that it has just run.
    extra = traced * (4 if stage < 2 else 4 / 8)
    assert bytes_each <= peak < bytes_each + extra + 0.6


def test_a_gradient_that_waits_has_its_whole_value():
    line = mesh([0, 1], ["dp"])
    model, dense = build(dist.ShardingStage1, line)[0], build()[0]
    x = np.cos(np.arange(30.0)).reshape(5, 6)
    model(dist.shard_tensor(x, line, [S0])).square().sum().backward()
    dense(gs.to_tensor(x)).square().sum().backward()
    assert model[0].weight.grad.placements == [P]
    assert_close(model[0].weight.grad, dense[0].weight.grad)


def test_stage_3_takes_a_dim_that_no_other_axis_cuts():
    grid = mesh([[0, 1], [2, 3]], ["dp", "mp"])
    w = gs.nn.Parameter(dist.shard_tensor(np.ones((4, 6)), grid, [R, S0]))
    dist.shard_optimizer(gs.optimizer.SGD(0.1, [w]), dist.ShardingStage3("dp"))
    assert w.placements == [S1, S0] and w.astype("float32").placements == [S1, S0]


def test_a_function_of_ones_own_places_the_state():
    line = mesh([0, 1], ["dp"])
    model, optimizer = build()
    dist.shard_layer(model, line)

    def by_last_dim(name, param, state):
        return dist.shard_tensor(state, line, [dist.Shard(-1)]) if state.ndim else state

    dist.shard_optimizer(optimizer, by_last_dim)
    np.testing.assert_allclose(train(model, optimizer, line), train(*build()))
    assert optimizer.state_dict()["param_0.moment1"].placements == [S1]


@pytest.mark.parametrize(
    ("shard_fn", "message"),
    [
        (dist.ShardingStage1, "must be like"),
        (dist.ShardingStage1("dp"), "on no mesh"),
        (dist.ShardingStage2("data", dist.ProcessMesh([0], ["dp"])), "no axis 'data'"),
    ],
)
def test_mistakes(shard_fn, message):
    dist.set_mesh(None)
    with pytest.raises((TypeError, ValueError), match=message):
        dist.shard_optimizer(build()[1], shard_fn)


@pytest.mark.parametrize("traced", [False, True])
def test_a_replay_and_backward_share_one_gather(traced):
    def run(call):
        line = mesh([0, 1, 2], ["dp"])
        model, optimizer = build(dist.ShardingStage3, line)
        train(model, optimizer, line, steps=1)
        x = dist.shard_tensor(np.eye(5, 6), line, [S0], stop_gradient=False)

        def loss(x):
            return call(model, x).tanh().sum()

        step = ir.trace(loss, x, grad=True) if traced else lambda x: loss(x).backward()
        with dist.record_comms() as log:
            step(x)
        return model, sum(e.kind == "all_gather" for e in log.events)

    (plain, gathers), (again, more) = run(nn.Layer.__call__), run(dist.fleet.recompute)
    assert more == 2 * len(plain.parameters()) >= gathers
    for param, other in zip(plain.parameters(), again.parameters(), strict=True):
        assert_close(other.grad, param.grad.numpy())


@pytest.mark.parametrize("inside", [False, True])
def test_second_derivatives_pass_a_replay_under_stage_3(inside):
    def run(on, call):
        model, _ = build(dist.ShardingStage3, on)
        x = gs.to_tensor(np.eye(5, 6), stop_gradient=False)

        def slope(f, x):
            return gs.grad(f(x).tanh().sum(), x, create_graph=True)[0]

        y = call(lambda x: slope(model, x), x) if inside else slope(lambda x: call(model, x), x)
        y.square().sum().backward()
        return [param.grad.numpy() for param in model.parameters()]

    found = run(mesh([0, 1], ["dp"]), dist.fleet.recompute)
    for got, expected in zip(found, run(None, lambda f, x: f(x)), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-10)


@pytest.mark.parametrize("placements", [None, [[S0], [R]]])
def test_the_stage_does_not_change_what_a_local_function_sees(placements):
    line = mesh([0, 1], ["dp"])
    weight = build(dist.ShardingStage3, line)[0][1].weight
    total = dist.local_map(lambda x, w: x.sum() * w.sum(), [[P]], placements)
    out = total(dist.shard_tensor(np.ones(5), line, [S0]), weight)
    out.backward()
    assert out.item() == 30 and weight.grad.tolist() == [5] * 6


def test_taking_the_shard_of_a_weight_in_training_warns():
    weight = build(dist.ShardingStage3, mesh([0, 1], ["dp"]))[0][1].weight
    assert dist.dtensor_to_local(weight, weight.process_mesh, weight.placements).shape == (3,)
    with pytest.warns(UserWarning, match="ZeRO-3 has cut"):
        dist.dtensor_to_local(weight)


def test_a_function_and_keywords_that_were_written_for_paddle(tmp_path):
    def shard_fn(name, param, state):
        return state if "beta" in name else dist.shard_tensor(state, line, [S0])

    line = mesh([0, 1], ["dp"])
    model, optimizer = build(None, line)
    dist.shard_optimizer(optimizer, shard_fn)
    dist.save_state_dict(optimizer.state_dict(), tmp_path, async_save=True)
    dist.load_state_dict(optimizer.state_dict(), tmp_path, offload=True)
    np.testing.assert_allclose(train(model, optimizer, line), train(*build()))
