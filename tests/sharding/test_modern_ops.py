"""Each op of examples/modern_ops sends what a layout written by hand would."""

import numpy as np
import pytest
from meshes import S0, S1, S2, P, R
from modern_ops import modern
from sharding.agreeing import on_line, sent_backward, sent_by

import gradsmith as gs


def all_reduce(elements, ranks=4):
    return "all_reduce", 2 * (ranks - 1) * elements * 8 // ranks


def both_ways(function, *inputs):
    return sent_by(function, *inputs, packages=[modern()]), sent_backward(function, *inputs)


def grouped(*qkv):
    return [modern().grouped_attention(*qkv)]


@pytest.mark.parametrize("placement", [S0, S2])
def test_grouped_attention_by_batch_or_heads_sends_nothing(placement):
    q, kv = ([4, 6, 12, 2], placement), ([4, 5, 4, 2], placement)
    assert both_ways(grouped, *on_line(4, q, kv, kv)) == ([], [])


def test_queries_that_share_one_key_head_only_sum_its_gradients():
    q, kv = ([2, 6, 8, 2], S2), ([2, 5, 1, 2], R)
    assert both_ways(grouped, *on_line(4, q, kv, kv)) == ([], [all_reduce(2 * 5 * 2)] * 2)


@pytest.mark.parametrize(
    ("placements", "out", "backward"),
    [
        ([S2, S0, R], P, []),
        ([R, S1, S0], S2, [all_reduce(4 * 3 * 16)]),
        ([S0, R, R], S0, [all_reduce(8), all_reduce(16 * 8)]),
    ],
    ids=["rows", "columns", "batch"],
)
def test_a_linear_layer_sends_the_textbook_sums(placements, out, backward):
    inputs = on_line(4, *zip([[4, 3, 16], [16, 8], [8]], placements, strict=True))
    forward, sent = both_ways(lambda *args: [modern().biased_linear(*args)], *inputs)
    assert (forward, sorted(sent)) == ([], backward)
    assert modern().biased_linear(*inputs).placements == [out]


def test_a_fused_update_of_eight_layouts_sends_nothing():
    shapes = [[5, 3], [3, 4], [1], [], [7], [2, 2, 5], [4, 4], [3]]
    params = on_line(4, *zip(shapes, [S0, S1, S0, R, S0, S2, R, R], strict=True))
    rate = gs.to_tensor(np.array(0.1))

    def step(*params):
        grads, speeds = [p.sin() for p in params], [p.cos() for p in params]
        stepped, speeds = modern().fused_momentum(params, grads, speeds, rate)
        return [*stepped, *speeds]

    assert sent_by(step, *params, packages=[modern()]) == []


@pytest.mark.parametrize("length", [64, 1001])
def test_attention_over_a_sharded_cache_sends_nothing_that_grows_with_it(length):
    cache = ([2, length, 4, 8], S1)
    inputs = on_line(4, ([2, 4, 8], R), cache, cache)

    def attend(*qkv):
        return [modern().cached_attention(*qkv)[0].tanh()]

    forward, backward = both_ways(attend, *inputs)
    # By hand: the scores' maximum, the sum of their exponentials, and the weighted values.
    assert forward == [all_reduce(2 * 4), all_reduce(2 * 4), all_reduce(2 * 4 * 8)]
    assert backward == [all_reduce(2 * 4 * 8)]  # the query's gradient


@pytest.mark.parametrize(("length", "messages"), [(400, 1), (401, 3)])
def test_a_causal_convolution_sends_one_halo_each_way(length, messages):
    inputs = on_line(4, ([2, length, 8], S1), ([4, 8], R))
    forward, backward = both_ways(lambda *args: [modern().causal_conv(*args)], *inputs)
    halo = [("send_recv", 2 * 3 * 8 * 8 // messages)] * messages
    assert (forward, backward) == (halo, [*halo, all_reduce(4 * 8)])
