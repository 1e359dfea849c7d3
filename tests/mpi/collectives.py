"""Checks that test_jobs.py runs on 4 processes."""

from itertools import product

import numpy as np
import pytest
from meshes import S0, S1, P, R

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.runtime.base.dtypes import as_dtype
from gradsmith.runtime.comm import mpi
from gradsmith.runtime.comm.simulated import reduce_parts

RANK = dist.get_rank()
ALL, ODD_ORDER = dist.ProcessMesh([0, 1, 2, 3]), dist.ProcessMesh([3, 0, 2])
GRID = dist.ProcessMesh([[0, 1], [2, 3]])
A, B = dist.ProcessMesh([0, 1]), dist.ProcessMesh([2, 3])
DTYPES = [
    "bool",
    "uint8",
    "int16",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]


def same_bits(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert got.tobytes() == expected.tobytes(), (got, expected)


def values(seed, shape, dtype):
    drawn = np.random.default_rng(seed).random((2, *shape)) * 9
    if dtype == "bool":
        return np.asarray(drawn[0] > 6)
    return np.asarray(drawn[0] + 1j * drawn[1] if "complex" in dtype else drawn[0], as_dtype(dtype))


def pending_sum(mesh, term):
    return dist.dtensor_from_local(dist.per_rank(mesh, term), mesh, [P])


def every_collective(mesh, shape, dtype):
    terms = {rank: values(rank, shape, dtype) for rank in mesh.process_ids}
    total = reduce_parts(list(terms.values()), "sum")
    pending = pending_sum(mesh, terms.get)
    same_bits(pending.numpy(), total)
    rows = dist.reshard(pending, mesh, [S0])
    columns = dist.reshard(rows, mesh, [S1])
    for tensor, dim in (rows, 0), (columns, 1):
        assert list(tensor.local_shards()) == [RANK] * (RANK in mesh)
        for rank, shard in tensor.local_shards().items():
            same_bits(shard, np.array_split(total, len(terms), dim)[mesh.process_ids.index(rank)])
        same_bits(tensor.numpy(), total)
    same_bits(dist.reshard(columns, B, [S0]).numpy(), total)


def check_dtypes_and_shapes_match_simulation_to_the_bit():
    for dtype in DTYPES:
        every_collective(ODD_ORDER, (5, 2), dtype)
    for shape in (1, 1), (0, 3), (3, 0, 2), (131, 67):
        every_collective(ALL, shape, "float32")
        every_collective(A, shape, "bfloat16")


def check_messages_past_the_limit_go_in_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mpi, "MESSAGE_LIMIT", 1001)
        every_collective(ODD_ORDER, (71, 37), "float64")


def check_two_axes():
    data = np.arange(15.0).reshape(5, 3)
    for before, after in product([[S0, S0], [S0, S1], [P, S1]], [[R, R], [S1, S0]]):
        same_bits(dist.reshard(dist.shard_tensor(data, GRID, before), GRID, after).numpy(), data)


def check_transposed_shards():
    data = np.arange(24.0).reshape(4, 6)
    turned = gs.transpose(dist.shard_tensor(data, ALL, [S0]), [1, 0])
    same_bits(turned.numpy(), data.T)
    same_bits(dist.reshard(turned, A, [S0]).numpy(), data.T)


def check_nan_wins_a_maximum_from_any_rank():
    data = np.where(np.eye(4, 5), np.nan, np.arange(4.0)[:, None])
    largest = gs.max(dist.shard_tensor(data, ALL, [S0]), axis=0).local_shards()[RANK]
    np.testing.assert_array_equal(largest, [np.nan] * 4 + [3])


def check_sub_meshes_work_without_the_other_ranks():
    if RANK in (1, 2):
        mesh = dist.ProcessMesh([2, 1])
        whole = dist.reshard(dist.shard_tensor(np.arange(3), mesh, [S0]), mesh, [R])
        same_bits(whole.local_shards()[RANK], np.arange(3))


def check_a_dense_leaf_gets_its_gradient_from_two_sub_meshes():
    w = gs.to_tensor(np.ones(3), stop_gradient=False)
    x = dist.shard_tensor(np.arange(6.0).reshape(2, 3), A, [S0])
    (dist.reshard(x * w, B, [S1]) * w).sum().backward()
    same_bits(w.grad.numpy(), np.array([6.0, 10, 14]))


def check_outside_ranks_learn_shapes_that_depend_on_data():
    x = dist.shard_tensor(np.arange(7.0), B, [S0])
    picked = gs.masked_select(x, x > 3)
    assert picked.shape == [3]
    assert picked.tolist() == [4, 5, 6]


def check_local_tensors():
    w = dist.shard_tensor(np.array([3.0]), A, [R], stop_gradient=False)
    own = dist.dtensor_to_local(w)
    data = dist.dtensor_to_local(dist.shard_tensor(np.array([1.0, 2]), A, [S0]))
    loss = dist.dtensor_from_local((own * own * data).sum(), A, [P])
    loss.backward()
    assert loss.item() == 27
    assert [shard.item() for shard in w.grad.local_shards().values()] == [18] * (RANK in A)

    x = dist.shard_tensor(np.arange(1.0, 5), A, [S0], stop_gradient=False)
    total = dist.dtensor_from_local(dist.dtensor_to_local(x.sum()), A, [P])
    (total * total).backward()
    assert x.grad.tolist() == [20] * 4

    with pytest.raises(ValueError, match="hold different values"):
        dist.dtensor_from_local(dist.per_rank(A, lambda rank: np.full((2, 3), rank)), A, [R])


def dropped(mesh, placements):
    ones = gs.ones([64]) if mesh is None else dist.shard_tensor(gs.ones([64]), mesh, placements)
    return gs.ops.dropout(ones, None, 0.5, False, "upscale_in_train", 0, False)


def assert_replicas_agree(tensor):
    from mpi4py import MPI

    assert len(set(MPI.COMM_WORLD.allgather(tensor.local_shards()[RANK].tobytes()))) == 1


def check_random_numbers():
    assert_replicas_agree(dropped(ALL, [R]))  # no seed yet
    with pytest.raises(ValueError, match="rank 1 seed 1"):
        gs.seed(RANK)
    assert_replicas_agree(dropped(ALL, [R]))
    if RANK == 0:
        dropped(None, None)
    runs = []
    for layouts in [(None, None)] * 2, [(A, [S0]), (GRID, [S0, S0])]:
        gs.seed(0)
        runs.append(np.array([dropped(*layout).numpy() for layout in layouts]))
    same_bits(*runs)


def check_a_missing_rank_is_named():
    with pytest.raises(ValueError, match="names rank 4, but this MPI job has only 4"):
        dist.ProcessMesh([0, 4])


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
print(f"rank {RANK} passed")
