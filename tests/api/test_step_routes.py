"""What a training step spares itself cannot be seen from outside."""

import numpy as np
import pytest

import gradsmith as gs
from gradsmith.oplib import update
from gradsmith.runtime.base import blocks


def leaf(*shape):
    return gs.to_tensor(np.random.default_rng(shape).normal(size=shape), stop_gradient=False)


def test_cleared_gradients_are_zeros_that_can_be_kept_written_and_added_to():
    x = leaf(3)
    x.clear_grad()
    assert x.grad is None
    for _ in range(2):
        (x * 2).sum().backward()
        assert x.grad.tolist() == [2, 2, 2]
        x.clear_grad()
        x.clear_grad()
    assert x.grad is x.grad and x.grad.tolist() == [0, 0, 0]
    x.grad[1] = 5
    x.sum().backward()
    assert x.grad.tolist() == [1, 6, 1]
    x.clear_grad()
    x.clear_grad(False)
    assert x.grad is None


def test_a_cleared_parameter_without_a_new_gradient_still_decays():
    x = leaf(3)
    before, optimizer = x.numpy(), gs.optimizer.SGD(0.5, [x], weight_decay=1.0)
    x.sum().backward()
    optimizer.clear_grad()
    optimizer.step()
    np.testing.assert_allclose(x.numpy(), before / 2)


@pytest.mark.parametrize("rows", [(), (0,), (4,), (3, 400)])
@pytest.mark.parametrize("bias_shape", [(300,), (1,)])
def test_linear_is_a_product_and_a_sum(rows, bias_shape):
    inputs = x, weight, bias = leaf(*rows, 7), leaf(7, 300), leaf(*bias_shape)
    ours, plain = gs.nn.functional.linear(x, weight, bias), x @ weight + bias
    assert np.array_equal(ours.numpy(), plain.numpy())
    for pair in zip(gs.grad(ours**2, inputs), gs.grad(plain**2, inputs), strict=True):
        np.testing.assert_allclose(*(grad.numpy() for grad in pair), 1e-12)


def test_a_reshaped_gradient_shares_no_memory_with_its_seed_or_its_sibling():
    x, y, seed = leaf(200, 200), leaf(200, 200), gs.ones([40_000], "float64")
    (x.reshape([-1]) + y.reshape([-1])).backward(seed)
    x.grad.scale_(2.0)
    assert (seed.numpy() == 1).all() and (y.grad.numpy() == 1).all()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", ["SGD", "Momentum", "AdamW"])
def test_updates_in_blocks_equal_updates_in_one_pass(name, dtype, monkeypatch):
    def trained():
        x = gs.to_tensor(leaf(701, 500), dtype, stop_gradient=False)
        optimizer = getattr(gs.optimizer, name)(0.1, parameters=[x], weight_decay=0.1)
        for _ in range(2):
            x.grad = gs.sin(x.detach())
            optimizer.step()
        return x.numpy()

    monkeypatch.setattr(blocks, "thread_count", lambda: 3)
    in_blocks = trained()
    monkeypatch.setattr(update, "LARGE", 1 << 40)
    assert np.array_equal(in_blocks, trained())
