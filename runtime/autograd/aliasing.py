"""Views: which tensors share storage, and when one can no longer be trusted.

A dense view aliases its base whenever NumPy's would. A sharded view aliases it only where the dense
one surely does and no shard had to move. Any other is a *snapshot*: it cannot be written, and
cannot be read once its base has changed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn
from weakref import ref

import numpy as np

from ..meta import Array
from ..op import primitive
from ..spec import NoData, Spec
from ..state import current_state
from ..tensor import Tensor, wrap


class _Family:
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
        family: _Family,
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


BORROWED = Alias(_Family())
"""For the temporary tensors of a backward pass, which are only read."""


def prepare_view(base: Tensor) -> Tensor:
    """Make an owner's arrays contiguous, so that what aliases it depends on no earlier layout."""
    if base._alias is None:
        data = base._data
        if type(data) is np.ndarray:
            if not data.flags.c_contiguous:
                base._data = data.copy()
        elif type(data) is list and not all(shard.flags.c_contiguous for shard in data):
            base._data = [np.asarray(shard, order="C") for shard in data]
        Alias(_Family()).adopt(base)
    return base


def mark_view(out: Any, base: Tensor, moved: bool = False) -> None:
    """Record that `out`, a tensor or a list, views `base`. `moved`: it was made from a copy."""
    parent = base._alias
    assert parent is not None
    for view in out if type(out) is list else (out,):
        data, is_snapshot = view._data, False
        if type(data) is NoData and not moved:
            data.base = base._data
        if view._spec.layout is None:
            if type(data) is np.ndarray and _is_copy(data, base._data):
                continue
        else:
            is_snapshot = moved or parent.base is not None
        view._stamp = base._stamp
        if parent is BORROWED:
            view._alias = BORROWED
        else:
            is_tracked = current_state().records and (parent.base is None or parent.is_tracked)
            Alias(parent.family, parent.base or ref(base), is_tracked, is_snapshot).adopt(view)


def _is_copy(array: Array, source: Array) -> bool:
    return array.base is not source and bool(array.size) and not np.may_share_memory(array, source)


@primitive(x="tensor")
def detach(x: Tensor) -> Tensor:
    check_readable(x)
    parent = prepare_view(x)._alias
    assert parent is not None
    out = wrap(x._data, x._spec)
    out._stamp = x._stamp
    if parent is BORROWED:
        out._alias = BORROWED
    else:
        # A detached view is still a view, but of no tensor with a history.
        Alias(parent.family, parent.base and ref(out), False, parent.is_snapshot).adopt(out)
    return out


def check_readable(tensor: Tensor) -> None:
    """For code that passes a tensor's data on without looking at it."""
    if type(tensor._data) is Outdated:
        tensor._data.refuse()
