"""Blocks, and the threads that share them."""

import os
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest

from gradsmith.runtime.base import blocks
from gradsmith.runtime.base.blocks import BLOCK, by_elements, in_blocks

MANY_BLOCKS = np.ones((16, BLOCK), "float32")


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(blocks, "thread_count", lambda: 2)


def in_both_threads(function):
    """Run a block function of which each call waits for one in the other thread."""
    barrier = threading.Barrier(2, timeout=20)
    return in_blocks(lambda x: (barrier.wait(), function(x))[1], MANY_BLOCKS)


def test_each_row_is_visited_once_and_results_keep_their_order(two_threads):
    rows = np.arange(37)
    parts = in_blocks(lambda *cut: cut[:2], rows, None, np.empty((37, BLOCK // 3), bool))
    assert len(parts) > 4 and all(absent is None for _, absent in parts)
    assert np.concatenate([part for part, _ in parts]).tolist() == rows.tolist()


def test_arrays_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match=r"agree in their first dim, not \[\[3\], \[4, 2\]\]"):
        in_blocks(print, np.ones(3), np.ones((4, 2)))


def test_no_thread_warns_and_the_callers_settings_stay(two_threads):
    before = np.geterr(), np.getbufsize()
    with warnings.catch_warnings(action="error"):
        assert set(in_both_threads(lambda x: (x / 0).max())) == {np.inf}
    assert (np.geterr(), np.getbufsize()) == before


def test_an_error_in_a_helper_reaches_the_caller(two_threads):
    failed = threading.Event()

    def block(x):
        if threading.current_thread() is threading.main_thread():
            assert failed.wait(20)
        else:
            failed.set()
            raise KeyError("in the helper")

    with pytest.raises(KeyError, match="in the helper"):
        in_blocks(block, MANY_BLOCKS)


def test_blocks_may_nest(two_threads):
    totals = in_both_threads(lambda _: sum(in_blocks(len, MANY_BLOCKS)))
    assert set(totals) == {len(MANY_BLOCKS)}


@pytest.mark.parametrize(
    "x_shape, y_shape",
    [
        ((700, 500), (700, 500)),
        ((700, 500), ()),
        ((500, 500), (500,)),
        ((700, 1), (1, 500)),
        ((1, 1, 700, 500), (700, 1)),
        ((1, 700, 500), (3, 1, 1)),
        ((1, 300_000), (1,)),
    ],
)
def test_by_elements_broadcasts_as_numpy_does(two_threads, x_shape, y_shape):
    x, y = map(np.random.default_rng(0).random, (x_shape, y_shape))
    assert np.array_equal(by_elements(np.subtract, (x - y).shape, x.dtype, x, y), x - y)


@pytest.mark.parametrize("text, is_one", [("1", True), ("1,4", True), ("", False), ("0", False)])
def test_the_limit_for_blas_holds_here_too(monkeypatch, text, is_one):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    for name in blocks._THREAD_LIMITS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert blocks.thread_count.__wrapped__() == (1 if is_one else 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_helpers_and_an_exiting_interpreter_needs_none():
    program = """
import atexit, os, threading, numpy as np
from gradsmith.runtime.base import blocks
blocks.thread_count = lambda: 2
x = np.ones((16, blocks.BLOCK))
def together():
    barrier = threading.Barrier(2, timeout=20)
    blocks.in_blocks(lambda _: barrier.wait(), x)
together()
if os.fork() == 0:
    together()
    os._exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]))
atexit.register(lambda: print(sum(blocks.in_blocks(len, x))))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["7", "16"], done.stderr
