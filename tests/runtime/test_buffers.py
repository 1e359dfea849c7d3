"""Memory is used again only when nothing can reach it, and what is kept is bounded."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradsmith as gs
from gradsmith.runtime.base import buffers
from gradsmith.runtime.base.buffers import LARGE, empty

FLOAT = np.dtype("float32")


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    monkeypatch.setattr(buffers, "_pool", buffers._Pool())
    before = list(gc.callbacks)
    yield buffers._pool
    gc.callbacks[:] = before


def test_a_dead_array_lends_its_aligned_memory_to_the_next():
    address = empty((2, LARGE), FLOAT).ctypes.data
    again = empty((LARGE,), np.dtype("float64"))
    assert again.ctypes.data == address and address % 64 == 0
    assert again.flags.carray and again.base.size == again.size


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[1:, ::2].T[3],
        lambda a: a.view("int8")[1],
        lambda a: np.broadcast_to(a[0], (3, LARGE)),
        lambda a: np.lib.stride_tricks.as_strided(a, (4,), (8,)),
        lambda a: np.asarray(memoryview(a)),
        np.from_dlpack,
    ],
)
def test_any_view_keeps_the_memory_taken(view):
    kept = view(empty((2, LARGE), FLOAT))
    assert not np.may_share_memory(kept, empty((2, LARGE), FLOAT))


def test_results_and_gradients_outlive_later_steps():
    x = gs.to_tensor(np.ones((256, 256), FLOAT), stop_gradient=False)
    kept = []
    for step in range(4):
        x.grad = None
        y = x @ gs.to_tensor(np.full((256, 256), step, FLOAT))
        y.sum().backward()
        kept.append((y.detach().reshape([-1]), x.grad))
    for step, (y, grad) in enumerate(kept):
        assert (y.numpy() == 256 * step).all() and (grad.numpy() == 256 * step).all()


def test_changing_shapes_do_not_pile_up_and_a_collection_frees_the_rest():
    tracemalloc.start()
    try:
        for extra in range(300):
            empty((8 * LARGE + extra,), FLOAT)
        held, peak = tracemalloc.get_traced_memory()
        gc.collect()
        left, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    size = 8 * LARGE * FLOAT.itemsize
    assert left < size / 2 < held <= peak < 2 * size


def test_idle_memory_has_a_ceiling(pool):
    pool.most_idle_bytes = 3 * LARGE * FLOAT.itemsize
    arrays = [empty((LARGE,), FLOAT) for _ in range(10)]
    del arrays
    assert sum(map(len, pool.idle.values())) == 3


def test_threads_never_get_the_same_memory():
    def work(mark):
        for turn in range(200):
            array = empty((LARGE + turn % 3,), FLOAT)
            array.fill(mark)
            assert array.min() == array.max() == mark

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
