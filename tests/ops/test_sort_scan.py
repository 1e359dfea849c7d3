import numpy as np
import pytest
from op_calls import INF, NAN, assert_derivatives, assert_same, call, floats, gradients, ints, reals

TIES = reals([2, NAN, 1, 2, -INF])


@pytest.mark.parametrize(
    ("op", "args", "values", "indices"),
    [
        ("argsort", (TIES, 0, False, True), [-INF, 1, 2, 2, NAN], [4, 2, 0, 3, 1]),
        ("argsort", (TIES, 0, True, True), [NAN, 2, 2, 1, -INF], [1, 0, 3, 2, 4]),
        ("argsort", (np.array([0, 255, 1], np.uint8), 0, True), [255, 1, 0], [1, 2, 0]),
        ("argsort", (reals(3),), 3, 0),
        ("argsort", (reals([]),), [], []),
        ("topk", (TIES, 2), [NAN, 2], [1, 0]),
        ("topk", (TIES, 0), [], []),
        ("topk", (reals(3),), 3, 0),
        ("kthvalue", (TIES, 4), 2, 3),
        ("kthvalue", (reals(3), 1, -1, True), 3, 0),
        ("cummax", (reals([1, 1, 0, NAN, 5]),), [1, 1, 1, NAN, NAN], [0, 1, 1, 3, 3]),
        ("cummin", (ints([[2, 1], [2, 3]]), 0), [[2, 1], [2, 1]], [[0, 0], [1, 0]]),
        ("cummin", (reals(3),), 3, 0),
    ],
)
def test_values_and_indices(op, args, values, indices):
    got = call(op, *args)
    assert_same(got[0], values)
    assert_same(got[1], indices)


@pytest.mark.parametrize("largest", [False, True])
def test_topk_of_long_lanes_breaks_ties_as_a_sort_does(largest):
    x = floats(200, 3).round(1)
    order = np.argsort(-x if largest else x, 0, kind="stable")[:9]
    assert_same(call("topk", x, 9, 0, largest)[1], order)


@pytest.mark.parametrize("size", [0, 1, 7, 8])
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_in_rows(size, side):
    rows, values = np.sort(floats(3, size).round()), floats(3, 9, seed=1).round()
    rows[0, -1:], values[:, :2] = NAN, [NAN, INF]
    want = [np.searchsorted(row, some, side) for row, some in zip(rows, values, strict=True)]
    assert_same(call("searchsorted", rows, values, False, side == "right"), want)


@pytest.mark.parametrize(
    ("op", "args", "want"),
    [
        ("cumsum", (reals(3), 0, False, True), 0),
        ("cumsum", (reals([1, INF, 2]), 0, False, True), [0, 1, INF]),
        ("cumsum", (np.array([True, True]),), [1, 2]),
        ("cumsum", (np.ones(4000, np.float16),), np.arange(1, 4001).astype(np.float16)),
        ("cumsum", (np.zeros((0, 2)), 0, False, True), np.zeros((0, 2))),
        ("logcumsumexp", (reals([-INF, 1e4, 1e4]),), [-INF, 1e4, 1e4 + np.log(2)]),
        ("logcumsumexp", (reals([1, 2]), 0, False, True), [-INF, 1]),
    ],
)
def test_scans(op, args, want):
    assert_same(call(op, *args), want)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumprod_differentiates_through_zeros(exclusive, reverse):
    x = reals([[2, 0, 3, 0, 5], [0, 1, 2, 3, 4]])
    assert_derivatives("cumprod", x, 1, exclusive, reverse)


@pytest.mark.parametrize(
    ("op", "args", "want"),
    [
        ("logcumsumexp", (reals([-INF, -1e4, 1e4, 1e4]),), [0, 1, 1.5, 0.5]),
        ("logcumsumexp", (reals([1e4, 1e4, 0]), 0, False, True), [1.5, 0.5, 0]),
        ("cumprod", (reals(0), 0), 1),
        ("kthvalue", (reals(3),), 1),
        ("cummax", (reals([1, 1, 0]),), [1, 2, 0]),
    ],
)
def test_gradients(op, args, want):
    assert_same(gradients(op, *args)[0], want)


@pytest.mark.parametrize(
    ("error", "op", "args"),
    [
        (ValueError, "topk", (TIES, 6)),
        (TypeError, "topk", (TIES, 1.5)),
        (ValueError, "kthvalue", (TIES, 0)),
        (TypeError, "argsort", (np.array([1j]),)),
        (TypeError, "cummax", (TIES, 0, "float32")),
        (ValueError, "cumsum", (TIES, 1)),
        (ValueError, "searchsorted", (floats(2, 3), floats(3, 3))),
    ],
)
def test_refusals(error, op, args):
    with pytest.raises(error, match=op):
        call(op, *args)
