"""The two ways in which a tensor changes: its storage is written, or it becomes another."""

from __future__ import annotations

from weakref import ref

import numpy as np

from ..base.meta import Array
from ..core.node import tick
from ..core.op import primitive
from ..core.tensor import Tensor
from ..layout.spec import NoData
from .local import check_shard_shapes


@primitive(target="tensor", value="tensor")
def write(target: Tensor, value: Tensor) -> Tensor:
    """Copy `value` into the storage of `target`, whose spec is the same."""
    old, new = target._data, value._data
    if type(old) is np.ndarray and type(new) is np.ndarray:
        _copy(target, old, new)
    elif type(old) is not NoData and type(new) is not NoData:
        if target._spec.ragged or value._spec.ragged:
            check_shard_shapes(value, target, "the result of an in-place op")
        for array, source in zip(old, new, strict=True):
            _copy(target, array, source)
    target._stamp[0] = tick()
    if target._alias is not None and target._alias.family.snapshots:
        target._alias.outdate_snapshots()
    return target


def _copy(target: Tensor, array: Array, source: Array) -> None:
    if array is not source:
        if not array.flags.writeable:
            raise ValueError(f"the target {target._spec} of a write is read-only; clone() it first")
        array[...] = source


@primitive(target="tensor", value="tensor")
def rebind(target: Tensor, value: Tensor) -> Tensor:
    """Make `target` the tensor that `value` is, with its metadata and its storage."""
    target._data, target._spec, target._stamp = value._data, value._spec, value._stamp
    target._alias, alias = None, value._alias
    if alias is not None and any(relative is not value for relative in alias.relatives()):
        if alias.base is not None and alias.base() is target:
            alias.base = ref(value)  # what it viewed has no name any more
        alias.adopt(target)
    return target
