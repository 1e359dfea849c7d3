"""Pipelines against the dense model. These tests also run under MPI."""

from textwrap import dedent
from weakref import WeakValueDictionary

import numpy as np
import pytest
from meshes import S0, S1, R, assert_close, leaf, mesh
from packages import generate

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import ops
from gradsmith import program as ir
from gradsmith.runtime.core.modes import Mode

SCHEDULES = ["FThenB", "1F1B", "VPP"]
RNG = np.random.default_rng(0)
WEIGHTS, BATCHES = RNG.normal(size=(4, 4, 4)), RNG.normal(size=(4, 5, 4))
GRIDS = {
    "plain": ([[[0]], [[1]]], [R, R], [R, R]),
    "data": ([[[0], [1]], [[2], [3]]], [S0, R], [R, R]),
    "tensor": ([[[0, 1]], [[2, 3]]], [R, R], [R, S1]),
    "both": ([[[0, 1], [2, 3]], [[4, 5], [6, 7]]], [S0, R], [R, S0]),
}


class Model:
    """Four chunks on A, B, A, B. Chunk 0 feeds chunks 1 and 2, and the first weight is tied."""

    def __init__(self, grid=None, ids=(0, 0, 1, 1)):
        ranks, self.data, self.split = GRIDS[grid] if grid else ([None, None], None, None)
        self.meshes, self.ids = [r and mesh(r, ["dp", "mp"]) for r in ranks], ids
        self.weights = [leaf(w, self.meshes[i % 2], self.split) for i, w in enumerate(WEIGHTS)]
        self.batches = [(leaf(x, self.meshes[0], self.data),) for x in BATCHES]

    def to(self, x, stage, placements):
        return dist.reshard(x, self.meshes[stage], placements) if self.data else x

    def __call__(self, x):
        outputs = []
        for index, weight in enumerate(self.weights):
            x = self.to(x, index % 2, self.data) if index else x
            with ir.name_struct(f"block{index}"), ir.chunk(self.ids[index]):
                x = ops.tanh((x + outputs[0] if index == 2 else x) @ weight)
                x = ops.dropout(x, None, 0.25, False, "upscale_in_train", 0, False)
            outputs.append(x)
        tied = self.to(self.weights[0], 1, self.split)
        return ((x @ (tied * 2).transpose([1, 0])) ** 2).mean()

    def traced(self):
        return ir.trace(self, *self.batches[0], grad=True)


def assert_equals_dense(model, step):
    dense = Model()
    gs.seed(7)
    total = sum(dense(x) for (x,) in dense.batches)
    total.backward()
    after = gs.get_rng_state()
    gs.seed(7)
    loss, [grad] = step(model.batches)
    assert gs.get_rng_state() == after
    assert_close(loss, total)
    assert_close(grad, sum(x.grad for (x,) in dense.batches))
    for weight, expected in zip(model.weights, dense.weights, strict=True):
        assert_close(weight.grad, expected.grad)
        assert weight.grad.placements == weight.placements


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("grid", [None, *GRIDS])
def test_equals_dense(grid, schedule):
    model = Model(grid)
    assert_equals_dense(model, ir.pipeline(model.traced(), schedule))


@pytest.mark.parametrize("ids", [(0, 1, 2, 3), (-1, -1, -1, -1), (1, 1, 0, 0)])
def test_other_chunk_ids(ids):
    model = Model("tensor", ids)
    step = ir.pipeline(model.traced(), "VPP")
    assert step.meshes == model.meshes and step.chunks == (3 if ids[0] == 1 else 2)
    assert_equals_dense(model, step)


def test_chunks_from_struct_names():
    model = Model("data", (-1,) * 4)
    program = ir.assign_chunks(model.traced(), "block*", 2)
    for op in program.ops:
        assert op.dist_attr.chunk_id in (0, 1)
        if op.struct_name != "/" and op.name == "matmul":
            assert op.chunk_id == int(op.struct_name[-2]) // 2
    assert_equals_dense(model, ir.pipeline(program, "VPP"))
    with pytest.raises(ValueError, match="3 equal chunks"):
        ir.assign_chunks(program, "block*", 3)
    with pytest.raises(ValueError, match="/block0/"):
        ir.assign_chunks(program, "layer*", 2)


def test_the_sum_of_a_skip_connection_has_a_chunk_and_every_send_its_receive():
    program = Model("plain", (0, 1, 2, 3)).traced()
    [first] = [op.results[0] for op in program.ops if op.name == "dropout" and op.chunk_id == 0]
    assert any(op.name == "add" and op.is_backward and op._serves == first.id for op in program.ops)
    for op in program.ops:
        if op.is_backward and op.struct_name != "/":
            assert op.chunk_id == int(op.struct_name[-2])
    moves = [op for op in program.ops if op.is_backward and len(op._meshes) == 2]
    assert [op.chunk_id for op in moves if op.results[0].shape == (5, 4)] == [2, 1, 0]
    a, b = ([op.name for op in ir.dist_to_dense(program, rank).ops] for rank in (0, 1))
    dual = {"send": "recv", "recv": "send"}
    assert [dual[name] for name in a if name in dual] == [name for name in b if name in dual]


