import numpy as np
import pytest
from op_calls import (
    INF,
    MESH,
    NAN,
    assert_same,
    by_batch,
    call,
    floats,
    gradients,
    ints,
    reals,
    sharded_events,
)

import gradsmith as gs
import gradsmith.distributed as dist

SIGMOID = "sigmoid_cross_entropy_with_logits"
SCORES = reals([[-1, -2], [NAN, -INF], [-3, -4]])
LABELS = ints([0, -100, 1])
WEIGHTS = reals([1, 3])


@pytest.mark.parametrize(
    ("op", "args", "want"),
    [
        ("bce_loss", (reals([0, 1, 0]), reals([0, 1, 1])), [0, 0, 100]),
        ("bce_loss", (reals(0.5), ints(1)), np.log(2)),
        (SIGMOID, (reals([1e4, -1e4, INF, -INF]), reals([0, 1, 1, 0]), None), [1e4, 1e4, 0, 0]),
        (
            SIGMOID,
            (reals([0, NAN, 0]), reals([1, -100, 0]), None, True),
            [0.5, 0, 0.5] * np.log([2]),
        ),
        (SIGMOID, (reals([-1e4]), reals([1]), reals([3])), [3e4]),
        ("huber_loss", (reals([0.5, -3, INF]), np.zeros(3), 1.0), [0.125, 2.5, INF]),
        ("kldiv_loss", (reals([-INF, -1]), reals([0, 1]), "none"), [0, 1]),
        ("kldiv_loss", (reals([-1, -1]), reals([-INF, 0]), "sum", True), 1),
        ("kldiv_loss", (reals(-1), reals(1), "batchmean"), 1),
    ],
)
def test_values(op, args, want):
    assert_same(call(op, *args), want)


@pytest.mark.parametrize(
    ("labels", "weight", "reduction", "out", "total", "grad"),
    [
        (LABELS, None, "mean", 2.5, 2, [[-0.5, 0], [0, 0], [0, -0.5]]),
        (LABELS, WEIGHTS, "mean", 3.25, 4, [[-0.25, 0], [0, 0], [0, -0.75]]),
        (LABELS, WEIGHTS, "sum", 13, 4, [[-1, 0], [0, 0], [0, -3]]),
        (LABELS, WEIGHTS, "none", [1, 0, 12], 0, [[-1, 0], [0, 0], [0, -3]]),
        (ints([-100] * 3), None, "mean", 0, 0, np.zeros((3, 2))),
    ],
)
def test_nll_loss_skips_ignored_labels(labels, weight, reduction, out, total, grad):
    args = "nll_loss", SCORES, labels, weight, -100, reduction
    assert_same(call(*args)[0], out)
    assert_same(call(*args)[1], total)
    assert_same(gradients(*args)[0], grad)


@pytest.mark.parametrize(
    ("op", "args", "want"),
    [
        (SIGMOID, (reals([900, -900, NAN]), reals([0, 1, -100]), None), [1, -1, 0]),
        ("bce_loss", (reals([0, 1]), reals([0, 1])), [0, 0]),
        ("kldiv_loss", (reals([-INF, -1]), reals([0, 1])), [0, -0.5]),
    ],
)
def test_gradients_at_extremes(op, args, want):
    assert_same(gradients(op, *args)[0], want)


@pytest.mark.parametrize(
    ("error", "op", "args"),
    [
        (ValueError, "bce_loss", (reals([1.5]), reals([1]))),
        (ValueError, "huber_loss", (floats(3, 1), floats(3), 1.0)),
        (ValueError, "kldiv_loss", (floats(3), floats(3), "average")),
        (IndexError, "nll_loss", (SCORES, ints([0, 2, 0]), None)),
        (IndexError, "nll_loss", (SCORES, ints([0, -1, 0]), None)),
        (TypeError, "nll_loss", (SCORES, floats(3), None)),
    ],
)
def test_refusals(error, op, args):
    with pytest.raises(error, match=op):
        call(op, *args)


BATCH = floats(20, 7)
CLASSES = ints([3] * 7 + [0, 1, 2, 3, 4, 5, 6] + [1] * 6)  # the first rank's are all ignored


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("nll_loss", (BATCH, CLASSES, None, 3, "mean")),
        ("nll_loss", (BATCH, CLASSES, floats(7) + 3, 3, "mean")),
        ("nll_loss", (BATCH, CLASSES, floats(7) + 3, 3, "sum")),
        ("kldiv_loss", (BATCH, BATCH + 3, "mean")),
        ("kldiv_loss", (BATCH, BATCH + 3, "batchmean")),
        (SIGMOID, (BATCH, BATCH.round().clip(-1, 1), None, True, -1)),
    ],
)
def test_a_sharded_batch_divides_by_the_global_count(op, args):
    events = sharded_events(op, *args, place=by_batch(20))
    assert {event.kind for event in events} <= {"all_reduce"}
    assert all(event.bytes <= 32 for event in events)


@pytest.mark.parametrize(
    ("op", "args"),
    [("nll_loss", (BATCH, CLASSES, None, 3)), ("label_smooth", (BATCH, None, 0.1))],
)
def test_sharded_classes_are_not_gathered(op, args):
    events = sharded_events(
        op, *args, place=lambda array: dist.Shard(1) if array.ndim == 2 else dist.Replicate()
    )
    assert {event.kind for event in events} <= {"all_reduce"}


def test_the_mean_of_nothing_is_nan_on_shards_too():
    empty = dist.shard_tensor(np.zeros((0, 3)), MESH, [dist.Shard(0)])
    assert np.isnan(gs.ops.kldiv_loss(empty, empty).item())
