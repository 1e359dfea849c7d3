"""Whose line a call came from."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from types import FrameType

LIBRARY_PACKAGES = {"gradsmith"}
"""Packages whose frames are not the user's. Each generated package adds itself."""


traced_source: ContextVar[str | None] = ContextVar("traced_source", default=None)
"""While a program runs: the user's line at which its current op was traced."""


def user_source() -> str:
    """The innermost `file:line` on the stack that is not gradsmith's or generated."""
    if (source := traced_source.get()) is not None:
        return source
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if not {module.partition(".")[0], module.rpartition(".")[0]} & LIBRARY_PACKAGES:
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return "?"
