"""Embeddings and cross entropy, dense and on a sharded vocabulary."""

import numpy as np
import pytest
from core_op_checks import M4, M22, S0, S1, array, assert_same, call, normal, tensor
from scipy import special

import gradsmith as gs
import gradsmith.distributed as dist

CLASSES = 401
LABELS = array([[0], [400], [-100], [200], [200]], "int64")
ONE_HOT = (np.arange(CLASSES) == LABELS).astype(float)
LAYOUTS = [(), (M4, S1), (M22, S0, S1), (M22, S1, S1)]


@pytest.mark.parametrize("placed", LAYOUTS)
@pytest.mark.parametrize("spread", [1, 1000])
@pytest.mark.parametrize("soft", [False, True])
def test_cross_entropy(soft, spread, placed):
    values = normal(5, CLASSES) * spread
    target = 0.9 * ONE_HOT + 0.1 / CLASSES if soft else ONE_HOT
    logits, label = tensor(values, *placed), gs.to_tensor(target if soft else LABELS)
    with dist.record_comms() as log:
        softmax, loss = gs.ops.cross_entropy_with_softmax(logits, label, soft)
        gs.ops.sum(loss).backward()
    assert all(event.bytes <= 128 for event in log.events)
    logs = special.log_softmax(values, 1)
    assert_same(softmax, np.exp(logs))
    assert_same(loss, -(logs * target).sum(1, keepdims=True))
    assert_same(logits.grad, np.exp(logs) * target.sum(1, keepdims=True) - target)


@pytest.mark.parametrize("placed", LAYOUTS[:2])
@pytest.mark.parametrize("soft", [False, True])
def test_masked_classes_add_nothing_to_the_loss(soft, placed):
    values = np.full((1, CLASSES), -np.inf)
    values[0, [0, 400]] = 0
    label = ONE_HOT[:1] if soft else LABELS[:1]
    _, loss = call("cross_entropy_with_softmax", tensor(values, *placed), label, soft)
    assert_same(loss, array([[np.log(2)]]))


@pytest.mark.parametrize("placed", LAYOUTS[:2])
def test_the_softmax_output_is_differentiable_too(placed):
    x, y = tensor(normal(5, CLASSES), *placed), tensor(normal(5, CLASSES))
    gs.ops.squared_l2_norm(call("cross_entropy_with_softmax", x, LABELS)[0]).backward()
    gs.ops.squared_l2_norm(gs.ops.softmax(y, -1)).backward()
    assert_same(x.grad, y.grad.numpy())


@pytest.mark.parametrize("placed", [(), (M4, S0), (M22, S0, S1), (M22, S0, S0)])
@pytest.mark.parametrize("rows", [3, CLASSES])
def test_embedding(rows, placed):
    table, ids = normal(rows, 4), array([[0, rows - 1, 1], [rows - 1, 1, 2]], "int32")
    weight = tensor(table, *placed)
    with dist.record_comms() as log:
        out = call("embedding", ids, weight, 1)
        gs.ops.sum(out).backward()
    assert not log.events
    assert_same(out, table[ids] * (ids != 1)[..., None])
    counts = np.bincount(ids[ids != 1], minlength=rows)
    assert_same(weight.grad, counts[:, None] * np.ones(4))


@pytest.mark.parametrize("index", [-1, CLASSES])
@pytest.mark.parametrize("sharded", [False, True])
def test_an_index_out_of_range_raises(sharded, index):
    ids = array([[index]], "int64")
    table = tensor(np.ones((CLASSES, 1)), *((M4, S0) if sharded else ()))
    logits = tensor(np.ones((1, CLASSES)), *((M4, S1) if sharded else ()))
    for name, *args in [
        ("embedding", ids, table),
        ("cross_entropy_with_softmax", logits, ids),
        ("one_hot", ids, CLASSES),
    ]:
        with pytest.raises(IndexError, match=f"holds {index}, which is out of range for 401"):
            call(name, *args)
