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

DEFAULT_TIMEOUT = 300.0
_LONGEST_WATCH = 1e6  # seconds; the watchdog takes no infinity

# Set by the launchers of MPICH and its relatives, of Open MPI, and by Slurm's srun.
_RANKS = ("PMI_RANK", "PMI_ID", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_BACK_ENDS = {"mpi": True, "simulated": False, "simulation": False, "sim": False}


def _first(names: tuple[str, ...]) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)


def launched_size() -> int | None:
    return _first(_SIZES)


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
