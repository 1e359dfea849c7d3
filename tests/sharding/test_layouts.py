"""Meshes, placements, and every move between them."""

import itertools

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, assert_shards, kinds, leaf, mesh, spread

import gradsmith as gs
import gradsmith.distributed as dist


@pytest.mark.parametrize(
    ("ranks", "names", "error", "words"),
    [
        ([0, 1, 1], None, ValueError, "rank 1 is repeated"),
        ([], None, ValueError, "at least one rank"),
        ([0, -1], None, ValueError, "rank -1 is negative"),
        ([[0, 1], [2]], None, ValueError, "one length"),
        ([0.5, 1], None, TypeError, "integer ranks"),
        ([0, 1], ["a", "b"], ValueError, "has 1 axes, but dim_names has 2"),
        ([[0, 1]], ["a", "a"], ValueError, "repeats a name"),
        ([0, 1], "dp", TypeError, "list of strings"),
    ],
)
def test_bad_meshes(ranks, names, error, words):
    with pytest.raises(error, match=words):
        dist.ProcessMesh(ranks, names)


@pytest.mark.parametrize(
    ("placements", "error", "words"),
    [
        ([R, R], ValueError, "has 1 axes, but 2 placements"),
        ([dist.Shard(2)], ValueError, r"Shard\(2\) is out of range for a tensor of 2 dims"),
        ([dist.Shard(-3)], ValueError, "out of range"),
        (["S0"], TypeError, "placements must be a list"),
        (S0, TypeError, "placements must be a list"),
    ],
)
def test_bad_placements(placements, error, words):
    with pytest.raises(error, match=words):
        dist.shard_tensor(np.ones((2, 2)), mesh([0, 1]), placements)


def test_sub_meshes():
    grid = mesh([[0, 1], [2, 3]], ["pp", "mp"])
    assert grid.get_mesh_with_dim("pp", 1) == dist.ProcessMesh([2, 3], ["mp"]) == grid[1]
    assert grid.get_mesh_with_dim("mp", 0) == dist.ProcessMesh([0, 2], ["pp"])
    assert grid.get_mesh_with_dim("mp") == dist.ProcessMesh([[0, 2], [1, 3]], ["mp", "pp"])
    with pytest.raises(ValueError, match="no axis 'dp'"):
        grid.get_mesh_with_dim("dp", 0)
    with pytest.raises(IndexError, match="out of range"):
        grid.get_mesh_with_dim("pp", 2)


def test_two_axes_cut_one_dim_from_the_outside_in():
    grid = mesh([[0, 1], [2, 3]])
    tiny = dist.shard_tensor([7, 8], grid, [S0, S0])
    assert_shards(tiny, {0: [7], 1: [], 2: [8], 3: []})
    assert tiny.tolist() == [7, 8]
    ten = dist.shard_tensor(np.arange(10), grid, [S0, dist.Shard(-1)])
    assert_shards(ten, {0: [0, 1, 2], 1: [3, 4], 2: [5, 6, 7], 3: [8, 9]})


@pytest.mark.parametrize("ranks", [[1, 0], [0, 1, 2], [[0, 1], [2, 3]], [[0], [1]]], ids=str)
@pytest.mark.parametrize("shape", [(5, 3), (1, 2), (0, 3)])
def test_every_move_keeps_the_value(ranks, shape):
    grid, array = mesh(ranks), np.arange(float(np.prod(shape))).reshape(shape)
    layouts = [list(layout) for layout in itertools.product([R, P, S0, S1], repeat=grid.ndim)]
    for before in layouts:
        source = spread(array, grid, before)
        for after in layouts:
            moved = dist.reshard(source, grid, after)
            assert moved.placements == after
            assert_close(moved, array)


