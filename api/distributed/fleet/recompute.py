"""Trade memory for computation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from gradsmith._scopes import reopener
from gradsmith.runtime.autograd.recompute import run_recomputed
from gradsmith.runtime.core.arguments import show

__all__ = ["recompute", "recompute_sequential"]

# Paddle's choices of how to recompute. Here there is one way, and it keeps the random state.
_WITHOUT_EFFECT = ("preserve_rng_state", "use_reentrant", "offload_indices")


def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, keeping only its arguments. Backward calls it once more."""
    if not callable(function):
        raise TypeError(f"recompute takes a function or a layer first, not {show(function)}")
    keywords = {name: value for name, value in kwargs.items() if name not in _WITHOUT_EFFECT}
    return run_recomputed(function, args, keywords, reopener())


def recompute_sequential(
    ctx: Mapping[str, Any], functions: Iterable[Callable[..., Any]], *args: Any, **kwargs: Any
) -> Any:
    """Call `functions` in turn, as `ctx["segments"]` parts. All but the last recompute."""
    steps, segments = list(functions), ctx.get("segments", 1)
    if not isinstance(segments, int) or not 1 <= segments <= len(steps):
        raise ValueError(f"segments must be from 1 to {len(steps)}, not {segments!r}")
    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        args = (recompute(partial(_in_turn, steps[start : start + size]), *args, **kwargs),)
    return _in_turn(steps[last:], *args)


def _in_turn(steps: Sequence[Callable[..., Any]], *args: Any) -> Any:
    for step in steps:
        args = (step(*args),)
    return args[0]
