"""Blocks that go round a mesh axis, and ring attention, which is written with them."""

import weakref
from pathlib import Path

import numpy as np
import pytest
from meshes import S0, S1, S2, P, R, assert_close, assert_shards, kinds, leaf, mesh, spread
from packages import arrays, check_gradients, generate
from sharding.agreeing import on_line, sent_backward, sent_by

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import program as ir
from gradsmith.runtime.core.modes import Mode


def shifted(x, axis, by):
    local = dist.shift(dist.dtensor_to_local(x), axis, by)
    return dist.dtensor_from_local(local, x.process_mesh, x.placements, x.shape)


@pytest.mark.parametrize("by", [1, -1, 2, 7])
def test_each_rank_gets_an_earlier_block_in_one_send(by):
    def function(x):
        return [shifted(x, 0, by) if x.is_dist() else x.roll(2 * by, 0)]

    inputs = on_line(3, ([6, 5], S0))
    assert sent_by(function, *inputs) == sent_backward(function, *inputs) == [("send_recv", 80)]


@pytest.mark.parametrize("other", [R, S1, P])
@pytest.mark.parametrize("axis", ["cp", 1, -1, np.int64(1)])
def test_only_the_named_axis_is_crossed(axis, other):
    x = spread(*arrays([4, 6]), mesh([[3, 0], [1, 2]], ["dp", "cp"]), [other, S0])
    with dist.record_comms() as log:
        shifted(x, axis, 1)
    assert [(event.kind, event.axis, event.op) for event in log.events] == [
        ("send_recv", "cp", "shift")
    ]
    sent_by(lambda x: [shifted(x, axis, 1) if x.is_dist() else x.roll(2, 0)], x)


def test_blocks_may_differ_in_shape():
    line = mesh([0, 1, 2])
    x = dist.per_rank(line, lambda rank: np.full((rank, 2), rank + 1.0), stop_gradient=False)
    with dist.record_comms() as log:
        moved = dist.shift(x, 0)
    assert [event.bytes for event in log.events] == [32]
    assert_shards(moved, {0: np.full((2, 2), 3), 1: np.ones((0, 2)), 2: np.full((1, 2), 2)})
    total = (moved * dist.per_rank(line, lambda rank: rank + 10.0)).sum()
    dist.dtensor_from_local(total, line, [P]).backward()
    assert_shards(x.grad, {0: np.ones((0, 2)), 1: np.full((1, 2), 12), 2: np.full((2, 2), 10)})


def test_it_is_differentiable_to_any_order():
    line = mesh([0, 1, 2])

    def function(x):
        x = dist.reshard(x, line, [S0])
        return dist.unshard_dtensor(shifted(x * x, 0, 1) * x)

    check_gradients(function, arrays([6, 2]), 3)


def test_what_stays_on_its_rank_is_copied_and_not_sent():
    x = leaf(np.arange(4.0), mesh([[0, 1], [2, 3]]), [S0, R])
    with dist.record_comms() as log:
        results = [shifted(x, 1, 1), shifted(x, 0, 2), dist.shift(leaf(np.arange(4.0)), "any")]
        with gs.no_grad():
            dist.shift(dist.dtensor_to_local(x), 1).scale_(0.0)
    assert not log.events
    for result in (x, *results):
        assert_close(result, np.arange(4.0))


def test_a_traced_backward_pass_is_lowered_to_sends():
    x = leaf(*arrays([6]), mesh([0, 1, 2]), [S0])
    program = ir.trace(lambda: (shifted(x, 0, 1) * x.sin()).sum(), grad=True)
    ranks = [ir.dist_to_dense(program, rank) for rank in program.ranks]
    names = [op.name for op in ranks[1].ops]
    assert (names.count("send"), names.count("recv")) == (2, 2)
    ir.run_ranks(ranks)
    array = x.numpy()
    assert_close(x.grad, np.roll(array, 2) * np.cos(array) + np.roll(np.sin(array), -2))


def test_mistakes_are_named():
    x = leaf(np.ones(4), mesh([0, 1], ["cp"]), [S0])
    local = dist.dtensor_to_local(x)
    for arguments, error, words in [
        ((x, "cp"), ValueError, "use dtensor_to_local first"),
        ((local, "tp"), ValueError, "no axis 'tp'"),
        ((local, 1), ValueError, "no axis 1"),
        ((local, None), TypeError, "name or number"),
        ((local, 0, 1.5), TypeError, "by must be an integer"),
    ]:
        with pytest.raises(error, match=words):
            dist.shift(*arguments)


@pytest.fixture(scope="module")
def ring_attention(tmp_path_factory):
    folder = Path(__file__).parents[2] / "examples/ring_attention"
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        text = (folder / "ops.yaml").read_text("utf-8")
        yield generate(text, tmp_path_factory.mktemp("ring"), ["ring"]).ring_attention


def dense_attention(q, k, v, causal):
    scores = gs.matmul(q, k, transpose_y=True) / q.shape[-1] ** 0.5
    hidden = np.triu(np.full(scores.shape[-2:], -np.inf), 1) if causal else 0
    return gs.softmax(scores + hidden, -1) @ v


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("ranks", "placements", "length"),
    [([0, 1, 2], [S2], n) for n in (9, 7, 2)] + [([[0, 1], [2, 3]], [S2, p], 6) for p in (S1, R)],
)
def test_ring_attention_equals_dense(ring_attention, ranks, placements, length, causal):
    values = [3 * a - 3 for a in arrays(*[[2, 2, length, width] for width in (3, 3, 4)])]
    dense, sharded = [leaf(a) for a in values], [leaf(a, mesh(ranks), placements) for a in values]
    want = dense_attention(*dense, causal)
    want.sin().sum().backward()
    with dist.record_comms() as log:
        got = ring_attention(*sharded, causal)[0]
        got.sin().sum().backward()
    assert set(kinds(log)) == {"send_recv"}
    assert_close(got, want)
    for x, expected in zip(sharded, dense, strict=True):
        assert_close(x.grad, expected.grad)


def test_ring_attention_is_traced_and_lowered(ring_attention):
    inputs = on_line(3, *[([2, 6, 4], S1)] * 3)
    sent = sent_by(lambda *qkv: list(ring_attention(*qkv)), *inputs)
    assert sent == [("send_recv", 2 * 2 * 4 * 8)] * 4


class Arrivals(Mode):
    """The most blocks of one width that a rank has been sent and still holds."""

    def __init__(self, width):
        self.width, self.blocks, self.most = width, [], 0

    def on_op(self, op, args, proceed):
        out = proceed(*args)
        if op.name == "shift" and out.shape[-1] == self.width:
            self.blocks.append(weakref.ref(out.local_shards()[0].base))
            self.most = max(self.most, sum(block() is not None for block in self.blocks))
        return out


def test_no_rank_ever_holds_all_the_keys(ring_attention):
    def most_held(attend):
        qkv = [leaf(a, mesh(list(range(8))), [S0]) for a in arrays([16, 3], [16, 3], [16, 4])]
        with Arrivals(3) as arrivals:
            attend(*qkv, True)[0].sum().backward()
        return arrivals.most

    import ring

    assert most_held(ring_attention) <= 3  # blocks of keys and of their gradients, together
    assert most_held(ring.ring_attention_impl) >= 7  # as autograd through the ring would
