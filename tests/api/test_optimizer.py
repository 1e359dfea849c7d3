"""Optimizers follow their formulas on any layout, and resume exactly."""

import numpy as np
import pytest
from meshes import S0, S1, R, assert_close, kinds, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith import nn
from gradsmith.optimizer import SGD, Adam, AdamW, Momentum, lr


def sgd(p, grads):
    for g in grads:
        p = p - 0.1 * (g + 0.01 * p)
    return p


def nesterov(p, grads, v=0):
    for g in grads:
        v = 0.9 * v + g
        p = p - 0.1 * (g + 0.9 * v)
    return p


def adam(p, grads, l2=0, decay=0, amsgrad=False, m=0, v=0, peak=0):
    for t, g in enumerate(grads, 1):
        g = g + l2 * p
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        peak = np.maximum(peak, v) if amsgrad else v
        p = p * (1 - 0.1 * decay) - 0.1 * m / (1 - 0.9**t) / (np.sqrt(peak / (1 - 0.999**t)) + 1e-8)
    return p


RULES = [
    (lambda ps: SGD(0.1, ps, 0.01), sgd),
    (lambda ps: Momentum(0.1, 0.9, ps, True), nesterov),
    (lambda ps: Adam(0.1, parameters=ps, weight_decay=0.2), lambda *a: adam(*a, l2=0.2)),
    (lambda ps: AdamW(0.1, parameters=ps, amsgrad=True), lambda *a: adam(*a, 0, 0.01, True)),
]


@pytest.mark.parametrize(("make", "formula"), RULES)
@pytest.mark.parametrize(
    ("shape", "placements"), [((), None), ((201, 101), None), ((3, 5), [S0, S0]), ((3, 5), [R, S1])]
)
def test_steps_follow_the_formula(make, formula, shape, placements):
    start, *grads = np.random.default_rng(0).normal(size=(4, *shape))
    p = leaf(start, placements and mesh([[0, 1], [2, 3]]), placements)
    optimizer = make([p])
    for grad in grads:
        p.grad = gs.to_tensor(grad)
        with dist.record_comms() as log:
            optimizer.step()
        assert not log.events
    assert_close(p, formula(start, grads))
    assert all(t.placements == placements for t in optimizer.state_dict().values() if t.ndim)


@pytest.mark.parametrize(("multi_precision", "end"), [(False, 1.0), (True, 0.984375)])
def test_master_weights_keep_steps_that_half_precision_loses(multi_precision, end):
    p = nn.Parameter(gs.ones([2], "bfloat16"))
    optimizer = SGD(2**-10, [p], multi_precision=multi_precision)
    p.grad = gs.ones([2])
    for _ in range(16):
        optimizer.step()
    assert p.dtype == gs.bfloat16 and float(p[0]) == end


def test_clipping_and_a_global_rate_across_meshes():
    params = [leaf([0, 0], mesh([0, 1]), [S0]), leaf([0, 0], mesh([2, 3]), [S0]), leaf([0])]
    grads = [np.array(g, "float64") for g in ([3, 0], [0, 4], [12])]
    for p, grad in zip(params, grads, strict=True):
        p.grad = gs.to_tensor(grad)
    rate = dist.shard_tensor(np.array(0.5), mesh([0, 1, 2, 3]), [R])
    SGD(rate, params, grad_clip=nn.ClipGradByGlobalNorm(1.0)).step()
    for p, grad in zip(params, grads, strict=True):
        assert_close(p, -0.5 * grad / 13)
    assert nn.utils.clip_grad_norm_(params, 1.0).item() == 13
    assert [p.grad.placements for p in params] == [[S0], [S0], None]
    assert params[2].grad.item() == pytest.approx(12 / 13)


def test_the_global_norm_reduces_once_on_each_axis():
    layouts = [[S0, R], [R, S0], [S0, S1], [R, R]] * 2
    params = [leaf(np.ones((3, 3)), mesh([[0, 1], [2, 3]]), layout) for layout in layouts]
    with dist.record_comms() as log:
        pairs = nn.ClipGradByGlobalNorm(1.0)([(p, p.detach()) for p in params])
    assert kinds(log) == ["all_reduce"] * 2
    for p, grad in pairs:
        assert_close(grad, np.full((3, 3), 72**-0.5))
        assert grad.placements == p.placements


def training(seed):
    gs.seed(seed)
    model = nn.Linear(3, 2)
    schedule = lr.LinearWarmup(lr.CosineAnnealingDecay(0.1, 9), 2, 0.01, 0.1)
    clip = nn.ClipGradByGlobalNorm(1.0)
    optimizer = AdamW(schedule, parameters=model.parameters(), grad_clip=clip)

    def run(steps):
        for _ in range(steps):
            model(gs.eye(3)).square().sum().backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()

    return model, optimizer, run


def test_writing_into_the_state_dicts_resumes_exactly():
    (model, optimizer, run), (other, other_optimizer, resume) = training(0), training(1)
    saved = model.state_dict() | optimizer.state_dict()
    run(3)
    for key, tensor in (other.state_dict() | other_optimizer.state_dict()).items():
        tensor.set_value(saved[key])
    run(3)
    resume(3)
    assert other.weight.tolist() == model.weight.tolist()
    with pytest.raises(ValueError, match="lacks"):
        optimizer.set_state_dict({})


def test_a_dry_run_needs_no_values_and_leaves_no_trace():
    (model, _, run), (other, _, other_run) = training(0), training(0)
    with dist.dry_run():
        other_run(2)
        training(0)[2](2)
        assert nn.Embedding(10**6, 10**6, 0).weight.size == 10**12
    run(2)
    other_run(2)
    assert other.weight.tolist() == model.weight.tolist()


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (lambda: lr.StepDecay(1, 2, 0.5), [1, 1, 0.5, 0.5]),
        (lambda: lr.MultiStepDecay(1, [1, 3], 0.5), [1, 0.5, 0.5, 0.25]),
        (lambda: lr.PiecewiseDecay([2], [3, 4]), [3, 3, 4, 4]),
        (lambda: lr.NoamDecay(4, 1), [0, 0.5, 8**-0.5, 12**-0.5]),
        (lambda: lr.LinearWarmup(lr.CosineAnnealingDecay(1, 2), 2, 0, 1), [0, 0.5, 1, 0.5]),
    ],
)
def test_schedules(schedule, rates):
    made = schedule()
    for rate in rates:
        assert made() == pytest.approx(rate)
        made.step()


def test_bad_arguments():
    p = leaf([1])
    for error, make in [
        (TypeError, lambda: SGD([p])),
        (TypeError, lambda: SGD(0.1, [p * 2])),
        (ValueError, lambda: SGD(0.1, [p, p])),
        (ValueError, lambda: SGD(0.1, [{"params": [p], "lr": 1}])),
        (ValueError, lambda: Adam(beta1=1, parameters=[p])),
    ]:
        with pytest.raises(error):
            make()


def test_minimize_steps_at_the_rate_that_was_set():
    w = leaf([1.0, 2.0])
    optimizer = SGD(0.1, [w])
    optimizer.set_lr(0.25)
    loss = (w * w).sum()
    loss.backward()
    optimizer.minimize(loss)
    assert_close(w, [0.5, 1.0])
