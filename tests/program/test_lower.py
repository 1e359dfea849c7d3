"""One rank's program. These tests also run under MPI."""

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, leaf, mesh, spread

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops
from gradsmith import program as ir

X = np.random.default_rng(0).normal(size=(5, 6))


def run(program, *inputs):
    return ir.run_ranks([ir.dist_to_dense(program, rank) for rank in program.ranks], *inputs)


def test_shapes_are_local_and_collectives_explicit():
    x = leaf(X, mesh([0, 1], ["dp"]), [S0])

    def fn(x):
        with ir.chunk(2):
            y = x.reshape([5, 2, 3])
        return y.max()

    program = ir.trace(fn, x)
    reshape, _, reduction = own = ir.dist_to_dense(program, 1).ops
    assert [(op.name, op.chunk_id) for op in own] == [
        ("reshape", 2),
        ("max", -1),
        ("all_reduce", -1),
    ]
    assert all(op.dist_attr is None for op in own)
    assert reshape.results[0].shape == reshape.attributes["shape"] == (2, 2, 3)
    assert reduction.attributes == {"axis": "dp", "ranks": (0, 1), "reduce": "max"}
    assert "rank 0(%0: float64[3, 6]):" in str(ir.dist_to_dense(program, 0))
    assert_close(run(program, x), X.max())


@pytest.mark.parametrize("ranks", [[0, 1], [2, 3], [3, 1, 2]])
@pytest.mark.parametrize("before", [S0, R, P])
@pytest.mark.parametrize("after", [S1, S0, R, P])
def test_every_reshard(ranks, before, after):
    first, second = mesh([0, 1]), mesh(ranks)
    x = spread(X, first, [before])
    program = ir.trace(lambda x: dist.reshard(x, second, [after]), x)
    got = run(program, x)
    assert (got.process_mesh, got.placements) == (second, [after])
    assert_close(got, X)


def test_dense_values_reach_every_rank_and_writes_happen_once():
    first, second = mesh([0, 1]), mesh([2, 3])
    x, total = dist.shard_tensor(X, first, [S0]), dist.shard_tensor(X, second, [R])
    program = ir.trace(lambda x: total.add_(ops.sin(dist.unshard_dtensor(x))) * 2, x)
    assert_close(run(program, x), 2 * (X + np.sin(X)))
    assert_close(total, X + np.sin(X))


def test_bad_ranks_are_refused():
    x = leaf(X, mesh([0, 1]), [S0])
    program = ir.trace(ops.sin, x)
    with pytest.raises(ValueError, match="no mesh"):
        ir.dist_to_dense(program, 2)
    with pytest.raises(TypeError):
        ir.dist_to_dense(program, "0")
    with pytest.raises(ValueError, match="different programs"):
        ir.run_ranks([ir.dist_to_dense(program, 0), ir.dist_to_dense(ir.trace(ops.cos, x), 1)], x)
    if dist.get_world_size() == 1:
        with pytest.raises(ValueError, match=r"ranks \[1\] are missing"):
            ir.run_ranks([ir.dist_to_dense(program, 0)], x)


def test_a_dense_program_has_one_rank():
    x = gs.to_tensor(X)
    assert_close(run(ir.trace(ops.sin, x), x), np.sin(X))
