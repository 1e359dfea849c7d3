"""What a function has read and changed outside itself, so that it can run again and leave no mark.

A replay gets copies of the written tensors, as they were. It cannot be right if something else has
written what the function read, and is then refused.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary, ref

from ..core.modes import without_settings
from ..core.node import tick
from ..core.op import Op
from ..core.state import changed_state
from ..core.tensor import Tensor
from ..layout.spec import members
from ..primitives.reshard import copy_of
from ..primitives.writes import rebind, write

_ABSENT = object()
_Fields = dict[str, Any]


class Journal:
    def __init__(self) -> None:
        self._made: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
        self._read: dict[int, tuple[list[int], dict[int, ref[Tensor]]]] = {}  # by stamp
        self._before: dict[int, tuple[ref[Tensor], Tensor, Any]] = {}  # a copy, and the node
        self._arguments_before: dict[int, tuple[Tensor, Any]] = {}  # by position
        self._assigned: dict[int, tuple[_Fields, _Fields]] = {}  # a layer's, now and before
        self._hold_state: set[int] = set()  # those of them that were given a tensor
        self._end: int | None = None

    def note_inputs(self, op: Op, args: Sequence[Any]) -> None:
        for tensor in members(args[: len(op.inputs)]):
            if tensor is not None and self._made.get(id(tensor)) is not tensor:
                stamp = tensor._stamp
                self._read.setdefault(id(stamp), (stamp, {}))[1][id(tensor)] = ref(tensor)
        if op.function is write or op.function is rebind:
            self._copy(args[0])
        for target in members(args[op.inputs.index(name)] for name in op.writes):
            if target is not None:
                self._copy(target)

    def note_outputs(self, outputs: Iterable[Tensor | None]) -> None:
        for out in outputs:
            if out is not None and id(out) not in self._before:
                self._made[id(out)] = out

    def _copy(self, target: Tensor) -> None:
        _, names = self._read.get(id(target._stamp), (None, {}))
        tensors = [tensor for name in names.values() if (tensor := name()) is not None]
        if len(tensors) > 1:
            raise RuntimeError(
                f"recompute: the function writes {target._spec} in place, and reads that memory "
                "through several tensors from outside; clone() one, or take the views inside it"
            )
        for tensor in tensors:
            if id(tensor) not in self._before or self._before[id(tensor)][0]() is not tensor:
                self._before[id(tensor)] = ref(tensor), _copied(tensor), tensor._node

    def note_assignment(self, fields: _Fields, name: str, value: Any) -> None:
        before = self._assigned.setdefault(id(fields), (fields, {}))[1]
        before.setdefault(name, fields.get(name, _ABSENT))
        if isinstance(value, Tensor):
            self._hold_state.add(id(fields))

    def close(self, arguments: Sequence[Tensor]) -> None:
        """`arguments` are those for which a replay gets new objects."""
        self._end = tick()
        self._made.clear()
        written = {id(t._stamp) for name, *_ in self._before.values() if (t := name()) is not None}
        self._read = {key: entry for key, entry in self._read.items() if key not in written}
        for position, tensor in enumerate(arguments):
            if id(tensor) in self._before:
                self._arguments_before[position] = self._before.pop(id(tensor))[1:]
        self._before = {key: kept for key, kept in self._before.items() if kept[0]() is not None}

    def _check(self) -> None:
        for stamp, names in () if self._end is None else self._read.values():
            tensors = [tensor for name in names.values() if (tensor := name()) is not None]
            if stamp[0] > (self._end or 0) or any(t._stamp is not stamp for t in tensors):
                what = f"a tensor {tensors[0]._spec}" if tensors else "a tensor"
                raise RuntimeError(
                    f"recompute: {what} that the function read has been changed in place since; "
                    "change it after backward, or give the function a clone()"
                )

    @contextmanager
    def rewound(self, arguments: Sequence[Tensor]) -> Iterator[None]:
        """For a block, all that the function changed is as it found it."""
        self._check()
        for position, earlier in self._arguments_before.items():
            _set_content(arguments[position], _scratch(*earlier))
        pairs = [(t, kept) for name, *kept in self._before.values() if (t := name()) is not None]
        contents = [(tensor, _content(tensor)) for tensor, _ in pairs]
        layers = [self._assigned[key] for key in self._hold_state]
        values = [{name: fields.get(name, _ABSENT) for name in old} for fields, old in layers]
        try:
            for tensor, kept in pairs:
                _set_content(tensor, _scratch(*kept))
            for fields, old in layers:
                _assign(fields, old)
            yield
        finally:
            for tensor, content in contents:
                _set_content(tensor, content)
            for (fields, _), now in zip(layers, values, strict=True):
                _assign(fields, now)


def _copied(tensor: Tensor) -> Tensor:
    with changed_state(records=False), without_settings():
        return copy_of(tensor)


def _content(tensor: Tensor) -> tuple[Any, ...]:
    return tensor._data, tensor._spec, tensor._stamp, tensor._alias, tensor._node


def _scratch(value: Any, node: Any) -> tuple[Any, ...]:
    return *_content(_copied(value))[:-1], node


def _set_content(tensor: Tensor, content: tuple[Any, ...]) -> None:
    tensor._data, tensor._spec, tensor._stamp, tensor._alias, tensor._node = content


def _assign(fields: _Fields, values: _Fields) -> None:
    for name, value in values.items():
        if value is _ABSENT:
            fields.pop(name, None)
        else:
            fields[name] = value
