"""Random sharded functions: every way to run their programs gives the dense values."""

import numpy as np
import pytest
from programs import ANY_RANK, WITH_DIMS, Run

import gradsmith as gs
from gradsmith import ops
from gradsmith import program as ir


class Again(Run):
    """Takes the tensors that an earlier run made, so that the function closes over them."""

    def __init__(self, seed, is_sharded, made):
        super().__init__(seed, is_sharded)
        self.made, self.earlier = made, list(made)

    def place(self, array):
        if not self.earlier:
            self.made.append((super().place(array), self.rng.bit_generator.state))
            return self.made[-1][0]
        tensor, self.rng.bit_generator.state = self.earlier.pop(0)
        return tensor


def function(seed, is_sharded):
    made = []

    def fn():
        run = Again(seed, is_sharded, made)
        x = run.leaf(run.shape(run.rng.integers(1, 4)))
        for _ in range(run.rng.integers(2, 7)):
            run.values.append(x)
            steps = ANY_RANK | WITH_DIMS if x.ndim else ANY_RANK
            x = steps["sum" if x.size > 400 or x.ndim > 4 else run.pick(list(steps))](run, x)
        return ops.sum(ops.sin(x) * run.leaf(x.shape))

    fn()
    return fn, [tensor for tensor, _ in made if not tensor.stop_gradient]


def outcome(step, leaves):
    gs.seed(0)
    for tensor in leaves:
        tensor.grad = None
    return [step().numpy(), *(0 if t.grad is None else t.grad.numpy() for t in leaves)]


def check(seed):
    dense, dense_leaves = function(seed, is_sharded=False)
    fn, leaves = function(seed, is_sharded=True)

    def eager():
        loss = dense() + dense()
        loss.backward()
        return loss

    try:
        program = ir.trace(fn, grad=True)
    except ValueError as error:
        assert "ranks may hold different shapes" in str(error)
        return
    text = program.to_json()
    loaded = ir.Program.from_json(text, program.captures)
    assert loaded.ops == program.ops and loaded.to_json() == text
    lowered = [ir.dist_to_dense(loaded, rank) for rank in loaded.ranks]
    assert all(op.dist_attr is None for own in lowered for op in own.ops)
    expected = outcome(eager, dense_leaves)
    for step in (
        lambda: program()[0] + loaded()[0],
        lambda: ir.run_ranks(lowered)[0] + ir.run_ranks(lowered)[0],
        lambda: ir.pipeline(program, "1F1B")([(), ()])[0],
    ):
        for got, want in zip(outcome(step, leaves), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed):
    check(seed)
