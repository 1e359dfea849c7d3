"""Mixed precision. The tests with `sharded` in their names also run under MPI."""

import numpy as np
import pytest
from meshes import S0, S1, R, mesh
from packages import generate

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn
from gradsmith import program as ir
from gradsmith.amp import GradScaler, auto_cast, decorate
from gradsmith.distributed.fleet import recompute

X = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")
HALF, FULL = "float16", "float32"


def leaf(array, on=None, placements=None):
    tensor = gs.to_tensor(array, stop_gradient=False)
    return dist.shard_tensor(tensor, on, placements) if on else tensor


def dtypes_under(**options):
    x, ids = gs.to_tensor(X), gs.to_tensor([1])
    half = x.astype(HALF)
    with auto_cast(**options):
        results = x @ x.T, gs.exp(half), F.embedding(ids, half), F.gelu(half), half + x, F.gelu(x)
    return " ".join(result.dtype.name[-2:] for result in results)


@pytest.mark.parametrize(
    ("options", "bits"),
    [
        ({}, "16 32 32 16 32 32"),
        ({"level": "O2"}, "16 16 32 16 32 32"),
        ({"level": "O2", "use_promote": False}, "16 16 32 16 16 16"),
        ({"level": "OD"}, "16 32 32 32 32 32"),
        ({"level": "O0"}, "32 16 16 16 32 32"),
        ({"enable": False, "dtype": FULL}, "32 16 16 16 32 32"),
        ({"custom_white_list": {"lookup_table_v2", "elementwise_add"}}, "16 32 16 16 16 32"),
        ({"custom_black_list": ["matmul_v2", "gelu", "no_op"]}, "32 32 32 32 32 32"),
    ],
)
def test_levels_and_lists(options, bits):
    assert dtypes_under(**options) == bits


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"level": "O3"}, "level must be"),
        ({"dtype": FULL}, "dtype must be"),
        ({"custom_white_list": ["exp"], "custom_black_list": ["exp"]}, "both"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        dtypes_under(**options)


def test_the_innermost_block_counts():
    x = gs.to_tensor(X)
    product = auto_cast(dtype="bfloat16")(lambda: x @ x.T)
    with auto_cast():
        assert product().dtype == product().dtype == "bfloat16"
        with auto_cast(False):
            assert (x @ x.T).dtype == FULL and not gs.amp.is_autocast_enabled()
        assert (x @ x.T).dtype == gs.amp.get_autocast_dtype() == HALF


def test_what_is_never_cast():
    x, wide = gs.to_tensor(X), gs.to_tensor(X, "float64")
    half = x.astype(HALF)
    with auto_cast(level="O2", use_promote=False):
        assert (wide @ wide.T).dtype == "float64" and (x * 1e-9).abs().max() == 0
        assert (x * 1e-9).dtype == x.reshape([-1]).dtype == x.clone().scale_(2.0).dtype == FULL
        np.testing.assert_array_equal(x.astype("float64").numpy(), X)
    with auto_cast(level="O2"):
        assert nn.LayerNorm(4)(half).dtype == nn.BatchNorm1D(4)(half).dtype == HALF
    with auto_cast(level="OD"):
        assert (half * 65536).abs().max() > 65536


def test_backward_inside_the_block_is_not_cast():
    def gradient(inside):
        x = leaf(X)
        with auto_cast():
            with auto_cast(False):
                loss = gs.tanh(x @ x.T).sum()
            if inside:
                return gs.grad(loss, x)[0].numpy()
        return gs.grad(loss, x)[0].numpy()

    np.testing.assert_array_equal(gradient(True), gradient(False))


def test_ops_of_ones_own(tmp_path):
    entry = "- {{op: {}, args: (Tensor x), output: Tensor(out), formula: out = exp(x), {}}}\n"
    keys = {"one": "amp: white", "two": "amp: {names: second}", "three": "description: None"}
    own = generate("".join(entry.format(*pair) for pair in keys.items()), tmp_path)
    x = gs.to_tensor(X)
    with auto_cast(custom_white_list=["second"]):
        assert own.one(x).dtype == own.two(x).dtype == HALF
        assert own.three(x.astype(HALF)).dtype == FULL


def make(level="O1", **options):
    gs.seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.LayerNorm(16), nn.Dropout(0.1), nn.Linear(16, 4))
    optimizer = gs.optimizer.Momentum(0.05, parameters=model.parameters())
    return decorate(model, optimizer, level, **options)


