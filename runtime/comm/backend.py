"""The back end of this process."""

from __future__ import annotations

from functools import cache

from . import launch
from .protocol import Communicator
from .simulated import Simulated

launch.guard_start()


@cache
def communicator() -> Communicator:
    """The back end of this process: MPI under a launcher, unless GRADSMITH_BACKEND says."""
    if not launch.wants_mpi():
        launch.warn_if_cut_off()
        return Simulated()
    try:
        import mpi4py  # noqa: F401 (this does not start MPI yet)
    except ImportError as error:
        raise ImportError(
            "running on MPI needs mpi4py: pip install mpi4py; or simulate the ranks in "
            "one process, without a launcher or with GRADSMITH_BACKEND=simulated"
        ) from error
    from .mpi import Mpi

    return Mpi()
