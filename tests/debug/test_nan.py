import inspect

import numpy as np
import pytest
from meshes import S0, S1, R, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def test_forward_names_the_op_the_index_the_rank_and_the_line():
    values = np.ones((4, 2))
    values[3, 1] = -1
    x = leaf(values, mesh([[4, 5], [6, 7]]), [S0, S1])
    with pytest.raises(FloatingPointError) as caught, gs.check_nan_inf():
        line = next_line()
        gs.ops.log(x * 2)
    assert str(caught.value).startswith(
        "log(x=float64[4, 2] [S0, S1]) gave nan at [3, 1] on rank 7"
    )
    assert line in str(caught.value)


def test_backward_names_the_forward_call():
    x = leaf([1, 4, 0, 9], mesh([0, 1]), [S0])
    with pytest.raises(FloatingPointError) as caught, gs.check_nan_inf():
        line = next_line()
        root = gs.ops.sqrt(x)
        (root * 3).sum().backward()
    assert "sqrt_grad gave inf at [2] on rank 1" in str(caught.value)
    assert f"forward call at {line}" in str(caught.value)


def test_the_backward_of_a_local_op_names_its_rank():
    x = leaf([1, 4, 9, 0], mesh([3, 5]), [S0])
    with pytest.raises(FloatingPointError) as caught, gs.check_nan_inf():
        line = next_line()
        root = gs.ops.sqrt(dist.dtensor_to_local(x))
        dist.dtensor_from_local(root, x.process_mesh, [S0]).sum().backward()
    assert "sqrt_grad gave inf at [1] on rank 5" in str(caught.value)
    assert line in str(caught.value)


def test_a_forward_outside_the_block_has_no_line():
    loss = gs.ops.sqrt(leaf([0.0])).sum()
    with pytest.raises(FloatingPointError, match="unknown line"), gs.check_nan_inf():
        loss.backward()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex64"])
def test_every_inexact_dtype_is_checked(dtype):
    one = gs.to_tensor([1.0], dtype)
    with pytest.raises(FloatingPointError, match="divide"), gs.check_nan_inf():
        one / (one - one)


def test_an_overflow_in_a_collective_or_a_sum_of_gradients_is_caught():
    line = mesh([0, 1])
    pending = dist.shard_tensor(np.full(2, 6e4, "float16"), line, [S0]).sum()
    with pytest.raises(FloatingPointError, match="reshard"), gs.check_nan_inf():
        dist.reshard(pending, line, [R])
    x = gs.to_tensor([1e-3], "float16", stop_gradient=False)
    with pytest.raises(FloatingPointError, match="adding up"), gs.check_nan_inf():
        (x * 4e4 + x * 4e4).sum().backward()


def test_a_bad_input_is_blamed_and_conversions_are_checked():
    x = leaf([1, np.inf], mesh([0, 1]), [S0])
    with pytest.raises(FloatingPointError, match=r"to_local.*its input x"), gs.check_nan_inf():
        dist.dtensor_to_local(x)


def test_finite_programs_pass_unchanged():
    def step():
        x = leaf([[0, 1.5], [2, -3]], mesh([0, 1]), [S1])
        (
            gs.ops.softmax(x, -1).reshape([4]) ** 2 + gs.ops.p_norm(x * 0, 2, -1).sum()
        ).sum().backward()
        return x.grad.numpy()

    with gs.check_nan_inf(), dist.record_comms() as checked:
        found = step()
    with dist.record_comms() as plain:
        np.testing.assert_allclose(found, step())
    assert checked.events == plain.events
