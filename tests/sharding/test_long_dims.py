"""Look-ups, scans and products over a sharded dim send little more than their results."""

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, kinds, leaf, mesh, spread
from sharding.agreeing import sent_backward, sent_by

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops

LENGTH = 40_000
IDS = np.array([5, -1, 20_000, 5, -LENGTH, 29_999])


def ids(*shape):
    return gs.to_tensor(IDS.reshape(shape))


LOOK_UPS = {
    "take_along_axis": lambda x: gs.take_along_axis(x, ids(2, 3), 1),
    "take_along_axis, broadcast": lambda x: gs.take_along_axis(x, ids(1, 6), -1),
    "index_sample": lambda x: gs.index_sample(x, ids(2, 3)),
    "gather": lambda x: gs.gather(x, ids(6, 1), 1),
    "gather one": lambda x: gs.gather(x, gs.to_tensor(-7), -1),
    "index_select": lambda x: gs.index_select(x, ids(6), 1),
    "gather_nd": lambda x: gs.gather_nd(x, gs.to_tensor([[1, -1], [0, 5], [-1, 20_000]])),
    "table[ids]": lambda x: x.T[ids(6)],
    "table[ids] of three dims": lambda x: x.T[ids(1, 2, 3)],
    "x[:, ids]": lambda x: x[:, ids(2, 3)],
    "x[:, 5]": lambda x: x[:, 5],
    "x[1, -1]": lambda x: x[1, -1],
    "x[:, 19_998:20_003]": lambda x: x[:, 19_998:20_003],
    "x[:, ::-7_001]": lambda x: x[:, ::-7_001],
}
OTHERS = {
    "topk": lambda x: gs.topk(x, 3)[0],
    "cumsum": lambda x: gs.cumsum(x, 1),
    "cumsum, exclusive": lambda x: ops.cumsum(x, -1, False, True, False),
    "cumsum, reverse": lambda x: ops.cumsum(x, 1, False, False, True),
    "cumsum, both": lambda x: ops.cumsum(x, 1, False, True, True),
    "prod": lambda x: gs.prod(x, 1),
    "prod of all": lambda x: gs.prod(x),
    "prod of all, transposed": lambda x: gs.prod(x.T, keepdim=True),
}
LAYOUTS = [([0, 1, 2], [S1]), ([[0, 1], [2, 3]], [S0, S1]), ([[0, 1], [2, 3]], [S1, S1])]


def near_one():
    return np.random.default_rng(0).uniform(0.99, 1.01, (2, LENGTH))


def is_little(sent):
    return sum(size for _, size in sent) < 2 * LENGTH * 8 / 100


@pytest.mark.parametrize(("ranks", "placements"), LAYOUTS)
@pytest.mark.parametrize("name", [*LOOK_UPS, *OTHERS])
def test_under_a_hundredth_moves(name, ranks, placements):
    def function(x):
        return [(LOOK_UPS | OTHERS)[name](x) + 0.0]  # which finishes a pending sum

    x = spread(near_one(), mesh(ranks), placements)
    assert is_little(sent_by(function, x) + sent_backward(function, x))


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_product_sends_little(exclusive, reverse):
    def function(x):
        return [ops.cumprod(x, 1, exclusive, reverse)]

    x = spread(near_one(), mesh([0, 1, 2]), [S1])
    assert is_little(sent_by(function, x))
    sent_backward(function, x)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "complex64"])
def test_look_ups_are_exact_in_any_dtype(dtype):
    array = np.random.default_rng(0).integers(-2, 2, (2, LENGTH)).astype("float32")
    if dtype not in ("bool", "int8"):
        array[:, [0, 5, 13_334, 20_000]] = np.nan, np.inf, np.nan, -np.inf
    dense = gs.to_tensor(array).astype(dtype)
    x = dist.shard_tensor(dense, mesh([0, 1, 2]), [S1])
    for look_up in LOOK_UPS.values():
        with dist.record_comms() as log:
            got = look_up(x).numpy()
        assert sum(event.bytes for event in log.events) < 400 and got.dtype == dense.dtype
        np.testing.assert_array_equal(*(a.astype(complex) for a in (got, look_up(dense).numpy())))


def test_an_infinite_gradient_reaches_only_its_own_element():
    x = leaf(near_one(), mesh([0, 1, 2]), [S1])
    for look_up in LOOK_UPS.values():
        out = look_up(x)
        [grad] = gs.grad(out, x, gs.full(out.shape, np.inf, "float64"))
        assert set(np.unique(grad.numpy())) == {0, np.inf}
        assert np.count_nonzero(grad.numpy()) <= out.size


