"""Meshes and checks for tests that run both simulated and under MPI."""

import numpy as np
import pytest

import gradsmith as gs
import gradsmith.distributed as dist

R, P = dist.Replicate(), dist.Partial()
S0, S1, S2 = dist.Shard(0), dist.Shard(1), dist.Shard(2)


def exists(ranks):
    processes = dist.get_world_size()
    return processes == 1 or np.max(ranks) < processes


def mesh(ranks, names=None):
    """The mesh, or a skip if the job has too few processes for it."""
    if not exists(ranks):
        pytest.skip(f"needs {np.max(ranks) + 1} processes")
    return dist.ProcessMesh(ranks, names)


def leaf(data, on=None, placements=None):
    """A float64 tensor that wants a gradient, dense unless a mesh is given."""
    array = np.asarray(data, "float64")
    if on is None:
        return gs.to_tensor(array, stop_gradient=False)
    return dist.shard_tensor(array, on, placements, stop_gradient=False)


def spread(array, on, placements):
    """`array` as a DistTensor whose Partial axes hold a non-zero term on every rank."""
    pending = [axis for axis, placement in enumerate(placements) if placement == P]
    if not pending:
        return dist.shard_tensor(array, on, placements)
    counts = [on.shape[axis] for axis in pending]
    terms = np.random.default_rng(0).integers(1, 9, (*counts, *array.shape)) / 8
    terms[(0,) * len(counts)] += array - terms.sum(tuple(range(len(counts))))

    def shard(rank):
        at = np.argwhere(on.mesh == rank)[0]
        part = np.asarray(terms[tuple(at[pending])], array.dtype)
        for axis, placement in enumerate(placements):
            if placement.is_shard():
                part = np.array_split(part, on.shape[axis], placement.dim)[at[axis]]
        return part

    return dist.dtensor_from_local(dist.per_rank(on, shard), on, placements, array.shape)


def assert_shards(tensor, expected):
    """Compare the shards that this process holds with `expected`, by rank."""
    held = tensor.local_shards()
    own = set(expected) if dist.get_world_size() == 1 else set(expected) & {dist.get_rank()}
    assert set(held) == own
    for rank, shard in held.items():
        np.testing.assert_allclose(shard, expected[rank])
        assert shard.shape == np.shape(expected[rank])


def assert_close(tensor, expected):
    expected = expected.numpy() if isinstance(expected, gs.Tensor) else np.asarray(expected)
    assert tensor.shape == expected.shape
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-9, atol=1e-10)


def kinds(log):
    return [event.kind for event in log.events]
