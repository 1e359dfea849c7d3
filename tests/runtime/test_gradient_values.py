"""The memory, dtype and value of a gradient, on each path that it can take through the engine."""

import numpy as np
import pytest
from meshes import leaf

import gradsmith as gs
from gradsmith import ops
from gradsmith.runtime.core.modes import Mode


def test_two_gradients_from_one_array_are_two_arrays():
    x, y = leaf([1, 2]), leaf([3, 4])
    ((x + y) * 2).backward()
    x.grad.scale_(5.0)
    assert (x.grad.tolist(), y.grad.tolist()) == ([10, 10], [2, 2])


def test_grad_does_not_hand_the_seed_back():
    x, seed = leaf([1, 2]), gs.to_tensor([1.0, 1.0], "float64")
    gs.grad(x + 1, x, seed)[0].scale_(5.0)
    assert seed.tolist() == [1, 1]


def test_gradients_accumulate_between_passes_under_a_mode():
    x = leaf([1, 2])
    (x * 2).backward()
    with Mode():
        (x * 3).backward()
    assert x.grad.tolist() == [5, 5]


def test_a_hook_may_change_what_it_gets_and_keep_what_it_returns():
    x, y, kept = leaf([1, 2]), leaf([3, 4]), gs.to_tensor([7.0, 7.0], "float64")
    x.register_hook(lambda grad: grad.scale_(5.0))
    y.register_hook(lambda grad: grad.scale_(3.0))
    (x + y).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([5, 5], [3, 3])
    z = leaf([1, 2])
    z.register_hook(lambda grad: kept)
    z.backward()
    z.grad.scale_(2.0)
    assert (z.grad.tolist(), kept.tolist()) == ([14, 14], [7, 7])


def assigned(x, value):
    x.grad = value


def hooked(x, value):
    x.register_hook(lambda grad: value)
    x.backward()


@pytest.mark.parametrize("give", [assigned, hooked, gs.Tensor.backward])
def test_a_given_gradient_is_fitted_to_its_tensor(give):
    x = leaf([1, 2])
    give(x, gs.to_tensor([3, 4], "float32"))
    assert x.grad.numpy().dtype == x.grad.dtype == "float64" and x.grad.tolist() == [3, 4]
    with pytest.raises(ValueError, match=r"has shape \[1\], but the tensor is float64\[2\]"):
        give(leaf([1, 2]), gs.to_tensor([3.0]))
    with pytest.raises(TypeError, match="must be a Tensor"):
        give(leaf([1, 2]), "3")


def test_grad_checks_its_lists():
    x = leaf([1, 2])
    for inputs in ([x, 1.0], [x, None]):
        with pytest.raises(TypeError, match="inputs must be a Tensor or a list"):
            gs.grad(x * 2, inputs)
    with pytest.raises(ValueError, match="1 outputs but 2 grad_outputs"):
        gs.grad(x * 2, x, [None, None])


def test_complex_gradients_are_conjugated_through_several_outputs_and_mixed_inputs():
    z = gs.to_tensor(np.array([1 + 2j, 3 - 1j]), stop_gradient=False)
    first, second = ops.split_with_num(z, 2, 0)
    scale = leaf([2])
    ops.real(first * second * scale).backward()
    assert z.grad.tolist() == [6 + 2j, 2 - 4j] and scale.grad.tolist() == [5]


def test_a_second_derivative_through_one_of_several_saved_outputs():
    x = leaf([[1, 2, 4]])
    softmax, loss = ops.cross_entropy_with_softmax(x, gs.to_tensor([[0]]))
    (slope,) = gs.grad(loss, x, create_graph=True)
    p = softmax.numpy()[0]
    (curve,) = gs.grad(slope[0, 0], x)
    np.testing.assert_allclose(curve.numpy()[0], p[0] * (np.eye(3)[0] - p))
