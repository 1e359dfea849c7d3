"""Tracing: what a program records, what it gives, and what it refuses."""

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, kinds, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops
from gradsmith import program as ir

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(6, 4)), RNG.normal(size=(4, 4))


def names(program, backward=False):
    return [op.name for op in program.ops if op.is_backward == backward]


def test_a_program_prints_and_runs():
    line = mesh([0, 1], ["mp"])
    x, w = leaf(X, line, [S1]), leaf(W, line, [S0])

    def fn(x):
        with ir.name_struct("layer"), ir.chunk(1):
            return {"out": ops.tanh(x @ w) * 2}

    program = ir.trace(fn, x)
    assert str(program).splitlines() == [
        "mesh0 = ProcessMesh([0, 1], dim_names=['mp'])",
        "program(%0: float64[6, 4] [S1]@mesh0):",
        "  %1: float64[4, 4] [S0]@mesh0 = captured",
        "  %6: float64[] [R]@mesh0 = 2.0",
        "  %2: float64[6, 4] [P]@mesh0 = matmul(%0, %1, transpose_x=False, transpose_y=False)"
        "  {/layer/ chunk_id:1}",
        "  %3: float64[6, 4] [R]@mesh0 = reshard(%2, cause='tanh')  {/layer/ chunk_id:1}",
        "  %4: float64[6, 4] [R]@mesh0 = tanh(%3)  {/layer/ chunk_id:1}",
        "  %7: float64[6, 4] [R]@mesh0 = multiply(%4, %6)  {/layer/ chunk_id:1}",
        "  return {'out': %7}",
    ]
    assert_close(program(leaf(-X, line, [S1]))["out"], np.tanh(-X @ W) * 2)


def test_only_reshard_ops_communicate_and_tracing_is_not_logged():
    line = mesh([0, 1])
    x = leaf(X, line, [S1])
    with dist.record_comms() as log:
        program = ir.trace(lambda x: ops.sin(x @ x.transpose([1, 0])), x)
        assert log.events == []
        program(x)
    assert kinds(log) == ["all_reduce"] and names(program).count("reshard") == 1
    assert log.events[0].source == program.ops[-1].source


@pytest.mark.parametrize("read", [bool, float, gs.Tensor.item, gs.Tensor.numpy, np.asarray])
def test_reading_a_value_raises(read):
    captured = leaf(1.0)
    for fn in (lambda x: read(x.sum()), lambda x: read(captured)):
        with pytest.raises(RuntimeError, match="trace"):
            ir.trace(fn, leaf(X))
    assert captured.item() == 1


def test_other_inputs_are_refused():
    line = mesh([0, 1])
    program = ir.trace(ops.sin, leaf(X, line, [S0]))
    others = [leaf(X), leaf(X, line, [S1]), leaf(W, line, [S0]), leaf(X, mesh([1, 0]), [S0])]
    for other in others:
        with pytest.raises(ValueError, match=r"input 0 is .* traced for"):
            program(other)
    for wrong in ([X], []):
        with pytest.raises(TypeError):
            program(*wrong)


def test_captured_tensors_are_references_and_collect_gradients():
    w, calls = leaf(W), []
    w.register_hook(lambda grad: calls.append(1) or grad * 2)
    x, frozen = leaf(X), gs.to_tensor(X)
    program = ir.trace(lambda x, y: ((x + y) @ w).sum(), x, frozen, grad=True)
    assert w.grad is None and not calls and program.captures[0] is w
    with gs.no_grad():
        w.scale_(3.0)
    for _ in range(2):
        loss, (x_grad, none) = program(x, frozen)
    assert_close(loss, (2 * X @ (3 * W)).sum())
    assert_close(x_grad, np.ones((6, 4)) @ (3 * W).T)
    assert_close(w.grad, 2 * 2 * (2 * X).T @ np.ones((6, 4)))
    assert none is None and x.grad is None and len(calls) == 2


def test_arrays_and_writes_inside_the_function():
    def fn(x):
        total = gs.to_tensor(np.ones((6, 4)))
        total.add_(x * X)
        total.scale_(2.0)
        return (total * total).sum()

    program, x = ir.trace(fn, leaf(X), grad=True), leaf(X + 1)
    expected = fn(x)
    for _ in range(2):
        loss, [grad] = program(x)
        assert_close(loss, expected)
    assert_close(grad, gs.grad(expected, x)[0])
    assert program.captures == []


