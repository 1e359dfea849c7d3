"""Take saved tensors off their nodes, and bring them back when the nodes run.

The graph stays as it is, so layouts, pending sums, hooks and higher orders need no code here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any

from ..core.arguments import show
from ..core.modes import Setting, without_settings
from ..core.node import Node, tick
from ..core.op import Op
from ..core.state import changed_state, current_state
from ..core.tensor import Tensor, wrap
from ..layout.spec import Spec, members
from ..primitives.reshard import in_layout

KEEPER = "keeper"


def values_in(saved: Sequence[Any]) -> list[Any]:
    """The items of `node.saved` that hold data."""
    flat = (member for item in saved for member in (item if type(item) is list else (item,)))
    return [item for item in flat if type(item) is tuple]


def _with_data(item: Any, data: Iterator[tuple[Any, Spec | None]]) -> Any:
    if type(item) is list:
        return [_with_data(member, data) for member in item]
    return (*next(data), *item[2:]) if type(item) is tuple else item


class Stash:
    """Stands in for `node.saved`, and has all of that but the data."""

    def __init__(self, node: Node) -> None:
        self.specs: list[Spec] = [item[1] for item in values_in(node.saved)]
        self._bare = _with_data(list(node.saved), repeat((None, None)))
        node.saved, node.takes_arrays = self, False

    def fetch(self) -> Sequence[Any]:
        """The data for each of `specs`, which it may change."""
        raise NotImplementedError(f"{type(self).__name__} cannot bring data back")

    def lend(self, node: Node, work: Callable[[], Any]) -> Any:
        """Do `work` while the node has its saved values."""
        data = self.fetch()
        node.saved = tuple(_with_data(self._bare, zip(data, self.specs, strict=True)))
        try:
            return work()
        finally:
            node.saved = self

    def __iter__(self) -> Iterator[Any]:
        return iter(())  # the node holds nothing


class Keeper(Setting):
    """Is shown each node that is recorded."""

    kind = KEEPER

    def keep(self, node: Node) -> None:
        """Called for a node that has saved some data."""
        raise NotImplementedError(f"{type(self).__name__} keeps nothing")

    def take(self, node: Node) -> None:
        if node.saves_values and type(node.saved) is tuple and values_in(node.saved):
            self.keep(node)

    def on_record(self, node: Node, outputs: Sequence[Tensor]) -> None:
        if self.acts:
            self.take(node)

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        if op.is_composite or not (current_state().records and self.acts):
            return proceed(*args)
        since = tick()
        returned = proceed(*args)
        for node in _made_since(since, members(op.results(returned))):
            self.take(node)
        return returned


def _made_since(since: int, outputs: Iterator[Tensor | None]) -> list[Node]:
    """The nodes of one call, oldest first. An op on local tensors makes some for each rank."""
    found: set[Node] = set()
    stack = [out._node for out in outputs if out is not None]
    while stack:
        node = stack.pop()
        if node is not None and node.order > since and node not in found:
            found.add(node)
            stack += node.edges
    return sorted(found, key=lambda node: node.order)


class PackingKeeper(Keeper):
    def __init__(self, pack: Callable[[Tensor], Any], unpack: Callable[[Any], Tensor]) -> None:
        self.pack, self.unpack = pack, unpack

    def keep(self, node: Node) -> None:
        _Packed(node, self)


class _Packed(Stash):
    def __init__(self, node: Node, hooks: PackingKeeper) -> None:
        self._unpack = hooks.unpack
        self._packed: list[tuple[bool, Any]] = []
        with changed_state(records=False), without_settings():
            for data, spec, stamp, _ in values_in(node.saved):
                tensor = wrap(data, spec)
                tensor._stamp = stamp
                # A Python number beside half precision is held in float32, which a hook would lose.
                is_number = getattr(data, "dtype", spec.dtype) != spec.dtype
                self._packed.append((is_number, data if is_number else hooks.pack(tensor)))
        super().__init__(node)

    def fetch(self) -> Sequence[Any]:
        with changed_state(records=False), without_settings():
            return [
                packed if is_number else _as_saved(self._unpack(packed), spec)._data
                for (is_number, packed), spec in zip(self._packed, self.specs, strict=True)
            ]


def _as_saved(value: Any, spec: Spec) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"unpack_hook must return a Tensor, not {show(value)}")
    if value._spec.shape != spec.shape:
        raise ValueError(f"unpack_hook gave {value._spec}, where pack_hook was given {spec}")
    value = value if value.dtype == spec.dtype else value.astype(spec.dtype)
    return in_layout(value, spec.layout, "unpack_hook").detach()
