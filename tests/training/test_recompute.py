"""`recompute` against plain calls. The tests with `sharded` in their names also run under MPI."""

import gc
import random
import weakref

import numpy as np
import pytest
from meshes import S0, S1, R, assert_close, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn
from gradsmith import program as ir
from gradsmith.distributed.fleet.utils import recompute
from gradsmith.runtime.core.access import data_of

RNG = np.random.default_rng(0)
X, UP, DOWN = RNG.normal(size=(5, 4)), RNG.normal(size=(4, 6)), RNG.normal(size=(6, 4))


def plain(function, *args, **keywords):
    return function(*args, **keywords)


def nested(function, *args, **keywords):
    return recompute(lambda: recompute(function, *(a * 1 for a in args), **keywords) * 1)


def step(call, grid=None):
    """Two blocks with tied weights, which they close over."""
    gs.seed(3)
    x = leaf(X, grid, [S0, R])
    up, down = leaf(UP, grid, [R, S1]), leaf(DOWN, grid, [R, S0])

    def block(h, *, rate, gain):
        return gs.tanh(F.dropout(gs.tanh(h @ up), rate) @ down) * gain["by"][0]

    with dist.record_comms() as forward:
        out = call(block, call(block, x, rate=0.3, gain={"by": [2]}), rate=0.5, gain={"by": [x]})
    loss = (out**2).sum()
    with dist.record_comms() as backward:
        loss.backward()
    sent = [sorted(event[:2] for event in log.events) for log in (forward, backward)]
    return [loss, x.grad, up.grad, down.grad, gs.rand([3])], sent


@pytest.mark.parametrize("call", [recompute, nested])
def test_gradients_and_random_numbers_are_those_of_plain_calls(call):
    for got, want in zip(step(call)[0], step(plain)[0], strict=True):
        assert_close(got, want)


def test_sharded_it_adds_only_the_collectives_of_the_forward():
    grid = mesh([[0, 1], [2, 3]], ["dp", "mp"])
    values, (forward, backward) = step(recompute, grid)
    for got, want in zip(values, step(plain)[0], strict=True):
        assert_close(got, want)
    usual = step(plain, grid)[1]
    assert forward == usual[0] and forward and backward == sorted(usual[0] + usual[1])


def test_sharded_local_tensors():
    line = mesh([0, 1, 2], ["x"])

    def gradients(call):
        gs.seed(1)
        x, w = leaf(X, line, [S0]), leaf(UP, line, [R])
        out = call(lambda h: F.dropout(gs.tanh(h @ w), 0.5) ** 2, dist.dtensor_to_local(x))
        dist.dtensor_from_local(out, line, [S0], shape=[5, 6]).sum().backward()
        return x.grad, w.grad

    for got, want in zip(gradients(recompute), gradients(plain), strict=True):
        assert_close(got, want)


def test_parameters_get_gradients_when_no_argument_wants_one_and_hooks_run_once():
    w, seen, calls = leaf(UP), [], []
    w.register_hook(seen.append)

    def block(x):
        calls.append(x)
        hidden = x @ w
        hidden.register_hook(seen.append)
        return {"out": gs.tanh(hidden) @ w.T, "count": 3}

    result = recompute(block, gs.to_tensor(X), use_reentrant=False)
    result["out"].sum().backward()
    assert (result["count"], len(calls), len(seen)) == (3, 2, 2)
    assert_close(w.grad, gs.grad(block(gs.to_tensor(X))["out"].sum(), w)[0])


def test_higher_orders_and_retained_graphs():
    def derivatives(call):
        x = leaf(X)
        y = call(lambda t: gs.sin(t) * gs.exp(t), x * 2).sum()
        (slope,) = gs.grad(y, x, create_graph=True)
        return [slope, *gs.grad((slope**2).sum(), x, retain_graph=True), *gs.grad(y, x)], y

    (got, y), (want, _) = derivatives(recompute), derivatives(plain)
    list(map(assert_close, got, want))
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_a_function_that_takes_gradients_itself():
    def force(x):
        return gs.grad(gs.sin(x * x).sum(), x, create_graph=True)[0] ** 2

    got, want = (gs.grad(call(force, x := leaf(X)).sum(), x)[0] for call in (recompute, plain))
    assert_close(got, want)


