"""Random programs, each run dense and sharded. As a script: `python tests/programs.py SECONDS`."""

import sys
import time
from itertools import count
from math import prod

import numpy as np
from meshes import P, R, exists, spread
from modern_ops import modern

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops

GRIDS = [(2,), (3,), (4,), (1, 2), (2, 2), (3, 2), (2, 1, 2), (2, 2, 2)]
SIZES = [1, 2, 3, 4, 5, 6]


class Run:
    """One run of a program. Both runs make the same draws; the dense one ignores the layouts."""

    def __init__(self, seed, is_sharded):
        self.rng = np.random.default_rng(seed)
        grid = self.pick([grid for grid in GRIDS if exists(prod(grid) - 1)])
        self.mesh = dist.ProcessMesh(self.rng.permutation(prod(grid)).reshape(grid))
        self.is_sharded, self.leaves, self.values, self.story = is_sharded, [], [], [f"mesh {grid}"]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def placements(self, ndim, partial=True):
        options = [R, *[P] * partial, *map(dist.Shard, [*range(ndim)] * 2)]
        return [self.pick(options) for _ in self.mesh.shape]

    def place(self, array):
        placements = self.placements(array.ndim, partial=array.dtype.kind == "f")
        is_dense = self.rng.random() < 0.2
        self.story.append(
            f"  {array.dtype}{list(array.shape)} {'dense' if is_dense else placements}"
        )
        if is_dense or not self.is_sharded:
            return gs.to_tensor(array)
        return spread(array, self.mesh, placements)

    def leaf(self, shape):
        tensor = self.place(np.asarray(self.rng.uniform(-1, 1, tuple(shape))))
        tensor.stop_gradient = False
        self.leaves.append(tensor)
        return tensor

    def shape(self, ndim):
        return [self.pick(SIZES) for _ in range(ndim)]

    def like(self, x):
        """An earlier value of the same shape, or a new leaf that broadcasts to it."""
        same = [value for value in self.values if value.shape == x.shape]
        if same and self.rng.random() < 0.4:
            return self.pick(same)
        kept = x.shape[self.rng.integers(x.ndim + 1) :]
        return self.leaf([self.pick([size, size, 1]) for size in kept])

    def apart(self, x):
        """`x` without ties or exact zeros, at which rounding would decide a gradient."""
        return x + gs.to_tensor(np.asarray(self.rng.uniform(-1, 1, tuple(x.shape))))

    def axis(self, x):
        return int(self.rng.integers(-x.ndim, x.ndim))

    def axes(self, x):
        return [axis for axis in range(x.ndim) if self.rng.random() < 0.5]

    def flag(self):
        return bool(self.rng.integers(2))

    def indices(self, limit, shape):
        return self.place(np.asarray(self.rng.integers(0, limit, tuple(shape))))

    def reshard(self, x, placements=None):
        placements = placements or self.placements(x.ndim)
        self.story.append(f"  to {placements}")
        return dist.reshard(x, self.mesh, placements) if self.is_sharded else ops.assign(x)


def reshape(run, x):
    shape, rest = [], x.size
    for _ in range(run.rng.integers(3)):
        shape.append(run.pick([n for n in range(1, rest + 1) if rest % n == 0]))
        rest //= shape[-1]
    return ops.reshape(x, [*shape, -1])


def sliced(run, x):
    axis = run.axis(x) % x.ndim
    start = int(run.rng.integers(x.shape[axis]))
    return ops.strided_slice(x, [axis], [start], [x.shape[axis]], [run.pick([1, 2])])


def assigned(run, x):
    axis, target = run.axis(x) % x.ndim, ops.assign(x)
    value = run.leaf([1 if dim == axis else size for dim, size in enumerate(x.shape)])
    return ops.set_value_with_tensor_(target, value, [0], [1], [1], [axis], [], [])


def cross_entropy(run, x):
    labels = run.indices(x.shape[-1], [*x.shape[:-1], 1])
    softmax, loss = ops.cross_entropy_with_softmax(x, labels, ignore_index=run.pick([0, -100]))
    return loss + softmax if run.flag() else loss


def through_local(run, x):
    x = run.reshard(x)
    if not run.is_sharded:
        return x * 3
    local = dist.dtensor_to_local(x) * 3
    return dist.dtensor_from_local(local, run.mesh, x.placements)


def halves(run, x):
    axis = run.axis(x)
    both = ops.concat([x, run.leaf(x.shape)], axis)
    first, second = ops.split_with_num(both, 2, axis)
    return first * second if run.flag() else second


def widened(run, x):
    """`x` with one dim long enough for look-ups and scans to leave it sharded, and that dim."""
    axis = run.axis(x) % x.ndim
    longer = ops.concat([x] * run.pick([5, 8]), axis)
    placements = run.placements(x.ndim)
    placements[run.rng.integers(len(placements))] = dist.Shard(axis)
    return run.reshard(longer * run.leaf(longer.shape), placements), axis


