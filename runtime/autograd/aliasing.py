"""Views: which tensors share storage, and when one can no longer be trusted.

A dense view aliases its base whenever NumPy's would. A sharded view aliases it only where the dense
one surely does and no shard had to move. Any other is a *snapshot*: it cannot be written, and
cannot be read once its base has changed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from weakref import ref

import numpy as np

from ..op import primitive
from ..spec import NoData, members
from ..state import current_state
from ..tensor import Tensor, wrap
from .node import tick


class Alias:
    """How a tensor relates to the others that share its storage, its `family`."""

    __slots__ = ("family", "base", "is_tracked", "taken_at")

    def __init__(
        self,
        family: list[ref[Tensor]],
        base: ref[Tensor] | None = None,
        is_tracked: bool = False,
        taken_at: int | None = None,
    ) -> None:
        self.family = family
        self.base = base  # None unless the tensor is a view
        self.is_tracked = is_tracked  # made in grad mode, so it shares its base's history
        self.taken_at = taken_at  # None unless the tensor is a snapshot

    def relatives(self) -> Iterator[Tensor]:
        tensors = (reference() for reference in self.family)
        return (t for t in tensors if t is not None and t._alias and t._alias.family is self.family)

    def adopt(self, tensor: Tensor) -> None:
        family = self.family
        if len(family) >= 64 and not len(family) & (len(family) - 1):
            family[:] = [reference for reference in family if reference() is not None]
        family.append(ref(tensor))
        tensor._alias = self


BORROWED = Alias([])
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
        Alias([]).adopt(base)
    return base


def mark_view(out: Any, base: Tensor, moved: bool = False) -> None:
    """Record that `out`, a tensor or a list, views `base`. `moved`: it was made from a copy."""
    parent = base._alias
    assert parent is not None
    for view in members([out]):
        data, taken_at = view._data, parent.taken_at
        if type(data) is NoData and not moved:
            data.base = base._data
        if view._spec.layout is None:
            if type(data) is np.ndarray and data.size and not np.may_share_memory(data, base._data):
                continue
        elif taken_at is None and (moved or parent.base is not None):
            taken_at = tick()
        view._stamp = base._stamp
        if parent is BORROWED:
            view._alias = BORROWED
        else:
            is_tracked = current_state().records and (parent.base is None or parent.is_tracked)
            Alias(parent.family, parent.base or ref(base), is_tracked, taken_at).adopt(view)


@primitive(x="tensor")
def detach(x: Tensor) -> Tensor:
    parent = prepare_view(x)._alias
    assert parent is not None
    out = wrap(x._data, x._spec)
    out._stamp = x._stamp
    if parent is BORROWED:
        out._alias = BORROWED
    else:
        # A detached view is still a view, but of no tensor with a history.
        Alias(parent.family, parent.base and ref(out), False, parent.taken_at).adopt(out)
    return out


def check_readable(tensor: Tensor) -> None:
    alias = tensor._alias
    if alias is not None and alias.taken_at is not None and tensor._stamp[0] > alias.taken_at:
        raise RuntimeError(
            f"this view {tensor._spec} of a sharded tensor could not share its memory, and that "
            "tensor has been written since; take the view again, or clone() it before the write"
        )