def test_a_write_to_a_captured_tensor_happens_at_each_call():
    steps = gs.to_tensor(np.zeros(4))
    program = ir.trace(lambda x: steps.add_(x.sum(0)) * 2, gs.to_tensor(X))
    assert not steps.numpy().any()
    program(gs.to_tensor(X))
    assert_close(program(gs.to_tensor(X)), 4 * X.sum(0))
    assert_close(steps, 2 * X.sum(0))


def stale_view(x):
    y = x.detach() * 1
    view = y.reshape([-1])
    y.scale_(2.0)
    return view


@pytest.mark.parametrize(
    ("fn", "error", "words"),
    [
        (ops.nonzero, RuntimeError, "depends on data"),
        (stale_view, RuntimeError, "written in place since"),
        (lambda x: x.detach().reshape([-1]).scale_(2.0), RuntimeError, "through a view"),
        (lambda x: x.sum().backward(), RuntimeError, "grad=True"),
        (lambda x: (x, 3), TypeError, "must return tensors"),
    ],
)
def test_what_cannot_be_traced_is_refused(fn, error, words):
    with pytest.raises(error, match=words):
        ir.trace(fn, leaf(X))


def test_gradients_are_never_lost_in_silence():
    x, derived = leaf(X), leaf(W) * 2
    with pytest.raises(RuntimeError, match="compute it inside"):
        ir.trace(lambda x: (x @ derived).sum(), x, grad=True)
    with pytest.raises(ValueError, match="scalar"):
        ir.trace(ops.sin, x, grad=True)
    with pytest.raises(RuntimeError, match="grad=True"):
        (ir.trace(ops.sin, x)(x) + x).sum().backward()


def test_a_gradient_inside_the_function_is_differentiated_again():
    w = leaf(W)

    def fn(x):
        [slope] = gs.grad(ops.tanh(x @ w).sum(), x, create_graph=True)
        return (slope * slope).sum()

    x = leaf(X)
    ir.trace(fn, x, grad=True)(x)
    assert_close(w.grad, gs.grad(fn(x), w)[0])


@pytest.mark.parametrize("placement", [S0, R, P])
def test_local_tensors(placement):
    line = mesh([0, 1])
    x, w = leaf(X, line, [S0]), leaf(W, line, [placement])

    def fn(x):
        part = ops.tanh(dist.dtensor_to_local(x) @ w).reshape([3, 2, 2])
        part = ops.softmax(part * 3 + part, -1).reshape([3, 4]) * dist.dtensor_to_local(x)
        return dist.dtensor_from_local(part, line, [S0]).sum()

    program = ir.trace(fn, x, grad=True)
    expected = gs.grad(fn(x), [x, w])
    ranks = [ir.dist_to_dense(program, rank) for rank in (0, 1)]
    for run in (program, lambda x: ir.run_ranks(ranks, x)):
        w.grad = None
        loss, [grad] = run(x)
        assert_close(loss, fn(x))
        assert_close(grad, expected[0])
        assert_close(w.grad, expected[1])
    with pytest.raises(ValueError, match="different shapes"):
        ir.trace(dist.dtensor_to_local, leaf(X[:5], line, [S0]))


def test_draws_are_those_of_eager_code():
    def fn(x):
        return ops.dropout(x, None, 0.5, False, "upscale_in_train", 0, False)

    x = leaf(X)
    gs.seed(1)
    program = ir.trace(fn, x)
    got = [program(x), program(x)]
    gs.seed(1)
    for result in got:
        assert_close(result, fn(x))


def test_struct_names_nest():
    def fn(x):
        with ir.name_struct("encoder"):
            x = ops.sin(x)
            with ir.name_struct("block0"):
                x = ops.cos(x)
            x = ops.exp(x)
        return x.sum()

    program = ir.trace(fn, leaf(X), grad=True)
    paths = ["/encoder/", "/encoder/block0/", "/encoder/", "/"]
    assert [op.struct_name for op in program.ops if not op.is_backward] == paths
    assert [op.struct_name for op in program.ops if op.is_backward and op.name == "sin"] == paths[
        1:2
    ]


