"""Call built-in ops on NumPy arrays: for values, for gradients, and on shards."""

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist

NAN, INF = np.nan, np.inf
MESH = dist.ProcessMesh([0, 1, 2], dim_names=["x"])


def floats(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(-2, 2, shape))


def ints(values):
    return np.array(values, np.int64)


def reals(values):
    return np.array(values, np.float64)


def _tensors(value, make):
    if isinstance(value, (list, tuple)):
        return [_tensors(item, make) for item in value]
    return make(value) if isinstance(value, np.ndarray) else value


def _listed(result):
    results = result if isinstance(result, (list, tuple)) else [result]
    return [tensor for tensor in results if tensor is not None]


def call(op, *args):
    """The op's output as an array, or a list of them if it has several."""
    arrays = [t.numpy() for t in _listed(getattr(gs.ops, op)(*_tensors(args, gs.to_tensor)))]
    return arrays if len(arrays) > 1 else arrays[0]


def _record(op, args, place=None):
    """The op's first output, and its float inputs, which want gradients."""
    leaves = []

    def make(array):
        constant = array.dtype.kind not in "fc"
        if place:
            tensor = dist.shard_tensor(array, MESH, [place(array)], stop_gradient=constant)
        else:
            tensor = gs.to_tensor(array, stop_gradient=constant)
        leaves.extend([] if constant else [tensor])
        return tensor

    return _listed(getattr(gs.ops, op)(*_tensors(args, make)))[0], leaves


def _arrays(grads, leaves):
    pairs = zip(grads, leaves, strict=True)
    return [np.zeros(x.shape, x.dtype) if grad is None else grad.numpy() for grad, x in pairs]


def gradients(op, *args, seed=None):
    """The gradients of the float inputs, when the first output's is `seed`, or ones."""
    out, leaves = _record(op, args)
    seed = np.ones(out.shape) if seed is None else seed
    seed = gs.to_tensor(np.asarray(seed, out.dtype))
    return _arrays(gs.grad([out], leaves, [seed], allow_unused=True), leaves)


def assert_same(got, want, tolerance=1e-9):
    want = np.asarray(want)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def _derivatives(op, args, shift):
    """A nonlinear scalar of the op and its first two derivatives, along a fixed direction."""
    directions = []

    def moved(array):
        if array.dtype.kind != "f":
            return array
        directions.append(floats(*array.shape, seed=len(directions) + 7))
        return np.asarray(array + shift * directions[-1])

    out, leaves = _record(op, _tensors(args, moved))
    values = [gs.ops.sum(out * (out + gs.to_tensor(floats(*out.shape, seed=5))))]
    for _ in range(2):
        grads = gs.grad([values[-1]], leaves, create_graph=True, allow_unused=True)
        pairs = zip(grads, directions, strict=True)
        values.append(sum(gs.ops.sum(g * gs.to_tensor(d)) for g, d in pairs if g is not None))
    return np.array([value.item() for value in values])


def assert_derivatives(op, *args):
    """The first and second derivatives equal central differences."""
    step = 1e-6
    slopes = (_derivatives(op, args, step) - _derivatives(op, args, -step)) / (2 * step)
    assert_same(_derivatives(op, args, 0)[1:], slopes[:2], 1e-5)


def sharded_events(op, *args, place):
    """What the op and its gradients send with each array placed by `place`. They equal dense."""
    seed = floats(*_record(op, args)[0].shape, seed=3)
    with dist.record_comms() as log:
        out, leaves = _record(op, args, place)
        grads = gs.grad([out], leaves, [gs.to_tensor(seed)], allow_unused=True)
    events = list(log.events)
    assert_same(out.numpy(), _record(op, args)[0].numpy())
    for got, want in zip(_arrays(grads, leaves), gradients(op, *args, seed=seed), strict=True):
        assert_same(got, want)
    return events


def by_batch(size):
    """Shard the arrays whose first dim has this size, and replicate the rest."""
    return lambda array: dist.Shard(0) if array.shape[:1] == (size,) else dist.Replicate()