def loss_of(model, x, level, call=lambda model, x: model(x)):
    with auto_cast(level=level):
        return F.mse_loss(call(model, x).astype(FULL), gs.tanh(x))


def train(model, optimizer, scaler, x, level, steps=6, **options):
    notes = []
    for _ in range(steps):
        loss = loss_of(model, x, level, **options)
        scaler.scale(loss).backward()
        scaler.minimize(optimizer, loss)
        optimizer.clear_grad()
        notes.append((loss.item(), scaler.state_dict()["scale"].item()))
    return notes


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_recompute_replays_the_casts(level):
    plain, again = (
        train(*make(level), GradScaler(), gs.to_tensor(X), level, **options)
        for options in ({}, {"call": recompute})
    )
    assert plain == again and plain[-1][0] < plain[0][0]


@pytest.mark.parametrize(
    ("level", "stage"), [("O1", 0), ("O1", 3), ("O2", 1), ("O2", 2), ("O2", 3)]
)
def test_sharded_training_skips_the_steps_that_dense_does(level, stage):
    def run(grid):
        (model, optimizer), x = make(level, master_grad=True), gs.to_tensor(X)
        scaler = GradScaler(init_loss_scaling=2.0**30, decr_ratio=2.0**-20)
        if grid:
            model[0].weight = dist.shard_tensor(model[0].weight, grid, [R, S1])
            model[3].weight = dist.shard_tensor(model[3].weight, grid, [R, S0])
            dist.shard_layer(model, grid)
            stages = getattr(dist, f"ShardingStage{stage}")("dp", grid) if stage else None
            dist.shard_optimizer(optimizer, stages)
            x, scaler = dist.shard_tensor(x, grid, [S0, R]), dist.shard_scaler(scaler)
        return train(model, optimizer, scaler, x, level, call=recompute)

    dense = run(None)
    assert [scale for _, scale in dense] == [1024] * 6
    np.testing.assert_allclose(run(mesh([[0, 1], [2, 3]], ["dp", "mp"])), dense, rtol=5e-3)


