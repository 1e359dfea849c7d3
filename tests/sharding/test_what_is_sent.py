"""The planner sends what a careful person would."""

import numpy as np
import pytest
from meshes import S0, S1, S2, P, R, assert_close, kinds, leaf, mesh, spread
from packages import arrays
from sharding.agreeing import on_line, sent_backward, sent_by

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith.runtime import rotate


def test_a_pending_sum_that_several_ops_need_is_reduced_once():
    def function(x, w):
        y = x @ w
        return [y.tanh(), y.exp(), y * y.sin()]

    x, w = (
        spread(a, mesh([0, 1]), [p]) for a, p in zip(arrays([4, 6], [6, 2]), [S1, S0], strict=True)
    )
    assert sent_by(function, x, w) == [("all_reduce", 64)]


def test_a_write_makes_it_be_reduced_again():
    [array] = arrays([3])
    total = spread(array, mesh([0, 1]), [P])
    total.tanh()
    total.detach().scale_(2.0)
    assert_close(total.tanh(), np.tanh(2 * array))


def test_einsum_and_multi_dot_pass_a_pending_sum_on():
    a, b = (
        spread(x, mesh([0, 1]), [p]) for x, p in zip(arrays([4, 4], [4, 4]), [R, P], strict=True)
    )

    def products(a, b):
        return [gs.einsum("ij,jk->ik", a, b), gs.linalg.multi_dot([a, b, a])]

    assert sent_by(products, a, b) == [] and {*(out.placements[0] for out in products(a, b))} == {P}
    assert_close(gs.einsum("ij,jk->ik", b, b), b.numpy() @ b.numpy())


@pytest.mark.parametrize("length", [1, 8, 512])
def test_weights_sharded_by_their_first_dim_are_gathered_at_any_length(length):
    line = mesh([0, 1])
    table, w, gain = (leaf(a, line, [S0]) for a in arrays([64, 16], [16, 16], [16]))
    ids = dist.shard_tensor(np.zeros((2, length), "int64"), line, [S0])
    with dist.record_comms() as log:
        logits = gs.matmul(F.embedding(ids, table) @ w * gain, table, transpose_y=True)
    assert logits.placements == [S0] and kinds(log) == ["all_gather"] * 4
    with dist.record_comms() as log:
        logits.sum().backward()
    assert set(kinds(log)) == {"all_gather", "reduce_scatter"}
    assert max(event.bytes for event in log.events) == 32 * 16 * 8


def test_a_row_on_another_dim_replaces_a_gather():
    a, b = (
        spread(x, mesh([0, 1]), [p]) for x, p in zip(arrays([4, 6], [4, 6]), [R, S0], strict=True)
    )
    assert sent_by(lambda a, b: [gs.concat([a, b])], a, b) == [("all_to_all", 48)]


def test_layouts_on_many_axes_give_the_dense_values():
    grid, rng = mesh(np.arange(32).reshape([2] * 5).tolist()), np.random.default_rng(0)
    x, y = arrays([5, 6, 4], [5, 4, 3])
    for _ in range(25):
        a, b, goal = ([[R, P, S0, S1, S2][i] for i in rng.integers(5, size=5)] for _ in range(3))
        out = spread(x, grid, a) @ spread(y, grid, b)
        assert_close(dist.reshard(out, grid, goal), x @ y)


@pytest.mark.parametrize(("stored", "used"), [("float32", "bfloat16"), ("float32", "float64")])
def test_a_gather_followed_by_a_cast_keeps_its_reduce_scatter(stored, used):
    line = mesh([0, 1])
    w = dist.shard_tensor(np.ones((4, 4), stored), line, [S0], stop_gradient=False)
    x = dist.shard_tensor(np.ones((6, 4)), line, [S0], dtype=used)
    loss = (x @ dist.reshard(w, line, [R]).astype(used)).sum()
    with dist.record_comms() as log:
        loss.backward()
    assert kinds(log) == ["reduce_scatter"] and w.grad.dtype == stored
    assert_close(w.grad, np.full((4, 4), 6))


@pytest.mark.parametrize("shift", [1, -3, 40_002, 9_000])
@pytest.mark.parametrize("length", [40_000, 40_001])
def test_roll_sends_what_crosses_a_boundary(length, shift):
    inputs, crossing = on_line(4, ([2, length], S1)), min(shift % length, -shift % length)

    def rolled(x):
        return [x.roll(shift, 1)]

    expected = [("send_recv", 2 * crossing * 8)]
    if shift == 9_000:
        inputs, expected = on_line(4, ([1, length], S1)), [("send_recv", crossing * 8)]
    assert sent_by(rolled, *inputs) == sent_backward(rolled, *inputs) == expected


def test_rotating_gives_numpys_values_in_any_layout():
    grid, rng = mesh([[2, 0], [1, 3]]), np.random.default_rng(0)
    for _ in range(60):
        [array] = arrays(rng.integers(1, 8, 3))
        x = spread(array, grid, [[R, P, S0, S1, S2][i] for i in rng.integers(5, size=2)])
        shifts = tuple(rng.integers(-40, 40, rng.choice([1, 3])).tolist())
        expected = np.roll(array, shifts, (0, 1, 2) if len(shifts) > 1 else None)
        assert_close(rotate(x, shifts), expected)
        assert rotate(x, shifts).placements == x.placements
        sent_by(lambda x, shifts=shifts: [rotate(x, shifts)], x)
        sent_backward(lambda x, shifts=shifts: [rotate(x, shifts)], x)