class Stateful(nn.Layer):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1D(4)
        self.register_buffer("written", gs.ones([4]))
        self.register_buffer("assigned", gs.ones([4]))

    def forward(self, x):
        self.written.data.add_(gs.ones([4]))
        self.assigned = self.assigned * 3
        noise = random.random() + np.random.rand()
        return gs.tanh(self.norm(x) * noise / self.written.clone() + self.assigned / 9)


def trained(call, layer, batches):
    random.seed(0)
    np.random.seed(0)
    sum(call(layer, x).sum() for x in batches).backward()
    return [*layer.state_dict().values(), layer.norm.weight.grad, np.random.rand()]


@pytest.mark.parametrize("call", [recompute, nested])
def test_buffers_change_once_and_the_replay_sees_their_old_values(call):
    batches = [gs.to_tensor(x, "float32") for x in (X, X**2)]
    pairs = zip(
        trained(call, Stateful(), batches), trained(plain, Stateful(), batches), strict=True
    )
    for got, want in pairs:
        np.testing.assert_array_equal(np.asarray(got), np.asarray(want))


def test_a_function_that_writes_its_argument():
    def gradient(call):
        x = leaf(X)
        return gs.grad(call(lambda h: gs.sin(h.scale_(3.0)), x + 1).sum(), x)[0]

    assert_close(gradient(recompute), gradient(plain))


def test_what_it_keeps_is_freed_without_the_collector():
    inner, x = [], leaf(X)

    def block(h):
        inner.append(weakref.ref(data_of(hidden := gs.exp(h))))
        return hidden * hidden

    gc.disable()
    try:
        middle = x * 2
        given = weakref.ref(data_of(middle))
        out = recompute(lambda h: recompute(block, block(h)), middle)
        del middle
        assert given() is not None and not any(array() is not None for array in inner)
        out.sum().backward()
        assert given() is None and not any(array() is not None for array in inner)
    finally:
        gc.enable()


def test_a_replay_that_would_differ_is_refused():
    x, weights = leaf(X), [leaf(UP @ DOWN), leaf(UP @ DOWN * 2)]
    for weight in weights:
        x = recompute(lambda h: gs.tanh(h @ weight), x)  # noqa: B023
    with pytest.raises(RuntimeError, match="for other tensors"):
        x.sum().backward()

    layer = nn.Sequential(nn.Dropout(0.5), nn.Tanh())
    out = recompute(layer, leaf(X))
    layer.eval()
    with pytest.raises(RuntimeError, match="did not repeat its forward pass"):
        out.sum().backward()

    shift = gs.ones([4], "float64")
    out = recompute(lambda h: gs.tanh(h + shift), leaf(X))
    shift.zero_()
    with pytest.raises(RuntimeError, match="changed in place since"):
        out.sum().backward()


def test_a_dry_run_counts_the_saving_and_the_price():
    def cost(call):
        with dist.dry_run() as report:
            x, w = gs.randn([1000, 10]), gs.randn([10, 10])
            x.stop_gradient = w.stop_gradient = False
            for _ in range(10):
                x = call(lambda h: gs.tanh(gs.tanh(gs.tanh(h @ w) @ w) @ w), x)
            forward = report.flops
            x.sum().backward()
        return forward, report.flops, report.peak_bytes / 40_000

    (forward, flops, peak), (_, more, lower) = cost(plain), cost(recompute)
    assert more == flops + forward and peak > 30 and 10 < lower < 18


def test_a_dry_backward_leaves_a_real_graph_whole():
    x = leaf(X)
    out = recompute(lambda h: gs.exp(gs.sin(h)), x).sum()
    with dist.dry_run():
        out.backward()
    out.backward()
    assert_close(x.grad, np.exp(np.sin(X)) * np.cos(X))


