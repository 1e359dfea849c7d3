"""Reshapes, joins and slices: NumPy's results, and shardings kept wherever they can be."""

import itertools

import numpy as np
import pytest
from core_op_checks import M2, M4, M22, S0, S1, S2, array, assert_same, call, layout, normal, tensor

import gradsmith as gs
import gradsmith.distributed as dist

X = normal(4, 6)
EMPTY = np.zeros((0, 3, 4))


VALUES = [
    ("reshape", (EMPTY, [0, -1]), np.zeros((0, 12))),
    ("reshape", (EMPTY, [5, 0]), np.zeros((5, 0))),
    ("flatten", (EMPTY, 1, 2), np.zeros((0, 12))),
    ("expand", (X[:, :1], [2, -1, 0]), np.zeros((2, 4, 0))),
    ("tile", (X, [2, 0, 1]), np.tile(X, (2, 0, 1))),
    ("flip", (array(2), [0]), array(2)),
    ("tril", (np.full((2, 2), np.nan), 0), array([[np.nan, 0], [np.nan, np.nan]])),
    ("triu", (X, -(10**15)), X),
    ("concat", ([X[:0], X, np.ones((1, 6), "int8")], -2), np.concatenate([X, np.ones((1, 6))])),
    ("slice", (X, [-1], [-99], [-2], [], []), X[:, :-2]),
    ("slice", (X, [0, 1], [3, 1], [4, 2], [], [0, 1]), array(X[3, 1])),
    ("slice", (X, [0], [3], [1], [], []), X[3:1]),
    ("strided_slice", (X, [1], [99], [-99], [-4]), X[:, ::-4]),
]

ERRORS = [
    ("reshape", (X, [5, -1]), ValueError, "24 elements"),
    ("reshape", (X, [-1, -1]), ValueError, "may hold one -1"),
    ("reshape", (X, [4, 6, 0]), ValueError, "copies dim 2"),
    ("flatten", (X, 1, 0), ValueError, "comes after"),
    ("transpose", (X, [0, 0]), ValueError, "names a dim twice"),
    ("expand", (X, [4, 12]), ValueError, "cannot be expanded"),
    ("concat", ([], 0), ValueError, "is empty"),
    ("concat", ([X, X.T], 0), ValueError, "differ in dim 0 only"),
    ("split", (X, [1, 2], 0), ValueError, "add up to 4"),
    ("split_with_num", (X, 4, 1), ValueError, "no 4 equal parts"),
    ("slice", (X, [0], [4], [5], [], [0]), IndexError, "must select one element"),
    ("strided_slice", (X, [0], [0], [4], [0]), ValueError, "must not hold 0"),
    ("set_value_with_tensor", (X, X, [0], [2], [1], [0], [], []), ValueError, "do not broadcast"),
]

KEPT = [
    ((2, 4), (M22, S0, S1), "reshape", ([8],), "S0 S0"),
    ((8,), (M22, S0, S0), "reshape", ([2, 4],), "S0 S1"),
    ((3, 5, 2), (M2, S0), "reshape", ([3, 10],), "S0"),
    ((3, 4, 2), (M2, S1), "flatten", (1, 2), "S1"),
    ((3, 5, 1), (M2, S0), "squeeze", (), "S0"),
    ((3, 5), (M4, S0), "unsqueeze", ([0],), "S1"),
    ((3, 5, 2), (M22, S2, S1), "transpose", ([2, 0, 1],), "S0 S2"),
    ((3, 5), (M4, S0), "expand", ([2, 3, 5],), "S1"),
    ((3, 5), (M4, S0), "tile", ([2, 1, 2],), "S1"),
    ((3, 5), (M22, S0, S1), "triu", (1,), "S0 S1"),
    ((3, 5), (M4, S1), "slice", ([0, 1], [1, -5], [2, 9], [], [0]), "S0"),
    ((3, 5), (M4, S0), "strided_slice", ([1], [4], [0], [-2]), "S0"),
]


@pytest.mark.parametrize(("name", "args", "want"), VALUES)
def test_value(name, args, want):
    assert_same(call(name, *args), want)


@pytest.mark.parametrize(("name", "args", "error", "message"), ERRORS)
def test_error(name, args, error, message):
    with pytest.raises(error, match=f"{name}.*{message}"):
        call(name, *args)


def test_an_unused_part_has_a_zero_gradient():
    x = tensor(np.ones(3))
    gs.ops.unbind(x, 0)[1].backward()
    assert_same(x.grad, array([0, 1, 0]))


@pytest.mark.parametrize(("shape", "placed", "name", "attributes", "placements"), KEPT)
def test_a_sharding_is_kept_both_ways(shape, placed, name, attributes, placements):
    dense, sharded = tensor(normal(*shape)), tensor(normal(*shape), *placed)
    want = call(name, dense, *attributes)
    with dist.record_comms() as log:
        out = call(name, sharded, *attributes)
        gs.ops.sum(gs.ops.sin(out)).backward()
    gs.ops.sum(gs.ops.sin(want)).backward()
    assert (layout(out), log.events) == (placements, [])
    assert_same(out, want.numpy())
    assert_same(sharded.grad, dense.grad.numpy())


def _elements(t):
    return {rank: shard.ravel().tolist() for rank, shard in t.local_shards().items()}


def _every_sharding(values, mesh):
    dims = itertools.product(range(values.ndim), repeat=np.ndim(mesh.mesh))
    return [tensor(values, mesh, *map(dist.Shard, each)) for each in dims]


@pytest.mark.parametrize("mesh", [M4, M22])
def test_reshape_moves_nothing_exactly_when_each_rank_can_keep_its_elements(mesh):
    shapes = [(12,), (2, 6), (3, 4), (4, 3), (1, 12), (2, 2, 3), (3, 1, 4)]
    placed = {shape: _every_sharding(np.arange(12).reshape(shape), mesh) for shape in shapes}
    for old, new in itertools.product(shapes, shapes):
        possible = [_elements(t) for t in placed[new]]
        for x in placed[old]:
            with dist.record_comms() as log:
                out = gs.ops.reshape(x, new)
            assert (not log.events) == (_elements(x) in possible), (old, layout(x), new)
            assert_same(out, np.arange(12).reshape(new))


@pytest.mark.parametrize("values", [X, EMPTY])
def test_shape_and_numel_are_global_and_free(values):
    x = tensor(values, M4, S1)
    with dist.record_comms() as log:
        shape, count = gs.ops.shape(x), gs.ops.numel(x)
    assert not log.events
    assert_same(shape, array(values.shape, "int32"))
    assert_same(count, array(values.size, "int64"))
