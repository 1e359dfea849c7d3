"""Attention across many tiles, at its edges, and sharded. `verify` covers the small calls."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn, ops
from gradsmith.distributed import Replicate, Shard
from gradsmith.incubate.nn.functional import fused_rotary_position_embedding
from gradsmith.nn.functional.flash_attention import flash_attention

R = Replicate()


def tensors(*shapes, dtype="float64"):
    rng = np.random.default_rng(0)
    return [gs.to_tensor(rng.normal(size=s).astype(dtype), stop_gradient=False) for s in shapes]


def qkv(batch=2, queries=6, keys=6, heads=6, key_heads=3, **options):
    key_shape = (batch, keys, key_heads, 4)
    return tensors((batch, queries, heads, 4), key_shape, key_shape, **options)


def results(out, inputs, **options):
    weight = np.cos(np.arange(out.size)).reshape(out.shape).astype(out.dtype)
    grads = gs.grad((out * gs.to_tensor(weight)).sum(), inputs, **options)
    return [x.numpy().astype("float64") for x in (out, *grads)]


def assert_same(found, expected, tolerance=1e-10):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance, rtol=tolerance, equal_nan=False)


def plainly(q, k, v, bias=0.0):
    k, v = (gs.repeat_interleave(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = gs.einsum("bshd,bthd->bhst", q, k) / q.shape[3] ** 0.5 + bias
    return gs.einsum("bhst,bthd->bshd", F.softmax(scores), v)


def causal_bias(queries, keys, diagonal):
    return gs.to_tensor(np.triu(np.full((queries, keys), -np.inf), diagonal + 1))


@pytest.mark.parametrize("gain", [1, 200])
@pytest.mark.parametrize(("queries", "keys"), [(210, 210), (130, 333), (1, 50)])
def test_tiles_add_up_to_the_plain_formula(queries, keys, gain):
    q, k, v = inputs = qkv(2, queries, keys)
    (bias,) = tensors((6, 1, keys))
    out = F.scaled_dot_product_attention(q * gain, k, v, bias, is_causal=True)
    expected = plainly(q * gain, k, v, bias + causal_bias(queries, keys, 0))
    assert_same(results(out, [*inputs, bias]), results(expected, [*inputs, bias]), 1e-9)
    out, _ = flash_attention(q * gain, k, v, causal=True)
    expected = plainly(q * gain, k, v, causal_bias(queries, keys, keys - queries))
    assert_same(results(out, inputs), results(expected, inputs), 1e-9)


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_row_that_sees_nothing_gives_zeros(create_graph):
    inputs = qkv(queries=230, keys=3)
    found = results(flash_attention(*inputs, causal=True)[0], inputs, create_graph=create_graph)
    assert not found[0][:, :227].any() and not found[1][:, :227].any()
    assert found[0][:, 227:].all() and all(np.isfinite(x).all() for x in found)


def test_a_row_under_a_large_finite_mask_keeps_its_gradient():
    inputs = qkv(dtype="float32")
    mask = gs.to_tensor(np.where(np.arange(6)[:, None] < 2, -1e9, 0).astype("float32"))
    out = F.scaled_dot_product_attention(*inputs, mask)
    assert_same(results(out, inputs), results(plainly(*inputs, mask), inputs), 1e-5)


def test_dropout_is_that_of_the_weights_it_returns():
    q, k, v = inputs = qkv(2, 210, 210, 2, 2)
    out, weights = flash_attention(q, k, v, 0.3, True, True)
    assert 0.29 < (weights.numpy()[..., np.tri(210, dtype=bool)] == 0).mean() < 0.31
    assert_same(results(out, inputs), results(gs.einsum("bhst,bthd->bshd", weights, v), inputs))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_rounds_once(dtype):
    inputs = [(x * 200).astype(dtype) for x in qkv()]
    out = F.scaled_dot_product_attention(*inputs)
    wide = F.scaled_dot_product_attention(*(x.astype("float32") for x in inputs))
    assert out.dtype == dtype and (out == wide.astype(dtype)).all()


def test_memory_is_linear_in_the_length():
    inputs = qkv(1, 8192, 8192, 1, 1, dtype="float32")
    tracemalloc.start()
    try:
        flash_attention(*inputs, causal=True)[0].sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8192**2 * 4 / 10


@pytest.mark.parametrize(
    ("shape", "of_queries", "of_keys", "collectives"),
    [
        ((2,), [Shard(0)], [Shard(0)], set()),
        ((3,), [Shard(2)], [Shard(2)], set()),
        ((2,), [Shard(2)], [Shard(2)], {"all_gather"}),
        ((5,), [Shard(2)], [R], set()),
        ((7,), [Shard(2)], [Shard(2)], {"all_gather"}),
        ((2,), [Shard(1)], [Shard(1)], {"all_gather"}),
        ((3, 2), [Shard(2), Shard(2)], [Shard(2), R], set()),
        ((2, 3), [Shard(1), Shard(2)], [Shard(1), Shard(2)], {"all_gather"}),
    ],
)
def test_sharded_queries_stay_where_they_are(shape, of_queries, of_keys, collectives):
    def attend(*inputs):
        gs.seed(1)
        return F.scaled_dot_product_attention(*inputs, 0.2, True)

    mesh = dist.ProcessMesh(np.arange(np.prod(shape)).reshape(shape).tolist())
    dense = [*qkv(queries=9, keys=9), *tensors((1, 9))]
    layouts = of_queries, of_keys, of_keys, [R] * len(shape)
    inputs = [dist.shard_tensor(x, mesh, p) for x, p in zip(dense, layouts, strict=True)]
    with dist.record_comms() as forward:
        out = attend(*inputs)
    assert list(out.placements) == of_queries
    assert {event.kind for event in forward.events} == collectives
    assert_same(results(out, inputs), results(attend(*dense), dense))


def test_backward_gathers_no_queries():
    mesh = dist.ProcessMesh([0, 1])
    inputs = [dist.shard_tensor(x, mesh, [Shard(1)]) for x in qkv(1, 8, 8, 6, 1)]
    out, _ = flash_attention(*inputs, causal=True)
    with dist.record_comms() as log:
        gs.grad(out, inputs, out.detach())
    assert sorted(event.kind for event in log.events) == ["all_gather"] * 2 + ["reduce_scatter"] * 2
    assert len({event.bytes for event in log.events}) == 1


def test_a_single_sample_or_head_is_broadcast_and_a_batch_is_optional():
    q, k, v = tensors((2, 3, 2, 4), (1, 5, 1, 4), (1, 5, 2, 4))
    out = F.scaled_dot_product_attention(q, k, v)
    assert_same([out[1].numpy()], [plainly(q[1:], k, v)[0].numpy()])
    assert_same([F.scaled_dot_product_attention(q[1], k[0], v[0]).numpy()], [out[1].numpy()])
    with pytest.raises(ValueError, match="enable_gqa"):
        F.scaled_dot_product_attention(q, k, v, enable_gqa=False)
    with pytest.raises(ValueError, match="2 key heads must divide the 3 query heads"):
        F.scaled_dot_product_attention(*qkv(heads=3, key_heads=2))


def test_a_layer_with_a_cache_continues_its_sequence():
    layer, (x,) = nn.MultiHeadAttention(8, 2, need_weights=True), tensors((2, 4, 8), dtype="f4")
    whole, weights = layer(x, attn_mask=gs.to_tensor(np.tri(4, dtype=bool)))
    cache = layer.gen_cache(x)
    for at in range(4):
        out, last, cache = layer(x[:, at : at + 1], cache=cache)
        assert_same([out.numpy()], [whole[:, at : at + 1].numpy()], 1e-5)
    assert_same([last.numpy()], [weights[:, :, 3:].numpy()], 1e-5)
    fixed = layer.gen_cache(x, x, layer.StaticCache)
    assert_same([layer(x[:, 3:], cache=fixed)[0].numpy()], [out.numpy()], 1e-5)


@pytest.mark.parametrize("neighbours", [True, False])
def test_rotary_embedding_multiplies_pairs_as_complex_numbers(neighbours):
    (x,) = tensors((2, 300, 8, 32))
    out, none, _ = fused_rotary_position_embedding(x, use_neox_rotary_style=neighbours)
    a, b = (np.s_[::2], np.s_[1::2]) if neighbours else (np.s_[:16], np.s_[16:])
    turn = np.exp(1j * np.arange(300)[:, None, None] / 10000 ** (np.arange(16) / 16))
    expected = (x.numpy()[..., a] + 1j * x.numpy()[..., b]) * turn
    assert none is None
    assert_same([out.numpy()[..., a] + 1j * out.numpy()[..., b]], [expected])


def test_rotary_embedding_saves_no_activation():
    (x,) = tensors((2, 3, 2, 4))
    given = x * 1
    out = ops.rotary_embedding(given)
    loss = (out * out.detach().clone()).sum()
    with gs.no_grad():
        given.zero_(), out.zero_()
    assert_same([gs.grad(loss, x)[0].numpy()], [x.numpy()])


@pytest.mark.parametrize("causal", [False, True])
def test_packed_sequences_are_attended_one_by_one(causal):
    inputs = q, k, v = [x[0] for x in qkv(1, 300, 330)]
    of_queries, of_keys = [0, 90, 90, 300], [0, 100, 110, 330]
    bounds = map(gs.to_tensor, (of_queries, of_keys))
    out, _ = F.flash_attn_unpadded(q, k, v, *bounds, 210, 220, 0.5, causal=causal)
    pieces = [
        flash_attention(q[None, a:b], k[None, c:d], v[None, c:d], causal=causal)[0][0]
        for (a, b), (c, d) in zip(pairwise(of_queries), pairwise(of_keys), strict=True)
    ]
    assert_same(results(out, inputs, retain_graph=True), results(gs.concat(pieces), inputs))
    with pytest.raises(ValueError, match="fit the 300 tokens"):
        F.flash_attn_unpadded(q, k, v, *[gs.to_tensor([0, 330])] * 2, 330, 330, 0.5)


@pytest.mark.parametrize("causal", [False, True])
def test_a_sliding_window(causal):
    inputs = qkv(1, 250, 250)
    back = np.arange(250)[:, None] - np.arange(250)
    bias = np.where((back <= 20) & (back >= (0 if causal else -7)), 0, -np.inf)
    out = F.flashmask_attention(*inputs, causal=causal, window_size=(20, 7))
    assert_same(results(out, inputs), results(plainly(*inputs, gs.to_tensor(bias)), inputs))


def test_a_returned_seed_repeats_the_dropout():
    inputs = qkv()
    out, seed = F.flashmask_attention(*inputs, dropout=0.5, return_seed_offset=True)
    assert (flash_attention(*inputs, 0.5, fixed_seed_offset=seed)[0] == out).all()
    assert (flash_attention(*inputs, 0.5)[0] != out).any()


def test_a_dry_run_counts_the_products_and_no_scores():
    with dist.dry_run() as report:
        inputs = [gs.randn([1, 8192, heads, 128], "bfloat16") for heads in (8, 2, 2)]
        for x in inputs:
            x.stop_gradient = False
        report.restart()
        flash_attention(*inputs, causal=True)[0].sum().backward()
    product = 2 * 8 * 128 * 8192 * 8193 // 2
    assert report.flops == pytest.approx(7 * product, rel=1e-3)
    assert report.peak_bytes < 8 * inputs[0].size * 2


def test_local_tensors_drop_weights_of_their_own():
    mesh, (x,) = dist.ProcessMesh([0, 1]), tensors((1, 6, 2, 4))
    twice = dist.shard_tensor(gs.concat([x, x]).detach(), mesh, [Shard(0)], False)
    local = dist.dtensor_to_local(twice, mesh, [Shard(0)])
    out = dist.dtensor_from_local(flash_attention(*[local] * 3, 0.5)[0], mesh, [Shard(0)])
    out.sum().backward()
    assert (out[0] != out[1]).any() and (twice.grad[0] != twice.grad[1]).any()
