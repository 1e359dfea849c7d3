"""What the planner makes of a user's rule, in corners that the built-in ops seldom reach."""

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, leaf, mesh, spread
from packages import generate

import gradsmith as gs
import gradsmith.distributed as dist

FUNCTIONS = """
import numpy as np
from gradsmith.runtime import UNKNOWN, Meta

def same(x, *rest): return x
def one_number(x): return Meta((), x.dtype)
def one_for_each_column(x): return Meta(x.shape[1:], x.dtype)
def half_as_long(x, k): return Meta((*x.shape[:-1], x.shape[-1] // 2), x.dtype)
def any_length(x): return Meta((UNKNOWN,), x.dtype)
def new_shape(x, unused, shape): return Meta(shape, x.dtype)
def positives(x): return x[x > 0]
def folded(x, shape): return x.reshape(shape)
def running_total_grad(out_grad, axis): return np.flip(np.flip(out_grad, axis).cumsum(axis), axis)
def running_total(x, axis=0): return np.cumsum(x, axis)
def all_but(x, axis): return {"dims": "ij -> ij", "whole": "ij"[axis]}
def pair_sums(x, k): return x[..., 0::2] + k * x[..., 1::2]
def diagonal_of(x): return np.diag(x).copy()
def largest_column_sum(x): return x.sum(0).max()
def column_peaks(x): return x.max(0)
def column_peaks_grad(x, out, out_grad): return (x == out) * out_grad
def any_in_column(x): return x.any(0)
"""


def entry(name, kernel, meta, rule, args="Tensor x"):
    return f"""
- op: {name}
  args: ({args})
  output: Tensor(out)
  infer_meta: {{func: {meta}, spmd_rule: {rule}}}
  kernel: {{func: {kernel}}}
"""