class Stages:
    def __init__(self, call, sharded, whole=False):
        self.meshes = [mesh(ranks, ["dp"]) if sharded else None for ranks in ([0, 1], [2, 3])]
        self.weights = [leaf(UP @ DOWN / (i + 2), self.meshes[i % 2], [R]) for i in range(4)]
        self.batches = [(leaf(X * i, self.meshes[0], [S0]),) for i in (1, 2)]
        self.call, self.whole = call, whole

    def block(self, x, index):
        x = dist.reshard(x, self.meshes[index % 2], [S0]) if self.meshes[0] else x
        with ir.name_struct(f"block{index}"), ir.chunk(index // 2):
            return F.dropout(gs.tanh(x @ self.weights[index]), 0.25)

    def __call__(self, x):
        for i in (0, 2):
            if self.whole:
                x = self.call(lambda h, i: self.block(self.block(h, i), i + 1), x, i)
            else:
                x = self.call(lambda h, i: self.block(h, i), x, i)
                x = self.call(lambda h, i: self.block(h, i), x, i + 1)
        return (x**2).mean()


@pytest.mark.parametrize(("schedule", "whole"), [("1F1B", False), ("VPP", False), ("VPP", True)])
def test_sharded_pipelines(schedule, whole):
    dense, model = Stages(plain, False), Stages(recompute, True, whole)
    gs.seed(5)
    sum(dense(x) for (x,) in dense.batches).backward()
    after = gs.get_rng_state()
    gs.seed(5)
    ir.pipeline(ir.trace(model, *model.batches[0], grad=True), schedule)(model.batches)
    assert gs.get_rng_state() == after
    for got, want in zip(model.weights, dense.weights, strict=True):
        assert_close(got.grad, want.grad)


def test_replayed_ops_are_backward_ops_with_their_scopes_and_keys():
    model = Stages(recompute, True)
    (x,) = model.batches[0]
    program = ir.trace(model, x, grad=True)
    ops = [(o.is_backward, o.struct_name, o.chunk_id) for o in program.ops if o.name == "tanh"]
    assert ops[:4] == [(False, f"/block{i}/", i // 2) for i in range(4)]
    assert ops[4:] == [(True, *rest) for _, *rest in reversed(ops[:4])]
    gs.seed(2)
    (want,) = gs.grad(model(x), x)
    lowered = [ir.dist_to_dense(program, rank) for rank in program.ranks]
    for run in program, ir.Program.from_json(program.to_json()), lambda x: ir.run_ranks(lowered, x):
        gs.seed(2)
        assert_close(run(x)[1][0], want)


def test_a_traced_buffer_changes_once():
    batches = [(gs.to_tensor(x, "float32"),) for x in (X, X**2)]
    traced, eager = nn.BatchNorm1D(4), nn.BatchNorm1D(4)
    program = ir.trace(lambda x: (recompute(traced, x) ** 3).sum(), *batches[0], grad=True)
    ir.pipeline(program, "1F1B")(batches)
    sum((eager(x) ** 3).sum() for (x,) in batches).backward()
    for got, want in zip(traced.buffers(), eager.buffers(), strict=True):
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-6)
    np.testing.assert_allclose(traced.weight.grad.numpy(), eager.weight.grad.numpy(), rtol=1e-5)


def test_sequential():
    layers, calls = nn.Sequential(*(nn.Tanh() for _ in range(5))), []
    for index, layer in enumerate(layers):
        layer.register_forward_pre_hook(lambda *_, index=index: calls.append(index))
    x = leaf(X)
    (got,) = gs.grad(dist.fleet.recompute_sequential({"segments": 2}, layers, x).sum(), x)
    assert calls == [0, 1, 2, 3, 4, 0, 1]
    assert_close(got, gs.grad(layers(x).sum(), x)[0])
