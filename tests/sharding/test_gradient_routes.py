"""Gradients and writes where dense, sharded and local tensors, or two meshes, meet."""

import itertools

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, assert_shards, leaf, mesh, spread

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops
from gradsmith.distributed import dtensor_from_local as from_local
from gradsmith.distributed import dtensor_to_local as to_local


def factors():
    values = np.array([1.0, 2.0])
    return [
        gs.to_tensor(values),
        dist.shard_tensor(values * 10, mesh([0, 1]), [S0]),
        dist.shard_tensor(values * 100, mesh([1, 0]), [S0]),
    ]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_a_dense_tensor_sums_gradients_from_dense_ops_and_two_meshes(order):
    x, used = leaf([1, 1]), factors()
    hidden = x * 2
    assert_close(gs.grad([hidden * used[i] for i in order], x)[0], [222.0, 444])
    for i in order:
        (x * used[i]).backward()
    assert x.grad.placements is None and x.grad.tolist() == [111, 222]


def test_one_output_of_several_gets_gradients_in_two_layouts():
    line = mesh([0, 1])
    x = leaf(np.ones((4, 2)), line, [R])
    first, second = ops.split_with_num(x, 2, 0)
    rows, columns = (dist.shard_tensor(np.eye(2), line, [p]) for p in (S0, S1))
    ((first * rows).sum() + (first * columns).sum() + second.sum()).backward()
    assert_close(x.grad, [[2.0, 0], [0, 2], [1, 1], [1, 1]])


def test_an_unused_output_that_is_a_pending_sum_has_a_zero_gradient():
    x = spread(np.ones(4), mesh([0, 1]), [P])
    x.stop_gradient = False
    ops.split_with_num(x, 2, 0)[0].backward()
    assert_close(x.grad, [1.0, 1, 0, 0])


def test_a_gradient_given_as_a_pending_sum_is_reduced():
    x = spread(np.ones(2), mesh([0, 1]), [P])
    x.stop_gradient = False
    x.grad = spread(np.array([3.0, 4.0]), mesh([0, 1]), [P])
    assert x.grad.placements == [R]
    assert_shards(x.grad, {0: [3, 4], 1: [3, 4]})


def test_a_hooks_result_takes_the_layout_of_its_tensor():
    x = leaf([1, 2, 3], mesh([0, 1]), [S0])
    x.register_hook(lambda grad: gs.to_tensor([4.0, 5.0, 6.0]))
    x.backward()
    assert_shards(x.grad, {0: [4, 5], 1: [6]})


def test_a_pending_sum_that_the_forward_reduced_is_not_reduced_again():
    x = spread(np.array([1.0, 2.0]), mesh([0, 1]), [P])
    x.stop_gradient = False
    out = x.log()
    with dist.record_comms() as log:
        out.backward()
    assert not log.events
    assert_close(x.grad, [1, 0.5])


def test_the_gradient_of_a_slice_is_reduced_while_it_is_small():
    line = mesh([0, 1])
    w = leaf(np.ones(100), line, [R])
    loss = (w[:2] * dist.shard_tensor(np.ones((4, 2)), line, [S0])).sum()
    with dist.record_comms() as log:
        loss.backward()
    assert [(event.kind, event.bytes) for event in log.events] == [("all_reduce", 16)]
    assert_close(w.grad, [4.0] * 2 + [0] * 98)


def test_a_parameter_update_keeps_the_parameters_layout_and_dtype():
    line = mesh([0, 1])
    w = alias = dist.shard_tensor(np.ones((2, 2), "float32"), line, [S0], stop_gradient=False)
    whole = leaf(np.ones((2, 2)), line, [R])
    step = dist.shard_tensor(np.array([[1.0, 2], [3, 4]]), line, [S1])
    with gs.no_grad():
        w -= step
        whole -= step
    assert w is alias and (w.dtype, w.placements, whole.placements) == ("float32", [S0], [R])
    for updated in (w, whole):
        assert_close(updated, [[0.0, -1], [-2, -3]])


def test_an_update_of_a_snapshot_is_refused():
    view = dist.shard_tensor(np.ones(4), mesh([0, 1]), [S0])[:3]
    view.stop_gradient = False
    with gs.no_grad(), pytest.raises(RuntimeError, match="a write would be lost"):
        view -= 1


def test_a_cast_in_place_keeps_its_targets_layout():
    x = spread(np.array([1.0, 2.0]), mesh([0, 1]), [P])
    assert x.cast_("float32").placements == [P] and x.dtype == "float32"
    assert_close(x, [1.0, 2])


def test_shapes_that_depend_on_data():
    line = mesh([0, 1])
    x = dist.shard_tensor(np.array([1.0, 2, 3, -4]), line, [S0])
    assert_close(ops.masked_select(x, x > 0), [1.0, 2, 3])
    local = ops.masked_select(to_local(x), to_local(x) > 0)
    with pytest.raises(RuntimeError, match="different shapes"):
        _ = local.shape
    assert_close(from_local(local, line, [S0]), [1.0, 2, 3])


def test_an_empty_shard_has_no_say_in_any_or_all():
    no = dist.shard_tensor(np.array([False]), mesh([0, 1]), [S0])
    assert no.any().item() is False and (~no).all().item() is True


def test_a_local_input_that_was_saved_and_then_written_is_refused():
    local = to_local(leaf([1, 2, 3], mesh([0, 1]), [S0])) * 2
    out = local.log()
    local.scale_(10.0)
    with pytest.raises(RuntimeError, match="changed in place"):
        out.backward()


def test_a_view_of_a_local_tensor_is_known_as_one():
    local = to_local(leaf([1, 2, 3], mesh([0, 1]), [S0])) * 2
    view = local.unsqueeze(0)
    with pytest.raises(RuntimeError, match="through a view"):
        view.scale_(10.0)
    local.scale_(10.0)
    with pytest.raises(RuntimeError, match="changed its base"):
        view.backward()


def test_local_ops_record_only_what_dense_ones_would():
    local = to_local(leaf([1, 2, 3], mesh([0, 1]), [S0]))
    with gs.no_grad():
        assert (local * 2).stop_gradient
    assert (local.detach() * 2).stop_gradient and (local > 1).stop_gradient


def test_the_gradient_of_an_uneven_local_tensor_is_checked_and_copied():
    if dist.get_world_size() > 1:
        pytest.skip("only the rank at fault raises")
    line = mesh([0, 1])
    x = dist.per_rank(line, lambda rank: np.ones(2 - rank), stop_gradient=False)
    with pytest.raises(ValueError, match="grad has shards of shapes"):
        x.grad = dist.per_rank(line, lambda rank: np.ones(2))
    even, given = dist.per_rank(line, lambda rank: np.ones(2), False), gs.ones([2], "float64")
    even.grad = given
    even.grad.scale_(2.0)
    assert given.tolist() == [1, 1]
    assert_shards(even.grad, {0: [2, 2], 1: [2, 2]})
