"""The mixture of experts in examples/, against a loop over tokens and the textbook's traffic."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import gradsmith as gs


@pytest.fixture(scope="module")
def moe():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/expert_parallel.py"))


def test_a_full_expert_drops_the_later_choices(moe):
    gs.seed(0)
    x, router, *weights = moe["tensors"](1, 16, 4, 6, 8, "float64")
    x = x + 1  # so that the tokens crowd a few experts
    scores, room = (x @ router).numpy()[0], [5] * 8
    expected, best = np.zeros((16, 4)), np.argsort(-scores)[:, :2]
    for choice, token in np.ndindex(2, 16):
        own, odds = int(best[token, choice]), np.exp(scores[token, best[token]])
        room[own] -= 1
        if room[own] >= 0:
            answer = moe["expert"](x[0, token], *(weight[own] for weight in weights))
            expected[token] += answer.numpy() * odds[choice] / odds.sum()
    assert min(room) < 0 < max(room)
    np.testing.assert_allclose(moe["mixture"](x, router, *weights).numpy()[0], expected)


def test_mixtral_sends_each_slot_there_and_back_in_each_pass(moe):
    tokens, width, ranks = 4096, 4096, 8
    slots = 1.25 * 2 * tokens
    sent = dict(moe["mixtral_report"](tokens).sent)
    assert sent.pop(("ep", "all_to_all")) == 4 * slots * width * 2 * (ranks - 1) / ranks
    assert sum(sent.values()) < 3 * width * 8 * 2  # the router's gradient, and the loss
