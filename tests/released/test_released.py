"""What a released commit stored still opens, with its values."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from released.store import sharded, training

import gradsmith as gs
import gradsmith.distributed as dist

FOLDER = Path(__file__).with_name("1")
RESULTS = json.loads((FOLDER / "results.json").read_text())


@pytest.fixture
def old_ops(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    import old_ops

    return old_ops


def test_a_package_runs_without_being_generated_again(old_ops):
    x = sharded()
    data = x.numpy()
    out = old_ops.cubed_sum(x, x.detach()) + (x * 1).cubed_(2.0)
    out.sum().backward()
    softmax = np.exp(data) / np.exp(data).sum(-1, keepdims=True)
    np.testing.assert_allclose(out.numpy(), 3 * data**3 + softmax)
    np.testing.assert_allclose(x.grad.numpy(), 9 * data**2)
    assert out.placements == [dist.Shard(0)]


def test_a_program_runs(old_ops):
    program = gs.program.Program.from_json((FOLDER / "program.json").read_text(), None, [old_ops])
    loss, [grad] = program(sharded())
    tanh = np.tanh(sharded().numpy())
    np.testing.assert_allclose(loss.item(), (tanh**3).sum())
    np.testing.assert_allclose(grad.numpy(), 3 * tanh**2 * (1 - tanh**2))


def test_pickles_of_a_layer_and_a_dist_tensor_load():
    model, x = pickle.loads((FOLDER / "objects.pickle").read_bytes())
    assert (x.placements, x.stop_gradient) == ([dist.Shard(0)], False)
    assert x.tolist() == sharded().tolist()
    output = model(x.astype("float32"))
    np.testing.assert_allclose(output.numpy(), RESULTS["output"], rtol=1e-5)


def test_a_run_resumes_from_a_checkpoint():
    model, optimizer, step = training()
    state = {"model": model.state_dict(), "opt": optimizer.state_dict()}
    dist.load_state_dict(state, FOLDER / "checkpoint")
    np.testing.assert_allclose([step(), step()], RESULTS["losses"], rtol=1e-4)


def test_a_run_resumes_from_a_saved_state():
    model, optimizer, step = training()
    state = gs.load(FOLDER / "state.pdparams")
    model.set_state_dict(state["model"])
    optimizer.set_state_dict(state["opt"])
    np.testing.assert_allclose([step(), step()], RESULTS["losses"], rtol=1e-4)
