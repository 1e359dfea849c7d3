"""Local tensors."""

import gc
import weakref

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, assert_shards, kinds, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops
from gradsmith.distributed import dtensor_from_local as from_local
from gradsmith.distributed import dtensor_to_local as to_local


def test_a_dense_tensor_is_its_own_local_one():
    x = leaf([1, 2])
    assert to_local(x) is x


def test_a_round_trip_of_a_pending_sum_changes_no_gradient():
    line = mesh([0, 1])
    x = leaf([1, 2, 3, 4], line, [S0])
    total = from_local(to_local(x.sum()), line, [P])
    (total * total).backward()
    assert_close(x.grad, [20.0] * 4)


@pytest.mark.parametrize("is_dense", [False, True])
def test_a_replicated_weight_gets_the_summed_gradient(is_dense):
    line = mesh([0, 1])
    weight = leaf([3]) if is_dense else leaf([3], line, [R])
    w, data = to_local(weight), to_local(leaf([1, 2], line, [S0]))
    loss = from_local((w * w * data).sum(), line, [P])
    with dist.record_comms() as log:
        loss.backward()
    assert kinds(log) == ["all_reduce"] and loss.item() == 27
    assert_close(weight.grad, [18.0])


@pytest.mark.parametrize(
    ("ranks", "placements"),
    [([0, 1], [S0]), ([1], [S0]), ([[0, 1], [2, 3]], [S0, S0]), ([[0, 1], [2, 3]], [R, S0])],
)
def test_local_code_on_uneven_shards_to_the_third_order(ranks, placements):
    grid, array = mesh(ranks), np.linspace(-1, 1, 6).reshape(3, 2)

    def derivatives(x, w, apply):
        value, found = apply(x, w).sum(), []
        for _ in range(3):
            grads = gs.grad(value, [x, w], create_graph=True)
            value = sum((grad * grad).sum() for grad in grads)
            found += grads
        return found

    def body(x, w):
        return ops.tanh(x @ w) * ops.mean(x, [1], True)

    dense = derivatives(leaf(array), leaf(array[:2]), body)
    sharded = derivatives(
        leaf(array, grid, placements),
        leaf(array[:2], grid, [R] * grid.ndim),
        lambda x, w: from_local(body(to_local(x), to_local(w)), grid, placements),
    )
    for got, want in zip(sharded, dense, strict=True):
        assert_close(got, want)


def test_ops_see_each_ranks_own_shape():
    local = to_local(leaf([1, 2, 6, 10, 20], mesh([0, 1]), [S0]))
    assert_shards(local.mean(), {0: 3.0, 1: 15.0})
    for read in (local.numpy, local.sum().item):
        with pytest.raises(RuntimeError, match="dtensor_from_local"):
            read()
    with pytest.raises(RuntimeError, match="different shapes"):
        _ = local.shape
    assert to_local(leaf(np.ones((4, 3)), mesh([0, 1]), [S0])).shape == (2, 3)


def test_from_local_infers_the_global_shape():
    line = mesh([0, 1])
    local = dist.per_rank(line, lambda rank: np.full((2, 3 - rank), rank + 1.0), False)
    x = from_local(local, line, [S1])
    assert_close(x, [[1.0, 1, 1, 2, 2]] * 2)
    gradient = dist.shard_tensor(np.arange(10.0).reshape(2, 5), line, [S0])
    x.backward(gradient)
    assert_shards(local.grad, {0: [[0, 1, 2], [5, 6, 7]], 1: [[3, 4], [8, 9]]})


@pytest.mark.parametrize(
    ("shapes", "placement"), [([(2,), (3,)], S0), ([(2, 2), (2, 3)], S0), ([(1,), (2,)], P)]
)
def test_from_local_refuses_shards_that_do_not_fit(shapes, placement):
    local = dist.per_rank(mesh([0, 1]), lambda rank: np.ones(shapes[rank]))
    with pytest.raises(ValueError, match=r"rank \d holds shape"):
        from_local(local, mesh([0, 1]), [placement])


def test_a_claim_of_replicas_is_checked():
    line = mesh([0, 1])
    with pytest.raises(ValueError, match="ranks 0 and 1 hold different values"):
        from_local(dist.per_rank(line, lambda rank: np.full((2, 3), rank)), line, [R])
    equal = dist.per_rank(line, lambda rank: np.ones(2), stop_gradient=False)
    (from_local(equal, line, [R]) * 3).sum().backward()
    assert_shards(equal.grad, {0: [3, 3], 1: [3, 3]})
    with pytest.raises(RuntimeError, match="once for each rank"):
        from_local(equal * 2, line, [R])


def test_a_function_of_the_terms_of_a_pending_sum_has_no_gradient():
    line = mesh([0, 1])
    term = to_local(leaf([1, 2], line, [S0]).sum())
    with pytest.raises(ValueError, match="different gradients"):
        from_local(term * term, line, [P]).backward()


def test_the_nodes_are_named_run_hooks_and_keep_no_data():
    line, seen = mesh([0, 1]), []
    x = leaf([1, 2, 3], line, [S0])
    doubled = x * 2
    local = to_local(doubled)
    back = from_local(local, line, [S0])
    assert (local.grad_fn.name, back.grad_fn.name) == (
        "dtensor_to_local_grad",
        "dtensor_from_local_grad",
    )
    local.register_hook(lambda grad: seen.append(grad) or grad * 10)
    arrays = [weakref.ref(shard.base) for shard in doubled.local_shards().values()]
    del doubled, local
    gc.collect()
    assert not any(array() is not None for array in arrays)
    back.sum().backward()
    assert_shards(seen[0], {0: [1, 1], 1: [1]})
    assert_close(x.grad, [20.0] * 3)


def test_a_local_write_reaches_the_dist_tensor_and_the_version_counter():
    x = leaf([1, 2, 3], mesh([0, 1]), [S0])
    grown = to_local(x).exp()
    with gs.no_grad():
        to_local(x).scale_(2.0)
        grown.scale_(2.0)
    assert_close(x, [2.0, 4, 6])
    with pytest.raises(RuntimeError, match="changed in place"):
        grown.sum().backward()


def test_ranks_draw_their_own_random_numbers():
    line = mesh([0, 1])
    gs.seed(1)
    local = ops.bernoulli(dist.per_rank(line, lambda rank: np.full(64, 0.5)))
    halves = from_local(local, line, [S0]).numpy().reshape(2, 64)
    assert not np.array_equal(*halves)


def test_uneven_local_tensors_check_each_ranks_shape():
    if dist.get_world_size() > 1:
        pytest.skip("only the rank at fault raises")
    x = dist.per_rank(mesh([0, 1]), lambda rank: np.ones((2 - rank, 2)), stop_gradient=False)
    with pytest.raises(ValueError, match="grad has shards of shapes"):
        x.backward(gs.to_tensor(np.ones((2, 2))))
    with pytest.raises(ValueError, match="different numbers of outputs or of dims"):
        ops.squeeze(x)
