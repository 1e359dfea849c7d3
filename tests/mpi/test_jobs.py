"""Whole jobs: how they start, and that they end, with the reason, whatever goes wrong."""

import subprocess
import sys
from pathlib import Path

import pytest
from launching import launch

from gradsmith.runtime.comm import launch as environment

PRELUDE = """\
import sys, time
import numpy as np, gradsmith as gs, gradsmith.distributed as dist
rank, mesh = dist.get_rank(), dist.ProcessMesh([0, 1])
x = dist.shard_tensor(np.arange(4.0), mesh, [dist.Shard(0)])
u, v = (dist.shard_tensor(np.ones(4), mesh, [dist.Replicate()], False) for _ in "uv")
"""
TWO_LINES = "if rank == 0:\n    x.numpy()\nelse:\n    x.numpy()"


@pytest.fixture
def run(tmp_path):
    def run(code, prelude=PRELUDE, **settings):
        (tmp_path / "job.py").write_text(prelude + code)
        return launch(2, tmp_path / "job.py", **settings)

    return run


def test_collectives():
    status, output = launch(4, Path(__file__).with_name("collectives.py"))
    assert (status, output.count("passed")) == (0, 4), output


FAULTS = {
    "exception": ("1 / rank; time.sleep(999)", ["line 6", "rank 0 raised ZeroDivisionError"]),
    "finished": ("rank or x.numpy()", ["rank 1 has finished", "all_gather", "numpy", "job.py:6"]),
    "finalized": (
        "from mpi4py import MPI; MPI.Finalize() if rank else x.numpy()",
        ["rank 1 has finished"],
    ),
    "other shape": ("(x.sum() if rank else x).numpy()", ["all_gather", "all_reduce", "job.py:6"]),
    "longer graph": ("(x * u if rank else x * u * v).sum().backward()", ["mismatched collectives"]),
    "other leaf": ("(x * (u if rank else v)).sum().backward()", ["mismatched collectives"]),
    "dense leaves": (
        "u, v = (gs.to_tensor(np.ones(4), stop_gradient=False) for _ in 'uv')\n"
        "(x * u if rank else x * u * v).sum().backward()",
        ["mismatched collectives", "step"],
    ),
    "own values": (
        "dist.save_state_dict({'at': rank}, __file__ + '.saved')",
        ["'at' is 0 for rank 0 but 1 for rank 1"],
    ),
    "extra draw": (
        "[gs.ops.bernoulli(x / 4) for _ in range(rank + 1)][-1].numpy()",
        ["random numbers", "out of step"],
    ),
}


@pytest.mark.parametrize(("code", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_ends_the_job_without_a_timeout(run, code, words):
    status, output = run(code, GRADSMITH_TIMEOUT="inf")
    assert status != 0
    assert all(word in output for word in words), output


def test_a_rank_that_never_comes_times_out(run):
    status, output = run("time.sleep(999) if rank else x.numpy()", GRADSMITH_TIMEOUT="2")
    assert status != 0
    assert "waited 2 s for rank 1 in all_gather" in output and "job.py:6" in output


def test_only_the_debug_switch_compares_lines(run):
    assert run(TWO_LINES) == (0, "")
    status, output = run(TWO_LINES, GRADSMITH_DEBUG_COMMS="1")
    assert status != 0
    assert "job.py:7" in output and "job.py:9" in output


def test_an_exception_before_mpi_starts_ends_the_job(run):
    rank = "int(os.getenv('PMI_RANK') or os.getenv('PMIX_RANK'))"
    code = f"import os, gradsmith.distributed as d; 1 / {rank}; d.get_rank()"
    status, output = run(code, prelude="", GRADSMITH_TIMEOUT="inf")
    assert status != 0 and "ZeroDivisionError" in output


def test_a_launcher_needs_mpi4py_unless_told_to_simulate(run):
    hidden = "import sys; sys.modules['mpi4py'] = None\n" + PRELUDE
    status, output = run("", hidden)
    assert status != 0 and "pip install mpi4py" in output
    code = "assert list(x.local_shards()) == [0, 1]"
    assert run(code, hidden, GRADSMITH_BACKEND="simulated") == (0, "")


def test_simulation_does_not_load_mpi():
    code = PRELUDE + "x.numpy(); assert not [name for name in sys.modules if 'mpi4py' in name]"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("GRADSMITH_BACKEND", "nccl", environment.wants_mpi),
        ("GRADSMITH_TIMEOUT", "5s", environment.timeout),
        ("GRADSMITH_TIMEOUT", "0", environment.timeout),
        ("GRADSMITH_DEBUG_COMMS", "lines", environment.compares_lines),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value, read):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name} is '{value}'"):
        read()
