"""Run Python on several processes of this machine.

`python tests/launching.py 3 script.py` does so from a shell. TEST_MPIEXEC names another launcher,
with its options.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

# MPICH's launcher for one machine. Unlike its mpiexec, it listens on no port.
GFORKER = shutil.which("mpiexec.gforker", path=sysconfig.get_path("scripts"))
LAUNCHER = shlex.split(os.environ.get("TEST_MPIEXEC", "")) or [GFORKER]
# gforker ignores a rank that a signal killed, so a shell turns the signal into a status.
WATCHED = ["sh", "-c", '"$@"; exit $?', "sh"]
SETTINGS = {
    # Shared memory and loopback only: first for MPICH, then for Open MPI.
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "PRTE_MCA_prte_if_include": "127.0.0.0/8",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OPENBLAS_NUM_THREADS": "1",
    "GRADSMITH_TIMEOUT": "60",
    "PYTHONIOENCODING": "ascii:backslashreplace",  # this launcher drops output after other bytes
    "PYTHONPATH": str(Path(__file__).parent),
}


def launch(processes, *arguments, seconds=150, wrapper=(), **settings):
    """The status and the output of `python *arguments`. A job that hangs fails the test."""
    if LAUNCHER == [None]:
        pytest.skip("needs the mpich package")
    command = [*LAUNCHER, "-n", str(processes), *wrapper, sys.executable, *map(str, arguments)]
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
            output = job.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            pytest.fail(f"the job hung:\n{job.communicate()[0]}")
    return job.returncode, output


if __name__ == "__main__":
    status, output = launch(*sys.argv[1:], seconds=900, wrapper=WATCHED, GRADSMITH_TIMEOUT="120")
    print(output)
    sys.exit(status)