@pytest.mark.skipif(dist.get_world_size() > 1, reason="only ranks with shards raise")
@pytest.mark.parametrize("bad", [LENGTH, -LENGTH - 1])
def test_an_index_out_of_range_is_refused(bad):
    x, index = spread(near_one(), mesh([0, 1]), [S1]), gs.to_tensor([[bad]])
    for call in (gs.take_along_axis, gs.gather, lambda x, index, _: x.T[index]):
        with pytest.raises(IndexError, match=f"index {bad} is out of range .* size {LENGTH}"):
            call(x, index, 1)


def test_any_slice_of_a_sharded_dim_gives_numpys_values():
    array, rng = np.arange(200.0), np.random.default_rng(0)
    x = leaf(array, mesh([[0, 1], [2, 3]]), [S0, S0])
    for _ in range(100):
        index = slice(*rng.integers(-220, 220, 2).tolist(), int(rng.choice([-49, -7, 5, 50])))
        expected = np.zeros(200)
        expected[index] = array[index]
        assert_close(x[index], array[index])
        assert_close(gs.grad(x[index], x, gs.to_tensor(array[index]))[0], expected)


def test_a_slice_across_ranks_is_a_snapshot():
    x = spread(near_one(), mesh([0, 1]), [S1])
    column = x[:, 5]
    assert column.placements == [P]
    with pytest.raises(RuntimeError, match="could not share its memory"):
        column.scale_(2.0)
    x.scale_(2.0)
    with pytest.raises(RuntimeError, match="has been written since"):
        column.numpy()


def test_a_large_result_is_not_summed():
    table = spread(np.ones((8, 1)), mesh([0, 1]), [S0])
    long = spread(near_one(), mesh([0, 1]), [S1])
    with dist.record_comms() as log:
        assert table[np.zeros(1000, "int64")].placements == [R]
        assert long[:, 1:].placements == [S0]
    assert kinds(log) == ["all_gather", "all_to_all"]


@pytest.mark.parametrize("zeros", [[7], [7, 8], [7, 30_000]])
def test_a_products_gradient_is_right_at_zeros(zeros):
    array = near_one()
    array[0, zeros] = 0
    x = spread(array, mesh([0, 1, 2]), [S1])
    assert is_little(sent_backward(lambda x: [gs.prod(x, 1)], x))
    x.stop_gradient = False
    assert np.count_nonzero(gs.grad(gs.prod(x, 1)[0], x)[0].numpy()) == (len(zeros) == 1)


def test_a_piece_that_overflows_after_a_zero_changes_nothing():
    array = np.full((3, 3000), 10.0)
    array[:, 5], array[1, -9], array[2, 2000] = 0, np.inf, 0
    x = spread(array, mesh([0, 1]), [S1])
    for function in (gs.prod, gs.cumprod):
        np.testing.assert_allclose(function(x, 1).numpy(), function(gs.to_tensor(array), 1).numpy())


def test_half_precision_pieces_are_not_rounded():
    array = np.repeat([-60.0, 100.0], 1000).astype("float16")  # the second piece overflows alone
    sums = gs.cumsum(spread(array, mesh([0, 1]), [S0]), 0)
    assert sums.placements == [S0] and sums.dtype == "float16"
    np.testing.assert_array_equal(sums.numpy(), np.cumsum(array, dtype=float).astype("float16"))


@pytest.mark.parametrize("dtype", ["bool", "int32", "uint8", "complex128"])
def test_scans_and_products_keep_their_dtypes(dtype):
    dense = gs.to_tensor(np.where(np.arange(600) % 250 == 249, -1, 1).astype(dtype))
    x = dist.shard_tensor(dense, mesh([0, 1, 2]), [S0])
    for function in (ops.cumsum, ops.cumprod, gs.prod):
        assert function(x, 0).dtype == function(dense, 0).dtype
        assert_close(function(x, 0), function(dense, 0))


@pytest.mark.parametrize("placement", [S0, S1])
def test_a_gradient_is_made_where_its_tensor_lies_whatever_the_layout_of_the_indices(placement):
    def function(x, index):
        return [gs.take_along_axis(x, index, 1) * index]

    line = mesh([0, 1])
    x, index = spread(near_one(), line, [S1]), spread(IDS.reshape(2, 3), line, [placement])
    assert is_little(sent_by(function, x, index) + sent_backward(function, x, index))
