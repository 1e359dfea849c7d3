"""`x[index]` and `x[index] = value` by NumPy's rules, in terms of ops."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

import gradsmith.generated as ops
from gradsmith.runtime import Tensor
from gradsmith.runtime.base.meta import Dims
from gradsmith.runtime.core.access import type_of
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.state import current_state
from gradsmith.runtime.core.tensor import as_operand


class _Index:
    """An index, split into a basic part and the arrays that then pick from what that leaves."""

    def __init__(self, x: Tensor, index: Any) -> None:
        self.axes: list[int] = []
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.steps: list[int] = []
        self.dropped: list[int] = []  # dims of x that an integer picks from
        self.added: list[int] = []  # dims of x that None stands before
        self.new_dims: list[int] = []  # the same, as dims of the basic result
        self.arrays: list[Tensor] = []
        self.picked: list[int] = []  # dims of the basic result that the arrays cover
        self.place = 0  # where the arrays' dims go in the final result
        self._parse(x, [_entry(item) for item in (index if isinstance(index, tuple) else (index,))])

    def _parse(self, x: Tensor, entries: list[Any]) -> None:
        spec = type_of(x)
        spare = len(spec.shape) - sum(map(_width, entries))
        if spare < 0:
            raise IndexError(f"too many indices for {spec}: they cover {x.ndim - spare} dims")
        dim, has_ellipsis = 0, False
        for entry in entries:
            if entry is Ellipsis:
                if has_ellipsis:
                    raise IndexError("an index can hold only one ellipsis (...)")
                dim, has_ellipsis = dim + spare, True
            elif entry is None:
                self._add_dim(dim)
            elif isinstance(entry, Tensor):
                self._add_array(x, dim, entry)
                dim += _width(entry)
            else:
                self._add_range(dim, sys.maxsize if spec.ragged else spec.shape[dim], entry)
                dim += 1
        if self.arrays:
            # Beside an array an integer counts as one, and separated arrays' dims go first.
            at = [i for i, entry in enumerate(entries) if isinstance(entry, (int, Tensor))]
            self.place = self.picked[0] if at[-1] - at[0] < len(at) else 0

    def _result_dim(self, dim: int) -> int:
        return dim + len(self.added) - len(self.dropped)

    def _add_dim(self, dim: int) -> None:
        self.new_dims.append(self._result_dim(dim))
        self.added.append(dim)

    def _add_range(self, dim: int, size: int, entry: int | slice) -> None:
        if isinstance(entry, int):
            if not -size <= entry < size:
                raise IndexError(
                    f"index {entry} is out of range for dim {dim}, which has size {size}"
                )
            start, end, step = entry, entry + 1 or size, 1
            self.dropped.append(dim)
        else:
            step = _bound(entry.step, 1)
            if not step:
                raise ValueError(f"the slice of dim {dim} has a step of 0")
            start = _bound(entry.start, 0 if step > 0 else -1)
            end = _bound(entry.stop, size if step > 0 else -size - 1)
            if (start, end, step) == (0, size, 1):
                return
        self.axes.append(dim)
        self.starts.append(start)
        self.ends.append(end)
        self.steps.append(step)

    def _add_array(self, x: Tensor, dim: int, array: Tensor) -> None:
        first = self._result_dim(dim)
        if _is_mask(array):
            _check_mask(x, dim, array)
            if not array.ndim:
                self._add_dim(dim)
                array = ops.reshape(array, (1,))
        self.picked += range(first, first + _width(array))
        self.arrays.append(array)

    def view(self, x: Tensor) -> Tensor:
        """The basic part, in as few ops as may be: a view of a sharded view cannot be written."""
        if self.steps.count(1) < len(self.steps):
            x = ops.strided_slice(x, self.axes, self.starts, self.ends, self.steps)
            x = ops.squeeze(x, self.dropped) if self.dropped else x
        elif self.axes or not (self.added or self.arrays):
            x = ops.slice(x, self.axes, self.starts, self.ends, (), self.dropped)
        return ops.unsqueeze(x, self.new_dims) if self.added else x

    def assign(self, x: Tensor, value: Tensor) -> None:
        """Write to the basic part."""
        ops.set_value_with_tensor_(
            x, value, self.starts, self.ends, self.steps, self.axes, self.dropped, self.added
        )

    def picked_first(self, ndim: int) -> list[int]:
        return [*self.picked, *(dim for dim in range(ndim) if dim not in self.picked)]


def _entry(item: Any) -> Any:
    """One of None, Ellipsis, a slice, an int, or a tensor of integers or bools."""
    if type(item) in (int, slice) or item is None or item is Ellipsis:
        return item
    if isinstance(item, (bool, np.bool_, np.ndarray, list, tuple, range)):
        try:
            array = np.asarray(item)
        except ValueError:
            raise IndexError(f"the rows of the index {show(item)} differ in length") from None
        is_typed = array.size or isinstance(item, np.ndarray)
        if array.dtype.kind in "biu" or not is_typed:
            return Tensor(array if is_typed else array.astype(np.int64))
    elif isinstance(item, Tensor):
        if item.dtype.kind in "biu":
            return item
    elif hasattr(item, "__index__"):
        return operator.index(item)
    raise IndexError(
        f"cannot index with {show(item)}; use integers, slices, None, ..., "
        "or arrays of integers or bools"
    )


def _bound(value: Any, default: int) -> int:
    try:
        return default if value is None else operator.index(value)
    except TypeError:
        raise TypeError(f"a slice takes integers or None, not {show(value)}") from None


def _is_mask(array: Tensor) -> bool:
    return array.dtype.kind == "b"


def _check_mask(x: Tensor, dim: int, mask: Tensor) -> None:
    pairs: list[tuple[Dims, Dims]] = [(type_of(x).shape, type_of(mask).shape)]
    if type_of(x).ragged or type_of(mask).ragged:
        if current_state().dry:
            return
        of_x, of_mask = (t.local_shards() if type_of(t).ragged else {} for t in (x, mask))
        pairs = [
            (of_x.get(rank, type_of(x)).shape, of_mask.get(rank, type_of(mask)).shape)
            for rank in of_x or of_mask
        ]
    for whole, shape in pairs:
        if shape != (covered := whole[dim : dim + len(shape)]):
            raise IndexError(
                f"a mask of shape {list(shape)} does not match the dims {list(covered)} "
                f"that it covers in {type_of(x)}"
            )


def _width(entry: Any) -> int:
    """How many dims an entry covers."""
    if isinstance(entry, Tensor):
        return entry.ndim if _is_mask(entry) else 1
    return 0 if entry is None or entry is Ellipsis else 1


def _permuted(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else ops.transpose(x, order)


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _placing(ndim: int, count: int, place: int) -> list[int]:
    """The permutation that moves the first `count` dims to `place`."""
    return [*range(count, count + place), *range(count), *range(count + place, ndim)]


def _coordinates(arrays: list[Tensor]) -> Tensor:
    if len(arrays) == 1:
        return ops.nonzero(arrays[0]) if _is_mask(arrays[0]) else ops.unsqueeze(arrays[0], -1)
    columns: list[Tensor] = []
    for array in arrays:
        columns += ops.unbind(ops.nonzero(array), 1) if _is_mask(array) else [array]
    columns = [c if c.dtype == np.int64 else ops.cast(c, "int64") for c in columns]
    shapes = [type_of(column).shape for column in columns]
    if any(type_of(column).ragged for column in columns):
        columns = ops.broadcast_tensors(columns)
    elif len(set(shapes)) > 1:
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise IndexError(f"indices of shapes {listed} do not broadcast together") from None
        columns = [c if c.shape == shape else ops.expand(c, shape) for c in columns]
    return ops.stack(columns, -1)


def getitem(x: Tensor, index: Any) -> Tensor:
    parsed = _Index(x, index)
    part = parsed.view(x)
    if not parsed.arrays:
        return part
    first, *others = parsed.arrays
    if not others and first.ndim <= 1 and parsed.place == parsed.picked[0]:
        return ops.gather(part, ops.nonzero(first) if _is_mask(first) else first, parsed.place)
    coordinates = _coordinates(parsed.arrays)
    out = ops.gather_nd(_permuted(part, parsed.picked_first(part.ndim)), coordinates)
    order = _placing(out.ndim, coordinates.ndim - 1, parsed.place)
    # The result owns its memory, so that it can be written.
    return out if order == sorted(order) else ops.assign(ops.transpose(out, order))


def setitem(x: Tensor, index: Any, value: Any) -> None:
    parsed = _Index(x, index)
    if not isinstance(value, Tensor):
        value = as_operand(value, "x[index] = value", x.dtype)
    elif value.is_dist() and not x.is_dist():
        from gradsmith.distributed import unshard_dtensor

        value = unshard_dtensor(value)
    if not parsed.arrays:
        return parsed.assign(x, value)
    part = parsed.view(x)
    order = parsed.picked_first(part.ndim)
    if parsed.place and value.ndim:
        count = max(1 if _is_mask(array) else array.ndim for array in parsed.arrays)
        ndim = part.ndim - len(parsed.picked) + count
        value = _permuted(_with_ndim(value, ndim), _inverse(_placing(ndim, count, parsed.place)))
    if part is x and order == sorted(order):
        ops.index_put_(x, parsed.arrays, value)
    elif _writes_through_views(x, value):
        ops.index_put_(_permuted(part, order), parsed.arrays, value)
    else:
        changed = ops.index_put(_permuted(part, order), parsed.arrays, value)
        parsed.arrays = []
        parsed.assign(x, _permuted(changed, _inverse(order)))


def _writes_through_views(x: Tensor, value: Tensor) -> bool:
    state = current_state()
    is_recorded = state.records and not (x.stop_gradient and value.stop_gradient)
    return not (is_recorded or x.is_dist() or state.mode)


def _with_ndim(value: Tensor, ndim: int) -> Tensor:
    """Add or remove leading dims of size 1."""
    extra = value.ndim - ndim
    if extra <= 0:
        return ops.unsqueeze(value, range(-extra)) if extra else value
    if any(size != 1 for size in value.shape[:extra]):
        raise ValueError(
            f"the value {type_of(value)} does not broadcast to the {ndim} indexed dims"
        )
    return ops.squeeze(value, range(extra))
