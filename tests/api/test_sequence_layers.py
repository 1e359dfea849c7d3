"""Recurrent layers, transformers, beam search and the losses over alignments."""

import copy
from itertools import product

import numpy as np
import pytest

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn


@pytest.fixture(autouse=True)
def seeded():
    gs.seed(0)


def wanting(*shape):
    return gs.to_tensor(gs.randn(shape).numpy(), "float64", stop_gradient=False)


def with_gradients(outs, inputs):
    loss = sum((out * out).sum() for out in outs)
    return [t.numpy() for t in (*outs, *gs.grad(loss, inputs))]


def assert_all_close(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("kind", [nn.SimpleRNN, nn.GRU, nn.LSTM])
def test_a_stack_gives_what_its_cells_give(kind):
    model = kind(3, 4, 2, "bidirect").astype("float64")
    x, lengths = wanting(3, 5, 3), gs.to_tensor([5, 2, 0])
    firsts = [wanting(4, 3, 4) for _ in range(1 + (kind is nn.LSTM))]
    inputs = [x, *firsts, *model.parameters()]
    out, states = model(x, firsts, lengths)
    ours = with_gradients([out, *(states if kind is nn.LSTM else [states])], inputs)

    out, lasts = x, []
    for depth, layer in enumerate(model):
        both = [[first[2 * depth + d] for first in firsts] for d in (0, 1)]
        out, last = layer(out, [each if each[1:] else each[0] for each in both], lengths)
        lasts += [each if kind is nn.LSTM else [each] for each in last]
    out = out * F.sequence_mask(lengths, 5)[..., None]
    states = [gs.stack(part) for part in zip(*lasts, strict=True)]
    assert_all_close(ours, with_gradients([out, *states], inputs))


def test_a_stack_has_paddles_names_for_each_weight():
    model = nn.GRU(3, 4, 2, "bidirect")
    state = copy.deepcopy(model).state_dict()
    assert len(model.parameters()) == 16 and len(state) == 32
    assert state["weight_ih_l1_reverse"] is state["1.cell_bw.weight_ih"]
    assert state["weight_ih_l1_reverse"].shape == [12, 8]


def test_an_lstm_may_project():
    out, (h, c) = nn.LSTM(3, 4, 2, time_major=True, proj_size=2)(gs.randn([5, 6, 3]))
    assert (out.shape, h.shape, c.shape) == ([5, 6, 2], [2, 6, 2], [2, 6, 4])
    assert out[-1].equal_all(h[-1])


def test_an_lstm_on_a_sharded_batch_sends_nothing_forward():
    model, x = nn.LSTM(3, 4, 2).astype("float64"), wanting(5, 4, 3)
    dense = with_gradients([model(x)[0]], model.parameters())
    sharded = dist.shard_tensor(x, dist.ProcessMesh([0, 1]), [dist.Shard(0)])
    with dist.record_comms() as log:
        out = model(sharded)[0]
    assert not log.events
    assert_all_close(with_gradients([out], model.parameters()), dense)


@pytest.mark.parametrize("normalize_before", [False, True])
def test_a_decoder_with_a_cache_gives_what_a_mask_gives(normalize_before):
    model = nn.Transformer(8, 2, 1, 2, 16, normalize_before=normalize_before).eval()
    src, tgt = gs.randn([2, 4, 8]), gs.randn([2, 3, 8])
    whole = model(src, tgt, tgt_mask=model.generate_square_subsequent_mask(3))
    memory = model.encoder(src)
    cache = model.decoder.gen_cache(memory)
    for t in range(3):
        out, cache = model.decoder(tgt[:, t : t + 1], memory, cache=cache)
        np.testing.assert_allclose(out[:, 0].numpy(), whole[:, t].numpy(), atol=1e-5)
    first, second = (layer.linear1.weight for layer in model.decoder.layers)
    assert not first.equal_all(second)


def test_a_wide_beam_finds_the_likeliest_sequence():
    cell, embed, head = nn.GRUCell(4, 4), nn.Embedding(3, 4), nn.Linear(4, 3)
    first = gs.randn([1, 4])

    def score(tokens):
        state, total = first, 0.0
        for before, token in zip((0, *tokens), tokens, strict=False):
            if before == 2:
                return total if set(tokens[tokens.index(2) :]) == {2} else -np.inf
            out, state = cell(embed(gs.to_tensor([before])), state)
            total += float(F.log_softmax(head(out))[0, token])
        return total

    ids, states = nn.dynamic_decode(nn.BeamSearchDecoder(cell, 0, 2, 9, embed, head), first, 2)
    best = max(product(range(3), repeat=3), key=score)
    assert ids[0, :, 0].tolist() == list(best)
    assert float(states.log_probs[0, 0]) == pytest.approx(score(best), abs=1e-5)


def test_ctc_of_labels_that_cannot_be_aligned():
    logits, rest = wanting(2, 2, 3), [gs.to_tensor(v) for v in ([[1, 1], [1, 2]], [2, 2], [2, 2])]
    assert F.ctc_loss(logits, *rest, reduction="none").isinf().tolist() == [True, False]
    (grad,) = gs.grad(F.ctc_loss(logits, *rest, zero_infinity=True), [logits])
    (scaled,) = gs.grad(F.ctc_loss(logits, *rest, 0, "mean", True, True), [logits])
    assert not grad[:, 0].any() and grad[:, 1].all()
    assert_all_close([scaled.numpy()], [grad.numpy() / 2])


def test_fastemit_scales_the_gradient_of_the_labels_alone():
    x, rest = wanting(1, 3, 2, 2), [gs.to_tensor(v) for v in ([[1]], [3], [1])]
    plain, fast = (F.rnnt_loss(x, *rest, fastemit_lambda=each) for each in (0.0, 0.5))
    assert float(plain) == float(fast)
    assert_all_close([gs.grad(fast, [x])[0].numpy()], [gs.grad(plain, [x])[0].numpy() * [1, 1.5]])


def test_an_adaptive_softmax_is_a_distribution():
    layer, x, label = nn.AdaptiveLogSoftmaxWithLoss(16, 7, [2, 4]), gs.randn([4, 16]), [0, 6, 3, 1]
    logs = layer.log_prob(x).numpy()
    np.testing.assert_allclose(np.exp(logs).sum(1), 1, rtol=1e-5)
    out, loss = layer(x, gs.to_tensor(label))
    np.testing.assert_allclose(out.numpy(), logs[range(4), label], rtol=1e-5)
    loss.backward()
    assert [p.grad is not None for p in layer.parameters()] == [True] * 5
