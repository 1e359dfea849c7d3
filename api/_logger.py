"""Switches the logging mode on while the `gradsmith` logger's level is DEBUG or finer.

To ask the logger in each op would cost a small op a twentieth of its time, and `logging` tells
nobody of a change. So `setLevel` is wrapped, on the two loggers that decide our level.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import wraps

_logger = logging.getLogger("gradsmith")
_is_on = False


def _switch() -> None:
    global _is_on
    if _is_on != (_logger.getEffectiveLevel() <= logging.DEBUG):
        from gradsmith.debug._log import LOG
        from gradsmith.runtime.core.state import set_outermost

        _is_on = not _is_on
        set_outermost(*((None, LOG) if _is_on else (LOG, None)))


def _noticed(set_level: Callable[[int | str], None]) -> Callable[[int | str], None]:
    @wraps(set_level)
    def set_and_switch(level: int | str) -> None:
        set_level(level)
        _switch()

    return set_and_switch


for _watched in (_logger, logging.getLogger()):
    _watched.setLevel = _noticed(_watched.setLevel)  # type: ignore[assignment,method-assign]
_switch()
