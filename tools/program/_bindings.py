"""Which value of the program each tensor of a trace stands for.

Grad nodes save a tensor's data and wrap it again later, so that token identifies a value.
"""

from __future__ import annotations

from itertools import count
from typing import NamedTuple
from weakref import ref

import numpy as np

from gradsmith.runtime import Tensor
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.core.access import alias_of, data_of, node_of, set_node, stamp_of, type_of
from gradsmith.runtime.core.alias import BORROWED
from gradsmith.runtime.core.node import Leaf, Node
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.spec import NoData, Spec
from gradsmith.runtime.primitives.aliasing import check_readable

from ._ir import Value


class Outsider(NamedTuple):
    """A tensor that no op of the trace made. It was closed over if it outlives the function."""

    value: Value
    tensor: ref[Tensor]
    node: Node | None
    array: Array | None  # its values, if it is dense
    twin: Tensor  # what ops get in its place, so that tracing leaves it as it is


class Bindings:
    def __init__(self) -> None:
        self.outsiders: list[Outsider] = []
        self._by_tensor: dict[int, Outsider] = {}
        # By token: the value, and when the storage had last been written.
        self._bound: dict[NoData, dict[Spec, tuple[Value, int]]] = {}
        self._storages: dict[int, tuple[Value, Tensor]] = {}  # of inputs and outsiders, by stamp
        self._ids = count()

    def new(self, spec: Spec) -> Value:
        if spec.ragged:
            raise ValueError(
                f"cannot trace the local tensor {spec}: its ranks may hold different shapes, and a "
                "value of a program has one type; shard evenly, or keep it a DistTensor"
            )
        return Value(next(self._ids), spec)

    def bind(self, tensor: Tensor, value: Value) -> Value:
        self._bound.setdefault(data_of(tensor), {})[type_of(tensor)] = value, stamp_of(tensor)[0]
        return value

    def define(self, tensor: Tensor) -> Value:
        return self.bind(tensor, self.new(type_of(tensor)))

    def external(self, spec: Spec) -> tuple[Value, Tensor]:
        """A value whose storage belongs to the caller, and a tensor for it."""
        tensor = wrap(NoData(), spec)
        pair = self._storages[id(stamp_of(tensor))] = self.define(tensor), tensor
        return pair

    def storage_of(self, tensor: Tensor) -> tuple[Value, Tensor] | None:
        return self._storages.get(id(stamp_of(tensor)))

    def inside(self, tensor: Tensor) -> Tensor:
        """`tensor` if the trace made it, and otherwise its twin."""
        data = data_of(tensor)
        if type(data) is NoData and (data in self._bound or alias_of(tensor) is BORROWED):
            return tensor
        check_readable(tensor)
        known = self._by_tensor.get(id(tensor))
        if known is None or known.tensor() is not tensor:
            if type(data) is NoData and self._entries(data):
                return tensor
            value, twin = self.external(type_of(tensor))
            array = data if type(data) is np.ndarray else None
            known = Outsider(value, ref(tensor), node_of(tensor), array, twin)
            self._by_tensor[id(tensor)] = known
            self.outsiders.append(known)
        if isinstance(node_of(tensor), Leaf) and node_of(tensor) is not known.node:
            raise RuntimeError(
                f"cannot trace turning on the gradient of the captured tensor {type_of(tensor)} "
                "between two uses; leave it on, and detach() it where none should flow"
            )
        set_node(known.twin, node_of(tensor))
        known.twin.skip_check_mesh = tensor.skip_check_mesh
        return known.twin

    def _entries(self, data: object) -> dict[Spec, tuple[Value, int]] | None:
        # The runtime relabels tensors outside ops too, and then the new token names the old one.
        while type(data) is NoData:
            if data in self._bound:
                return self._bound[data]
            data = data.base
        return None

    def is_written(self, tensor: Tensor) -> bool:
        """Whether the trace has written a dense outsider that shares memory with `tensor`."""
        return any(
            self.find(o.twin) != o.value and np.may_share_memory(o.array, data_of(tensor))
            for o in self.outsiders
            if o.array is not None
        )

    def is_blank(self, tensor: Tensor) -> bool:
        """Whether a grad node made the tensor from a type alone."""
        return self._entries(data_of(tensor)) is None

    def find(self, tensor: Tensor) -> Value:
        """The value of a tensor from `inside`. Its layout may be another than the tensor's."""
        entries = self._entries(data_of(tensor))
        if entries is None:
            raise RuntimeError(
                f"cannot trace a gradient through {type_of(tensor)}, which was saved by an op that "
                "ran before the trace; call that op inside the function"
            )
        value, written_at = entries.get(type_of(tensor)) or next(iter(entries.values()))
        if stamp_of(tensor)[0] > written_at:
            raise RuntimeError(
                f"cannot trace this read of {type_of(tensor)}: it shares memory with a tensor that "
                "has been written in place since; assign with x[index] = value and take views "
                "after the write, or use the op that is not in place"
            )
        return value
