"""Switches the logging mode on while the `gradsmith` logger would show DEBUG records.

Ops never ask the logger. Instead, `logging` tells us: whenever a level changes anywhere, it clears
each logger's cache of answers, and ours is a dict that notices.
"""

from __future__ import annotations

import logging

from gradsmith.runtime.modes import Mode
from gradsmith.runtime.state import set_outermost

logger = logging.getLogger("gradsmith")


class _Switch(dict[int, bool]):
    mode: Mode | None = None

    def clear(self) -> None:
        super().clear()
        is_wanted = logger.manager.disable < logging.DEBUG >= logger.getEffectiveLevel()
        if is_wanted != (self.mode is not None):
            from gradsmith.debug._log import LOG

            old, self.mode = self.mode, LOG if is_wanted else None
            set_outermost(old, self.mode)


vars(logger)["_cache"] = _switch = _Switch()
_switch.clear()
