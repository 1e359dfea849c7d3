"""The scopes that stamp traced ops with a struct name and a chunk id. Eager ops never read them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextvars import ContextVar

NO_CHUNK = -1

# Each is a linked list, (innermost, the rest), so one scope object may be entered many times over.
_Names = tuple[str, "_Names"] | None
_Chunks = tuple[int, "_Chunks"] | None
_names: ContextVar[_Names] = ContextVar("struct_names", default=None)
_chunks: ContextVar[_Chunks] = ContextVar("chunk_ids", default=None)


class name_struct:
    """Name the ops that are traced in a `with` block. Scopes nest into paths: `/encoder/block0/`.

    An empty name adds nothing to the path.
    """

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name_struct takes a string, not {name!r}")
        self.name = name

    def __enter__(self) -> None:
        _names.set((self.name, _names.get()))

    def __exit__(self, *_: object) -> None:
        entry = _names.get()
        _names.set(entry and entry[1])


class chunk:
    """Give the ops that are traced in a `with` block a chunk id. The innermost scope wins."""

    __slots__ = ("chunk_id",)

    def __init__(self, chunk_id: int) -> None:
        self.chunk_id = checked_chunk_id(chunk_id)

    def __enter__(self) -> None:
        _chunks.set((self.chunk_id, _chunks.get()))

    def __exit__(self, *_: object) -> None:
        entry = _chunks.get()
        _chunks.set(entry and entry[1])


def reopener() -> Callable[[], None]:
    """A function that opens the scopes that are open now, in the context where it is called."""
    names, chunks = _names.get(), _chunks.get()

    def reopen() -> None:
        _names.set(names)
        _chunks.set(chunks)

    return reopen


def checked_chunk_id(chunk_id: int) -> int:
    if isinstance(chunk_id, bool) or not hasattr(chunk_id, "__index__"):
        raise TypeError(f"a chunk id is an integer, not {chunk_id!r}")
    if operator.index(chunk_id) < NO_CHUNK:
        raise ValueError(f"a chunk id is 0 or more, or -1 for none, not {chunk_id}")
    return operator.index(chunk_id)


def current_struct_name() -> str:
    """The path of the open scopes, or `/` outside all of them."""
    path, entry = "/", _names.get()
    while entry is not None:
        name, entry = entry
        if name := name.strip("/"):
            path = f"/{name}{path}"
    return path


def current_chunk_id() -> int:
    entry = _chunks.get()
    return NO_CHUNK if entry is None else entry[0]
