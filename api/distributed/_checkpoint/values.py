"""Plain values and the nesting of a state, as the index holds them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from gradsmith.runtime import Tensor
from gradsmith.runtime.base.dtypes import as_dtype

from .state import is_container

_KINDS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "list": lambda pairs: [value for _, value in pairs],
    "tuple": lambda pairs: tuple(value for _, value in pairs),
}


def encoded(value: Any) -> Any:
    """JSON has neither tuples nor NumPy's scalars, so those become objects."""
    if isinstance(value, (list, tuple)):
        items = [encoded(item) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, np.number | np.bool_):
        return {"dtype": as_dtype(value.dtype).name, "value": value.item()}
    return value


def decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "tuple" in value:
        return tuple(decoded(value["tuple"]))
    return as_dtype(value["dtype"]).type(value["value"])


def like(value: Any, old: Any) -> Any:
    """`value` with lists and tuples where `old` has them. Version 1 stored only lists."""
    if type(old) not in (list, tuple) or type(value) not in (list, tuple):
        return value
    return type(old)([*map(like, value, old), *value[len(old) :]])


def tree_of(value: Any) -> Any:
    """The containers of a state, with a word for each tensor, array and plain value."""
    if not is_container(value):
        is_array = isinstance(value, np.ndarray)
        return "array" if is_array else "tensor" if isinstance(value, Tensor) else "value"
    if isinstance(value, Mapping):
        return {"dict": [[name, tree_of(item)] for name, item in value.items()]}
    kind = "tuple" if isinstance(value, tuple) else "list"
    return {kind: [[name, tree_of(item)] for name, item in enumerate(value)]}


def members_of(tree: Any) -> list[Any]:
    ((kind, members),) = tree.items()
    if kind not in _KINDS:
        raise ValueError(f"{kind!r} is no kind of container")
    return list(members)


def walk(tree: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Each key inside a container, with what stands there."""
    for name, inner in members_of(tree):
        yield f"{prefix}{name}", inner
        if not isinstance(inner, str):
            yield from walk(inner, f"{prefix}{name}.")


def rebuilt(tree: Any, key: str, leaf: Callable[[str, str], Any]) -> Any:
    """The container as it was saved. `leaf(key, word)` gives what it holds."""
    if isinstance(tree, str):
        return leaf(key, tree)
    pairs = [(name, rebuilt(inner, f"{key}.{name}", leaf)) for name, inner in members_of(tree)]
    return _KINDS[next(iter(tree))](pairs)
