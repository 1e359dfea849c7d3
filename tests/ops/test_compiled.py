"""The loops that numba compiles give the values of the NumPy kernels, at the edges too."""

import subprocess
import sys

import numpy as np
import pytest

import gradsmith as gs
from gradsmith.oplib import _loops

pytest.importorskip("numba")
SHAPE = (300, 259)


def with_gradients(function):
    def call(x, w, grad):
        x, w = (gs.to_tensor(each, stop_gradient=False) for each in (x, w))
        out = function(x, w)
        out.backward(gs.to_tensor(grad))
        return [out, x.grad, *([] if w.grad is None else [w.grad])]

    return call


def adam_steps(x, _, grad):
    weight = gs.create_parameter(SHAPE, "float32")
    weight.set_value(x)
    optimizer = gs.optimizer.AdamW(0.1, parameters=[weight])
    for step in range(3):
        weight.grad = gs.to_tensor(np.roll(grad, step, 1))
        optimizer.step()
    return [weight, *(t for key, t in optimizer.state_dict().items() if "moment" in key)]


CALLS = {
    "tanh_gelu": with_gradients(lambda x, w: gs.ops.gelu(x, True)),
    "normalize": with_gradients(lambda x, w: gs.ops.layer_norm(x, w, 2 * w, 1e-5, 1)),
    "adam": adam_steps,
}


@pytest.mark.parametrize("size", [1e-6, 1, 8, 1e6])
@pytest.mark.parametrize("name", CALLS)
def test_a_loop_is_its_kernel(name, size, monkeypatch):
    random = np.random.default_rng(0)
    x, w, grad = (random.standard_normal(s, "float32") for s in (SHAPE, SHAPE[1], SHAPE))
    x *= size
    if name != "normalize":  # where one such value spoils the whole gradient of the scale
        x[0, :3] = grad[1, :3] = np.inf, -np.inf, np.nan
    x[2] = 0
    compiled = CALLS[name](x, w, grad)
    assert getattr(_loops._compiled(), name).signatures
    monkeypatch.setattr(_loops, "_compiled", lambda: None)
    for ours, plain in zip(compiled, CALLS[name](x, w, grad), strict=True):
        ours, plain = ours.numpy(), plain.numpy()
        np.testing.assert_allclose(
            ours, plain, 1e-5, 2e-6 * np.abs(plain[np.isfinite(plain)]).max()
        )


def test_small_work_does_not_load_numba():
    code = "import sys, gradsmith as gs; gs.gelu(gs.ones([9]), True); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
