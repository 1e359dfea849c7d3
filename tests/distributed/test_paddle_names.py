"""The smaller names of Paddle's `distributed`."""

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import nn

X = np.arange(24.0).reshape(6, 4)


@pytest.fixture
def grid():
    return mesh([[0, 1], [2, 3]], ["dp", "mp"])


def test_axes_without_a_placement_replicate(grid):
    assert dist.dtensor_from_fn(gs.ones, grid, [S1], [2, 4]).placements == [S1, R]


@pytest.mark.parametrize(
    ("how", "reduce"),
    [("kRedSum", np.sum), ("kRedAvg", np.mean), ("kRedMax", np.max), ("kRedProd", np.prod)],
)
def test_another_reduction_is_converted_where_it_enters(grid, how, reduce):
    local = dist.dtensor_to_local(leaf(X, grid, [S0, S1]))
    out = dist.dtensor_from_local(local, grid, [dist.Partial(dist.ReduceType[how]), S1])
    assert_close(out, reduce(X.reshape(2, 3, 4), 0))


def test_no_tensor_is_held_as_another_reduction(grid):
    assert dist.Partial(dist.ReduceType.kRedSum) == P
    with pytest.raises(ValueError, match="always a sum"):
        dist.shard_tensor(X, grid, [dist.Partial(dist.ReduceType.kRedMax)])


def test_local_map_and_local_layer(grid):
    def peaks(x, *, scale):
        return {"peak": x.max() * scale, "label": "text"}

    class Peak(dist.LocalLayer):
        def forward(self, x):
            return x.max()

    x = leaf(X, grid, [S1])
    with pytest.raises(ValueError, match="reshard_inputs=True"):
        dist.local_map(peaks, [[P], None], [[S0]])(x, scale=2)
    out = dist.local_map(peaks, [[P], None], [[S0]], reshard_inputs=True)(x, scale=2)
    out["peak"].backward()
    assert (out["peak"].item(), out["label"]) == (2 * (11 + 23), "text")
    assert_close(x.grad, 2.0 * np.isin(X, [11, 23]))
    assert Peak([(grid, [P, R])], None)(x).item() == 21 + 23


def test_a_sharded_loader_gives_each_field_its_mesh(grid):
    data = gs.io.TensorDataset([gs.to_tensor(X), gs.arange(6)])
    loader, other = gs.io.DataLoader(data, batch_size=4), mesh([[4, 5]], ["mp", "dp"])
    sharded = dist.shard_dataloader(loader, [grid, other], shard_dims="dp")
    (x, y), (rest, _) = sharded()
    assert (len(sharded), x.placements, y.placements, y.process_mesh) == (
        2,
        [S0, R],
        [R, S0],
        other,
    )
    assert_close(gs.concat([x, rest]), X)
    batches = [{"x": gs.to_tensor(X), "y": gs.ones([6]), "name": "a"}]
    [batch] = dist.shard_dataloader(batches, grid, ["x", "y"], "mp", dense_tensor_idx=[[], [0]])
    assert (batch["x"].placements, batch["y"].placements, batch["name"]) == ([R, S0], None, "a")


def test_lazy_parameters_get_the_values_that_they_would_have_had(grid):
    def build():
        gs.seed(1)
        return nn.Sequential(nn.Embedding(5, 4, padding_idx=1), nn.Linear(4, 4), nn.Linear(4, 4))

    expected, after = build().state_dict(), gs.rand([2])
    with gs.LazyGuard():
        model = build()
    assert_close(gs.rand([2]), after)
    model[2].weight.initialize()
    for key, value in dist.shard_layer(model, grid).state_dict().items():
        assert type(value) is nn.Parameter
        assert_close(value, expected[key])


def test_a_lazy_model_takes_no_memory():
    with gs.LazyGuard():
        layer = nn.Linear(2**22, 2**22)
    with dist.dry_run():
        assert layer.weight.shape == [2**22, 2**22]


def test_a_dense_input_that_is_declared_sharded_gets_a_warning(grid):
    with pytest.warns(UserWarning, match="every rank takes all of it"):
        dist.local_map(gs.sum, [[P]], [[S0]], grid)(gs.ones([4]))


def test_a_sharded_loader_is_an_iterator_too(grid):
    loader = dist.shard_dataloader([gs.zeros([2]), gs.ones([2])], grid, shard_dims="dp")
    assert [next(loader).sum().item() for _ in range(2)] == [0, 2]
    assert next(loader, None) is None and len(list(loader)) == 2


def test_a_parameter_says_whether_it_has_been_made():
    with gs.LazyGuard():
        weight = nn.Linear(2, 2).weight
    assert not weight._is_initialized()
    weight.initialize()
    assert weight._is_initialized()


def test_paddles_import_paths():
    from gradsmith.distributed.auto_parallel.api import dtensor_from_local
    from gradsmith.distributed.fleet.recompute import recompute

    assert dtensor_from_local is dist.dtensor_from_local
    assert recompute is dist.fleet.recompute is dist.fleet.utils.recompute
    assert dist.fleet.auto.set_mesh is dist.set_mesh
