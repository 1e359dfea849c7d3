"""The golden registries' code runs: gradients against differences, sharded against dense."""

from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from meshes import S0, S1, assert_close, assert_shards, leaf, mesh
from packages import arrays, check_gradients, check_sharded, generate

import gradsmith as gs
import gradsmith.distributed as dist


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    @cache
    def load(name):
        text = (Path(__file__).parent / name / "registry.yaml").read_text()
        return generate(text, tmp_path_factory.mktemp(name))

    return load


def both(pair):
    return pair[0] * pair[1].cos()


# The folder, a call, its inputs' shapes, and the highest order of derivative that it has.
CALLS = [
    ("optional", lambda p, x, bias: p.shifted(x, bias), [(4, 2), (2,)], 2),
    ("optional", lambda p, x: p.shifted(x), [(4, 2)], 2),
    ("intermediate", lambda p, x: p.grow(x), [(4, 2)], 1),
    ("several_outputs", lambda p, x: both(p.grow_both(x)), [(4, 2)], 3),
    ("several_outputs", lambda p, x: p.grow_both(x)[0], [(4,)], 2),
    ("several_outputs", lambda p, x: p.grow_both(x)[1], [(4,)], 2),
    ("inplace", lambda p, x, y: p.times_(x * 1, y), [(4, 2), (4, 2)], 2),
    ("inplace", lambda p, x: p.times_(y := x * 1, y), [(4, 2)], 2),
    ("view", lambda p, x: p.upside_down(x) * x, [(4, 2)], 2),
    ("local_shape", lambda p, x: p.refold(x, [5, 2, 2]), [(5, 4)], 1),
    ("local_shape", lambda p, x: p.refold_(x * 1, [2, 10]), [(5, 4)], 1),
    ("no_need_buffer", lambda p, x: p.same(x), [(4, 2)], 1),
    ("invoke", lambda p, x: p.widen(p.cube_by_hand(p.halve(x))), [(4, 2)], 2),
    ("composite", lambda p, x: p.cube(x), [(4, 2)], 1),
    ("composite", lambda p, x: p.cube(x), [(4, 2)], 3),
    ("formula", lambda p, x: p.center(x), [(2, 7)], 2),
    ("kernel_param", lambda p, x: p.raise_to(x, lambda_=2.5), [(4,)], 2),
    ("tensor_list", lambda p, a, b, k: both(p.scale_each([a, b], k)), [(4,), (4,), ()], 2),
    ("tensor_list", lambda p, a, k: p.scale_each([a, a], k)[1], [(4,), ()], 2),
    ("gradient_kernel", lambda p, x, y: p.dot_rows(x, y), [(4, 2), (4, 2)], 1),
    ("backward_chain", lambda p, x: p.cube(x), [(4, 2)], 3),
]


@pytest.mark.parametrize(("name", "call", "shapes", "order"), CALLS, ids=[c[0] for c in CALLS])
@pytest.mark.parametrize("check", [check_gradients, check_sharded])
def test_calls(package, check, name, call, shapes, order):
    check(lambda *tensors: call(package(name), *tensors), arrays(*shapes), order)


def test_an_intermediate_output_is_hidden(package):
    assert package("intermediate").grow(gs.to_tensor(0.0)).item() == 1


def test_in_place_forms_and_methods(package):
    ops, x = package("inplace"), gs.to_tensor([1.0, 2.0])
    assert x.times_(3) is x and x.tolist() == [3, 6]
    assert x.scaled_by(x).tolist() == [9, 36]
    param = leaf([1, 2, 3], mesh([0, 1]), [dist.Replicate()])
    assert ops.descend_(param, leaf([1, 1, 1], mesh([0, 1]), [S0])) is param
    assert param.tolist() == [0, 1, 2] and param.is_leaf


def test_only_a_declared_view_shares_memory(package):
    x = gs.to_tensor([1.0, 2.0])
    view, copy = package("view").upside_down(x), package("no_need_buffer").same(x)
    x.scale_(10.0)
    assert (view.tolist(), copy.tolist()) == ([20, 10], [1, 2])


def test_no_need_buffer_saves_no_values(package):
    x = leaf([1, 2]) * 1
    out = package("no_need_buffer").same(x)
    x.scale_(10.0)
    assert gs.grad(out, out)[0].tolist() == [1, 1]
    out.backward()


def test_local_shape_reaches_the_kernel_rank_by_rank(package):
    out = package("local_shape").refold(leaf(np.ones((5, 4)), mesh([0, 1]), [S0]), [5, 2, 2])
    assert_shards(out, {0: np.ones((3, 2, 2)), 1: np.ones((2, 2, 2))})


def test_a_forward_formula_runs_where_it_moves_less(package):
    x = leaf(np.arange(200).reshape(2, 100), mesh([0, 1]), [S1])
    with dist.record_comms() as log:
        out = package("formula").center(x)
    assert out.placements == [S1] and [event.bytes for event in log.events] == [16]
    assert_close(out, [np.arange(100) - 49.5] * 2)


def test_data_type_and_data_transform(package):
    half, double = gs.to_tensor([1.5], "float16"), gs.to_tensor([2.0], "float64")
    assert package("data_type").recast(half).dtype == "float16"
    assert package("data_type").recast(half, "int32").tolist() == [1]
    assert package("data_transform").weigh(half, double).dtype == "float16"
    assert package("data_transform").weigh_as_given(half, double).dtype == "float16"


def test_a_gradient_kernel_mirrors_its_forward_without_communication(package):
    x, y = (leaf(array, mesh([0, 1]), [S1]) for array in arrays((4, 6), (4, 6)))
    with dist.record_comms() as log:
        package("gradient_kernel").dot_rows(x, y).backward()
    assert not log.events
    assert_close(x.grad, y)


def test_the_end_of_a_chain_refuses_create_graph(package):
    x = leaf(np.ones((2, 2)))
    with pytest.raises(RuntimeError, match="dot_rows_grad cannot be differentiated again"):
        gs.grad(package("gradient_kernel").dot_rows(x, x), x, create_graph=True)


def test_infer_meta_guards_dense_calls_too(package):
    x, y = gs.to_tensor(np.ones((2, 3))), gs.to_tensor(np.ones((1, 3)))
    with pytest.raises(ValueError, match=r"dot_rows\(x=float64\[2, 3\], y=float64\[1, 3\]\): need"):
        package("gradient_kernel").dot_rows(x, y)


def test_python_functions_stand_beside_the_ops(package):
    ops, x = package("python"), gs.to_tensor([1.0, 2.0])
    top, linalg, functional = (
        import_module(f"{ops.__name__}.python{end}") for end in ("", "_linalg", "_nn_functional")
    )
    assert top.weigh_by(x, x, None, name="label").tolist() == [1, 4]
    with pytest.raises(TypeError, match="factor"):
        ops.weigh_by(x, x, None)
    assert functional.weighed_square is top.weighed_square and dir(functional) == ["weighed_square"]
    assert (linalg.hadamard, linalg.hadamard_) == (top.weigh_by_as_is, ops.weigh_by_)
    assert not hasattr(top, "hadamard") and not hasattr(x, "hadamard")
    assert x.weighed_square("float64").dtype == "float64" and x.weighed_square().tolist() == [0.5, 2]
    assert x.weighed_by(x, None).tolist() == [1, 4]
    assert top.weigh_by_(x, x, None) is x and x.tolist() == [1, 4]
