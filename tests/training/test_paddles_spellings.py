"""Scripts as Paddle's users write them. The numbers are those that Paddle 3.3.1 gave on a CPU."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from meshes import R, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import nn
from gradsmith.optimizer import lr
from gradsmith.regularizer import L1Decay, L2Decay

# From examples/mixed_precision.py with `paddle` in its imports, as one process.
LOSSES = [1.4278128, 1.2643120, 1.2088166, 1.1017067, 0.9371182, 0.8918750, 0.7859153, 0.7819065]


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_mixed_precision_example_has_paddles_losses(ranks):
    train = runpy.run_path(str(Path(__file__).parents[2] / "examples/mixed_precision.py"))["train"]
    full, mixed = train(ranks, mixed=False), train(ranks)
    np.testing.assert_allclose(full, LOSSES, atol=2e-6)
    np.testing.assert_allclose(mixed, LOSSES, atol=5e-4)
    assert mixed != full


@pytest.mark.parametrize("stage", [None, dist.ShardingStage1, dist.ShardingStage3])
@pytest.mark.parametrize(
    ("kind", "decay", "own", "expected"),
    [
        ("SGD", L1Decay(0.1), None, [0.82, -2.12]),
        ("Momentum", L2Decay(0.1), None, [0.666274, -2.166863]),
        ("Momentum", 0.3, L1Decay(0.1), [0.6634, -2.2244]),
        ("Adam", L1Decay(0.5), L2Decay(0.9), [0.700862, -1.70095]),
        ("AdamW", 0.3, L2Decay(0.9), [0.622784, -1.53606]),
    ],
)
def test_regularizers(kind, decay, own, expected, stage):
    attr = gs.ParamAttr(regularizer=own, initializer=nn.initializer.Assign([1, -2], name="w"))
    weight, clip = gs.create_parameter([2], "float32", attr=attr), nn.ClipGradByValue(0.5)
    make = getattr(gs.optimizer, kind)
    optimizer = make(0.1, parameters=[weight], weight_decay=decay, grad_clip=clip)
    if stage:
        dist.shard_optimizer(optimizer, stage("dp", mesh([0, 1], ["dp"])))
    for _ in range(3):
        weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    np.testing.assert_allclose(weight.numpy(), expected, atol=3e-6)


def test_misplaced_regularizers():
    with pytest.raises(TypeError, match="weight_decay must be a number"):
        gs.optimizer.AdamW(parameters=nn.Linear(1, 1).parameters(), weight_decay=L1Decay(0.1))
    with pytest.raises(TypeError, match="a regularizer must be"):
        gs.ParamAttr(regularizer=0.1)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("CosineAnnealingDecay", (0.1, 5)),
        ("ExponentialDecay", (0.1, 0.5)),
        ("LambdaDecay", (0.1, abs)),
        ("LinearWarmup", (0.1, 2, 0, 0.1)),
        ("MultiStepDecay", (0.1, [2])),
        ("NoamDecay", (8, 2)),
        ("PiecewiseDecay", ([2], [0.1, 0.01])),
        ("StepDecay", (0.1, 2)),
    ],
)
def test_verbose_schedules(name, args, capsys):
    getattr(lr, name)(*args, verbose=False).step()
    getattr(lr, name)(*args, verbose=True).step()
    assert capsys.readouterr().out.count(name) == 2


def test_names_and_second_homes():
    for kind in ("Normal", "TruncatedNormal", "Uniform", "XavierNormal", "XavierUniform"):
        assert getattr(nn.initializer, kind)(name="w") == getattr(nn.initializer, kind)()
    assert gs.metric.accuracy(gs.eye(2), gs.to_tensor([0, 0]), name="a").item() == 0.5
    losses = [name for name in nn.__all__ if name.endswith("Loss")]
    assert [getattr(nn.loss, name) for name in losses] == [getattr(nn, name) for name in losses]


def test_integers_may_be_told_not_to_stop_gradients():
    ids, table = gs.to_tensor([1, 1], stop_gradient=False), nn.Embedding(2, 1)
    ids = dist.shard_tensor(ids, mesh([0, 1]), [R], stop_gradient=False)
    ids.stop_gradient = False
    table(ids).sum().backward()
    assert ids.grad is None and table.weight.grad.tolist() == [[0], [2]]
