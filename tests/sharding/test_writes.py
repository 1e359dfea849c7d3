"""A write to a DistTensor gives what the dense one does, in every alias, or raises."""

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, leaf, mesh, spread

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops

ONE = gs.to_tensor(1.0)


def rows(x, start, stop):
    return ops.slice(x, [0], [start], [stop], [], [])


def test_a_write_to_a_pending_sum_reaches_its_aliases():
    total = dist.shard_tensor(np.arange(8.0), mesh([0, 1]), [S0]).sum()
    alias = total.detach()
    total.clip_(0, 5)
    assert total.item() == alias.item() == 5


@pytest.mark.parametrize("placement", [R, P, S1])
def test_a_write_through_a_slice_lands_once(placement):
    x = spread(np.ones((4, 3)), mesh([0, 1]), [placement])
    rows(x, 0, 3).add_(ONE)
    assert x.placements == [placement]
    assert_close(x, [[2.0] * 3] * 3 + [[1.0] * 3])


def test_a_slice_across_shards_is_a_snapshot():
    x = dist.shard_tensor(np.ones((4, 3)), mesh([0, 1]), [S0])
    view = rows(x, 0, 3)
    with pytest.raises(RuntimeError, match=r"write would be lost; assign to the base"):
        view.add_(ONE)
    assert view.sum().item() == 9
    x.add_(ONE)
    for read in (
        view.numpy,
        view.local_shards,
        view.sum,
        view.detach,
        view.exp,
        lambda: view + ONE,
    ):
        with pytest.raises(RuntimeError, match="take the view again"):
            read()


@pytest.mark.parametrize("placement", [None, R, P, S0, S1])
def test_an_in_place_op_keeps_its_targets_layout(placement):
    line, array = mesh([0, 1]), np.arange(6.0).reshape(3, 2)
    x = spread(array, line, [placement]) if placement else gs.to_tensor(array)
    other = leaf(array + 1, line, [S1])
    x.multiply_(other).sum().backward()
    assert x.placements == (placement and [placement])
    assert_close(x, array * (array + 1))
    assert_close(other.grad, array)


VIEWS = [
    lambda x: x.detach(),
    lambda x: ops.reshape(x, [-1]),
    lambda x: ops.reshape(x, [2, -1]) if x.size % 2 == 0 else x,
    lambda x: ops.transpose(x, list(range(x.ndim))[::-1]),
    lambda x: rows(x, 0, 2),
    lambda x: ops.unsqueeze(x, [0]),
    lambda x: x * 1,
]
WRITES = [
    lambda x: x.add_(ONE),
    lambda x: x.fill_(3),
    lambda x: x.multiply_(x),
    lambda x: x.flatten_(0, -1),
    lambda x: ops.transpose_(x, list(range(x.ndim))[::-1]),
]


def aliases_after_writes(seed, first):
    rng, tensors = np.random.default_rng(seed), [first]
    for _ in range(6):
        x = tensors[rng.integers(len(tensors))]
        if rng.random() < 0.55:
            tensors.append(VIEWS[rng.integers(len(VIEWS))](x))
        else:
            WRITES[rng.integers(len(WRITES))](x)
    return tensors


@pytest.mark.parametrize("placement", [R, P, S0, S1])
def test_random_views_and_writes_match_dense_or_raise(placement):
    line, compared = mesh([0, 1]), 0
    for seed in range(150):
        array = np.arange(8.0).reshape([(4, 2), (2, 4)][seed % 2])
        dense = aliases_after_writes(seed, gs.to_tensor(array))
        try:
            sharded = aliases_after_writes(seed, spread(array, line, [placement]))
            for got, want in zip(sharded, dense, strict=True):
                np.testing.assert_allclose(got.numpy(), want.numpy(), err_msg=f"seed {seed}")
                compared += 1
        except RuntimeError as error:
            assert "could not share its memory" in str(error)
    assert compared > 200


def test_a_sharded_tensor_that_was_saved_and_then_written_is_refused():
    y = leaf([1.0, 2.0, 3.0], mesh([0, 1]), [S0]) * 2
    z = (y * y).sum()
    y.scale_(10.0)
    with pytest.raises(RuntimeError, match="changed in place since"):
        z.backward()
