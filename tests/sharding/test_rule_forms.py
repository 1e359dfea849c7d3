"""What a rule can say beyond factors: rows, products, each, two stages, and flops."""

import numpy as np
import pytest
from meshes import S0, S1, P, R, assert_close, leaf, mesh, spread
from packages import arrays, check_sharded, generate
from sharding.agreeing import on_line, sent_by

import gradsmith as gs
import gradsmith.distributed as dist

REGISTRY = """
- op: biased
  args: (Tensor x, Tensor w, Tensor b)
  output: Tensor(out)
  infer_meta:
    func: biased_meta
    spmd_rule: {dims: "mk, kn, n -> mn", rows: ["S1, S0, P -> P"]}
  kernel: {func: biased}
  flops: >-
    2 * x.size * w.shape[1]
    + max(b.size, 1)
  backward: biased_grad
- backward_op: biased_grad
  forward: biased
  args: (Tensor x, Tensor w, Tensor b, Tensor out_grad)
  output: Tensor(x_grad), Tensor(w_grad), Tensor(b_grad)
  kernel: {func: biased_grad}
- op: gated
  args: (Tensor x, Tensor gate)
  output: Tensor(out), Tensor(share)
  infer_meta:
    func: gated_meta
    spmd_rule: {rows: ["P, R -> P, R", "S0 R -> S0 R", "S-1, S-1 -> S-1, S-1"]}
  kernel: {func: gated}
- op: grouped
  args: (Tensor q, Tensor k)
  output: Tensor(out)
  infer_meta:
    func: UnchangedInferMeta
    param: [q]
    spmd_rule: {dims: "b(hg), bh -> b(hg)"}
  kernel: {func: grouped}
- op: stepped
  args: (Tensor[] params, Tensor[] grads, Tensor rate)
  output: Tensor[](out){params.size()}
  infer_meta:
    func: stepped_meta
    spmd_rule: {dims: "..., ..., -> ...", each: [params, grads]}
  kernel: {func: stepped}
  inplace: (params -> out)
- op: halved
  args: (Tensor[] xs)
  output: Tensor[](out){xs.size()}
  infer_meta: {func: halved_meta, spmd_rule: halved_rule}
  kernel: {func: halved}
- op: total
  args: (Tensor[] xs)
  output: Tensor(out)
  infer_meta: {func: total_meta, spmd_rule: {dims: "... -> ", sum: "...", each: xs}}
  kernel: {func: total}
- op: both_totals
  args: (Tensor x, Tensor y)
  output: Tensor(out)
  infer_meta: {func: both_totals_meta, spmd_rule: {dims: "...n, ...n -> ", sum: "...n"}}
  kernel: {func: both_totals}
- op: weighted_peak
  args: (Tensor x)
  output: Tensor(out)
  infer_meta: {func: weighted_peak_meta, spmd_rule: {dims: "bt -> b", merge: t}}
  kernel: {func: weighted_peak}
  merge: out = max(out_pieces, [0])
"""


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    return generate(REGISTRY, tmp_path_factory.mktemp("forms"), ["rule_form_functions"])


@pytest.mark.parametrize("bias", [R, P])
@pytest.mark.parametrize("k", [2, 7])
def test_a_row_parallel_linear_adds_its_bias_once(ops, k, bias):
    inputs = on_line(3, ([1, k], S1), ([k, 4], S0), ([4], bias))
    assert sent_by(lambda *args: [ops.biased(*args)], *inputs) == []
    assert ops.biased(*inputs).placements == [P]


def test_a_gradient_kernel_mirrors_a_written_row(ops):
    def first_order(*tensors):
        for tensor in tensors:
            tensor.stop_gradient = False
        return gs.grad(ops.biased(*tensors).sin().sum(), tensors)

    for k in (2, 7):
        inputs = on_line(3, ([1, k], S1), ([k, 4], S0), ([4], R))
        dense = first_order(*(gs.to_tensor(x.numpy()) for x in inputs))
        for got, want in zip(first_order(*inputs), dense, strict=True):
            assert_close(got, want)


