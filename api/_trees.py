"""Tensors nested in lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gradsmith.runtime import Tensor


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return type(tree)({key: map_leaves(function, item) for key, item in tree.items()})
    if isinstance(tree, (list, tuple)):
        return getattr(tree, "_make", type(tree))([map_leaves(function, item) for item in tree])
    return function(tree)


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def map_together(function: Callable[..., Any], *trees: Any) -> Any:
    """A tree like the first, of the function of the leaves at each place."""
    rows = zip(*map(leaves, trees), strict=True)
    return map_leaves(lambda _: function(*next(rows)), trees[0])
