"""`PyLayer` and hooks on saved tensors. Tests with `sharded` in their names also run under MPI."""

import numpy as np
import pytest
from meshes import S0, S1, R, assert_close, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import program as ir
from gradsmith.autograd import PyLayer, saved_tensors_hooks
from gradsmith.distributed.fleet import recompute

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(6, 4)), RNG.normal(size=(4, 4))


class Dense(PyLayer):
    @staticmethod
    def forward(ctx, x, gain, weight):
        y = gs.tanh(x @ weight * gain)
        ctx.save_for_backward(x, weight, None, y)
        ctx.gain = gain
        return y

    @staticmethod
    def backward(ctx, grad):
        x, weight, _, y = ctx.saved_tensor()
        grad = grad * (1 - y * y) * ctx.gain
        return grad @ weight.T, x.T @ grad


def layer(forward, backward):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Mine", (PyLayer,), members).apply


def by_hand(x, w):
    return Dense.apply(Dense.apply(x, 2, weight=w), 3, w)


def by_ops(x, w):
    return gs.tanh(gs.tanh(x @ w * 2) @ w * 3)


def assert_gradients(x, w):
    want = leaf(X), leaf(W)
    by_ops(*want).sum().backward()
    assert_close(x.grad, want[0].grad)
    assert_close(w.grad, want[1].grad)


def test_first_and_second_derivatives():
    def derivatives(function):
        x, w = leaf(X), leaf(W)
        first = gs.grad(function(x, w).sum(), [x, w], create_graph=True)
        return *first, *gs.grad((first[0] ** 2).sum(), [x, w])

    list(map(assert_close, derivatives(by_hand), derivatives(by_ops)))


@pytest.mark.parametrize("call", [lambda f, *args: f(*args), recompute])
def test_sharded_pending_sums_are_reduced_once(call):
    line = mesh([0, 1, 2], ["dp"])
    x, w = leaf(X, line, [S0]), leaf(W, line, [R])
    with dist.record_comms() as log:
        call(by_hand, x, w).sum().backward()
    assert [event.kind for event in log.events] == ["all_reduce"]
    assert_gradients(x, w)


@pytest.mark.parametrize("is_dense", [False, True])
def test_sharded_local_tensors_sum_the_gradient_of_a_replica(is_dense):
    line = mesh([0, 1, 2], ["dp"])
    x, w = leaf(X, line, [S0]), leaf(W, None if is_dense else line, [R])
    dist.dtensor_from_local(by_hand(dist.dtensor_to_local(x), w), line, [S0]).sum().backward()
    assert_gradients(x, w)


def test_sharded_pipelines_read_the_weights_of_the_day():
    first, second = mesh([0, 1], ["x"]), mesh([2, 3], ["x"])
    x, w = leaf(X, first, [S0]), leaf(W * 0, first, [S1])

    def model(x):
        with ir.name_struct("one"):
            x = Dense.apply(x, 2, w)
        return Dense.apply(dist.reshard(x, second, [S0]), 3, dist.reshard(w, second, [R])).sum()

    program = ir.trace(model, x, grad=True)
    assert sum(o.name == "matmul" and o.struct_name == "/one/" for o in program.ops) == 3
    w.set_value(W)
    x.grad = ir.pipeline(program, "1F1B")([(x,)])[1][0]
    assert_gradients(x, w)


def test_lists_other_values_and_outputs_without_gradients():
    seen = []

    def forward(ctx, pair, fills):
        ctx.set_materialize_grads(fills)
        ctx.mark_non_differentiable(cut := pair[0] * 1)
        return pair[0] + pair[1], "text", [pair[0] * 2, cut]

    def backward(ctx, grad, others):
        seen.append([None if other is None else other.tolist() for other in others])
        return [grad, None]

    for fills in True, False:
        x, y = leaf([1.0]), leaf([2.0])
        total, text, (double, cut) = layer(forward, backward)([x, y], fills)
        total.backward()
        assert (text, double.stop_gradient, cut.stop_gradient) == ("text", False, True)
        assert x.grad.item() == 1 and y.grad is None
    assert seen == [[[0], [0]], [None, None]]


