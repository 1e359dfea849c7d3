import numpy as np
import pytest
import scipy.linalg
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

A, V = floats(3, 3), floats(3)
BATCH = floats(3, 3, 3)
SINGULAR = reals([[1, 2], [2, 4]])
POSITIVE = A @ A.T + np.eye(3)


@pytest.mark.parametrize(
    ("op", "args", "want"),
    [
        ("addmm", (reals(NAN), A, A, 0.0, 2.0), 2 * A @ A),
        ("addmm", (V, A[:, :0], A[:0], 2.0), np.tile(2 * V, (3, 1))),
        ("dot", (ints([1, 2]), reals([0.5, 3])), 6.5),
        ("kron", (reals(2), A), 2 * A),
        ("cross", (A, A.T), np.cross(A, A.T, axis=0)),
        ("dist", (reals([3e200, 4e200]), reals(0)), 5e200),
        ("dist", (reals([3, 0, -1]), reals(0), 0.0), 2),
        ("dist", (reals([3, -1]), reals(0), -INF), 1),
        ("dist", (reals([]), reals([])), 0),
        ("trace", (A, 5), 0),
        ("trace", (np.eye(3, dtype=bool),), 3),
        ("diagonal", (A, -4), []),
        ("diag", (reals(2), 1, 7.0), [[7, 2], [7, 7]]),
        ("diag_embed", (V, 1, -1, -2), np.diag(V, -1)),
        ("det", (np.zeros((2, 0, 0)),), [1, 1]),
        ("det", (SINGULAR,), 0),
        ("matrix_power", (ints([[1, 1], [1, 0]]), 10), [[89, 55], [55, 34]]),
        ("solve", (BATCH, V), np.linalg.inv(BATCH) @ V),
        ("cholesky", (np.triu(POSITIVE), True), np.linalg.cholesky(POSITIVE).T),
    ],
)
def test_values(op, args, want):
    assert_same(call(op, *args), want)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_triangular_solve(upper, transpose, unit):
    x, y = floats(7, 7) + 4 * np.eye(7), floats(7, 2)
    want = scipy.linalg.solve_triangular(x, y, int(transpose), not upper, unit)
    assert_same(call("triangular_solve", x, y, upper, transpose, unit), want)
    assert_derivatives("triangular_solve", x, y, upper, transpose, unit)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("aB", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iji->ij", [(3, 2, 3)]),
        ("iii,i->i", [(2, 2, 2), (2,)]),
        ("ij->", [(2, 3)]),
        ("i...j, ...j -> ...i", [(2, 4, 1, 3), (5, 3)]),
        ("ij,ij->i", [(2, 3), (2, 1)]),
        ("ii,i->", [(1, 1), (3,)]),
        (",i,j", [(), (2,), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("bij,bjk,bkl->bil", [(4, 10, 11), (4, 11, 9), (4, 9, 10)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [floats(*shape, seed=i) for i, shape in enumerate(shapes)]
    assert_same(call("einsum", operands, equation), np.einsum(equation, *operands))
    assert_derivatives("einsum", operands, equation)


@pytest.mark.parametrize(
    ("op", "args", "want"),
    [
        ("det", (SINGULAR,), [[4, -2], [-2, 1]]),
        ("det", (np.stack([np.eye(2), SINGULAR]),), [np.eye(2), [[4, -2], [-2, 1]]]),
        ("matrix_power", (SINGULAR, 0), np.zeros((2, 2))),
        ("dist", (V, V), np.zeros(3)),
        ("dist", (reals([0, 4]), reals(0), 0.5), [0, 1]),
        ("dist", (reals([2, -2, 1]), reals(0), INF), [0.5, -0.5, 0]),
        ("diag_embed", (V, 2), np.ones(3)),
        ("kron", (reals(2), reals(3)), 3),
    ],
)
def test_gradients(op, args, want):
    assert_same(gradients(op, *args)[0], want)


@pytest.mark.parametrize("upper", [False, True])
def test_the_gradient_of_cholesky_is_symmetric(upper):
    (grad,) = gradients("cholesky", POSITIVE, upper, seed=A)
    step = 1e-6 * (BATCH[0] + BATCH[0].T)
    change = call("cholesky", POSITIVE + step, upper) - call("cholesky", POSITIVE - step, upper)
    assert_same(grad, grad.T)
    assert (grad * step).sum() == pytest.approx((change * A).sum() / 2)


@pytest.mark.parametrize(
    ("words", "op", "args"),
    [
        ("singular", "inverse", (SINGULAR,)),
        ("singular", "solve", (SINGULAR, floats(2))),
        ("singular", "matrix_power", (SINGULAR, -1)),
        ("positive definite", "cholesky", (-POSITIVE,)),
        ("square", "det", (floats(2, 3),)),
        ("size 3", "cross", (floats(2), floats(2))),
        ("inner sizes", "multi_dot", ([A, floats(2, 2)],)),
        ("twice", "trace", (A, 0, 1, -1)),
        ("only letters", "einsum", ([A], "i1")),
        ("2 terms for 1", "einsum", ([A], "ij,jk")),
        ("does not fit", "einsum", ([A], "i")),
        ("sizes 3 and 2", "einsum", ([A, floats(2)], "ij,j")),
        ("only once", "einsum", ([V], "i->ii")),
    ],
)
def test_refusals(words, op, args):
    with pytest.raises(ValueError, match=words):
        call(op, *args)


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("einsum", ([floats(5, 2, 3), floats(5, 3)], "bij,bj->bi")),
        # A rank's shapes would suggest another axis, and vectors.
        ("cross", (floats(9, 3), floats(9, 3, seed=1))),
        ("solve", (floats(5, 2, 2), floats(5, 2, 2, seed=1))),
        ("trace", (floats(7, 7), 1)),
    ],
)
def test_a_sharded_first_dim_sends_nothing(op, args):
    assert sharded_events(op, *args, place=lambda _: dist.Shard(0)) == []


def test_addmm_adds_its_input_once():
    def place(array):
        return dist.Shard(array.shape.index(60)) if 60 in array.shape else dist.Replicate()

    events = sharded_events("addmm", floats(2), floats(2, 60), floats(60, 2), place=place)
    assert {event.kind for event in events} == {"all_reduce"}


def test_dist_moves_reduced_values_only():
    events = sharded_events("dist", floats(60), floats(60, seed=1), place=by_batch(60))
    assert {event.kind for event in events} == {"all_reduce"}
