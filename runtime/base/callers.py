"""Whose line a call came from."""

from __future__ import annotations

import sys
import warnings
from contextvars import ContextVar
from types import FrameType

LIBRARY_PACKAGES = {"gradsmith"}
"""Packages whose frames are not the user's. Each generated package adds itself."""


traced_source: ContextVar[str | None] = ContextVar("traced_source", default=None)
"""While a program runs: the user's line at which its current op was traced."""


def is_users(frame: FrameType) -> bool:
    """Whether this code is neither gradsmith's nor generated."""
    module = frame.f_globals.get("__name__", "")
    return not {module.partition(".")[0], module.rpartition(".")[0]} & LIBRARY_PACKAGES


def _user_frame() -> tuple[FrameType | None, int]:
    """The innermost frame of the user's, and its distance from here."""
    frame: FrameType | None = sys._getframe(1)
    depth = 1
    while frame is not None and not is_users(frame):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_source() -> str:
    """The user's `file:line`."""
    if (source := traced_source.get()) is not None:
        return source
    frame = _user_frame()[0]
    return "?" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, however deep in gradsmith the call is."""
    warnings.warn(message, category, stacklevel=_user_frame()[1])
