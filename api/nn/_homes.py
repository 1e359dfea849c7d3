"""Where parameters lie in a model, and what assigning over one does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from weakref import ref

from gradsmith.runtime import Tensor
from gradsmith.runtime.core.links import is_copy_of, links_of, original_of
from gradsmith.runtime.primitives.identity import absorb

from ._parameter import Parameter


def _homes(member: object) -> Iterator[tuple[Any, str]]:
    for known, name in links_of(member).homes:
        if (owner := known()) is not None and vars(owner).get(name) is member:
            yield owner, name


def note_home(member: object, owner: object, name: str) -> None:
    others = [(ref(o), n) for o, n in _homes(member) if o is not owner or n != name]
    links_of(member).homes = [*others, (ref(owner), name)]


def path_of(member: object) -> str:
    """Its dotted path from the outermost layer. Of several, the first in the alphabet."""
    first = links_of(member).first_path
    return min(_paths(member), default=first and f"{first} (replaced)")


def _paths(member: object) -> Iterator[str]:
    return (f"{path_of(owner)}.{name}".lstrip(".") for owner, name in _homes(member))


def assigned(held: Tensor | None, value: Tensor) -> Tensor:
    """What a layer holds once `value` is assigned over its parameter or persistable buffer."""
    value = original_of(value)
    if held is not None and held is not value:
        if value.is_leaf and held.is_leaf and is_copy_of(value, held) and value.shape == held.shape:
            absorb(held, value)
            return held
        if isinstance(held, Parameter) and isinstance(value, Parameter):
            links = links_of(held)
            links.successor, links.first_path = value, links.first_path or next(_paths(held), "")
    if isinstance(value, Parameter):
        links_of(value).successor = None
    return value