@pytest.mark.parametrize(("x", "gate"), [(P, R), (S0, R), (S1, S0)])
def test_an_output_may_stay_replicated_also_beside_an_empty_shard(ops, x, gate):
    inputs = on_line(3, ([2, 5], x), ([5], gate))
    assert sent_by(lambda *args: list(ops.gated(*args)), *inputs) == []
    assert [out.placements for out in ops.gated(*inputs)] == [[x], [gate]]


@pytest.mark.parametrize(
    ("heads", "groups", "k", "is_free"),
    [(4, 3, S1, True), (4, 3, R, True), (1, 6, R, True), (3, 2, S1, False), (3, 2, R, False)],
)
def test_a_product_is_cut_only_between_groups(ops, heads, groups, k, is_free):
    inputs = on_line(2, ([1, heads * groups], S1), ([1, heads], k))
    assert (sent_by(lambda q, k: [ops.grouped(q, k)], *inputs) == []) == is_free


def test_each_member_keeps_its_own_layout(ops):
    grid = mesh([[0, 1], [2, 3]])
    shapes = [[5, 3], [3, 4], [1], [], [7], [2, 2, 3], [4, 4], [3]]
    layouts = [[S0, R], [R, S1], [S0, R], [R, R], [S0, S0], [S1, S0], [S0, S1], [R, R]]
    params = [spread(a, grid, p) for a, p in zip(arrays(*shapes), layouts, strict=True)]
    rate = gs.to_tensor(np.array(0.25))
    assert sent_by(lambda *ps: ops.stepped(ps, [p * p for p in ps], rate), *params) == []
    before = [param.numpy() for param in params]
    with dist.record_comms() as log:
        ops.stepped_(params, params, rate)
    assert not log.events and [param.placements for param in params] == layouts
    for param, array in zip(params, before, strict=True):
        assert_close(param, 0.75 * array)


def test_an_empty_shard_of_one_member_spares_no_other(ops):
    assert sent_by(lambda *xs: ops.halved(xs), *on_line(2, ([1], S0), ([4], S0))) == []


@pytest.mark.parametrize("second", [([1], R), ([1], S0), ([], R), ([3, 4], S1), ([4], R)])
def test_what_is_broadcast_along_a_summed_factor_counts_once(ops, second):
    inputs = on_line(2, ([4], S0), second)
    sent_by(lambda *xs: [ops.total(xs)], *inputs)
    if second[0]:
        sent_by(lambda x, y: [ops.both_totals(x, y), ops.both_totals(y, x)], *inputs)


@pytest.mark.parametrize("placements", [[S1, R], [S0, S1], [S1, S0], [S1, S1]])
def test_two_stages_send_only_the_results(ops, placements):
    [x] = arrays([3, 1001])
    x = spread(x, mesh([[0, 1], [2, 3]]), placements)
    for function in (lambda x: [ops.weighted_peak(x)], lambda x: list(gs.topk(x.round(), 2))):
        assert 0 < sum(size for _, size in sent_by(function, x)) < 700


def test_pieces_too_small_for_the_kernel_are_not_merged():
    check_sharded(lambda x: gs.topk(x, 3, 0)[0], arrays([7, 2]), 2)
    check_sharded(lambda x: gs.topk(x, 1, 0, False)[0], arrays([31, 2]), 2)


def test_flops_are_the_entrys_on_a_ranks_shapes_and_twice_that_backward(ops):
    line = mesh([0, 1])
    x, w, b = (leaf(np.ones(s), line, [p]) for s, p in [((8, 6), S0), ((6, 5), R), (5, R)])
    with dist.dry_run() as forward, gs.no_grad():
        ops.biased(x, w, b)
    with dist.dry_run() as both:
        ops.biased(x, w, b).backward()
    assert (forward.flops, both.flops) == (2 * 4 * 6 * 5 + 5, 3 * 245)
