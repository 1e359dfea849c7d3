"""Autograd on dense tensors."""

import gc
import threading
import weakref

import numpy as np
import pytest
from meshes import leaf

import gradsmith as gs
from gradsmith import ops
from gradsmith.runtime.core.modes import Mode


def test_gradients_accumulate_within_a_pass_and_between_passes():
    x = leaf([1, 2])
    for _ in range(2):
        (x * x + x).sum().backward()
    assert x.grad.tolist() == [6, 10]
    x.grad = None
    (x * 3).backward()
    assert x.grad.tolist() == [3, 3]


def test_no_gradient_shares_memory_with_another_or_with_the_seed():
    x, y, seed = leaf([1, 2]), leaf([3, 4]), gs.to_tensor([1.0, 1.0], "float64")
    (x + y.reshape([1, 2]).reshape([2])).backward(seed)
    x.grad.scale_(5.0)
    y.grad.scale_(7.0)
    assert (x.grad.tolist(), y.grad.tolist(), seed.tolist()) == ([5, 5], [7, 7], [1, 1])


def test_a_gradient_has_its_inputs_dtype():
    half, double = gs.to_tensor([1.0], "float16", False), leaf([2])
    (half * double).backward()
    assert (half.grad.dtype, double.grad.dtype) == ("float16", "float64")


def test_complex_gradients_are_conjugated():
    z = gs.to_tensor(np.array([1 + 2j]), stop_gradient=False)
    ops.real(z * z).backward()
    assert z.grad.item() == 2 - 4j


def test_hooks_see_the_whole_gradient_and_may_replace_it():
    x, seen = leaf([1, 2]), []
    y = x * 2
    y.register_hook(lambda grad: seen.append(grad.tolist()))
    handle = y.register_hook(lambda grad: grad * 10)
    (y + y).sum().backward(retain_graph=True)
    assert seen == [[2, 2]] and x.grad.tolist() == [40, 40]
    assert handle.remove() and not handle.remove()
    assert gs.grad(y.sum(), x)[0].tolist() == [2, 2]


def test_a_hook_on_one_of_several_outputs():
    x = leaf([1, 2])
    first, second = ops.split_with_num(x, 2, 0)
    second.register_hook(lambda grad: grad * 5)
    (first + second).backward()
    assert x.grad.tolist() == [1, 5] and first.grad_fn is second.grad_fn


def test_saved_tensors_are_freed_unless_the_graph_is_retained():
    x = leaf([1, 2])
    hidden = x.exp()
    saved, loss = weakref.ref(hidden._data), (hidden * hidden).sum()
    del hidden
    loss.backward(retain_graph=True)
    assert saved() is not None
    loss.backward()
    assert saved() is None
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        loss.backward()


def test_grad_leaves_dot_grad_alone_and_runs_only_what_it_needs():
    x, y, unused = leaf([2]), leaf([3]), leaf([4])
    side = y * 1
    side.register_hook(lambda grad: pytest.fail("nobody asked for this gradient"))
    middle = x * x
    assert [g.item() for g in gs.grad(middle * side, [x, middle], retain_graph=True)] == [12, 3]
    assert x.grad is None
    assert gs.grad(middle, [unused], allow_unused=True) == [None]
    with pytest.raises(RuntimeError, match=r"inputs\[0\].*allow_unused"):
        gs.grad(middle, [unused])


def test_no_grad_is_per_thread_and_decorates():
    x, found = leaf([1]), []
    with gs.no_grad():
        thread = threading.Thread(target=lambda: found.append((x * 2).stop_gradient))
        thread.start()
        thread.join()
        assert (x * 2).stop_gradient
        with gs.enable_grad():
            assert not (x * 2).stop_gradient
    assert found == [False]
    assert gs.no_grad()(lambda: x * 2)().stop_gradient and gs.is_grad_enabled()


@pytest.mark.parametrize("alias", [lambda t: t, lambda t: t.detach(), lambda t: t.reshape([1, 2])])
@pytest.mark.parametrize("saved", ["input", "output"])
def test_a_saved_tensor_changed_in_place_is_caught(alias, saved):
    x = leaf([1, 2]) * 1
    out = x.log() if saved == "input" else x.exp()
    with gs.no_grad():
        alias(x if saved == "input" else out).scale_(2.0)
    with pytest.raises(RuntimeError, match="changed in place"):
        out.backward()


def test_a_tensor_that_no_wanted_gradient_needs_may_change():
    x = leaf([1, 2])
    hidden = x * 1
    out = hidden * 3
    hidden.scale_(2.0)
    out.backward()
    assert x.grad.tolist() == [3, 3]


def test_writes_that_autograd_cannot_follow_are_refused():
    x = leaf([1, 2])
    with pytest.raises(RuntimeError, match=r"leaf .* inside no_grad"):
        x.scale_(2.0)
    base = x * 1
    view = base.reshape([2, 1])
    with pytest.raises(RuntimeError, match="through a view"):
        view.scale_(2.0)
    assert x.tolist() == base.tolist() == [1, 2]
    earlier = view.sum()
    base.scale_(2.0)
    earlier.backward()
    with pytest.raises(RuntimeError, match="after an in-place op changed its base"):
        view.sum().backward()


def test_an_in_place_result_must_fit_its_target():
    with pytest.raises(ValueError, match="does not fit its target"):
        gs.to_tensor([1.0]).add_(gs.to_tensor([1.0, 2.0]))
    with pytest.raises(TypeError, match="cannot be stored"):
        gs.to_tensor([1]).add_(0.5)


def test_augmented_assignment_rebinds_except_for_a_parameter_update():
    x = alias = gs.to_tensor([1.0])
    x += 1
    assert alias.item() == 1
    w = alias = leaf([1])
    with gs.no_grad():
        w -= 0.25
    assert w is alias and w.item() == 0.75 and not w.stop_gradient


def test_graphs_make_no_reference_cycles():
    def step():
        x = leaf([1, 2])
        hidden = x.exp() * 2
        hidden.multiply_(hidden.tanh())
        first, second = ops.split_with_num(hidden.reshape([2, 1]), 2, 0)
        gs.grad((first * second).sum(), x, create_graph=True)[0].sum().backward()

    step()  # plans and modules are made now
    gc.collect()
    gc.disable()
    try:
        step()
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_a_long_chain_is_walked_and_dropped_without_recursion():
    y = x = leaf(1)
    for _ in range(200_000):
        y = -y
    y.backward()
    oldest = weakref.ref(x._node)
    assert x.grad.item() == 1
    del x, y
    assert oldest() is None


def test_modes_nest_and_see_both_passes():
    class Names(Mode):
        def __init__(self):
            self.ops, self.nodes = [], []

        def on_op(self, op, args, proceed):
            self.ops.append(op.name)
            return proceed(*args)

        def on_node(self, node, proceed):
            self.nodes.append(node.name)
            return proceed()

    x = leaf([1, 2])
    with Names() as outer, Names() as inner:
        ops.zeros_like(x)
        x.exp().backward()
    assert outer.ops == inner.ops and outer.nodes == inner.nodes == ["exp_grad"]
    assert inner.ops[:3] == ["zeros_like", "full_like", "exp"] and "multiply" in inner.ops
    np.testing.assert_allclose(x.grad.numpy(), np.exp([1, 2]))