@pytest.mark.parametrize(("own", "expected"), [(-1, 3), (5, 5)])
def test_gradient_ops_inherit_chunk_ids(own, expected):
    first, second = mesh([0, 1]), mesh([2, 3])

    def fn(x):
        with ir.chunk(3):
            x = ops.exp(x)
        with ir.chunk(own):
            x = dist.reshard(x, second, [S0])
        with ir.chunk(4):
            return x.sum()

    program = ir.trace(fn, leaf(X, first, [S0]), grad=True)
    assert [op.dist_attr.chunk_id for op in program.ops[:3]] == [3, own, 4]
    for op in program.ops[3:]:
        on = {first: 3, second: 4}.get(op.dist_attr.process_mesh, expected)
        assert op.is_backward and op.dist_attr.chunk_id == on
    assert "reshard" in names(program, backward=True)


def test_op_dist_attr_is_a_value():
    line, wide = mesh([0, 1]), mesh([0, 1, 2])
    a, b = ir.TensorDistAttr(line, [S0]), ir.TensorDistAttr(line, [R])
    attr = ir.OpDistAttr(line, [a, [a, b]], [b])
    same = ir.OpDistAttr(mesh([0, 1]), (a, (a, b)), (b,), chunk_id=-1)
    others = [
        ir.OpDistAttr(wide, [a, [a, b]], [b]),
        ir.OpDistAttr(line, [a, [a, a]], [b]),
        ir.OpDistAttr(line, [a, [a, b]], [a]),
        ir.OpDistAttr(line, [a, [a, b]], [b], 2),
    ]
    assert attr == same and hash(attr) == hash(same) and attr not in others
    assert len(set(map(hash, [attr, *others]))) == 5
    assert "chunk_id:-1" in str(attr) and "chunk_id:2" in str(others[-1])
    with pytest.raises(AttributeError):
        attr.chunk_id = 1
    with pytest.raises(ValueError, match="outside"):
        ir.OpDistAttr(line, [(a, ir.TensorDistAttr(wide, [R]))], [])
    with pytest.raises(ValueError, match="chunk id"):
        ir.chunk(-2)


def test_a_shape_may_depend_on_constants_only():
    x, count = leaf(X), gs.to_tensor(4)
    assert_close(ir.trace(lambda x: x * gs.arange(4), x)(x), X * np.arange(4))
    with pytest.raises(RuntimeError, match="captured tensor"):
        ir.trace(lambda x: x * ops.arange(gs.to_tensor(0), count, count, "int64"), x)


def test_seeding_cannot_be_traced():
    with pytest.raises(RuntimeError, match="random state"):
        ir.trace(lambda x: gs.seed(0) or x + gs.rand([4]), leaf(X))


def test_a_write_to_memory_that_two_tensors_share_is_refused():
    total = gs.zeros([4], "float64")
    alias, x = total.detach(), gs.to_tensor(X[0])
    program = ir.trace(lambda x: total.add_(x) * alias, x)
    ranks = [ir.dist_to_dense(program, 0)]
    for call in (
        program,
        lambda x: ir.run_ranks(ranks, x),
        lambda x: ir.pipeline(program, "1F1B")([(x,)]),
    ):
        with pytest.raises(ValueError, match="shares that memory"):
            call(x)
    assert not total.numpy().any()


def test_an_op_with_a_nan_equals_its_stored_copy():
    program = ir.trace(lambda x: gs.full_like(x, float("nan")), leaf(X))
    assert ir.Program.from_json(program.to_json()).ops == program.ops


@pytest.mark.parametrize("use", [lambda x, c: x * c.item(), gs.scale, lambda x, c: x if c else -x])
def test_a_dense_tensor_that_can_change_is_not_read(use):
    captured, x = gs.to_tensor(2.0, "float64"), gs.to_tensor(X)
    with pytest.raises(RuntimeError, match="captured tensor"):
        ir.trace(lambda x: use(x, captured), x)
    with pytest.raises(RuntimeError, match="written in place"):
        ir.trace(lambda x: use(x, gs.to_tensor(2.0, "float64").add_(x.sum())), x)
    constant = ir.trace(lambda x: use(x, gs.to_tensor(2.0, "float64")), x)
    assert_close(constant(x), use(x, captured))


def test_a_parameter_may_be_frozen_for_the_function_but_not_for_part_of_it():
    w = leaf(W)

    def frozen(x):
        w.stop_gradient = True
        loss = (x @ w).sum()
        w.stop_gradient = False
        return loss

    ir.trace(frozen, leaf(X), grad=True)(leaf(X))
    assert not w.stop_gradient and w.grad is None
    with pytest.raises(RuntimeError, match="between two uses"):
        ir.trace(lambda x: frozen(x) + (x @ w).sum(), leaf(X), grad=True)
    assert not w.stop_gradient