def test_the_ranks_programs_give_the_same():
    model = Model("data")
    program = model.traced()
    ranks = [ir.dist_to_dense(program, rank) for rank in range(4)]

    def step(batches):
        results = [ir.run_ranks(ranks, *batch) for batch in batches]
        return sum(loss for loss, _ in results), [sum(grad for _, [grad] in results)]

    assert_equals_dense(model, step)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_gradients_are_reduced_once_a_step(schedule):
    model = Model("data")
    step, counts = ir.pipeline(model.traced(), schedule), []
    for count in (2, 4):
        with dist.record_comms() as log:
            step(model.batches[:count])
        counts.append(sum(event.kind == "all_reduce" for event in log.events))
    assert counts == [5, 5]  # four weights, and the tied one's copy


class Alive(Mode):
    """Counts the results of tanh that a mesh still holds, which its backward needs."""

    def __init__(self):
        self.held, self.peaks = {}, {}

    def on_op(self, op, args, proceed):
        out = proceed(*args)
        if op.name == "tanh":
            held = self.held.setdefault(out.process_mesh, WeakValueDictionary())
            held[id(out)] = out
            self.peaks[out.process_mesh] = max(len(held), self.peaks.get(out.process_mesh, 0))
        return out


@pytest.mark.parametrize(("schedule", "peaks"), [("1F1B", [4, 3, 2, 1]), ("FThenB", [8] * 4)])
def test_microbatches_alive(schedule, peaks):
    meshes = [mesh([rank]) for rank in range(4)]
    weights = [leaf(w, on, [R]) for w, on in zip(WEIGHTS, meshes, strict=True)]

    def fn(x):
        for weight in weights:
            x = ops.tanh(dist.reshard(x, weight.process_mesh, [R]) @ weight)
        return x.sum()

    x = gs.to_tensor(BATCHES[0])
    step = ir.pipeline(ir.trace(fn, x, grad=True), schedule)
    with Alive() as alive:
        step([(x,)] * 8)
    assert list(alive.peaks.values()) == step.schedule(8).peak_alive() == peaks


def test_a_forward_program_with_state():
    first, second = mesh([0]), mesh([1])
    seen = dist.shard_tensor(np.zeros(4), second, [R])

    def fn(x):
        seen.scale_(0.5).add_(dist.reshard(ops.sin(x), second, [R]).sum(0))
        return seen * 1

    batches = [(dist.shard_tensor(x, first, [R]),) for x in BATCHES]
    got, state, total = ir.pipeline(ir.trace(fn, *batches[0]), "1F1B")(batches), 0, 0
    for x in BATCHES:
        state = state * 0.5 + np.sin(x).sum(0)
        total = total + state
    assert_close(seen, state)
    assert_close(got, total)


def test_a_schedule_of_ones_own():
    model = Model("plain")
    row = [(p, m, c) for m in (3, 1, 0, 2) for p, c in (("F", 0), ("F", 1), ("B", 1), ("B", 0))]
    assert_equals_dense(model, ir.pipeline(model.traced(), ir.Schedule([row, row])))


def test_refusals_come_before_any_work():
    model = Model("plain")
    program, batches = model.traced(), model.batches
    with pytest.raises(ValueError, match="multiple of 2, not 3"):
        ir.pipeline(program, "VPP")(batches[:3])
    with pytest.raises(ValueError, match="at least 1"):
        ir.pipeline(program, "1F1B")([])
    with pytest.raises(ValueError, match="microbatch 1: input 0"):
        ir.pipeline(program, "1F1B")([batches[0], (leaf(BATCHES[0]),)])
    with pytest.raises(TypeError, match="tuple of inputs"):
        ir.pipeline(program, "1F1B")(batches[0])
    with pytest.raises(ValueError, match="no schedule 'GPipe'"):
        ir.pipeline(program, "GPipe")
    with pytest.raises(ValueError, match="3 stages"):
        ir.pipeline(program, ir.Schedule.named("1F1B", 3, 4))
    assert all(weight.grad is None for weight in model.weights)


def test_a_gradient_that_is_not_linear_is_taken_for_each_microbatch(tmp_path):
    registry = """
    - {op: guard, args: (Tensor x), output: Tensor(out), formula: out = x * 1, backward: guard_grad}
    - {backward_op: guard_grad, forward: guard, formula: x_grad = tanh(out_grad)}
    """
    guard = generate(dedent(registry), tmp_path).guard
    on = mesh([0, 1])
    weights = [leaf(w, on, [R]) for w in WEIGHTS[:2]]

    def fn(x):
        hooked = weights[1] * 2
        hooked.register_hook(ops.sin)
        return (x @ guard(weights[0] * 3) @ hooked).sum()

    batches = [(leaf(x, on, [S0]),) for x in BATCHES]
    expected = [gs.grad(fn(x), weights) for (x,) in batches]
    ir.pipeline(ir.trace(fn, *batches[0], grad=True), "1F1B")(batches)
    for weight, grads in zip(weights, zip(*expected, strict=True), strict=True):
        assert_close(weight.grad, sum(grads))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_parameters_hook_sees_each_microbatch(schedule):
    piped, eager = Model("data"), Model()
    step = ir.pipeline(ir.trace(piped, *piped.batches[0], grad=True), schedule)
    for model in (piped, eager):
        model.weights[0].register_hook(lambda grad: gs.clip(grad, -0.1, 0.1))
    gs.seed(0)
    step(piped.batches)
    gs.seed(0)
    for (x,) in eager.batches:
        eager(x).backward()
    for ours, theirs in zip(piped.weights, eager.weights, strict=True):
        assert_close(ours.grad, theirs.grad)
