"""What the environment says about the job, and how it starts and ends early."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from math import nan
from traceback import format_exception
from types import TracebackType
from typing import Any

from ..base.callers import warn

DEFAULT_TIMEOUT = 300.0
_LONGEST_WATCH = 1e6  # seconds; the watchdog takes no infinity

# Set by the launchers of MPICH and its relatives, of Open MPI, and by srun with an MPI plugin.
_RANKS = ("PMI_RANK", "PMI_ID", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
# Launchers that may start processes without MPI: the variable of the rank, and those of the size.
# Slurm sets SLURM_PROCID and SLURM_NTASKS in a batch script too, which is only one process.
_OTHER_LAUNCHERS = {
    "SLURM_PROCID": ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"),
    "PADDLE_TRAINER_ID": ("PADDLE_TRAINERS_NUM",),
    "RANK": ("WORLD_SIZE",),  # torchrun
}
_WAY_OUT = (
    "start the job with the mpiexec of the MPI library that mpi4py loads, "
    "or with a plugin of srun that suits it, as in srun --mpi=pmix"
)
_BACK_ENDS = {"mpi": True, "simulated": False, "simulation": False, "sim": False}


def _first(names: tuple[str, ...]) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)


def _sign_of_others() -> str | None:
    """The setting, as NAME=VALUE, by which a launcher other than MPI's tells of more processes."""
    for rank, sizes in _OTHER_LAUNCHERS.items():
        name = next((name for name in sizes if name in os.environ), "")
        if rank in os.environ and (_first((name,)) or 1) > 1:
            return f"{name}={os.environ[name]}"
    return None


def check_size(size: int) -> None:
    """An MPI library that does not know its launcher makes each process a job of its own."""
    launched = _first(_SIZES)
    if launched not in (None, size):
        raise RuntimeError(
            f"the launcher started {launched} processes, but MPI sees {size}; {_WAY_OUT}"
        )
    # Other sizes prove nothing: a launcher inside an allocation may start any number of processes.
    if launched is None and size == 1 and (sign := _sign_of_others()):
        raise RuntimeError(f"this job has {sign}, but MPI sees 1 process; {_WAY_OUT}")


def warn_if_cut_off() -> None:
    """Only a warning, as the tasks of a sweep are meant to work alone."""
    if not _setting("GRADSMITH_BACKEND") and (sign := _sign_of_others()):
        warn(
            f"this job has {sign}, but no MPI launcher started this process, so it is rank 0 of 1 "
            f"and simulates every mesh alone; {_WAY_OUT}. If each process is meant to work alone, "
            "set GRADSMITH_BACKEND=simulated",
            RuntimeWarning,
        )


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def wants_mpi() -> bool:
    choice = _setting("GRADSMITH_BACKEND")
    if choice and choice not in _BACK_ENDS:
        raise ValueError(
            f"GRADSMITH_BACKEND is {choice!r}; set it to 'mpi' or 'simulated', "
            "or unset it to follow the launcher"
        )
    return _BACK_ENDS[choice] if choice else _first(_RANKS) is not None


def timeout() -> float:
    """The seconds that a rank waits for another."""
    text, seconds = _setting("GRADSMITH_TIMEOUT"), nan
    with suppress(ValueError):
        seconds = float(text or DEFAULT_TIMEOUT)
    if not seconds > 0:
        raise ValueError(f"GRADSMITH_TIMEOUT is {text!r}; give seconds above 0, or 'inf'")
    return seconds


def compares_lines() -> bool:
    text = _setting("GRADSMITH_DEBUG_COMMS")
    if text not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise ValueError(f"GRADSMITH_DEBUG_COMMS is {text!r}; set it to 1 or 0")
    return text in ("1", "true", "yes", "on")


def report(text: str) -> None:
    """Write past any redirection of sys.stderr, in one piece so that ranks do not interleave."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
    with suppress(OSError):
        os.write(2, f"{text}\n".encode(errors="backslashreplace"))


def end_job_on_exception(rank: int, end: Callable[[], object]) -> None:
    """Have an uncaught exception call `end`. Other ranks would wait for this one for ever."""
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if _hooks[-1] is not hook:  # a later one knows a better way to end the job
            return previous(kind, error, trace)
        try:
            if previous is sys.__excepthook__ or previous in _hooks:
                report("".join(format_exception(kind, error, trace)).rstrip())
            else:
                previous(kind, error, trace)
            report(f"gradsmith: rank {rank} raised {kind.__name__}, which ends the job")
        finally:
            end()

    _hooks.append(hook)
    sys.excepthook = hook


_hooks: list[object] = []


def started_mpi(seconds: float) -> Any:
    import faulthandler

    # MPI_Init waits for every process, and no Python code can run meanwhile to time it.
    faulthandler.dump_traceback_later(min(max(seconds, 10), _LONGEST_WATCH), exit=True, file=2)
    try:
        module = import_module("mpi4py.MPI")
        if not module.Is_initialized():
            module.Init_thread()
        return module
    finally:
        faulthandler.cancel_dump_traceback_later()


def abort(mpi: Any) -> None:
    time.sleep(0.2)  # a launcher drops the output that it has not passed on yet
    mpi.COMM_WORLD.Abort(1)


def guard_start() -> None:
    """Launchers overlook a process that fails before MPI starts, so it starts MPI to abort."""

    def end() -> None:
        with suppress(ImportError, RuntimeError, ValueError):  # then MPI starts on no rank
            if wants_mpi():
                abort(started_mpi(timeout()))

    rank = _first(_RANKS)
    if rank is not None and _BACK_ENDS.get(_setting("GRADSMITH_BACKEND"), True):
        end_job_on_exception(rank, end)
