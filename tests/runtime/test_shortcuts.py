"""A kernel's shortcut serves small dense calls, and only when its result is what the plan says."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradsmith as gs
from gradsmith.generated._softmax import OP
from gradsmith.runtime import Meta, with_shortcut
from gradsmith.runtime.core.state import changed_state
from gradsmith.runtime.plan.shortcuts import SMALL

FROM_KERNEL, FROM_SHORTCUT = 1, 2


@pytest.fixture
def install(monkeypatch):
    def install(choose):
        kernel = with_shortcut(choose)(lambda x, axis: np.full_like(x, FROM_KERNEL))
        monkeypatch.setattr(OP, "kernel", kernel)
        OP.plans.clear()

    yield install
    OP.plans.clear()


def route(size, dtype="float32"):
    return gs.ops.softmax(gs.to_tensor(np.zeros(size), dtype), 0).numpy()[0]


def marked(x):
    return np.full_like(x, FROM_SHORTCUT)


def test_it_is_chosen_once_and_only_for_small_calls_without_casts(install):
    asked = []
    install(lambda *args: asked.append(args) or marked)
    assert route(3) == route(3) == FROM_SHORTCUT
    assert route(SMALL) == route(3, "int32") == FROM_KERNEL
    assert asked == [(Meta((3,), np.dtype("float32")), 0)]


@pytest.mark.parametrize(
    "shortcut",
    [
        None,
        lambda x: x,
        lambda x: marked(x)[1:],
        lambda x: marked(x).astype(float),
        lambda x: 1 / 0,
    ],
)
def test_an_unfit_one_is_ignored(install, shortcut):
    install(lambda *_: shortcut)
    assert route(3) == FROM_KERNEL


def test_a_dry_run_computes_nothing(install):
    calls = []
    install(lambda *_: lambda x: calls.append(x) or marked(x))
    x = gs.to_tensor(np.zeros(3, "float32"))
    gs.ops.softmax(x, 0)
    calls.clear()
    with changed_state(dry=True):
        assert gs.ops.softmax(x, 0).shape == (3,)
    assert not calls


def test_the_kernel_serves_a_thread_that_finds_the_shortcut_busy(install):
    x, results = gs.to_tensor(np.zeros(3, "float32")), []

    def shortcut(array):
        if array is x._data:
            with ThreadPoolExecutor(1) as other:
                results.append(other.submit(route, 3).result())
        return marked(array)

    install(lambda *_: shortcut)
    assert gs.ops.softmax(x, 0).numpy()[0] == FROM_SHORTCUT
    assert results == [FROM_KERNEL]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "values", [3.0, [], [np.nan], [[1, 2], [3, 4]], [np.inf, 1], [np.inf, -np.inf], [[], []]]
)
def test_a_small_sum_is_numpys(values, dtype):
    array = np.array(values, dtype)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(gs.to_tensor(array).T.sum().numpy(), array.sum(), strict=True)
