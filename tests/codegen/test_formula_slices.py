"""A formula slices tensors, whichever way it is run."""

import numpy as np
import pytest
from meshes import S0, assert_close, leaf, mesh
from packages import arrays, check_gradients, check_sharded, generate

import gradsmith as gs
from gradsmith import program

REGISTRY = """
- op: paired
  args: (Tensor x, Tensor scale, int first = 0)
  output: Tensor(out)
  formula: out = x[..., first::2] * x[..., 1 - first::2] * scale[:, None] + x[-1, ::-2]
- op: mirrored
  args: (Tensor x)
  output: Tensor(out)
  formula: out = x * x[:, ::-1]
  backward: mirrored_grad
- backward_op: mirrored_grad
  forward: mirrored
  formula: x_grad = (out_grad + out_grad[..., ::-1]) * x[..., ::-1]
- op: backwards
  args: (Tensor x)
  output: Tensor(out)
  formula: out = x[::-1] * 1
  backward: backwards_grad
- backward_op: backwards_grad
  forward: backwards
  formula: x_grad = out_grad[::-1]
"""


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    return generate(REGISTRY, tmp_path_factory.mktemp("slices"))


def test_slices_follow_numpy(ops):
    x, scale = arrays([3, 4], [3])
    want = x[:, 1::2] * x[:, 0::2] * scale[:, None] + x[-1, ::-2]
    assert_close(ops.paired(gs.to_tensor(x), gs.to_tensor(scale), 1), want)


@pytest.mark.parametrize(("name", "shapes"), [("paired", [[3, 4], [3]]), ("mirrored", [[3, 4]])])
def test_slices_on_arrays_on_shards_and_twice_differentiated(ops, name, shapes):
    check_gradients(getattr(ops, name), arrays(*shapes), 2)
    check_sharded(getattr(ops, name), arrays(*shapes), 2)


def test_a_gradient_that_is_a_slice_shares_no_memory_with_the_incoming_one(ops):
    x, pull = gs.to_tensor(np.ones(3), stop_gradient=False), gs.to_tensor(np.arange(3.0))
    for _ in range(2):
        ops.backwards(x).backward(pull)
    assert (x.grad.tolist(), pull.tolist()) == ([4, 2, 0], [0, 1, 2])


def test_slices_are_traced(ops):
    def loss(x):
        return ops.paired(ops.mirrored(x), x[:, 0]).sum()

    [array] = arrays([3, 4])
    x = leaf(array, mesh([0, 1]), [S0])
    value, gradient = program.trace(loss, x, grad=True)(x)
    assert_close(value, loss(x))
    assert_close(gradient[0], gs.grad(loss(x), [x])[0])