@pytest.mark.parametrize(("master_grad", "scattered"), [(False, 2), (True, 4)])
def test_sharded_weights_are_cast_before_they_are_gathered(master_grad, scattered):
    line, layer = mesh([0, 1], ["dp"]), nn.Linear(4, 16, bias_attr=False)
    optimizer = gs.optimizer.SGD(parameters=layer.parameters())
    dist.shard_optimizer(optimizer, dist.ShardingStage3("dp", line))
    decorate(layer, master_grad=master_grad)
    with dist.record_comms() as log, auto_cast():
        layer(dist.shard_tensor(X, line, [S0])).sum().backward()
    sent = [(event.kind, event.bytes // 32) for event in log.events]
    assert sent == [("all_gather", 2), ("reduce_scatter", scattered)]


def test_sharded_linear_layers_have_the_dense_dtype():
    layer, x = nn.Linear(4, 4), gs.to_tensor(X)
    with auto_cast():
        sharded = dist.shard_tensor(x, mesh([0, 1], ["dp"]), [S0])
        assert layer(x).dtype == layer(sharded).dtype == layer(x.astype(HALF)).dtype == HALF


@pytest.mark.parametrize("bad", [None, 0, 1, 2, 3])
def test_sharded_one_bad_element_on_one_rank_stops_all_meshes(bad):
    first, second = mesh([0, 1], ["x"]), mesh([2, 3], ["x"])
    local = dist.dtensor_to_local(dist.shard_tensor(X, second, [S0]))
    local.stop_gradient = False
    params = [leaf(X, first, [S0]), leaf(X, second, [S1]), leaf(X), local]
    optimizer, scaler = gs.optimizer.SGD(1.0, params), GradScaler(init_loss_scaling=4)
    for index, param in enumerate(params):
        grad = np.full_like(X, 4)
        grad[-1, -1] = np.nan if index == bad else 4
        spread = dist.dtensor_to_local(dist.shard_tensor(grad, second, [S0]))
        param.grad = spread if param is local else gs.to_tensor(grad)
    with dist.record_comms() as log:
        scaler.minimize(optimizer)
    assert max(event.bytes for event in log.events) <= 4
    assert scaler.state_dict()["scale"].item() == (4 if bad is None else 2)
    for param in (*params[:3], dist.dtensor_from_local(local, second, [S0])):
        np.testing.assert_array_equal(param.numpy(), X - (bad is None))


def test_sharded_pipelines_follow_the_scale():
    def run(meshes):
        weights = [leaf(X[i : i + 4], meshes and meshes[i], [R]) for i in (0, 1)]
        x = dist.shard_tensor(X, meshes[0], [S0]) if meshes else gs.to_tensor(X)
        optimizer = gs.optimizer.SGD(0.1, weights)
        scaler = GradScaler(init_loss_scaling=2.0**30, decr_ratio=2.0**-20, incr_every_n_steps=1)

        def scaled(x):
            x = recompute(lambda h: gs.tanh(h @ weights[0]), x)
            x = dist.reshard(x, meshes[1], [S0]) if meshes else x
            return scaler.scale(((x @ weights[1]) ** 2).mean())

        with auto_cast():
            step = meshes and ir.pipeline(ir.trace(scaled, x, grad=True), "1F1B")
        for _ in range(3):
            with auto_cast(level="OD" if meshes else "O1"):
                step([(x,), (x,)]) if meshes else (scaled(x) + scaled(x)).backward()
            scaler.minimize(optimizer)
            optimizer.clear_grad()
        assert scaler.state_dict()["scale"].item() == 4096
        return [weight.numpy() for weight in weights]

    np.testing.assert_allclose(
        run([mesh([0, 1], ["x"]), mesh([2, 3], ["x"])]), run(None), atol=2e-3
    )


def test_a_dry_run_sees_the_casts_and_leaves_the_scaler_alone():
    (model, optimizer), scaler = make(), GradScaler(incr_every_n_steps=1)

    def peak():
        with dist.dry_run() as report:
            scaler.scale(model[0](gs.ones([100_000, 4])).tanh()[0].sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        return report.peak_bytes

    with auto_cast():
        assert peak() < 0.6 * auto_cast(False)(peak)()
    assert scaler.state_dict()["scale"].item() == 65536


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_a_dry_run_prices_float32_gradients_in_full(level):
    line = mesh([0, 1], ["dp"])
    with dist.dry_run() as report:
        model = nn.Sequential(*(nn.Linear(100, 100, bias_attr=False) for _ in range(10)))
        optimizer = gs.optimizer.SGD(parameters=dist.shard_layer(model, line).parameters())
        decorate(model, dist.shard_optimizer(optimizer), level, master_grad=True)
        optimizer.state_dict()
        report.restart()
        with auto_cast(level=level):
            model(dist.shard_tensor(gs.ones([2, 100]), line, [S0])).sum().backward()
    assert report.memory["gradients"] == (10 * 4 + 2) * 100 * 100  # and the last, before its cast


def test_unscaling_takes_no_memory():
    with dist.dry_run() as report:
        weight = gs.create_parameter([1000, 100])
        weight.grad = gs.ones([1000, 100])
        report.restart()
        GradScaler().minimize(gs.optimizer.SGD(parameters=[weight]))
    assert 800_000 <= report.peak_bytes < 800_100


def test_the_scale_grows_and_shrinks():
    weight, scales = leaf(X), []
    optimizer = gs.optimizer.SGD(0.0, [weight])
    scaler = GradScaler(init_loss_scaling=8, incr_every_n_steps=2, decr_every_n_nan_or_inf=2)
    for value in (1, np.inf, 1, 1, np.inf, np.nan, np.inf):
        weight.grad = gs.full_like(weight, value)
        scaler.unscale_(optimizer)
        with pytest.raises(RuntimeError, match=r"unscale_\(\) has been called"):
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        with pytest.raises(RuntimeError, match=r"step\(\) has been called"):
            scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.state_dict()["scale"].item())
    assert scales == [8, 8, 8, 16, 16, 8, 8]
    off = GradScaler(False)
    assert off.scale(weight) is weight and off.state_dict() == {}
    with pytest.raises(ValueError, match="incr_ratio must be above 1"):
        GradScaler(incr_ratio=1)


@pytest.mark.parametrize("way", ["checkpoint", "pickle"])
def test_a_run_resumes_exactly(way, tmp_path):
    def fresh():
        return *make("O2", save_dtype=FULL), GradScaler(True, 2.0**18, incr_every_n_steps=2)

    def state(parts):
        return {str(at): part.state_dict() for at, part in enumerate(parts)}

    first, second, x, path = fresh(), fresh(), gs.to_tensor(X), str(tmp_path / "run")
    train(*first, x, "O2", 5)
    assert {tensor.dtype.name for tensor in first[0].state_dict().values()} == {FULL}
    if way == "checkpoint":
        dist.save_state_dict(state(first), path)
        dist.load_state_dict(state(second), path)
    else:
        gs.save(state(first), path)
        for part, saved in zip(second, gs.load(path).values(), strict=True):
            part.set_state_dict(saved)
    runs = [gs.seed(1) or train(*parts, x, "O2") for parts in (first, second)]
    assert runs[0] == runs[1] and len({scale for _, scale in runs[0]}) > 1


def test_decorate():
    def kinds(model):
        return [layer.weight.dtype.name for layer in model if hasattr(layer, "weight")]

    assert kinds(make()[0]) == [FULL] * 3
    assert kinds(make("O2")[0]) == [HALF, FULL, HALF]
    assert kinds(make("O2", dtype="bfloat16")[0]) == ["bfloat16"] * 3
    assert kinds(make("O2", excluded_layers=nn.Linear)[0]) == [FULL] * 3
    model = make()[0]
    assert decorate([model], level="O2", excluded_layers=[model[0]]) == [model]
    assert kinds(model) == [FULL, FULL, HALF]
    assert "param_0.master" in make("O2")[1].state_dict()
    assert "param_0.master" not in make("O2", master_weight=False)[1].state_dict()


@pytest.mark.parametrize(("found", "scale", "counts"), [(False, 16, [0, 0]), (True, 4, [0, 0])])
def test_sharded_update_loss_scaling_counts_once(found, scale, counts):
    line = mesh([0, 1, 2], ["x"])
    x = dist.shard_tensor(X, line, [S0])
    state = [dist.shard_tensor(gs.to_tensor([n]), line, [R]) for n in (8.0, 2, 1)]
    with dist.record_comms() as log:
        gs.ops.update_loss_scaling_([x], gs.to_tensor([found]), *state, 3, 2, 2.0, 0.5)
    assert [tensor.item() for tensor in state] == [scale, *counts] and not log.events
    np.testing.assert_array_equal(x.numpy(), X * (not found))


def test_limits_of_dtypes():
    info = gs.finfo(gs.bfloat16)
    assert (info.eps, info.tiny, info.resolution, info.bits) == (2**-7, 2**-126, 0.01, 16)
    assert gs.finfo(HALF).min == -65504 and gs.finfo("complex64").dtype == FULL
    assert (gs.iinfo("int8").min, gs.iinfo(gs.uint8).max) == (-128, 255)
    with pytest.raises(ValueError, match="use iinfo"):
        gs.finfo("int32")
