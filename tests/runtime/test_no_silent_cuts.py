"""A gradient arrives, or the user is told why it does not."""

import asyncio
import sys
import threading
import warnings

import numpy as np
import pytest
from meshes import S0, R, leaf, mesh
from packages import generate

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import program as ir


@pytest.fixture(autouse=True)
def recording():
    with gs.enable_grad():
        yield


@pytest.mark.parametrize("flag", [None, False])
def test_a_sharded_activation_keeps_its_gradient_and_passes_it_on(flag):
    w = leaf([1.0, 2.0, 3.0])
    hidden = dist.shard_tensor(w * 2, mesh([0, 1]), [S0], flag, dtype="float32")
    loss = (hidden * hidden).sum()
    assert gs.grad(loss, w, retain_graph=True)[0].tolist() == [8, 16, 24]
    loss.backward()
    assert (hidden.grad.tolist(), w.grad.tolist()) == ([4, 8, 12], [8, 16, 24])


def test_one_that_is_trained_is_a_leaf_like_any_other():
    w = leaf([1.0, 2.0])
    own = dist.shard_tensor(w * w, mesh([0, 1]), [S0])
    optimizer = gs.optimizer.SGD(1.0, [own])
    for _ in range(3):
        own.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert (own.tolist(), w.grad.tolist()) == ([-2, 1], [2, 4])


def test_a_sharded_activation_can_be_traced():
    def loss(w):
        return dist.shard_tensor(w * 2, mesh([0, 1]), [S0]).square().sum()

    w = leaf([1.0, 2.0])
    assert ir.trace(loss, w, grad=True)(w)[1][0].tolist() == [8, 16]


def test_tensors_in_a_list_are_not_taken_for_constants():
    x, a = leaf([[2.0, 3.0]]), leaf(5.0)
    with pytest.raises(TypeError, match=r"multiply: .*stack"):
        x * [[1.0, a]]
    with pytest.raises(TypeError, match="stack"):
        (x * 1)[0] = (a, a)
    with pytest.warns(UserWarning, match="stack"):
        gs.to_tensor([a, a])
    assert (x * [a.detach(), 1.0]).tolist() == [[10, 3]]


ENTRY = """
- op: times
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  infer_meta: {func: ElementwiseInferMeta}
  kernel: {func: multiply}
"""
ONLY_X = "  backward: times_grad\n- {backward_op: times_grad, forward: times, formula: x_grad = y}"


@pytest.mark.parametrize(
    ("rest", "cut"),
    [
        ("", "xy"),
        ("  no_gradient: x", "y"),
        (ONLY_X, "y"),
        (f"  no_gradient: y\n{ONLY_X}", ""),
        ("  traits: paddle::dialect::ForwardOnlyTrait", ""),
    ],
)
def test_an_input_without_a_gradient_is_announced(tmp_path, rest, cut):
    ops, x = generate(ENTRY + rest, tmp_path), leaf([1.0])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ops.times(x, x)
        ops.times(x.detach(), x.detach())
    assert "".join(str(w.message).removeprefix("times: ")[0] for w in caught) == cut
    assert all(w.filename == __file__ for w in caught)


def test_threads_all_add_to_one_gradient():
    w = leaf(np.ones(5000))

    def work():
        for _ in range(200):
            (w * 1.0).sum().backward()

    threads, interval = [threading.Thread(target=work) for _ in range(4)], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sys.setswitchinterval(interval)
    assert set(w.grad.tolist()) == {800}


def test_set_grad_enabled_is_a_statement_a_block_and_a_decorator():
    with gs.set_grad_enabled(False):
        assert not gs.is_grad_enabled()
    decorated = gs.set_grad_enabled(False)(gs.is_grad_enabled)
    assert gs.is_grad_enabled() and not decorated()
    gs.set_grad_enabled(False)
    assert not gs.is_grad_enabled()


def test_no_grad_covers_each_step_of_a_generator_or_a_coroutine():
    @gs.no_grad()
    def steps():
        sent = yield gs.is_grad_enabled()
        try:
            yield sent, gs.is_grad_enabled()
        except KeyError:
            yield gs.is_grad_enabled()

    @gs.no_grad
    async def waiting():
        await asyncio.sleep(0)
        return gs.is_grad_enabled()

    made = steps()
    assert (next(made), gs.is_grad_enabled(), made.send(1)) == (False, True, (1, False))
    assert made.throw(KeyError()) is False and asyncio.run(waiting()) is False


@pytest.mark.parametrize("stored", [False, True])
def test_a_program_notices_flags_that_changed_since_it_was_traced(stored):
    w, x = leaf([2.0], mesh([0, 1]), [R]), gs.ones([1], "float64")
    w.stop_gradient = True
    other = leaf([3.0])
    program = ir.trace(lambda x: (x * w * other).sum(), x, grad=True)
    if stored:
        program = ir.Program.from_json(program.to_json(), [w, other])
    with gs.no_grad():
        assert program(x)[0].item() == 6 and other.grad is None
    with pytest.warns(UserWarning, match="input 0 wants a gradient"):
        program(leaf([1.0]))
    w.stop_gradient = False
    with pytest.raises(RuntimeError, match=r"captured tensor 0 .* trace again"):
        program(x)
