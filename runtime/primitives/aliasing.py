"""Views: which tensors share storage, and when one can no longer be trusted.

A dense view aliases its base whenever NumPy's would. A sharded view aliases it only where the dense
one surely does and no shard had to move. Any other is a *snapshot*: it cannot be written, and
cannot be read once its base has changed.
"""

from __future__ import annotations

from typing import Any
from weakref import ref

import numpy as np

from ..base.meta import Array
from ..core.alias import BORROWED, Alias, Family, Outdated
from ..core.op import primitive
from ..core.state import current_state
from ..core.tensor import Tensor, wrap
from ..layout.spec import NoData


def prepare_view(base: Tensor) -> Tensor:
    """Make an owner's arrays contiguous, so that what aliases it depends on no earlier layout."""
    if base._alias is None:
        data = base._data
        if type(data) is np.ndarray:
            if not data.flags.c_contiguous:
                base._data = data.copy()
        elif type(data) is list and not all(shard.flags.c_contiguous for shard in data):
            base._data = [np.asarray(shard, order="C") for shard in data]
        Alias(Family()).adopt(base)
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
    """A tensor that shares this one's storage and has no history."""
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
