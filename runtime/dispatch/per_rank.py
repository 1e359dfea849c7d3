"""An op on local tensors is taken apart into a dense op on each rank, with a graph of its own.

So ranks may have different shapes, and every op and every order of gradient works with no code of
its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ..base.generator import mix
from ..base.meta import Dims
from ..comm.seeds import stream
from ..core.alias import BORROWED
from ..core.node import Node
from ..core.state import current_state
from ..core.tensor import Tensor, wrap
from ..layout.placements import Layout
from ..layout.spec import NoData, Spec, each, members, pack, regroup, spec_of
from ..plan.meta_plan import Plan
from ..primitives.aliasing import mark_view, prepare_view
from ..primitives.local import vary
from ..primitives.reshard import constant


class _Apart(Node):
    """From a local tensor to a dense one for each cell."""

    __slots__ = ("source",)
    name = "per_rank_grad"
    source: Spec

    def on_tensors(self, grads: dict[int, Tensor], wanted: object) -> tuple[Tensor]:
        parts = [grads[i] if i in grads else constant(s, 0) for i, s in enumerate(self.outputs)]
        assert self.source.layout is not None
        return (_together(parts, self.source.layout, self.source.ragged, borrowed=True),)


class _Together(Node):
    __slots__ = ()
    name = "per_rank_grad"

    def on_tensors(self, grad: Tensor, wanted: object) -> list[Tensor]:
        return _apart(grad)


def _apart(x: Tensor) -> list[Tensor]:
    """A process without shards gets one tensor without data, which keeps its graph connected."""
    data, spec = x._data, x._spec
    if type(data) is NoData:
        parts = [wrap(NoData(data), spec.placed(None))]
    else:
        parts = [wrap(shard, spec_of(shard.shape, spec.dtype)) for shard in data]
    for part in parts:
        part._stamp, part._alias = x._stamp, BORROWED
    if x._node is not None and current_state().records:
        _Apart().attach_all(parts, (x._node,)).source = spec
    return parts


def _together(parts: Sequence[Tensor], layout: Layout, ragged: bool, borrowed: bool) -> Tensor:
    first = parts[0]
    has_data = layout.mesh._hosted and type(first._data) is not NoData
    data = [part._data for part in parts] if has_data else NoData(first._data)
    out = wrap(data, spec_of(first._spec.shape, first._spec.dtype, layout, ragged))
    out._alias = BORROWED if borrowed else None
    # A rank's node may have saved its output under its own stamp, which a write must reach.
    out._stamp = _Stamps(part._stamp for part in parts)
    if any(part._node for part in parts) and current_state().records:
        _Together().attach(out, [part._node for part in parts])
    return out


class _Stamps(list[int]):
    """A stamp that passes each write on to others."""

    def __init__(self, stamps: Any) -> None:
        super().__init__([0])
        self._others = list(stamps)

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        for stamp in self._others:
            stamp[index] = value


def own_stream(key: int | None, layout: Layout, cell: Dims) -> AbstractContextManager[None]:
    """Each cell of a local tensor draws numbers of its own from the op's key, if it has one."""
    if key is None:
        return nullcontext()
    return stream(mix(key, int(np.ravel_multi_index(cell, layout.mesh._sizes))))


def run_on_each_rank(plan: Plan, *args: Any) -> Any:
    """Run an op on local tensors. Its other inputs are replicated first."""
    op = plan.op
    inputs, attributes = args[: len(op.inputs)], args[len(op.inputs) :]
    tensors = [tensor for tensor in members(inputs) if tensor is not None]
    layout = plan.local_layout
    apart = {id(tensor): _apart(vary(tensor, layout, op.name)) for tensor in tensors}
    count = min(map(len, apart.values()))
    key = plan.kernel.fresh_keywords().get("draw")

    def run(index: int, cell: Any) -> list[Any]:
        own = [each(lambda tensor: apart[id(tensor)][index], value) for value in inputs]
        with own_stream(key, layout, cell):
            return op.results(op.function(*own, *attributes))

    results = list(map(run, range(count), layout.cells or [layout.origin]))
    flat = [list(members(result)) for result in results]
    if len({tuple(getattr(out, "ndim", None) for out in outputs) for outputs in flat}) > 1:
        raise ValueError(
            f"{op.name}: the ranks of a local tensor got different numbers of outputs or of dims; "
            "give the axes explicitly"
        )
    ragged = plan.is_dynamic or any(tensor._spec.ragged for tensor in tensors)
    joined = (
        None if parts[0] is None else _together(parts, layout, ragged, borrowed=False)
        for parts in zip(*flat, strict=True)
    )
    outputs = dict(zip(op.outputs, regroup(joined, results[0]), strict=True))
    for base, view in op.view:
        source = inputs[op.inputs.index(base)]
        mark_view(outputs[view], prepare_view(source), moved=source._spec.layout != layout)
    return pack(list(outputs.values()))
