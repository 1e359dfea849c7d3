"""What a parameter knows of those that hold it, and second names for one."""

from __future__ import annotations

from functools import cache
from typing import Any, Protocol
from weakref import WeakValueDictionary, ref

from .tensor import Tensor

_NOT_MARKS = ("_leaf", "_retained", "_links")


class Follower(Protocol):
    def _follow(self, tensor: Tensor) -> None:
        """`tensor` has other storage now, and maybe another layout or dtype."""


class Links:
    """They hold for one object in one process, so a copy or a pickle has none."""

    def __init__(self) -> None:
        self.homes: list[tuple[ref[Any], str]] = []  # the layers that took it, and as what
        self.followers: WeakValueDictionary[int, Follower] = WeakValueDictionary()
        self.sources: list[ref[Tensor]] = []  # the tensors of which it is a sharded copy
        self.successor: Tensor | None = None  # what took its place in a layer
        self.cast_from: Tensor | None = None  # what it stands for in a state dict
        self.first_path = ""  # which still names it once no layer holds it
        self.replicated_for: set[str] = set()  # the layers for which a buffer was put on a mesh

    def __reduce__(self) -> tuple[Any, ...]:
        return Links, ()


def links_of(holder: object) -> Links:
    fields = vars(holder)
    return fields.get("_links") or fields.setdefault("_links", Links())


def marks_of(tensor: Tensor) -> dict[str, Any]:
    """The attributes that a copy of the tensor gets, such as a parameter's name."""
    return {key: value for key, value in vars(tensor).items() if key not in _NOT_MARKS}


def dress_as(copy: Tensor, source: Tensor) -> None:
    """Give a sharded copy the class and the marks of its source, and note where it came from."""
    copy.__class__ = source.__class__
    vars(copy).update(marks_of(source))
    if "_links" in vars(source):
        earlier = [known for known in links_of(source).sources if known() is not None]
        links_of(copy).sources = [*earlier, ref(original_of(source))]


def is_copy_of(copy: Tensor, source: Tensor) -> bool:
    return any(known() is source for known in links_of(copy).sources)


def original_of(tensor: Tensor) -> Tensor:
    """The tensor itself, unless it is a second name for another."""
    while hasattr(type(tensor), "_original"):
        tensor = tensor._original
    return tensor


def make_second_name(name: Tensor, original: Tensor) -> None:
    """From now on, whatever is read from `name` or done to it goes to `original`."""
    name._data, name.__dict__ = original, vars(original)
    kind: type = type(name)
    name.__class__ = _second_name(kind)


@cache
def _second_name(kind: type) -> type[Tensor]:
    def passed_on(field: str) -> property:
        return property(
            lambda self: getattr(self._original, field),
            lambda self, value: setattr(self._original, field, value),
        )

    fields = ("_data", "_spec", "_node", "_stamp", "_alias", "__class__")
    members: dict[str, Any] = {field: passed_on(field) for field in fields}
    # The slot that held its arrays holds the original.
    members |= {"__slots__": (), "_original": vars(Tensor)["_data"]}
    return type(kind.__name__, (kind,), members)
