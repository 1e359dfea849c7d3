"""An assignment writes into its target, without a copy of the rest."""

import tracemalloc

import numpy as np
import pytest
from meshes import S1, assert_close, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist

INDICES = [3, slice(2, 4), [1, 3], (slice(5, 7), [0, 2])]


@pytest.mark.parametrize("index", INDICES[:3])
@pytest.mark.parametrize("is_sharded", [False, True])
@pytest.mark.parametrize("is_recorded", [False, True])
def test_it_allocates_little(index, is_sharded, is_recorded):
    x, value = gs.zeros([20_000, 4], "float64"), leaf([1, 2, 3, 4])
    x = dist.shard_tensor(x, mesh([0, 1]), [S1]) if is_sharded else x
    value.stop_gradient = not is_recorded
    x[index] = value
    held = [x * 1 for _ in range(8)]  # so that no freed buffer serves unseen
    tracemalloc.start()
    x[index] = value * 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = held[0].numpy() * 2
    assert peak < 50_000 and expected.any()
    assert_close(x, expected)
    if is_recorded:
        x.sum().backward()
        assert value.grad.tolist() == [2 * np.count_nonzero(expected[:, 0])] * 4


@pytest.mark.parametrize("index", INDICES)
def test_one_that_fails_changes_nothing(index):
    x = gs.zeros([8, 4])
    with pytest.raises((IndexError, ValueError)):
        x[index] = gs.ones([3])
    with pytest.raises(IndexError):
        x[[1, 8]] = 1.0
    assert not x.any()


def test_a_value_may_overlap_its_target_and_the_plain_form_still_copies():
    x = gs.arange(6.0)
    x[1:] = x[:-1]
    changed = gs.index_put(x, [gs.to_tensor([0])], gs.to_tensor(9.0))
    assert (x.tolist(), changed[0].item()) == ([0, 0, 1, 2, 3, 4], 9)
