"""Kernels take other routes for small and for large arrays. All routes give the same values."""

import sys

import numpy as np
import pytest
from scipy import special

import gradsmith as gs
from gradsmith.runtime import LARGE
from gradsmith.runtime.base import blocks

ops = gs.ops
SHAPE = (3, 347, 301)
LABELS = np.random.default_rng(1).integers(0, 301, (3, 347, 1))
LABELS[1, ::5] = -100


def cross_entropy(x, _):
    return ops.cross_entropy_with_softmax(x, gs.to_tensor(LABELS), False, True, True, -100, -1)[1]


CALLS = {
    "add": lambda x, w: x + w,
    "transposed": lambda x, w: ops.transpose(x, [0, 2, 1]) * ops.reshape(w, [-1, 1]),
    "strided": lambda x, w: ops.exp(ops.strided_slice(x, [1], [-1], [0], [-2])),
    "compare": lambda x, w: ops.where(x > w, x, w),
    "scale": lambda x, w: ops.scale(x, 0.3),
    "relu": lambda x, w: ops.relu(x),
    "tril": lambda x, w: ops.tril(x, 0),
    "gelu": lambda x, w: ops.gelu(x, False),
    "tanh gelu": lambda x, w: ops.gelu(x, True),
    "swiglu": lambda x, w: ops.swiglu(x, x * w),
    "softmax": lambda x, w: ops.softmax(x * w * 30.0 - 20.0, -1),
    "log_softmax": lambda x, w: ops.log_softmax(x, 2),
    "cross entropy": cross_entropy,
    "layer_norm": lambda x, w: ops.layer_norm(x, w, w, 1e-5, 2),
    "layer_norm of two dims": lambda x, w: ops.layer_norm(x, None, None, 1e-5, 1),
    "concat": lambda x, w: ops.concat([x, x], -2),
    "concat of one": lambda x, w: ops.concat([x], 0),
    "reshape": lambda x, w: ops.reshape(ops.transpose(x, [1, 0, 2]), [347, -1]),
}


def outcome(call, dtype):
    """The result and the gradients."""
    random = np.random.default_rng(0)

    def drawn(shape, stop_gradient):
        values = gs.to_tensor(random.normal(size=shape).astype("float32"), dtype)
        return gs.to_tensor(values, stop_gradient=stop_gradient)

    x, w = drawn(SHAPE, False), drawn(SHAPE[-1], False)
    out = call(x, w)
    out.backward(drawn(out.shape, True))
    return [t.numpy().astype("float64") for t in (out, x.grad, w.grad) if t is not None]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CALLS)
def test_blocks_agree_with_one_pass_whatever_the_threads(name, dtype, monkeypatch):
    outcomes = []
    for threads in (1, 3):
        monkeypatch.setattr(blocks, "thread_count", lambda count=threads: count)
        outcomes.append(outcome(CALLS[name], dtype))
    for path, module in list(sys.modules.items()):
        if path.startswith(("gradsmith.oplib", "gradsmith.runtime")) and hasattr(module, "LARGE"):
            monkeypatch.setattr(module, "LARGE", 1 << 40)
    monkeypatch.setattr(blocks, "BLOCK", 1 << 40)
    for one, three, whole in zip(*outcomes, outcome(CALLS[name], dtype), strict=True):
        assert np.array_equal(one, three)
        np.testing.assert_allclose(one, whole, 0, 50 * np.finfo(dtype).eps * np.abs(whole).max())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_large_half_precision_arrays(dtype):
    x = gs.to_tensor(np.random.default_rng(0).normal(size=SHAPE), dtype)
    values = x.numpy()
    assert np.array_equal((x + x).numpy(), values + values)
    assert np.array_equal(ops.relu(x).numpy(), np.maximum(values, 0))
    assert np.array_equal(ops.concat([x, x], 0).numpy(), np.concatenate([values, values]))


@pytest.mark.parametrize("copies", [1, 300, 20_000])
@pytest.mark.parametrize(
    "row",
    [
        [0, 1, 2],
        [-39, 0, 1],
        [88, 88, 88],
        [1000, 999, -1000],
        [-100, -101, -130],
        [-6, -80, -np.inf],
        [-np.inf, -np.inf, -np.inf],
        [np.inf, 0, 1],
        [np.nan, 0, 1],
    ],
)
def test_softmax_of_extreme_rows(row, copies):
    x = np.tile(np.array([row, [0.5, -1, 3]], "float32"), (copies, 1))
    with np.errstate(all="ignore"):
        expected = special.softmax(x.astype("float64"), -1)
    np.testing.assert_allclose(ops.softmax(gs.to_tensor(x), -1).numpy(), expected, 5e-6, 1e-40)


@pytest.mark.parametrize("size", [3, 3 * LARGE])
def test_relu_keeps_nan_and_its_gradient_clears_it(size):
    x = gs.to_tensor(np.resize(np.float32([np.nan, -1, 2]), size), stop_gradient=False)
    out = ops.relu(x)
    out.backward(gs.to_tensor(np.resize(np.float32([1, np.inf, 3]), size)))
    np.testing.assert_array_equal(out.numpy(), np.resize([np.nan, 0, 2], size))
    np.testing.assert_array_equal(x.grad.numpy(), np.resize([0, 0, 3], size))


@pytest.mark.parametrize(
    "m, k, n", [(1, 1, 3), (3, 1, 1), (3, 1, 3), (1, 3, 1), (3, 3, 1), (2, 2, 2)]
)
def test_small_products_keep_zero_times_nan(m, k, n):
    for left, right in ((0, np.nan), (np.nan, 0)):
        x, y = (
            gs.to_tensor(np.full(*each, "float32")) for each in (((m, k), left), ((k, n), right))
        )
        assert np.isnan((x @ y).numpy()).all()
