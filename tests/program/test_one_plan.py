"""Eager calls, traces and dry runs ask one function for a call's plan, so they agree."""

import numpy as np
import pytest
from meshes import S0, leaf, mesh
from packages import generate

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import program as ir
from gradsmith.runtime.core.modes import Mode

REGISTRY = """
- op: flipped
  args: (Tensor x, bool {name} = true)
  output: Tensor(out)
  infer_meta:
    func: UnchangedInferMeta
    param: [x]
    spmd_rule: {{dims: "... -> ..."}}
  kernel: {{func: square, param: [x]}}
  backward: flipped_grad

- backward_op: flipped_grad
  forward: flipped (Tensor x, bool {name}) -> Tensor(out)
  args: (Tensor x, Tensor out_grad, bool {name})
  output: Tensor(x_grad)
  infer_meta: {{func: UnchangedInferMeta, param: [x]}}
  kernel: {{func: multiply, param: [x, out_grad]}}
"""


@pytest.mark.parametrize("name", ["mirror", "other"])
def test_an_attribute_named_mirror_changes_nothing(tmp_path, name):
    ops = generate(REGISTRY.format(name=name), tmp_path)
    x = leaf(np.arange(6.0), mesh([0, 1]), [S0])

    def loss(x):
        return ops.flipped(x).sum()

    with dist.record_comms() as eager:
        loss(x).backward()
    program = ir.trace(loss, x, grad=True)
    with dist.record_comms() as traced:
        _, [grad] = program(x)
        _, [lowered] = ir.run_ranks([ir.dist_to_dense(program, rank) for rank in (0, 1)], x)
    assert not eager.events and not traced.events
    assert "all_gather" not in [op.name for op in ir.dist_to_dense(program, 0).ops]
    assert grad.tolist() == lowered.tolist() == x.grad.tolist()


def test_linear_records_the_same_ops_under_a_mode():
    layer, x = gs.nn.Linear(3, 2), gs.ones([4, 3])
    plain = layer(x)
    with Mode():
        watched = layer(x)
    assert watched.grad_fn.name == plain.grad_fn.name
    assert [f"{op.name}_grad" for op in ir.trace(layer, x).ops] == [plain.grad_fn.name]
