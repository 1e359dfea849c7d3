"""Ways to call a built-in op on arrays: dense, sharded, and differentiated."""

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist

S0, S1, S2, R, P = dist.Shard(0), dist.Shard(1), dist.Shard(2), dist.Replicate(), dist.Partial()
M2 = dist.ProcessMesh([0, 1], dim_names=["x"])
M4 = dist.ProcessMesh([0, 1, 2, 3], dim_names=["x"])
M22 = dist.ProcessMesh([[0, 1], [2, 3]], dim_names=["x", "y"])


def array(values, dtype="float64"):
    return np.array(values, dtype)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def tensor(values, mesh=None, *placements):
    """A leaf that wants a gradient if it can have one."""
    frozen = values.dtype.kind in "biu"
    if mesh is None:
        return gs.to_tensor(values, stop_gradient=frozen)
    return dist.shard_tensor(values, mesh, list(placements), stop_gradient=frozen)


def _tensors(value):
    if isinstance(value, list):
        return [_tensors(member) for member in value]
    return tensor(value) if isinstance(value, np.ndarray) else value


def call(name, *args):
    return getattr(gs.ops, name)(*map(_tensors, args))


def gradient(name, *args, of=0):
    """The gradient of the sum of the op's output, for the argument at one position."""
    tensors = [_tensors(value) for value in args]
    out = getattr(gs.ops, name)(*tensors)
    return gs.grad([out], [tensors[of]], [gs.ops.ones_like(out)])[0]


def assert_same(got, want, tolerance=None):
    got, want = got.numpy(), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
    else:
        tolerance = tolerance or {2: 1e-2, 4: 1e-5}.get(want.dtype.itemsize, 1e-10)
        wide = got.astype(complex), want.astype(complex)
        np.testing.assert_allclose(*wide, tolerance, tolerance * 1e-3)


def layout(t):
    return " ".join(map(str, t.placements))
