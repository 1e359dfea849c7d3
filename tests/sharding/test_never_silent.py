"""Ordinary cases in which sharding easily gives wrong numbers without a word."""

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, assert_shards, kinds, leaf, mesh, spread

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops


def pending(first, second):
    line = mesh([0, 1])
    local = dist.per_rank(line, lambda rank: np.array([first, second][rank]))
    return dist.dtensor_from_local(local, line, [P])


@pytest.mark.parametrize(("data", "mean"), [(np.arange(15).reshape(5, 3), 7), ([[1, 2, 3]], 2)])
def test_mean_over_uneven_and_empty_shards(data, mean):
    x = leaf(data, mesh([0, 1]), [S0])
    assert x.mean().item() == pytest.approx(mean)
    x.mean().backward()
    assert_close(x.grad, np.full(x.shape, 1 / x.size))


def test_what_is_not_linear_reduces_a_pending_sum_first():
    total = leaf(np.arange(8), mesh([0, 1]), [S0]).sum().detach()
    assert total.placements == [P] and total.item() == 28
    assert (total + 5).item() == (total + gs.to_tensor(5.0)).item() == 33
    assert (5 - total).item() == -23
    assert ops.scale(total, 2.0, 1.0).item() == 57
    assert ops.full_like(total, 5).item() == 5
    assert total.fill_(3).item() == 3 and total.placements == [P]


def test_what_is_linear_leaves_it_pending():
    x = pending([1.0, 2.0], [3.0, 4.0])
    with dist.record_comms() as log:
        result = ops.reshape(-(x * 2 + x) / 4, [2, 1]).sum()
    assert result.placements == [P] and not log.events
    assert result.item() == -7.5


def test_casts_of_a_pending_sum():
    x = pending([0.6, 1.0], [0.6, -1.0])
    assert x.astype("int64").tolist() == [1, 0]
    assert x.astype("bool").tolist() == [True, False]
    assert ops.sum(x, [], "int64").item() == 1


def test_a_plan_never_replays_an_attribute():
    x = leaf(np.ones((4, 2)), mesh([0, 1]), [S0])
    for dtype in ("float32", "float16"):
        cast = x.astype(dtype)
        assert cast.dtype == dtype and all(s.dtype == dtype for s in cast.local_shards().values())
    assert [ops.scale(x, factor).sum().item() for factor in (2, 2.0, 3)] == [16, 16, 24]


@pytest.mark.parametrize(("target", "events"), [(S0, ["all_gather"]), (R, [])])
def test_the_gradient_of_a_resharded_pending_sum(target, events):
    line, a, b = mesh([0, 1]), np.arange(8.0).reshape(2, 4), np.arange(12.0).reshape(4, 3)
    x, w = leaf(a, line, [S1]), leaf(b, line, [S0])
    y = dist.reshard(x @ w, line, [target])
    loss = (y * y).sum()
    with dist.record_comms() as log:
        loss.backward()
    assert kinds(log) == events
    assert_close(x.grad, 2 * a @ b @ b.T)
    assert_close(w.grad, 2 * a.T @ a @ b)


@pytest.mark.parametrize(
    ("ranks", "shape", "placements", "new_shape", "kept"),
    [
        ([0, 1], (6, 4), [S0], (24,), [S0]),
        ([0, 1], (6, 4), [S1], (3, 2, 2, 2), [dist.Shard(2)]),
        ([0, 1], (5, 4), [S0], (5, 2, 2), [S0]),
        ([0, 1], (5, 1, 2), [S0], (1, 5, 2), [S1]),
        ([0, 1], (6, 4), [S1], (8, 3), None),
        ([0, 1], (5, 4), [S0], (20,), None),
        ([[0, 1], [2, 3]], (2, 4), [S0, S1], (8,), [S0, S0]),
    ],
)
def test_reshape_keeps_a_sharding_when_elements_stay(ranks, shape, placements, new_shape, kept):
    array = np.arange(float(np.prod(shape))).reshape(shape)
    x = leaf(array, mesh(ranks), placements)
    with dist.record_comms() as log:
        y = ops.reshape(x, new_shape)
        (y * y).sum().backward()
    assert y.placements == kept and not log.events if kept else log.events
    assert_close(y, array.reshape(new_shape))
    assert_close(x.grad, 2 * array)
    assert x.grad.placements == placements


def test_reshape_in_place_of_an_input_that_must_move():
    array = np.arange(24.0).reshape(6, 4)
    x = dist.shard_tensor(array, mesh([0, 1]), [S1])
    assert x.reshape_([8, 3]) is x
    assert_close(x.add_(gs.to_tensor(1.0)), array.reshape(8, 3) + 1)


def test_expand_as_takes_each_rank_its_own_shape():
    x, like = leaf([[1, 2, 3]], mesh([0, 1]), [S1]), leaf(np.ones((5, 3)), mesh([0, 1]), [S0])
    y = ops.expand_as(x, like)
    assert_close(y, [[1.0, 2, 3]] * 5)
    y.sum().backward()
    assert_close(x.grad, [[5.0] * 3])


def test_squeeze_reads_the_global_shape():
    y = ops.squeeze(leaf(np.ones((3, 5, 1)), mesh([0, 1]), [S0]))
    assert y.shape == (3, 5)
    assert_shards(y, {0: np.ones((2, 5)), 1: np.ones((1, 5))})


