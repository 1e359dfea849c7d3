"""Matrices of first and second derivatives."""

import numpy as np
import pytest
from meshes import S0, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.autograd import hessian, jacobian


@pytest.fixture(params=["dense", "sharded"])
def make(request):
    if request.param == "dense":
        return lambda data: gs.to_tensor(data, stop_gradient=False)
    return lambda data: dist.shard_tensor(data, mesh([0, 1]), [S0], stop_gradient=False)


def test_jacobians_of_several_tensors(make):
    x, unused = make([1.0, 2.0, 3.0]), make([1.0])
    ((by_x, by_unused),) = jacobian([x[1:] * x[:-1]], [x, unused])
    assert (by_x[:].tolist(), by_unused.tolist()) == ([[2, 1, 0], [0, 3, 2]], [[0], [0]])
    by_x.sum().backward()
    assert x.grad.tolist() == [1, 2, 1]


def test_a_hessian_for_each_sample(make):
    x = make([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    y = x[:, 0] ** 2 * x[:, 1]
    right = [[[2 * b, 2 * a], [2 * a, 0]] for a, b in x.tolist()]
    np.testing.assert_allclose(hessian(y, x, batch_axis=0).numpy(), right)
    with pytest.raises(ValueError, match="one number"):
        hessian(y, x)
