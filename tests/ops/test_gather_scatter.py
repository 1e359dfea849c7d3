import numpy as np
import pytest
from op_calls import (
    INF,
    NAN,
    assert_derivatives,
    assert_same,
    by_batch,
    call,
    floats,
    gradients,
    ints,
    reals,
    sharded_events,
)

import gradsmith.distributed as dist

X = floats(4, 3, 2)
MASK = X[..., 0] > 0
NONE = ints([])


@pytest.mark.parametrize(
    ("op", "args", "want"),
    [
        ("gather", (X, np.array([[3], [0]], np.uint8), 0), X[[3, 0]]),
        ("index_select", (X, NONE, 1), X[:, :0]),
        ("gather_nd", (X, ints([1, 2, 0])), X[1, 2, 0]),
        ("gather_nd", (X, ints([[], []])), np.stack([X, X])),
        ("gather_nd", (X, NONE.reshape(0, 2)), np.zeros((0, 2))),
        ("gather_nd", (X[:, :, :0], ints([[1]])), np.zeros((1, 3, 0))),
        ("take_along_axis", (X, ints([[[2], [-3]]]), -2), X[:, [2, 0]]),
        ("take_along_axis", (reals(3), ints(0), -1), 3),
        ("masked_select", (X, MASK[..., None]), X[MASK].ravel()),
        ("masked_select", (reals(3), np.array(False)), []),
        ("nonzero", (reals([[0, NAN], [-0.0, 2]]),), [[0, 1], [1, 1]]),
        ("nonzero", (reals(3),), np.zeros((1, 0))),
        ("bincount", (NONE, None, 2), [0, 0]),
        ("bincount", (ints([2, 0, 2]), ints([1, 2, 3]), 0), [2, 0, 4]),
        ("index_add", (X, NONE, X[:0], 0), X),
        ("scatter", (reals([1, 2]), ints(-1), reals(7), True), [1, 7]),
        ("scatter_nd_add", (reals([1, 2]), ints([[], []]), reals([[1, 2], [3, 4]])), [5, 8]),
    ],
)
def test_values(op, args, want):
    assert_same(call(op, *args), want)


@pytest.mark.parametrize(
    ("indices", "value"),
    [
        ([ints([0, -4, 2])], floats(3, 3, 2)),
        ([ints([[1], [1], [-1]]), ints([2, 0, 2])], floats(3, 1)),
        ([ints(1), ints(-1), ints(0)], floats()),
        ([ints([1, 3])], floats(1, 1, 1, 3, 2)),
        ([MASK], floats(2)),
        ([MASK], floats(MASK.sum(), 2)),
        ([ints([[0], [0]]), np.array([True, False, True])], floats(2, 2, 2)),
        ([np.array([False, True, False, False]), ints([0, 2, 0])], floats(3, 2)),
        ([np.array(True)], floats(3, 2)),
        ([np.array(False)], floats(3, 2)),
        ([NONE], floats(2)),
        ([], floats(3, 1)),
    ],
)
@pytest.mark.parametrize("accumulate", [False, True])
def test_index_put_is_numpy_assignment(indices, value, accumulate):
    want, key = X.copy(), tuple(indices)
    if accumulate:
        np.add.at(want, key, value.reshape(value.shape[-3:]))
    else:
        want[key] = value
    assert_same(call("index_put", X, indices, value, accumulate), want)
    assert_derivatives("index_put", X, indices, value, accumulate)


@pytest.mark.parametrize(
    ("op", "index", "rest"),
    [
        ("index_put", [ints([0, -2])], (False,)),
        ("scatter", ints([0, -2]), (True,)),
        ("put_along_axis", ints([0, -2]), (-1,)),
    ],
)
def test_only_the_write_that_wins_gets_the_gradient(op, index, rest):
    x_grad, value_grad = gradients(op, floats(2), index, floats(2), *rest, seed=[INF, 5])
    assert_same(x_grad, [0, 5])
    assert_same(value_grad, [0, INF])


@pytest.mark.parametrize("include_self", [False, True])
def test_put_along_axis_multiplies_by_zeros(include_self):
    arr, values = reals([0, 2, 0, 3]), reals([3, 2, 0, 5, 0, 4, 0, 0])
    indices = ints([0, 0, 1, 1, 2, 2, 3, 3])
    assert_derivatives("put_along_axis", arr, indices, values, 0, "mul", include_self)


def test_put_along_axis_shares_among_ties():
    grads = gradients("put_along_axis", reals([2]), ints([0, 0]), reals([2, 1]), 0, "amax")
    assert_same(np.concatenate(grads), [0.5, 0.5, 0])


def test_half_precision_adds_in_float32():
    ones = np.ones(4000, np.float16)
    assert call("index_add", ones[:1] * 0, ints([0] * 4000), ones, 0) == 4000


@pytest.mark.parametrize(
    ("error", "op", "args"),
    [
        (IndexError, "gather", (X, ints([4]), 0)),
        (IndexError, "gather", (X, np.array([2**64 - 1], np.uint64), 0)),
        (IndexError, "gather", (X[:0], ints([0]), 0)),
        (IndexError, "gather_nd", (X, ints([[0, 3]]))),
        (IndexError, "gather_nd", (X, ints([[0, 0, 0, 0]]))),
        (IndexError, "index_sample", (X[0], ints([[0], [2], [0]]))),
        (IndexError, "index_add", (X, ints([-5]), X[:1], 0)),
        (IndexError, "index_put", (X, [MASK.T], floats())),
        (IndexError, "index_put", (X, [ints([0, 1]), ints([0, 1, 2])], floats())),
        (IndexError, "index_put", (X, [np.ones(4, bool), ints([0, 1])], floats())),
        (ValueError, "index_put", (X, [MASK], floats(20, 2))),
        (TypeError, "index_put", (X, [reals([0])], floats())),
        (TypeError, "masked_select", (X, X)),
        (ValueError, "scatter", (X, ints([0]), X)),
        (ValueError, "put_along_axis", (reals([1]), ints([0]), reals([1]), 0, "median")),
        (ValueError, "bincount", (ints([-1]), None)),
    ],
)
def test_refusals(error, op, args):
    with pytest.raises(error, match=op):
        call(op, *args)


def test_a_sharded_index_sends_only_the_gradient_of_the_table():
    events = sharded_events("gather", X, ints([0, 3, 3, -1, 2]), 0, place=by_batch(5))
    assert [event.kind for event in events] == ["all_reduce"]


def test_filling_under_a_sharded_mask_sends_only_the_gradient_of_the_value():
    events = sharded_events("index_put", X, [MASK], floats(), place=by_batch(4))
    assert [event.kind for event in events] == ["all_reduce"]


def test_writing_nothing_into_shards_keeps_them():
    sharded_events("index_add", X, NONE, X[:0], 0, place=lambda a: dist.Shard(a.ndim - 1))
