"""Schedules against values worked out from their definitions."""

from math import exp

import pytest

import gradsmith as gs
from gradsmith.optimizer import lr

CURVES = [
    (lambda: lr.NaturalExpDecay(2, 0.5), [2, 2 * exp(-0.5), 2 * exp(-1)]),
    (lambda: lr.InverseTimeDecay(6, 1), [6, 3, 2]),
    (lambda: lr.MultiplicativeDecay(1, lambda epoch: epoch + 1), [1, 2, 6, 24]),
    (lambda: lr.PolynomialDecay(5, 2, 1, power=2), [5, 2, 1, 1]),
    (lambda: lr.PolynomialDecay(5, 2, 1, cycle=True), [5, 3, 1, 2, 1]),
    (lambda: lr.LinearLR(4, 2, 0.5), [2, 3, 4, 4]),
    (lambda: lr.CosineAnnealingWarmRestarts(4, 2), [4, 2, 4, 2]),
    (lambda: lr.CosineAnnealingWarmRestarts(4, 1, 3), [4, 4, 3, 1, 4]),
    (lambda: lr.OneCycleLR(4, 6, 2, 0, 0.5), [2, 3, 4, 3, 1, 0]),
    (lambda: lr.OneCycleLR(4, 5, 2, 0, 0.4, "linear", True), [2, 4, 2, 1, 0]),
    (lambda: lr.CyclicLR(1, 5, 1, 2, "triangular2"), [1, 5, 3, 1, 3, 2]),
    (lambda: lr.CyclicLR(0, 8, 1, mode="exp_range", exp_gamma=0.5), [0, 4, 0, 1]),
    (lambda: lr.CyclicLR(0, 1, 1, scale_fn=lambda cycle: cycle), [0, 1, 0, 2]),
]


@pytest.mark.parametrize(("make", "rates"), CURVES)
def test_a_curve_goes_on_from_its_state(make, rates):
    schedule = make()
    for rate in rates:
        assert schedule() == pytest.approx(rate)
        state, schedule = schedule.state_dict(), make()
        schedule.set_state_dict(state)
        schedule.step()


def test_restarts_take_a_fraction_of_an_epoch():
    schedule = lr.CosineAnnealingWarmRestarts(4, 1)
    schedule.step(2.5)
    assert (schedule(), schedule.last_epoch) == (pytest.approx(2), 2)


@pytest.mark.parametrize(("mode", "sign", "shift"), [("min", 1, 0), ("min", 1, -9), ("max", -1, 0)])
def test_a_plateau_lowers_the_rate(mode, sign, shift):
    state, rates = None, []
    for loss in [3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1]:
        schedule = lr.ReduceOnPlateau(8, mode, 0.5, patience=1, cooldown=1, min_lr=1.5)
        schedule.set_state_dict(state or schedule.state_dict())
        schedule.step(gs.to_tensor([float(sign * loss + shift)]))
        state, rates = schedule.state_dict(), [*rates, schedule()]
    assert rates == [8, 8, 8, 4, 4, 4, 2, 2, 2, 2, 1.5]
