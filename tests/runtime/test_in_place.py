"""What an in-place op or an augmented assignment leaves in its target, and in its history."""

import pytest
from meshes import S0, leaf, mesh
from packages import generate

import gradsmith as gs
import gradsmith.distributed as dist


def test_a_write_through_a_view_is_refused_if_either_side_has_a_history():
    plain = gs.to_tensor([1.0, 2.0], "float64")
    with pytest.raises(RuntimeError, match="through a view"):
        plain.reshape([2, 1]).add_(leaf([1]))
    base = leaf([1, 2]) * 1
    with gs.no_grad():
        view = base.reshape([2, 1])
    with pytest.raises(RuntimeError, match="through a view"):
        view.scale_(2.0)
    assert plain.tolist() == base.tolist() == [1, 2]


def test_a_view_may_change_its_own_shape():
    x = leaf([1, 2])
    view = (x * 3).reshape([2, 1])
    view.flatten_().backward()
    assert view.shape == (2,) and x.grad.tolist() == [3, 3]


def test_a_view_without_history_stays_so_when_its_base_is_written():
    x, w = leaf([1, 2]), leaf([1, 1])
    base = x * 1
    with gs.no_grad():
        view = base.reshape([2])
    base.scale_(2.0)
    (view * w).backward()
    assert view.stop_gradient and w.grad.tolist() == [2, 4]


def test_a_view_that_was_made_a_leaf_stays_one_when_its_base_is_written():
    base = gs.to_tensor([1.0, 2.0], "float64")
    view = base.reshape([2])
    view.stop_gradient = False
    base.add_(leaf([1, 1]))
    (view * 3).backward()
    assert view.grad.tolist() == [3, 3]


def test_a_write_through_a_detached_tensor_leaves_the_bases_views_usable():
    x = leaf([1, 2])
    base = x * 3
    view = base.reshape([2])
    base.detach().add_(leaf([1, 1]))
    view.backward()
    assert x.grad.tolist() == [3, 3]


def test_a_result_without_a_gradient_ends_the_targets_history():
    x = leaf([1, 2]) * 1
    x.equal_(gs.to_tensor([1.0, 0.0], "float64"))
    assert x.stop_gradient and x.tolist() == [1, 0]


def test_only_a_cast_changes_its_targets_dtype():
    x = gs.to_tensor([1.5], "float32")
    assert x.add_(gs.to_tensor([1.0], "float64")).dtype == "float32" and x.item() == 2.5
    assert x.cast_("float64") is x and x.dtype == "float64"
    with pytest.raises(TypeError, match="cannot be stored"):
        gs.to_tensor([4]).sqrt_()


def test_a_new_shape_or_dtype_under_no_grad_keeps_the_wish_for_a_gradient():
    wanting, plain, whole = leaf([1, 2]), gs.to_tensor([1.0, 2.0]), leaf([1, 2])
    with gs.no_grad():
        wanting.reshape_([2, 1])
        plain.reshape_([2, 1])
        whole.cast_("int64")
    assert [x.stop_gradient for x in (wanting, plain, whole)] == [False, True, True]


def test_only_a_tensor_is_written():
    with pytest.raises(TypeError, match="only a Tensor can be written in place"):
        gs.ops.add_(1.0, gs.to_tensor(1.0))


def test_augmented_assignment_writes_nothing_but_a_leaf_of_the_same_shape_under_no_grad():
    w = recorded = grown = leaf([1])
    plain = other = gs.to_tensor([1.0])
    recorded *= 3
    with gs.no_grad():
        other += 1
        grown += gs.ones([2], "float64")
    assert (w.tolist(), plain.tolist(), grown.tolist()) == ([1], [1], [2, 2])
    recorded.backward()
    assert w.grad.item() == 3


ADVANCE = """
- op: advance_
  args: (Tensor now, Tensor before)
  output: Tensor(now_out), Tensor(before_out), Tensor(dropped)
  infer_meta: {func: thrice_like_first, spmd_rule: {dims: "n, n -> n, n, n"}}
  kernel: {func: advanced}
  inplace: (now -> now_out), (before -> before_out)
"""


def test_a_kernel_may_return_one_target_as_another_output(tmp_path):
    advance_ = generate(ADVANCE, tmp_path).advance_
    for place in (gs.to_tensor, lambda x: dist.shard_tensor(x, mesh([0, 1]), [S0])):
        now, before = place([3.0, 5.0]), place([1.0, 2.0])
        dropped = advance_(now, before)[2]
        assert (now.tolist(), before.tolist(), dropped.tolist()) == ([4, 7], [3, 5], [1, 2])
