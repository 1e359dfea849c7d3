"""Which tensors share a storage. `primitives.aliasing` has the rules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn
from weakref import ref

from ..layout.spec import Spec

if TYPE_CHECKING:
    from .tensor import Tensor


class Family:
    """Weak references to the tensors that share a storage, and to the snapshots among them."""

    __slots__ = ("members", "snapshots")

    def __init__(self) -> None:
        self.members: list[ref[Tensor]] = []
        self.snapshots: list[ref[Tensor]] = []


class Alias:
    """How a tensor relates to the others that share its storage."""

    __slots__ = ("family", "base", "is_tracked", "is_snapshot")

    def __init__(
        self,
        family: Family,
        base: ref[Tensor] | None = None,
        is_tracked: bool = False,
        is_snapshot: bool = False,
    ) -> None:
        self.family = family
        self.base = base  # None unless the tensor is a view
        self.is_tracked = is_tracked  # made in grad mode, so it shares its base's history
        self.is_snapshot = is_snapshot

    def _alive(self, references: list[ref[Tensor]]) -> Iterator[Tensor]:
        tensors = (reference() for reference in references)
        return (t for t in tensors if t is not None and t._alias and t._alias.family is self.family)

    def relatives(self) -> Iterator[Tensor]:
        return self._alive(self.family.members)

    def adopt(self, tensor: Tensor) -> None:
        _append(self.family.members, tensor)
        if self.is_snapshot:
            _append(self.family.snapshots, tensor)
        tensor._alias = self

    def outdate_snapshots(self) -> None:
        """Called by a write. Taking their data away spares every read a check."""
        for snapshot in self._alive(self.family.snapshots):
            snapshot._data = Outdated(snapshot._spec)
        self.family.snapshots.clear()


def _append(references: list[ref[Tensor]], tensor: Tensor) -> None:
    count = len(references)
    if count >= 64 and not count & (count - 1):
        references[:] = [reference for reference in references if reference() is not None]
    references.append(ref(tensor))


class Outdated:
    """In place of a snapshot's shards. Any way of getting at them raises."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def refuse(self, *_: object) -> NoReturn:
        raise RuntimeError(
            f"this view {self.spec} of a sharded tensor could not share its memory, and that "
            "tensor has been written since; take the view again, or clone() it before the write"
        )

    __iter__ = __getitem__ = __len__ = refuse


BORROWED = Alias(Family())
"""For the temporary tensors of a backward pass, which are only read."""
