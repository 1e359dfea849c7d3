"""What the engine makes of the arrays that a user's formulas and gradient kernels give it."""

import numpy as np
import pytest
from meshes import S0, leaf, mesh
from packages import generate

import gradsmith as gs

FUNCTIONS = """
import numpy as np

def same(x, *rest): return x
def same_twice(x): return x, x
def copied(x): return x.copy()
def squared(x): return x * x
def squared_grad(x, out_grad): return 2 * x * out_grad
def conjugated_grad(x, out_grad): return 2 * x.conj() * out_grad
def times_count(x, *, shard): return x * shard.outputs[0].global_shape[0]
def twice_and_thrice(x): return 2 * x, 3 * x
def each_scaled(xs, factor): return [x * factor for x in xs]
"""
OP = """
- op: {0}
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {{func: same, spmd_rule: {{dims: "... -> ..."}}}}
  kernel: {{func: {1}}}
  backward: {0}_grad
- backward_op: {0}_grad
  forward: {0} (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  {2}
"""
GRADIENTS = {
    "shortened": "sum(out_grad, [0], None, True)",
    "widened": "cast(out_grad, 'float64')",
    "spread_out": "expand_as(sum(out_grad, [0], None, True), x)",
    "cut_out": "slice(tile(out_grad, [50]), [0], [0], [2], [], [])",
    "by_count": "counted(out_grad)",
    "by_half": "hiding(out_grad)",
}
REGISTRY = "".join(
    [
        *(
            OP.format(name, "copied", f"formula: x_grad = {text}")
            for name, text in GRADIENTS.items()
        ),
        OP.format("by_kernel", "squared", "kernel: {func: conjugated_grad}"),
        OP.format(
            "by_both",
            "squared",
            "kernel: {func: squared_grad}\n  formula: x_grad = 2 * x * out_grad",
        ),
        """
- op: counted
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: same}
  kernel: {func: times_count}
- op: hiding
  args: (Tensor x)
  output: Tensor(out), Tensor(hidden)
  intermediate: hidden
  infer_meta: {func: same_twice}
  kernel: {func: twice_and_thrice}
- op: scale_all
  args: (Tensor[] xs, float factor)
  output: Tensor[](out){xs.size()}
  infer_meta: {func: same}
  kernel: {func: each_scaled}
  inplace: (xs -> out)
  backward: scale_all_grad
- backward_op: scale_all_grad
  forward: scale_all
  formula: xs_grad = scale_all(out_grad, factor)
""",
    ]
)


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gradients")
    (folder / "gradient_functions.py").write_text(FUNCTIONS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield generate(REGISTRY, folder, bind=("gradient_functions",))


def test_a_gradient_that_would_broadcast_is_an_error(user):
    for x in (leaf([1, 2]), leaf([1, 2], mesh([0, 1]), [S0])):
        with pytest.raises(RuntimeError, match=r"shortened_grad gave a gradient of shape \[1\]"):
            user.shortened(x).backward()


def test_a_gradient_of_another_dtype_is_converted(user):
    x = gs.to_tensor([1.0], "float32", stop_gradient=False)
    user.widened(x).backward()
    assert x.grad.numpy().dtype == "float32"


@pytest.mark.parametrize(("name", "value"), [("spread_out", 2), ("cut_out", 1)])
def test_a_gradient_that_is_a_view_gets_memory_of_its_own(user, name, value):
    x = leaf([1, 2])
    getattr(user, name)(x).backward()
    assert x.grad._data.base is None
    assert x.grad.scale_(3.0).tolist() == [3 * value] * 2


@pytest.mark.parametrize(("name", "value"), [("by_count", 3), ("by_half", 2)])
def test_a_formula_may_call_an_op_that_is_more_than_its_kernel(user, name, value):
    x = leaf([1, 2, 3])
    getattr(user, name)(x).backward()
    assert x.grad.tolist() == [value] * 3


@pytest.mark.parametrize("name", ["by_kernel", "by_both"])
def test_a_complex_gradient_is_conjugated_once(user, name):
    z = gs.to_tensor(np.array([1 + 2j]), stop_gradient=False)
    getattr(user, name)(z).backward(gs.to_tensor(np.array([1j])))
    assert z.grad.item() == 2 * (1 - 2j) * 1j


def test_a_list_is_written_member_by_member(user):
    x, plain = leaf([1, 2]), gs.to_tensor([5.0], "float64")
    with pytest.raises(RuntimeError, match="cannot write in place to a leaf"):
        user.scale_all_([plain, x], 3.0)
    hidden = x * 1
    user.scale_all_([plain, hidden], 3.0)
    hidden.backward()
    assert (plain.tolist(), hidden.tolist(), x.grad.tolist()) == ([15], [3, 6], [3, 3])
