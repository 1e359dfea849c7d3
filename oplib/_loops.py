"""Whether the optional compiled loops can serve a call."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from typing import Any

from gradsmith.runtime import LARGE, Array, dtypes


@cache
def _compiled() -> Any:
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return None
    try:
        return import_module(f"{__package__}._compiled")
    except ImportError:  # without the extra, or with a numba that refuses this NumPy
        return None


def loops_for(x: Array, *others: Array | None) -> Any:
    """The module `_compiled`, if it loads and these are contiguous float32, with `x` large."""
    if x.size < LARGE:
        return None
    suit = (
        a is not None and a.dtype == dtypes.float32 and a.flags.c_contiguous for a in (x, *others)
    )
    return _compiled() if all(suit) else None
