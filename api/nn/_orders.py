"""Functions that take their arguments in Paddle's order as well as in their own."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def paddles_order(position: int, kind: type, names: str) -> Callable[[_Function], _Function]:
    """If the argument at `position` is a `kind`, it and those after it have these `names`."""
    order = names.split()

    def decorate(function: _Function) -> _Function:
        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if position < len(args) <= position + len(order) and isinstance(args[position], kind):
                named = dict(zip(order, args[position:], strict=False))
                return function(*args[:position], **named, **keywords)
            return function(*args, **keywords)

        return cast(_Function, call)

    return decorate
