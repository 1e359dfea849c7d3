"""A dry run against the real run of the same step."""

import gc
import runpy
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
from meshes import S0, S1, P, R, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops
from gradsmith import program as ir
from gradsmith.runtime.base import buffers
from gradsmith.runtime.core.modes import Mode
from gradsmith.runtime.core.state import changed_state, current_state
from gradsmith.runtime.dispatch import steps
from gradsmith.runtime.layout.spec import members

GRID = [[0, 1], [2, 3]]
# The placements of the batch, of the stream between layers, and of a layer's two weights.
LAYOUTS = {
    "dense": None,
    "data": ([S0, S0], None, [R, R], [R, R]),
    "tensor": ([S0, R], [S0, R], [R, S1], [R, S0]),
    "sequence": ([S0, S0], [S0, S0], [R, S1], [R, S0]),
    "zero": ([S0, S0], [S0, S0], [S0, S0], [S0, S0]),
    "unplanned": ([S1, S0], None, [S1, S0], [S1, R]),
}


def train(layout, rows=610, width=32):
    """Initialise a small model, and take two steps with momentum."""
    grid = mesh(GRID, ["dp", "mp"])
    batch, stream, up, down = LAYOUTS[layout] or [None] * 4

    def placed(tensor, placements, wants_grad=False):
        tensor = dist.shard_tensor(tensor, grid, placements) if placements else tensor
        tensor.stop_gradient = not wants_grad
        return tensor

    shapes = [([width, 4 * width], up), ([4 * width, width], down)] * 3 + [([width, 101], up)]
    weights = [placed(gs.randn(shape) * 0.1, placements, True) for shape, placements in shapes]
    velocities = [ops.zeros_like(weight) for weight in weights]
    x = placed(gs.randn([rows, width]), batch)
    labels = placed(gs.randint(0, 101, [rows, 1]), batch and [S0, R])

    def loss():
        h = x
        for first, second in zip(weights[:-1:2], weights[1::2], strict=True):
            h = h + ops.tanh(ops.softmax(h, -1) @ first) @ second
            h = dist.reshard(h, grid, stream) if stream else h
        losses = ops.cross_entropy_with_softmax(h @ weights[-1], labels, False, True, True, -1, -1)
        return losses[1].mean()

    for _ in range(2):
        loss().backward()
        with gs.no_grad():
            for weight, velocity in zip(weights, velocities, strict=True):
                velocity.scale_(0.9).add_(weight.grad)
                weight -= 0.1 * velocity
                weight.grad = None
    return weights, velocities


def experts():
    line = mesh([0, 1], ["ep"])
    x = dist.shard_tensor(gs.randn([256, 64]), line, [S0], stop_gradient=False)
    w = dist.shard_tensor(gs.randn([64, 256]), line, [R], stop_gradient=False)
    hidden = ops.tanh(dist.dtensor_to_local(x) @ dist.dtensor_to_local(w))
    dist.dtensor_from_local(ops.sin(hidden), line, [P], [128, 256]).sum().backward()


def pipelined(schedule, microbatches=6):
    stages = [mesh([0, 1], ["dp"]), mesh([2, 3], ["dp"])]
    weights = [dist.shard_tensor(gs.randn([64, 64]), on, [R], False) for on in stages for _ in "ab"]

    def loss(h):
        for weight in weights:
            h = ops.tanh(dist.reshard(h, weight.process_mesh, [S0]) @ weight)
        return h.mean()

    batches = [(dist.shard_tensor(gs.randn([512, 64]), stages[0], [S0]),)] * microbatches
    ir.pipeline(ir.trace(loss, *batches[0], grad=True), schedule)(batches)


def gpt():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/gpt.py"))
    grid = mesh(GRID, ["dp", "mp"])
    model = dist.shard_layer(example["GPT"](dropout=0.1), grid, example["megatron"])
    clip = gs.nn.ClipGradByGlobalNorm(1.0)
    optimizer = gs.optimizer.AdamW(parameters=model.parameters(), grad_clip=clip)
    for _ in range(2):
        ids = dist.shard_tensor(gs.randint(0, 64, [4, 32]), grid, [S0, R])
        model.loss(ids, ids).backward()
        optimizer.step()
        optimizer.clear_grad()