def looked_up(run, x):
    x, axis = widened(run, x)
    size, before = x.shape[axis], (slice(None),) * axis

    def picks(*shape):
        return run.indices(2 * size, shape) - size

    lanes = [2 if dim == axis else run.pick([n, 1]) for dim, n in enumerate(x.shape)]
    start, step = int(run.rng.integers(size)), run.pick([-7, 1, 9])
    ways = [
        lambda: ops.gather(x, picks(2), axis),
        lambda: ops.index_select(x, picks(1), axis),
        lambda: ops.take_along_axis(x, picks(*lanes), axis),
        lambda: x[*before, picks(1, 2)],
        lambda: x[*before, start],
        lambda: x[*before, start : start + 2 if step == 1 else None : step],
        lambda: ops.topk(run.apart(x), 2, axis, run.flag())[0],
    ]
    return run.pick(ways)()


def scanned(run, x):
    x, axis = widened(run, x)
    if run.flag():
        return ops.cumsum(x, axis, False, run.flag(), run.flag())
    return ops.cumprod(ops.tanh(x) / 4 + 1, axis, run.flag(), run.flag())


def product(run, x):
    x, axis = widened(run, x)
    with_zeros = ops.zero_unless(ops.tanh(x) / 8 + 1, run.indices(30, x.shape) > 0)
    return ops.prod(with_zeros, sorted({axis, *run.axes(x)}), run.flag(), False)


def rolled(run, x):
    axes = run.axes(x)
    return ops.roll(x, run.rng.integers(-7, 8, max(len(axes), 1)), axes)


def shifted(run, x):
    """Each rank's block is as long as `x`, so passing it on rolls the stack by that."""
    by, axis = run.pick([-1, 1, 2]), int(run.rng.integers(run.mesh.ndim))
    placements = [R if p.is_shard(0) else p for p in run.placements(x.ndim)]
    placements[axis] = dist.Shard(0)
    blocks = ops.concat([x * (1 - rank / 2) for rank in range(run.mesh.shape[axis])], 0)
    blocks = run.reshard(blocks, placements)
    if not run.is_sharded:
        return ops.roll(blocks, [by * x.shape[0]], [0])
    local = dist.shift(dist.dtensor_to_local(blocks), axis, by)
    return dist.dtensor_from_local(local, run.mesh, placements, blocks.shape)


def grouped_attention(run, x):
    q = ops.reshape(x, [1, -1, x.shape[-1], 1]) * run.leaf([2, 1, 1, 2])
    heads = run.pick([n for n in range(1, x.shape[-1] + 1) if x.shape[-1] % n == 0])
    k, v = (run.leaf([2, 3, heads, width]) for width in (2, run.pick([1, 2])))
    return modern().grouped_attention(run.reshard(q), k, v)


def cached_attention(run, x):
    q = ops.reshape(x, [x.shape[0], -1, 1]) * run.leaf([2])
    placements = [dist.Shard(1), *run.placements(4)[1:]]
    shape = [q.shape[0], run.pick([3, 9]), *q.shape[1:]]
    out, lse = modern().cached_attention(
        q, *(run.reshard(run.leaf(shape), placements) for _ in range(2))
    )
    return out + lse[..., None]


def biased_linear(run, x):
    width = run.pick(SIZES)
    return modern().biased_linear(x[None], run.leaf([x.shape[-1], width]), run.leaf([width]))


def causal_conv(run, x):
    x = run.reshard(ops.reshape(x, [1, -1, x.shape[-1]]), [dist.Shard(1), *run.placements(3)[1:]])
    return modern().causal_conv(x, run.leaf([run.pick([1, 2, 3]), x.shape[-1]]))


def fused_momentum(run, x):
    shapes = [x.shape, run.shape(2)]
    lists = [[run.place(np.asarray(run.rng.random(s))) for s in shapes] for _ in range(3)]
    params, speeds = modern().fused_momentum(*lists, gs.to_tensor(np.array(0.5)))
    return x * params[0] + speeds[0] * ops.mean(params[1] * speeds[1])