@pytest.mark.parametrize("placement", [S0, S1])
@pytest.mark.parametrize("factor", [1, 1000])
@pytest.mark.parametrize("is_soft", [False, True])
def test_cross_entropy_never_gathers_the_logits(placement, factor, is_soft):
    logits = np.random.default_rng(0).normal(size=(3, 701)) * factor
    labels = 0.9 * np.eye(701)[[0, 350, 700]] + 0.1 / 701 if is_soft else [[0], [-100], [700]]
    dense, sharded = leaf(logits), leaf(logits, mesh([0, 1]), [placement])
    losses = []
    with dist.record_comms() as log:
        for x in (dense, sharded):
            losses.append(ops.cross_entropy_with_softmax(x, gs.to_tensor(labels), is_soft)[1].sum())
            losses[-1].backward()
    assert all(event.bytes <= 3 * 8 for event in log.events)
    assert np.isfinite(losses[1].item())
    assert_close(losses[1], losses[0])
    assert_close(sharded.grad, dense.grad)


def test_embedding_never_gathers_the_table():
    table, ids = np.arange(21.0).reshape(7, 3), gs.to_tensor([[6, 0], [3, 3]])
    dense, sharded = leaf(table), leaf(table, mesh([0, 1]), [S0])
    with dist.record_comms() as log:
        outs = [ops.embedding(ids, weight, 0) for weight in (dense, sharded)]
        for out in outs:
            out.sum().backward()
    assert not log.events and sharded.grad.placements == [S0]
    assert_close(outs[1], outs[0])
    assert_close(sharded.grad, dense.grad)


REDUCTIONS = {
    "max": lambda x: ops.max(x, [1]),
    "min": lambda x: ops.min(x, [1]),
    "argmax": lambda x: ops.argmax(x, 1),
    "logsumexp": lambda x: ops.logsumexp(x, [1]),
    "p_norm": lambda x: ops.p_norm(x, 3.0, 1),
    "frobenius_norm": lambda x: ops.frobenius_norm(x, [0, 1], False, False),
    "layer_norm": lambda x: ops.layer_norm(x),
    "softmax": lambda x: ops.softmax(x, 1),
    "log_softmax": lambda x: ops.log_softmax(x, 1),
}


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("ranks", [[0, 1], [[0, 1], [2, 3]]], ids=str)
def test_work_over_a_sharded_dim_moves_reduced_values_only(name, ranks):
    array, grid = np.random.default_rng(0).normal(size=(3, 101)), mesh(ranks)
    dense, sharded = leaf(array), leaf(array, grid, [S1] * grid.ndim)
    with dist.record_comms() as log:
        outs = [REDUCTIONS[name](x) for x in (dense, sharded)]
        for out in outs:
            if not out.stop_gradient:
                out.sin().sum().backward()
    assert log.events and all(event.bytes <= 2 * 3 * 8 for event in log.events)
    assert_close(outs[1], outs[0])
    if dense.grad is not None:
        assert_close(sharded.grad, dense.grad)


def test_an_empty_shard_has_no_say_in_a_maximum():
    x = dist.shard_tensor(np.array([[-5, -7]]), mesh([0, 1]), [S0])
    assert (x.max().item(), (-x).min().item()) == (-5, 5)


@pytest.mark.parametrize(
    ("ranks", "placements"),
    [([0, 1], [S0]), ([1], [R]), ([0, 1, 2, 3], [S1]), ([[0, 1], [2, 3]], [S0, S1]), ([0, 1], [P])],
)
def test_random_draws_do_not_depend_on_the_mesh(ranks, placements):
    def draws(x):
        gs.seed(0)
        masks = [ops.dropout(x, None, 0.5, False, "upscale_in_train", 0, False) for _ in range(2)]
        return [t.numpy() for t in (*masks, ops.bernoulli(x / 2), ops.gaussian([3], 0, 1, 0, None))]

    dense = draws(gs.to_tensor(np.ones((5, 6))))
    assert not np.array_equal(dense[0], dense[1])
    for got, want in zip(
        draws(spread(np.ones((5, 6)), mesh(ranks), placements)), dense, strict=True
    ):
        np.testing.assert_array_equal(got, want)


def test_a_tensor_without_elements_takes_the_kernel():
    x = dist.shard_tensor(np.zeros((5, 0)), mesh([0, 1]), [S1])
    assert ops.softmax(x, -1).shape == (5, 0)
    assert ops.p_norm(x, 2.0, -1).tolist() == [0] * 5


@pytest.mark.skipif(dist.get_world_size() > 1, reason="only the rank that overflows raises")
def test_a_float16_term_that_overflows_raises():
    values = np.array([6e4, 6e4, -6e4, -6e4], "float16")
    x = dist.shard_tensor(values, mesh([0, 1]), [S0])
    terms = dist.shard_tensor(values, mesh([[0, 1], [2, 3]]), [S0, S0]).sum()
    for compute in (
        x.sum,
        lambda: x @ gs.ones([4], "float16"),
        lambda: pending(values[0], values[2]) * 2,
        lambda: dist.reshard(terms, terms.process_mesh, [P, R]),
    ):
        with pytest.raises(ValueError, match="does not fit float16"):
            compute()
    assert x.astype("float32").sum().item() == x.mean().item() == 0


def test_a_float16_infinity_passes_through_a_pending_sum():
    x = dist.shard_tensor(np.array([np.inf, 1, 2], "float16"), mesh([0, 1]), [S0])
    assert (x.sum() * 2).item() == np.inf and (-x).max().item() == -1