STEPS = {name: (train, name) for name in LAYOUTS}
STEPS |= {"local": (experts,), "gpt": (gpt,)}
STEPS |= {"1F1B": (pipelined, "1F1B"), "FThenB": (pipelined, "FThenB")}


class Census(Mode):
    """Follows the real arrays of rank 0 by weak references, and adds them up after each op."""

    def __init__(self):
        self.arrays, self.peak = weakref.WeakValueDictionary(), 0

    def on_op(self, op, args, proceed):
        result = proceed(*args)
        for out in members([result]):
            if out is not None:
                self.follow(out._data, out._spec.layout)
                for item in getattr(out.grad_fn, "saved", None) or ():
                    if type(item) is tuple:
                        self.follow(item[0], item[1].layout)
        self.peak = max(self.peak, sum(array.nbytes for array in self.arrays.values()))
        return result

    def follow(self, data, layout):
        if layout is None or 0 in layout.mesh:
            array = data if layout is None else data[0]
            array = array.base if isinstance(array.base, np.ndarray) else array
            self.arrays[id(array)] = array


def run(name):
    function, *args = STEPS[name]
    return function(*args)


@pytest.mark.parametrize("name", STEPS)
def test_collectives_equal_the_simulated_ones(name):
    with dist.record_comms() as log:
        run(name)
    with dist.dry_run() as report:
        run(name)
    assert report.events == log.events
    assert bool(log.events) == (name != "dense")


@pytest.mark.parametrize("name", [name for name in STEPS if name != "local"])
def test_peak_memory_is_that_of_the_arrays_alive(name, monkeypatch):
    with dist.dry_run() as report:
        run(name)
    census, run_formula = Census(), steps.run_instead_of_kernel

    def watched(plan, *args):  # the ops inside an op are hidden from modes
        with changed_state(mode=None if current_state().dry else census):
            return run_formula(plan, *args)

    monkeypatch.setattr(steps, "run_instead_of_kernel", watched)
    with census:
        run(name)
    assert report.peak_bytes == pytest.approx(census.peak, rel=0.1)


def test_peak_memory_of_a_dense_step_is_what_numpy_allocates(monkeypatch):
    monkeypatch.setattr(buffers._Pool, "most_idle_bytes", 0)  # keep no dead arrays for reuse
    with dist.dry_run() as report:
        train("dense", rows=1000)
    train("dense", rows=1000)  # loads what the real step needs
    gc.collect()  # empties the pool of buffers
    tracemalloc.start()
    try:
        train("dense", rows=1000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert report.peak_bytes == pytest.approx(peak, rel=0.1)


def test_memory_is_split_by_role():
    with dist.dry_run() as report:
        train("tensor", rows=2)
    weights = 4 * (6 * 32 * 64 + 32 * 51)
    assert report.memory["parameters"] == report.memory["optimizer state"] == weights
    assert report.memory["gradients"] >= weights > report.memory["activations"] > 0


def test_local_tensors_are_counted_on_their_own_mesh():
    with dist.dry_run() as report:
        experts()
        dist.shard_tensor(np.ones(2), mesh([2, 3]), [S0])
    own, others = report.ranks
    assert own.total.flops == pytest.approx(3 * 2 * 128 * 64 * 256, rel=0.03)
    assert others.total.flops == 0


def test_1f1b_needs_less_memory_than_running_all_forwards_first():
    reports = {}
    for schedule in ("1F1B", "FThenB"):
        with dist.dry_run() as reports[schedule]:
            pipelined(schedule, microbatches=12)
    assert reports["1F1B"].peak_bytes < reports["FThenB"].peak_bytes / 2
    assert [costs.ranks for costs in reports["1F1B"].ranks] == [[0, 1], [2, 3]]
    assert reports["1F1B"].memory["gradients"] >= 2 * 64 * 64 * 4
