import logging
import subprocess
import sys
import threading

import numpy as np
from meshes import S0, R, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.debug import TENSORS
from gradsmith.runtime.core.state import current_state


def step():
    line = mesh([0, 1], ["dp"])
    x = leaf(np.ones((5, 2)), line, [S0])
    y = dist.dtensor_from_local(dist.dtensor_to_local(x) * 2, line, [S0])
    dist.reshard(y, line, [R]).sum().backward()


def test_debug_shows_calls_nodes_conversions_and_collectives(caplog):
    with caplog.at_level(logging.DEBUG, "gradsmith"):
        step()
    starts = {message.split("(")[0].split(" for ")[0] for message in caplog.messages}
    assert starts >= {"multiply", "reshard", "dtensor_to_local", "dtensor_from_local"}
    assert starts >= {"grad node sum_grad", "grad node reshard_grad"}
    assert caplog.messages.count("  all_gather over dp, 48 bytes") == 1
    assert "global" not in caplog.text


def test_the_finer_level_shows_shapes_and_dist_attrs(caplog):
    with caplog.at_level(TENSORS, "gradsmith"):
        step()
    on = "on ProcessMesh([0, 1], dim_names=['dp'])"
    assert (
        f"  input x: float64, global [5, 2], local [3, 2] or [2, 2], [S0] {on}" in caplog.messages
    )
    assert f"  output out: float64, global [5, 2], local [5, 2], [R] {on}" in caplog.messages


def test_no_mode_is_left_when_it_is_off(caplog):
    with caplog.at_level(logging.DEBUG):  # inherited from the root
        assert current_state().mode is not None
        logging.disable()
        gs.ops.sin(gs.to_tensor([1.0]))
        logging.disable(logging.NOTSET)
        assert not caplog.messages
    assert current_state().mode is None


def test_it_reaches_other_threads_and_open_blocks(caplog):
    x = gs.to_tensor([1.0])
    with gs.profile(), gs.no_grad(), caplog.at_level(logging.DEBUG, "gradsmith"):
        gs.ops.sin(x)
        thread = threading.Thread(target=gs.ops.cos, args=(x,))
        thread.start()
        thread.join()
    assert [message[:3] for message in caplog.messages] == ["sin", "cos"]
    assert current_state().mode is None


def test_configuration_alone_is_enough_and_off_loads_nothing():
    def run(before, after):
        work = "import gradsmith as gs; x = gs.to_tensor([1.0])"
        loaded = "print(any(name in sys.modules for name in ('gradsmith.debug', 'rich')))"
        script = f"import logging, sys; {before}; {work}; {after}; x + x; {loaded}"
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    on = "logging.basicConfig(); logging.getLogger('gradsmith').setLevel('DEBUG')"
    assert "add(x=float32[1]" in run(on, "pass").stderr
    assert "add(x=float32[1]" in run("pass", on).stderr
    assert run("pass", "pass").stdout == "False\n"
