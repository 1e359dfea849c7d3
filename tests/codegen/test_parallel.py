"""Work in forked children. Each test has a process of its own, where no other thread runs."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

OPENING = """
import os, signal, threading
from gradsmith.codegen.parallel import Job, map_on_cores
os.sched_getaffinity = lambda pid: {0, 1}
parent = os.getpid()

def in_children(function):
    # The parent waits in its first item until a child has taken one.
    reading, writing = os.pipe()
    def work(item):
        if os.getpid() != parent:
            os.write(writing, b".")
            return function(item)
        if not waited:
            waited.append(os.read(reading, 1))
        return item
    waited = []
    return work
"""


def printed(code, *arguments):
    command = [sys.executable, "-c", OPENING + code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_started_job_runs_in_a_child_and_only_once():
    code = "print('once'); job = Job(os.getpid); job.start()\n"
    code += "print(job.result() != parent, job.result() == job.result())"
    assert printed(code) == ["once", "True", "True"]


@pytest.mark.parametrize(
    "obstacle",
    ["del os.fork", "threading.Thread(target=signal.pause, daemon=True).start()"],
)
def test_a_job_runs_here_where_forking_is_not_safe(obstacle):
    code = f"{obstacle}\njob = Job(os.getpid); job.start(); print(job.result() == parent)"
    assert printed(code) == ["True"]


def test_the_error_of_a_job_is_raised_in_the_parent():
    code = "job = Job(lambda: 1 / 0); job.start()\n"
    code += "try: job.result()\nexcept ZeroDivisionError: print('raised')"
    assert printed(code) == ["raised"]


def test_closing_a_job_leaves_no_child():
    code = "job = Job(signal.pause); job.start(); job.close()\n"
    code += "try: os.wait()\nexcept ChildProcessError: print('none')"
    assert printed(code) == ["none"]


@pytest.mark.parametrize("in_child", ["item", "1 / 0", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_results_are_whole_and_in_order_whatever_becomes_of_a_child(in_child):
    code = f"work = in_children(lambda item: {in_child})\n"
    code += "print(map_on_cores(work, range(1000), 3) == list(range(1000)))"
    assert printed(code) == ["True"]


def test_generating_imports_no_numpy_in_the_main_process(tmp_path):
    registry = tmp_path / "ops.yaml"
    registry.write_text("- op: twice\n  args: (Tensor x)\n  output: Tensor\n  invoke: add(x, x)\n")
    code = "import sys; from gradsmith.cli import main; main(standalone_mode=False)\n"
    code += "print('numpy' in sys.modules)"
    words = printed(code, "generate", registry, "--out", tmp_path / "out", "--no-format")
    assert words[-1] == "False" and (tmp_path / "out/_twice.py").exists()
