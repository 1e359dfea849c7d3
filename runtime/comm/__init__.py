"""Collectives: the back ends that run them, and the log of what they moved."""

from __future__ import annotations

from functools import cache

from .base import Communicator
from .simulated import Simulated


@cache
def communicator() -> Communicator:
    """The back end of this process."""
    return Simulated()
