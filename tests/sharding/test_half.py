"""Half precision is storage: numbers, formulas, sums of gradients, overflow, and what they cost."""

import numpy as np
import pytest
from meshes import S0, S1, R, mesh
from packages import generate

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import program as ir
from gradsmith.report import dry_run
from gradsmith.runtime import in_float32

HALVES = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def tensor(values, dtype, placement=None, ranks=(0, 1)):
    x = gs.to_tensor(np.asarray(values, "float64")).astype(dtype)
    x = x if placement is None else dist.shard_tensor(x, mesh(list(ranks)), [placement])
    x.stop_gradient = False
    return x


def values(x):
    return x.numpy().astype("float64")


def close(x, expected, rtol=1e-2):
    np.testing.assert_allclose(values(x), expected, rtol, equal_nan=False)


@HALVES
@pytest.mark.parametrize("placement", [None, S0])
@pytest.mark.parametrize(
    "function",
    [lambda x: x * 0.9, lambda x: 70001 / x, lambda x: x * -1e9, lambda x: x - 200.3],
)
def test_a_python_number_is_not_rounded_first(function, placement, dtype):
    x = tensor(np.arange(256), dtype, placement)
    assert function(x).dtype == dtype
    assert (values(function(x)) == values(function(x.astype("float32")).astype(dtype))).all()


@HALVES
def test_a_number_is_rounded_where_it_is_stored_or_compared(dtype):
    x = tensor([0.1, 1], dtype)
    assert (x == 0.1).tolist() == [True, False]
    assert gs.where(x > 0.5, 0.1, x).tolist() == [x[0].item()] * 2


def test_a_gradient_takes_the_branch_that_the_kernel_took():
    x = tensor([0.3], "float16")  # a little above 0.3
    out = F.thresholded_relu(x, 0.3)
    out.backward()
    assert (out.item(), x.grad.item()) == (x.item(), 1)


def test_functions_of_several_ops_round_once():
    x = tensor([[0, 0], [300, 400]], "float16", S1)
    close(F.normalize(x), [[0, 0], [0.6, 0.8]])
    close(F.mse_loss(x, gs.zeros_like(x)), 62500)
    root = in_float32(lambda x: (x * x).sqrt())(x[1])
    root.sum().backward()
    assert (root.dtype, root.tolist()) == ("float16", [300, 400])
    assert x.grad.tolist() == [[0, 0], [1, 1]]


OWN_OPS = """
- op: length
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  formula: out = sqrt(x * x + y * y)
- op: shifted_square
  args: (Tensor x, Tensor bias)
  output: Tensor(out)
  infer_meta: {func: like_first}
  kernel: {func: shifted}
  backward: shifted_square_grad
- backward_op: shifted_square_grad
  forward: shifted_square
  formula: x_grad = out_grad * x * x * 2 / x
"""


def test_your_own_kernels_and_formulas_need_no_mark(tmp_path):
    own = generate(OWN_OPS, tmp_path)
    x, y = tensor([300, 300], "float16", S0), tensor([400, 400], "float16")
    length = own.length(x, y)
    assert (length.dtype, length.tolist()) == ("float16", [500, 500])
    close(gs.grad(length.sum(), x)[0], [0.6, 0.6])
    out = own.shifted_square(x, gs.full([2], -60000, "float16"))
    close(out, [30000, 30000])
    close(gs.grad(out, x)[0], [600, 600])


@pytest.mark.parametrize("placement", [None, S0])
def test_the_total_weight_of_a_loss_may_pass_the_range_of_float16(placement):
    scores = tensor(-np.ones((800, 2)), "float16", placement)
    loss = F.nll_loss(scores, gs.zeros([800], "int64"), gs.full([2], 128, "float16"))
    loss.backward()
    close(loss, 1)
    close(scores.grad[5], [-1 / 800, 0])


@pytest.mark.parametrize("placement", [None, S0])
def test_many_gradients_add_up_and_are_reduced_once_in_half_precision(placement):
    w, x = tensor([1], "bfloat16", placement and R), tensor([1, 1], "bfloat16", placement).detach()

    def step():
        gs.stack([x * w for _ in range(300)]).sum().backward()

    with dry_run() as report:
        step()
    assert [event.bytes for event in report.events] == ([2] if placement else [])
    step()
    close(w.grad, [600])


