"""The one context variable that every op reads: grad mode, the active mode, and dry runs."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

if TYPE_CHECKING:
    from .modes import Mode

_Function = TypeVar("_Function", bound=Callable[..., Any])


class State:
    """Never changed once made. When `dry`, no kernel runs and results hold no data."""

    __slots__ = ("records", "mode", "dry", "_unrecorded")

    def __init__(self, records: bool = True, mode: Mode | None = None, dry: bool = False) -> None:
        self.records, self.mode, self.dry = records, mode, dry
        self._unrecorded = State(False, mode, dry) if records else None

    @property
    def without_grad(self) -> State:
        return self._unrecorded or self


_DEFAULT = State()
_state = ContextVar("state", default=_DEFAULT)
current_state, set_state, reset_state = _state.get, _state.set, _state.reset


def set_outermost(old: Mode | None, new: Mode | None) -> None:
    """Replace the mode around all others, in every thread. Nothing else changes a state."""
    for state in (_DEFAULT, _DEFAULT.without_grad, _state.get(), _state.get().without_grad):
        holder, name = cast(Any, state), "mode"
        while (mode := getattr(holder, name)) is not None and mode is not old and mode is not new:
            holder, name = mode, "outer"
        setattr(holder, name, new)


class changed_state:
    """Run a block, or each call of a decorated function, with some fields of the state replaced."""

    def __init__(self, **fields: Any) -> None:
        self._fields = fields
        self._before: list[State] = []

    def __enter__(self) -> None:
        now, new = _state.get(), self._fields.get
        self._before.append(now)
        _state.set(State(new("records", now.records), new("mode", now.mode), new("dry", now.dry)))

    def __exit__(self, *_: object) -> None:
        _state.set(self._before.pop())

    def __call__(self, function: _Function) -> _Function:
        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            with changed_state(**self._fields):
                return function(*args, **keywords)

        return cast(_Function, call)


@overload
def no_grad() -> changed_state: ...
@overload
def no_grad(func: _Function) -> _Function: ...
def no_grad(func: Any = None) -> Any:
    """Record nothing for autograd in this thread, in a `with` block or a decorated function."""
    scope = changed_state(records=False)
    return scope if func is None else scope(func)


def enable_grad() -> changed_state:
    """Record for autograd again, inside `no_grad`."""
    return changed_state(records=True)


def set_grad_enabled(mode: bool) -> changed_state:
    """`enable_grad` or `no_grad`, for a `with` block or a decorated function."""
    return changed_state(records=bool(mode))


def is_grad_enabled() -> bool:
    """Whether ops in this thread record for autograd."""
    return _state.get().records