@pytest.mark.parametrize(
    ("before", "after", "events"),
    [
        (S0, R, [("all_gather", 3 * 128)]),
        (S0, S1, [("all_to_all", 3 * 128 // 4)]),
        (P, R, [("all_reduce", 2 * 3 * 512 // 4)]),
        (P, S1, [("reduce_scatter", 3 * 512 // 4)]),
        (R, S0, []),
        (R, P, []),
        (S0, P, []),
    ],
)
def test_what_each_move_logs(before, after, events):
    line = mesh([0, 1, 2, 3], ["x"])
    x = dist.shard_tensor(np.ones((8, 8)), line, [before])
    with dist.record_comms() as log:
        dist.reshard(x, line, [after])
    assert [(event.kind, event.bytes) for event in log.events] == events
    for event in log.events:
        assert (event.op, event.axis) == ("reshard", "x")
        assert event.source.startswith(f"{__file__}:")


def test_reading_is_logged_but_not_over_an_axis_of_one_rank():
    x = dist.shard_tensor(np.ones((4, 4)), mesh([[0, 1]], ["one", "two"]), [S0, S1])
    with dist.record_comms() as log:
        x.numpy()
    assert [(event.op, event.axis) for event in log.events] == [("numpy", "two")]


def test_printing_shows_the_layout_and_sends_nothing():
    x = dist.shard_tensor(np.ones((5, 3)), mesh([0, 1], ["dp"]), [S0])
    with dist.record_comms() as log:
        text = repr(x)
    for part in ("shape=[5, 3]", "{0: [3, 3], 1: [2, 3]}", "[0, 1], dim_names=['dp']", "[S0]"):
        assert part in text
    assert not log.events


def test_shard_tensor_copies_and_makes_a_leaf():
    array, line = np.ones(4), mesh([0, 1])
    replicas, pieces = (dist.shard_tensor(array, line, [placement]) for placement in (R, S0))
    array[:] = 5
    assert replicas.tolist() == pieces.tolist() == [1] * 4
    made = dist.shard_tensor(leaf([1, 2]) * 2, line, [S0])
    assert made.is_leaf and not made.stop_gradient


@pytest.mark.parametrize("other", [[2, 3], [1, 2, 0], [[3, 2], [1, 0]], [1]], ids=str)
def test_reshard_to_another_mesh_with_gradients(other):
    here, there = mesh([0, 1]), mesh(other)
    array = np.arange(15.0).reshape(5, 3)
    for before, after in itertools.product([R, P, S0, S1], repeat=2):
        x = spread(array, here, [before])
        x.stop_gradient = False
        moved = dist.reshard(x, there, [after] * there.ndim)
        assert moved.process_mesh == there
        assert_close(moved, array)
        (moved * moved).sum().backward()
        assert x.grad.process_mesh == here
        assert_close(x.grad, 2 * array)


def test_a_move_between_meshes_sends_only_what_is_lacking():
    x = dist.shard_tensor(np.ones(8), mesh([0, 1]), [S0])
    everywhere = dist.shard_tensor(np.ones(8), mesh([0, 1, 2, 3]), [R])
    with dist.record_comms() as log:
        dist.reshard(x, mesh([2, 3]), [S0])
        dist.reshard(everywhere, mesh([2, 3]), [S0])
    assert [(e.kind, e.bytes, e.axis) for e in log.events] == [("send_recv", 32, None)]


def test_inputs_on_two_meshes_are_an_error_that_names_both():
    a, b = leaf([1, 2], mesh([0]), [S0]), leaf([3, 4], mesh([1]), [S0])
    with pytest.raises(
        ValueError, match=r"add: input y is on ProcessMesh\(\[1\].* on ProcessMesh\(\[0\]"
    ):
        a + b
    with pytest.raises(ValueError, match=r"concat: input x\[1\] is on"):
        gs.ops.concat([a, b])
    b.skip_check_mesh = True
    product = b * a
    assert product.process_mesh == a.process_mesh
    product.sum().backward()
    assert b.grad.process_mesh == b.process_mesh
    assert_close(b.grad, [1, 2])


def test_a_scalar_on_the_global_mesh_serves_experts_on_sub_meshes():
    grid = mesh([[0, 1], [2, 3]], ["ep", "mp"])
    rate = leaf(0.5, grid, [R, R])
    experts = [leaf([1, 2, 3], grid.get_mesh_with_dim("ep", index), [S0]) for index in (0, 1)]
    with dist.record_comms() as log:
        steps = [rate * expert for expert in experts]
    assert not log.events
    assert [step.process_mesh for step in steps] == [e.process_mesh for e in experts]
    (steps[0].sum() + steps[1].sum()).backward()
    assert rate.grad.item() == 12 and rate.grad.process_mesh == grid


def test_a_norm_over_tensors_on_different_meshes():
    parts = [leaf([3, 0], mesh([0, 1]), [S0]), leaf([0, 4], mesh([2, 3]), [S0]), leaf([12])]
    norm = gs.ops.add_n([(part * part).sum() for part in parts]).sqrt()
    assert norm.item() == 13
    for part in parts[:2]:
        assert (part / norm).placements == [S0]
    norm.backward()
    for part in parts:
        assert_close(part.grad, part.numpy() / 13)
    assert not parts[2].grad.is_dist()


def test_dense_inputs_count_as_replicated_and_stay_dense():
    weight = leaf(np.arange(6).reshape(2, 3))
    x = leaf(np.ones((5, 3)), mesh([0, 1]), [S0])
    strided = gs.ops.transpose(weight * 2, [1, 0])
    seen = []
    strided.register_hook(lambda grad: seen.append(grad.is_dist()))
    with dist.record_comms() as log:
        (x @ strided).sum().backward()
    assert kinds(log) == ["all_reduce"] and seen == [False]
    assert not strided.is_dist() and not weight.grad.is_dist()
    assert_close(weight.grad, np.full((2, 3), 10.0))


def test_backward_starts_in_the_layout_of_the_loss():
    x, seen = leaf(np.ones((4, 2)), mesh([0, 1]), [S0]), []
    for loss in (x * 2, x.sum()):
        loss.register_hook(lambda grad: seen.append(grad.placements))
        loss.backward()
    assert seen == [[S0], [R]]
