"""The one context variable that every op reads: grad mode, the active mode, and dry runs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from threading import get_ident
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
        self._before: dict[int, list[State]] = {}  # by thread, as threads may share a scope

    def __enter__(self) -> None:
        now, new = _state.get(), self._fields.get
        self._before.setdefault(get_ident(), []).append(now)
        _state.set(State(new("records", now.records), new("mode", now.mode), new("dry", now.dry)))

    def __exit__(self, *_: object) -> None:
        _state.set(self._before[get_ident()].pop())

    def __call__(self, function: _Function) -> _Function:
        def scoped(step: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
            with changed_state(**self._fields):
                return step(*args, **keywords)

        def call(*args: Any, **keywords: Any) -> Any:
            return scoped(function, *args, **keywords)

        def generate(*args: Any, **keywords: Any) -> Any:
            return (yield from _Stepped(function(*args, **keywords), scoped))

        async def wait(*args: Any, **keywords: Any) -> Any:
            return await _Stepped(function(*args, **keywords), scoped)

        wrapper: Any = generate if inspect.isgeneratorfunction(function) else call
        return cast(
            _Function, wraps(function)(wait if inspect.iscoroutinefunction(function) else wrapper)
        )


class _Stepped:
    """A generator or a coroutine whose every step runs in a scope, and its consumer does not."""

    def __init__(self, body: Any, scoped: Callable[..., Any]) -> None:
        self.send, self.throw = partial(scoped, body.send), partial(scoped, body.throw)
        self.close = partial(scoped, body.close)

    def __next__(self) -> Any:
        return self.send(None)

    def __iter__(self) -> Any:
        return self

    __await__ = __iter__


class set_grad_enabled(changed_state):
    """`enable_grad` or `no_grad`, from now on, or for a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(records=bool(mode))
        self._outside: State | None = _state.get()
        _state.set(State(bool(mode), self._outside.mode, self._outside.dry))

    def _undo_statement(self) -> None:
        if self._outside is not None:
            now = _state.get()
            is_same = (now.mode, now.dry) == (self._outside.mode, self._outside.dry)
            _state.set(
                self._outside if is_same else State(self._outside.records, now.mode, now.dry)
            )
            self._outside = None

    def __enter__(self) -> None:
        self._undo_statement()
        super().__enter__()

    def __call__(self, function: _Function) -> _Function:
        self._undo_statement()
        return super().__call__(function)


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


def is_grad_enabled() -> bool:
    """Whether ops in this thread record for autograd."""
    return _state.get().records