@pytest.mark.parametrize("hooked", [False, True])
def test_a_pipeline_adds_up_microbatches_in_float32(hooked):
    first, second = (tensor([[1]], "bfloat16", R, [rank]) for rank in (0, 1))
    batches = [(gs.ones([1, 1], "bfloat16"),)] * 280
    if hooked:
        first.register_hook(lambda grad: grad * 2)

    def loss_of(x):
        return (dist.reshard(x @ first, second.process_mesh, [R]) @ second).sum()

    loss, _ = ir.pipeline(ir.trace(loss_of, *batches[0], grad=True), "1F1B")(batches)
    assert (loss.item(), first.grad.item()) == (280, 560 if hooked else 280)
    assert loss.dtype == first.grad.dtype == "bfloat16"


def ways_to_run(loss_of, leaves):
    traced = ir.trace(loss_of, grad=True)
    loaded = ir.Program.from_json(traced.to_json(), captures=traced.captures)
    lowered = [ir.dist_to_dense(loaded, rank) for rank in (0, 1)]
    for run in (
        lambda: loss_of().backward(),
        loaded,
        lambda: ir.run_ranks(lowered),
        lambda: ir.pipeline(traced, "1F1B")([()]),
    ):
        run()
        yield [values(leaf.grad) for leaf in leaves]
        for leaf in leaves:
            leaf.grad = None


@HALVES
def test_programs_give_the_gradients_of_eager_calls(dtype):
    x, w = tensor(np.linspace(-300, 300, 12).reshape(4, 3), dtype, S0), tensor([1, 2, 3], dtype, R)

    def loss_of():
        return (gs.atan(x * w) * 1000.3 + gs.maximum(F.silu(x * 0.01), 0.3) * (w * 0.9) + w).mean()

    eager, *others = ways_to_run(loss_of, [x, w])
    for found in others:
        np.testing.assert_equal(found, eager)


@pytest.mark.parametrize("placement", [R, S0])
@pytest.mark.parametrize("rows", [[1, 4], [4, -1], [8, -4]])
def test_a_gradient_that_overflows_on_one_rank_is_finite_on_none(rows, placement):
    w = tensor([[1], [1]], "float16", placement)
    x = tensor(np.transpose([rows, [0.25, 0.25]]), "float16", S0).detach()

    def loss_of():
        return (x @ dist.reshard(w, w.process_mesh, [R])).astype("float32").sum() * 32768

    for (grad,) in ways_to_run(loss_of, [w]):
        assert not np.isfinite(grad[0]) and grad[1] == 16384


def test_a_formula_of_one_step_is_not_converted():
    x, w = tensor(np.ones((4, 4)), "bfloat16", S0), tensor(np.ones((4, 4)), "bfloat16", R)
    assert "float32" not in str(ir.trace(lambda: ((x @ w - x) * 0.3 + w[0]).T.sum(), grad=True))


def test_a_dry_run_prices_half_precision_at_half_of_float32():
    def cost(dtype):
        with dry_run() as report:
            x = dist.shard_tensor(gs.ones([64, 64], dtype), mesh([0, 1]), [S0])
            w = dist.shard_tensor(gs.ones([64], dtype), x.process_mesh, [S0])
            x.stop_gradient = w.stop_gradient = False
            F.silu(F.rms_norm(x, 64, w) * w).sum().backward()
        return report.peak_bytes, sum(report.sent.values())

    (peak, sent), (wide_peak, wide_sent) = cost("bfloat16"), cost("float32")
    assert sent * 2 == wide_sent > 0
    assert peak == pytest.approx(wide_peak / 2, rel=0.02)


@pytest.mark.parametrize("mask", [[[False, True]], [[-np.inf, 0]]])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_row_that_attends_to_nothing_gives_zeros(dtype, mask):
    q, mask = tensor(np.reshape([100, 400], (1, 2, 1, 1)), dtype), gs.to_tensor(mask)
    mask = mask if mask.dtype == "bool" else mask.astype(dtype)
    out = F.scaled_dot_product_attention(q, q, q, mask, is_causal=True)
    out.sum().backward()
    assert (out.flatten().tolist(), q.grad.flatten().tolist()) == ([0, 400], [0, 1])


@pytest.mark.parametrize(
    "function, x, expected",
    [
        (lambda x: x.clip(0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: x.clip(gs.zeros([]), gs.ones([])), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (gs.std, [3, 3, 3, 3], [0, 0, 0, 0]),
        (gs.logsumexp, [-1e9] * 4, [0.25] * 4),
        (gs.logsumexp, [-np.inf] * 4, [0] * 4),
    ],
)
@pytest.mark.parametrize("placement", [None, S0])
def test_gradients_at_edges(function, x, expected, placement):
    x = tensor(x, "float32", placement)
    function(x).sum().backward()
    assert x.grad.tolist() == expected
