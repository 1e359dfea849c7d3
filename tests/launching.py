"""Run Python on several processes of this machine."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

# MPICH's launcher for one machine. Unlike its mpiexec, it listens on no port.
LAUNCHER = shutil.which("mpiexec.gforker", path=sysconfig.get_path("scripts"))
SETTINGS = {
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
    "OPENBLAS_NUM_THREADS": "1",
    "GRADSMITH_TIMEOUT": "60",
    "PYTHONIOENCODING": "ascii:backslashreplace",  # this launcher drops output after other bytes
    "PYTHONPATH": str(Path(__file__).parent),
}


def launch(processes, *arguments, **settings):
    """The status and the output of `python *arguments`. A job that hangs fails the test."""
    if LAUNCHER is None:
        pytest.skip("needs the mpich package")
    command = [LAUNCHER, "-n", str(processes), sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command,
        env={**os.environ, **SETTINGS, **settings},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            output = job.communicate(timeout=150)[0]
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            pytest.fail(f"the job hung:\n{job.communicate()[0]}")
    return job.returncode, output