def test_returning_an_input_changed_or_not():
    x = leaf([1.0])
    out = layer(lambda ctx, t: t, lambda ctx, grad: grad.scale_(-1.0))(x)
    (out + x * 0 + x).backward()
    assert x.is_leaf and x.grad.item() == 0
    with pytest.raises(RuntimeError, match="through a view"):
        out.scale_(2.0)

    triple = layer(lambda ctx, t: t.scale_(3.0), lambda ctx, grad: grad * 3)
    triple(hidden := x * 1)
    assert hidden.item() == gs.grad(hidden, x)[0].item() == 3
    with pytest.raises(RuntimeError, match="leaf"):
        triple(x)


@pytest.mark.parametrize(
    ("backward", "words"),
    [
        (lambda ctx, grad: (grad, None), "gave 2 gradients, but forward took 1"),
        (lambda ctx, grad: grad.sum(), r"Mine.backward: the gradient of input 0.* has shape \[\]"),
        (lambda ctx, grad: 1.0, "must be a Tensor or None"),
        (lambda ctx, grad: ctx.saved_tensor(), "call save_for_backward"),
    ],
)
def test_mistakes_in_backward(backward, words):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=words):
        layer(lambda ctx, x, by: x * by, backward)(leaf(X), 2).backward()


def test_saved_tensors_are_guarded_and_freed():
    x = leaf(X)
    out = Dense.apply(x, 1, leaf(W))
    out.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        out.backward()
    out = Dense.apply(x, 1, leaf(W))
    x.set_value(X)
    with pytest.raises(RuntimeError, match="changed in place"):
        out.backward()


def test_a_backward_inside_a_backward():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return by_ops(x, w)

    def backward(ctx, grad):
        inner = ctx.saved_tensor()[0].detach()
        inner.stop_gradient = False
        with gs.enable_grad():
            gs.autograd.backward([by_ops(inner, w)], [grad])
        return inner.grad

    x, w = leaf(X), leaf(W)
    layer(forward, backward)(x).sum().backward()
    assert_gradients(x, w)


@pytest.mark.parametrize("function", [by_hand, by_ops, lambda *args: recompute(by_ops, *args)])
@pytest.mark.parametrize("ranks", [None, [0, 1, 2]])
def test_sharded_and_dense_tensors_through_hooks(function, ranks):
    line, store = ranks and mesh(ranks, ["dp"]), []

    def pack(tensor):
        store.append(tensor.numpy())
        return len(store) - 1

    x, w = leaf(X, line, [S0]), leaf(W, line, [R])
    with saved_tensors_hooks(pack, lambda at: gs.to_tensor(store[at])):
        out = function(x + 0, w)
    count = len(store)
    out.sum().backward()
    assert len(store) == count > 0
    assert_gradients(x, w)


def test_sharded_local_tensors_through_hooks():
    line = mesh([0, 1, 2], ["dp"])
    x, w = leaf(X, line, [S0]), leaf(W, line, [R])
    with saved_tensors_hooks(lambda tensor: -tensor, lambda tensor: -tensor):
        out = by_ops(dist.dtensor_to_local(x), w)
    dist.dtensor_from_local(out, line, [S0]).sum().backward()
    assert_gradients(x, w)


def test_the_innermost_hooks_count_and_a_trace_has_their_ops():
    x, unused = leaf([3.0]), saved_tensors_hooks(pytest.fail, pytest.fail)
    with unused, saved_tensors_hooks(lambda tensor: tensor * 2, lambda tensor: tensor):
        assert gs.grad(x * x, x)[0].item() == 12
        program = ir.trace(lambda t: (t * t).sum(), x, grad=True)
    assert program(x)[1][0].item() == 12
    with saved_tensors_hooks(lambda tensor: tensor, lambda tensor: None):
        out = x * x
    with pytest.raises(TypeError, match="unpack_hook must return a Tensor"):
        out.backward()