ANY_RANK = {
    "add": lambda run, x: x + run.like(x),
    "subtract": lambda run, x: run.like(x) - x,
    "multiply": lambda run, x: x * run.like(x),
    "divide": lambda run, x: x / (ops.square(run.like(x)) + 1),
    "constant": lambda run, x: 0.5 - x * 0.25,
    "scale": lambda run, x: ops.scale(x, 0.5, run.pick([0.0, 1.0])),
    "tanh": lambda run, x: ops.tanh(x),
    "gelu": lambda run, x: ops.gelu(x, run.flag()),
    "relu": lambda run, x: ops.relu(run.apart(x)),
    "maximum": lambda run, x: ops.maximum(run.apart(x), run.like(x)),
    "where": lambda run, x: ops.where(run.apart(x) > 0, x, run.like(x)),
    "sum": lambda run, x: ops.sum(x, run.axes(x), None, run.flag()),
    "mean": lambda run, x: ops.mean(x, run.axes(x), run.flag()),
    "max": lambda run, x: ops.max(run.apart(x), run.axes(x), run.flag()),
    "min": lambda run, x: ops.min(run.apart(x), run.axes(x), run.flag()),
    "reshape": reshape,
    "squeeze": lambda run, x: ops.squeeze(x),
    "unsqueeze": lambda run, x: ops.unsqueeze(x, [int(run.rng.integers(x.ndim + 1))]),
    "expand_as": lambda run, x: ops.expand_as(x, run.leaf([2, *x.shape])),
    "stack": lambda run, x: ops.stack([x, run.leaf(x.shape)], int(run.rng.integers(x.ndim + 1))),
    "add_n": lambda run, x: ops.add_n([x, run.leaf(x.shape), x]),
    "dropout": lambda run, x: ops.dropout(x, None, 0.3, False, "upscale_in_train", 0, False),
    "multiply_": lambda run, x: ops.multiply_(ops.assign(x), run.like(x)),
    "reshape_": lambda run, x: ops.tanh_(ops.reshape_(ops.assign(x), [-1])),
    "reshard": Run.reshard,
    "through_local": through_local,
    "roll": rolled,
    "fused_momentum": fused_momentum,
}
WITH_DIMS = {
    "matmul": lambda run, x: x @ run.leaf([x.shape[-1], run.pick(SIZES)]),
    "gram": lambda run, x: ops.matmul(x, x, False, x.ndim > 1),
    "transpose": lambda run, x: ops.transpose(x, run.rng.permutation(x.ndim)),
    "softmax": lambda run, x: ops.softmax(x, run.axis(x)),
    "log_softmax": lambda run, x: ops.log_softmax(x, run.axis(x)),
    "logsumexp": lambda run, x: ops.logsumexp(x, [run.axis(x)], run.flag()),
    "p_norm": lambda run, x: ops.p_norm(run.apart(x), 2.0, run.axis(x)),
    "argmax": lambda run, x: x * ops.argmax(run.apart(x), run.axis(x), True),
    "layer_norm": lambda run, x: ops.layer_norm(x, run.leaf(x.shape[-1:]), None, 0.1, x.ndim - 1),
    "embedding": lambda run, x: ops.embedding(
        run.indices(x.shape[0], run.shape(2)), ops.reshape(x, [x.shape[0], -1])
    ),
    "cross_entropy": cross_entropy,
    "slice": sliced,
    "assigned": assigned,
    "halves": halves,
    "look_up": looked_up,
    "scan": scanned,
    "prod": product,
    "shift": shifted,
    "grouped_attention": grouped_attention,
    "cached_attention": cached_attention,
    "biased_linear": biased_linear,
    "causal_conv": causal_conv,
}


def results(seed, is_sharded):
    """The last value, the leaves' gradients and their second derivatives, and what was drawn."""
    run = Run(seed, is_sharded)
    gs.seed(seed)
    x = run.leaf(run.shape(run.rng.integers(1, 4)))
    for _ in range(run.rng.integers(2, 7)):
        run.values.append(x)
        steps = ANY_RANK | WITH_DIMS if x.ndim else ANY_RANK
        name = "sum" if x.size > 400 or x.ndim > 4 else run.pick(list(steps))
        run.story.append(f"{name} of {list(x.shape)}")
        x = steps[name](run, x)
    loss = ops.sum(ops.sin(x) * run.leaf(x.shape))
    first = gs.grad(loss, run.leaves, create_graph=True, allow_unused=True)
    penalty = sum(ops.sum(grad * grad) for grad in first if grad is not None)
    second = gs.grad(penalty, run.leaves, retain_graph=True, allow_unused=True)
    loss.backward()
    for tensor in run.leaves:
        if tensor.grad is not None:
            settled = tensor.placements and [R if p == P else p for p in tensor.placements]
            assert tensor.grad.placements == settled
    found = [x, *first, *second, *(tensor.grad for tensor in run.leaves)]
    return [0.0 if tensor is None else tensor.numpy() for tensor in found], run.story


def check(seed):
    dense, story = results(seed, is_sharded=False)
    told = "\n".join([f"seed {seed}", *story])
    try:
        sharded, _ = results(seed, is_sharded=True)
    except Exception as error:
        error.add_note(told)
        raise
    scale = max(1.0, *(np.abs(value).max() for value in dense))
    for got, want in zip(sharded, dense, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-9 * scale, err_msg=told)


if __name__ == "__main__":
    end = time.monotonic() + float(sys.argv[1])
    for done in count():
        if time.monotonic() > end:
            break
        check(done)
    print(f"{done} programs equal their dense runs")