REGISTRY = "".join(
    [
        entry("along", "running_total", "same, param: [x]", "all_but", "Tensor x, int axis"),
        """\
  backward: along_grad
- backward_op: along_grad
  forward: along (Tensor x, int axis) -> Tensor(out)
  args: (Tensor out_grad, int axis)
  output: Tensor(x_grad)
  infer_meta: {func: same}
  kernel: {func: running_total_grad}
- op: fold_rows
  args: (Tensor x, Tensor unused, IntArray shape)
  output: Tensor(out)
  infer_meta:
    {func: new_shape, spmd_rule: {dims: "n_ -> n__"}, local_shape: out, global_shape: out}
  kernel: {func: folded, param: [x, shape]}
  inplace: (x -> out)
""",
        entry("positives", "positives", "any_length", '{dims: "n -> n"}'),
        entry("whole", "running_total", "same", '{dims: "... -> ...", whole: "..."}'),
        entry("matrix_only", "running_total", "same", '{dims: "_j -> _j"}'),
        entry(
            "paired", "pair_sums", "half_as_long", '{dims: "...n, -> ...n"}', "Tensor x, Tensor k"
        ),
        entry("diagonal_of", "diagonal_of", "one_for_each_column", '{dims: "nn -> n"}'),
        entry("norm_1", "largest_column_sum", "one_number", '{dims: "ij ->", sum: i, max: j}'),
        entry("some", "any_in_column", "one_for_each_column", '{dims: "ij -> j", sum: i}'),
        entry("peaks", "column_peaks", "one_for_each_column", '{dims: "ij -> j", max: i}'),
        """\
  backward: peaks_grad
- backward_op: peaks_grad
  forward: peaks (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out, Tensor out_grad)
  output: Tensor(x_grad)
  kernel: {func: column_peaks_grad}
""",
    ]
)
MATRIX = np.array([[9.0, 1], [2, 3], [1, 8], [4, 5]])


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    (folder / "rule_functions.py").write_text(FUNCTIONS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield generate(REGISTRY, folder, bind=("rule_functions",))


def test_a_named_rule_is_asked_again_when_an_attribute_changes(user):
    x, axes = leaf(MATRIX, mesh([0, 1]), [S0]), (0, 1, 0, 1)
    outs = [user.along(x, axis) for axis in axes]
    for axis, out in zip(axes, outs, strict=True):
        assert_close(out, MATRIX.cumsum(axis))
        assert_close(gs.grad(out, x)[0], np.flip(np.ones((4, 2)).cumsum(axis), axis))


def test_a_local_shape_is_given_in_every_call_and_an_unused_input_is_left_out(user):
    x = dist.shard_tensor(MATRIX, mesh([0, 1]), [S0])
    unused = dist.shard_tensor(np.ones(3), mesh([0, 1]), [R])
    for fold in (user.fold_rows, user.fold_rows, user.fold_rows_):
        out = fold(x, unused, [4, 1, 2])
        assert out.placements == [S0]
        assert_close(out, MATRIX.reshape(4, 1, 2))


def test_a_shape_that_depends_on_data_is_replicated_despite_a_rule(user):
    x = dist.shard_tensor(np.array([1.0, 2, 3, -4]), mesh([0, 1]), [S0])
    assert_close(user.positives(x), [1.0, 2, 3])


def test_dims_that_must_stay_whole_do(user):
    assert_close(user.whole(dist.shard_tensor(MATRIX, mesh([0, 1]), [S0])), MATRIX.cumsum(0))


def test_a_rule_for_another_number_of_dims_replicates(user):
    array = np.arange(8.0).reshape(2, 2, 2)
    out = user.matrix_only(dist.shard_tensor(array, mesh([0, 1]), [S1]))
    assert out.placements == [R]
    assert_close(out, array.cumsum(0))


@pytest.mark.parametrize(
    ("ranks", "shape", "given", "kept"),
    [
        ([0, 1], (4,), [S0], [S0]),
        ([0, 1], (6,), [S0], [R]),
        ([0, 1, 2], (10,), [S0], [R]),  # the first rank's cuts agree
        ([[0, 1], [2, 3]], (2, 4), [S0, S1], [S0, S1]),
        ([[0, 1], [2, 3]], (2, 6), [S0, S1], [S0, R]),
    ],
)
def test_dims_of_two_sizes_are_split_only_where_the_cuts_agree(user, ranks, shape, given, kept):
    array = np.arange(float(np.prod(shape))).reshape(shape)
    out = user.paired(dist.shard_tensor(array, mesh(ranks), given), gs.to_tensor(3.0, "float64"))
    assert out.placements == kept
    assert_close(out, array[..., 0::2] + 3 * array[..., 1::2])


def test_a_factor_on_two_dims_of_one_tensor_is_not_split(user):
    square = np.arange(16.0).reshape(4, 4)
    assert_close(user.diagonal_of(dist.shard_tensor(square, mesh([0, 1]), [S0])), np.diag(square))


def test_a_maximum_is_not_taken_of_pending_sums(user):
    x = dist.shard_tensor(MATRIX, mesh([[0, 1], [2, 3]]), [S0, S1])
    assert user.norm_1(x).item() == 17


def test_booleans_are_never_a_pending_sum(user):
    out = user.some(dist.shard_tensor(MATRIX > 8, mesh([0, 1]), [S0]))
    assert out.placements != [P] and out.tolist() == [True, False]


def test_the_gradient_kernel_of_a_maximum_sees_whole_tensors(user):
    x = leaf(MATRIX, mesh([0, 1]), [S0])
    user.peaks(x).backward()
    assert_close(x.grad, [[1.0, 0], [0, 0], [0, 1], [0, 0]])


def test_no_input_is_made_a_pending_sum():
    line = mesh([0, 1])
    terms = [spread(MATRIX, line, [placement]) for placement in (P, P, R)]
    total = gs.add_n(terms)
    assert total.placements == [R]
    assert_close(total, 3 * MATRIX)


def test_an_input_whose_values_are_not_read_does_not_move():
    with dist.record_comms() as log:
        out = gs.ones_like(spread(MATRIX, mesh([0, 1]), [P]))
    assert not log.events
    assert_close(out, np.ones((4, 2)))
