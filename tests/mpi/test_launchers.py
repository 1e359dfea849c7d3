"""Launchers that the tests cannot start, played by the variables that they set."""

import os
import subprocess
import sys

import pytest
from launching import SETTINGS

from gradsmith.runtime.comm import launch

STEP = "SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=2"


def variables(text):
    return dict(pair.split("=") for pair in text.split())


@pytest.fixture
def started_with(monkeypatch):
    return lambda text: monkeypatch.setattr(os, "environ", variables(text))


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        (STEP, "SLURM_STEP_NUM_TASKS=2"),
        ("SLURM_PROCID=0 SLURM_NTASKS=4", "SLURM_NTASKS=4"),
        ("RANK=0 WORLD_SIZE=2", "WORLD_SIZE=2"),
        ("PADDLE_TRAINER_ID=1 PADDLE_TRAINERS_NUM=2", "PADDLE_TRAINERS_NUM=2"),
    ],
)
def test_a_process_that_is_cut_off_from_the_others_says_so(started_with, text, sign):
    started_with(text)
    assert not launch.wants_mpi()
    with pytest.warns(RuntimeWarning, match=f"{sign}.*rank 0 of 1"):
        launch.warn_if_cut_off()
    with pytest.raises(RuntimeError, match=f"{sign}, but MPI sees 1"):
        launch.check_size(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "",
        "SLURM_NTASKS=4",  # the shell of salloc
        "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=1",
        "RANK=first WORLD_SIZE=large",
        f"{STEP} GRADSMITH_BACKEND=simulated",
    ],
)
def test_a_process_that_is_meant_to_be_alone_is_left_in_peace(started_with, text):
    started_with(text)
    launch.warn_if_cut_off()


def test_the_size_of_an_mpi_launcher_outranks_slurms(started_with):
    started_with(f"{STEP} PMIX_RANK=0 OMPI_COMM_WORLD_SIZE=1")
    launch.check_size(1)
    with pytest.raises(RuntimeError, match="started 1 processes, but MPI sees 2"):
        launch.check_size(2)


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (STEP, 0, "<string>:1: RuntimeWarning: this job has SLURM_STEP_NUM_TASKS=2"),
        (f"{STEP} GRADSMITH_BACKEND=mpi", 1, "SLURM_STEP_NUM_TASKS=2, but MPI sees 1"),
    ],
)
def test_a_script_under_plain_srun(text, status, words):
    pytest.importorskip("mpi4py")
    command = [sys.executable, "-c", "import gradsmith.distributed as d; d.get_rank()"]
    environment = os.environ | SETTINGS | variables(text)
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == status and words in done.stderr, done.stderr
