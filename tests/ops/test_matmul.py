"""Matrix products: every mix of ranks and transposes, and the collectives of their gradients."""

import itertools

import numpy as np
import pytest
from core_op_checks import M2, M22, S0, S1, S2, R, assert_same, call, normal, tensor

import gradsmith as gs
import gradsmith.distributed as dist

LEFT = [(4,), (3, 4), (2, 3, 4), (2, 1, 3, 4), (0, 4)]
RIGHT = [(4,), (4, 3), (4, 1), (2, 4, 5), (1, 4, 5)]


def _linear_gradient(function, shape):
    basis = np.eye(int(np.prod(shape)))
    return np.array([function(row.reshape(shape)) for row in basis], float).reshape(shape)


@pytest.mark.parametrize(("left", "right"), list(itertools.product(LEFT, RIGHT)))
def test_values_and_gradients(left, right):
    a, b = normal(*left), normal(*right, seed=1)
    weights = normal(*(a @ b).shape, seed=2)
    a_grad = _linear_gradient(lambda e: np.sum(e @ b * weights), left)
    b_grad = _linear_gradient(lambda e: np.sum(a @ e * weights), right)

    def stored(matrix, flip):
        return matrix.mT if flip and matrix.ndim > 1 else matrix

    for flip_a, flip_b in itertools.product([False, True], repeat=2):
        x, y = tensor(stored(a, flip_a)), tensor(stored(b, flip_b))
        out = gs.ops.matmul(x, y, flip_a, flip_b)
        out.backward(gs.to_tensor(weights))
        assert_same(out, a @ b)
        assert_same(x.grad, stored(a_grad, flip_a))
        assert_same(y.grad, stored(b_grad, flip_b))


@pytest.mark.parametrize(
    ("name", "left", "right", "message"),
    [
        ("matmul", (2, 3), (2, 3), "sizes 3 and 2"),
        ("matmul", (), (3,), "0-D"),
        ("matmul", (2, 3, 3), (4, 3, 3), "do not broadcast"),
        ("bmm", (1, 3, 3), (4, 3, 3), "equally long"),
    ],
)
def test_error(name, left, right, message):
    with pytest.raises(ValueError, match=message):
        call(name, np.ones(left), np.ones(right))


@pytest.mark.parametrize(
    ("of_x", "of_weight", "of_out", "reduced_sizes"),
    [
        ((M2, S0), (M2, R), [S0], [8 * 6]),  # data parallel: the weight's gradient
        ((M22, S0, S1), (M22, R, R), [S0, S1], [8 * 6] * 2),  # and sequence parallel
        ((M2, R), (M2, S1), [S2], [3 * 5 * 8]),  # column parallel: the input's gradient
        ((M2, S2), (M2, S0), [R], []),  # row parallel
    ],
)
def test_backward_needs_only_the_textbook_collectives(of_x, of_weight, of_out, reduced_sizes):
    a, b, grad = normal(3, 5, 8), normal(8, 6), normal(3, 5, 6)
    x, weight = tensor(a, *of_x), tensor(b, *of_weight)
    out, seed = x @ weight, dist.shard_tensor(grad, of_x[0], of_out)
    with dist.record_comms() as log:
        out.backward(seed)
    assert [(e.kind, e.bytes) for e in log.events] == [("all_reduce", 8 * n) for n in reduced_sizes]
    assert_same(x.grad, grad @ b.T)
    assert_same(weight.grad, np.einsum("bsk,bsn->kn", a, grad))
