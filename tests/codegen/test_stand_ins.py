"""A built-in op of the same signature serves an entry whose own kernel is missing."""

import numpy as np
import pytest
from packages import arrays, check_gradients, check_sharded, generate

import gradsmith as gs

ENTRY = """
- op: softmax_mask
  args: (Tensor x, Tensor {mask})
  output: Tensor(out), Tensor(kept)
  intermediate: kept
  infer_meta: {{func: SoftmaxMaskFuseInferMeta, spmd_rule: SoftmaxMaskSpmd}}
  kernel: {{func: {kernel}, data_type: x}}
  backward: softmax_mask_grad

- backward_op: softmax_mask_grad
  forward: softmax_mask
  args: (Tensor kept, Tensor out_grad)
  output: Tensor(x_grad)
  infer_meta: {{func: UnchangedInferMeta, param: [kept]}}
  kernel: {{func: softmax_mask_grad}}
"""


def test_it_brings_values_gradients_and_layouts(tmp_path):
    op = generate(ENTRY.format(mask="mask", kernel="softmax_mask"), tmp_path, (), True).softmax_mask
    x, mask = inputs = arrays((2, 3), (3,))
    weights = np.exp(x + mask)
    np.testing.assert_allclose(op(*map(gs.to_tensor, inputs)), weights / weights.sum(1)[:, None])
    check_gradients(op, inputs, 2)
    check_sharded(op, inputs, 1)


@pytest.mark.parametrize(("mask", "kernel"), [("other", "softmax_mask"), ("mask", "my_kernel")])
def test_another_signature_or_kernel_stays_missing(tmp_path, mask, kernel):
    op = generate(ENTRY.format(mask=mask, kernel=kernel), tmp_path, (), True).softmax_mask
    with pytest.raises(NotImplementedError, match=kernel):
        op(gs.ones([2]), gs.ones([2]))
