"""Local tensors: DistTensors that are Varying on some mesh axes.

An op on them is taken apart into a dense op on each rank, with a dense graph of its own. So ranks
may have different shapes, and every op and every order of gradient works with no code of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import random
from ..autograd.aliasing import BORROWED, check_readable, mark_view, prepare_view
from ..autograd.node import Leaf, Node
from ..comm import communicator
from ..op import primitive
from ..plan import pack
from ..spec import NoData, Spec, each, members, regroup, spec_of
from ..state import current_state
from ..tensor import Tensor, wrap
from .layout import PARTIAL, REPLICATE, VARYING, Layout, Placement, layout_of, replicated
from .reshard import constant, in_layout

if TYPE_CHECKING:
    from ..plan import Plan


def layout_of_tensor(tensor: Tensor) -> Layout:
    assert tensor._spec.layout is not None
    return tensor._spec.layout


def _relabelled(x: Tensor, spec: Spec, what: str) -> Tensor:
    """The same arrays under another layout. Where it claims Replicate, that is checked."""
    check_readable(x)
    before, after, data = layout_of_tensor(x), spec.layout, x._data
    assert after is not None
    pairs = list(zip(before.placements, after.placements, strict=True))
    if (VARYING, REPLICATE) in pairs and not current_state().dry:
        _check_replicas(data, before, after, what)
    if type(data) is NoData:
        return wrap(NoData(data), spec)
    mesh = before.mesh
    hosted = (mesh._coordinates[rank] for rank in mesh._hosted)
    sources = {after.cell_at(at): before.cells[before.cell_at(at)] for at in hosted}
    return wrap([data[sources[cell]] for cell in after.cells], spec)


def _check_replicas(data: Any, before: Layout, after: Layout, what: str) -> None:
    from hashlib import blake2b  # its import would be a tenth of the runtime's

    held = () if type(data) is NoData else zip(before.cells, data, strict=True)
    digests = {cell: (a.shape, blake2b(a.tobytes()).digest()) for cell, a in held}
    seen: dict[Any, Any] = {}
    for told in communicator().gather_objects(digests):
        for cell, digest in told.items():
            first, expected = seen.setdefault(after.cell_at(cell), (cell, digest))
            if digest != expected:
                ranks = before.mesh.mesh[first], before.mesh.mesh[cell]
                raise ValueError(what.format(*ranks))


class _Relabel(Node):
    """Keeps metadata only. Its gradient is the same move backwards, with Partial and Replicate
    swapped: a replica that ranks used apart gets the sum of their gradients."""

    __slots__ = ("source", "shares_gradient")
    source: Spec
    shares_gradient: bool  # one rank gets the gradient of a claimed replica, so it counts once

    def on_tensors(self, grad: Tensor, wanted: object) -> tuple[Tensor]:
        before, after = self.source.layout, self.spec.layout
        assert before is not None and after is not None
        pairs = list(zip(before.placements, after.placements, strict=True))
        if self.shares_gradient:
            claimed = (axis for axis, pair in enumerate(pairs) if pair == (VARYING, REPLICATE))
            layout = layout_of_tensor(grad).replace(dict.fromkeys(claimed, PARTIAL))
            grad = in_layout(grad, layout, self.name)
        dual = layout_of(before.mesh, tuple(_dual(*pair) for pair in pairs))
        return (relabel(grad, self.source.placed(dual)),)


def _dual(before: Placement, after: Placement) -> Placement:
    if before == REPLICATE and after == VARYING:
        return PARTIAL
    return REPLICATE if before == PARTIAL else before


class DtensorToLocalGrad(_Relabel):
    __slots__ = ()
    name = "dtensor_to_local_grad"


class DtensorFromLocalGrad(_Relabel):
    __slots__ = ()
    name = "dtensor_from_local_grad"


_GRADIENTS_DIFFER = (
    "ranks {} and {} computed different gradients for their terms of one pending sum, so the local "
    "code is no function of that sum; reshard it to Replicate before dtensor_to_local"
)
_REPLICAS_DIFFER = (
    "dtensor_from_local: ranks {} and {} hold different values, but the placements call them "
    "replicas; use Shard or Partial on that mesh axis"
)


def _recorded(kind: type[_Relabel], x: Tensor, out: Tensor, shares_gradient: bool) -> Tensor:
    if x._node is not None and current_state().records:
        node = kind().attach(out, (x._node,))
        node.source, node.shares_gradient = x._spec, shares_gradient
    return out


@primitive(x="tensor", spec="spec")
def relabel(x: Tensor, spec: Spec) -> Tensor:
    """For internal use: the result shares arrays with `x`, and cells may share one."""
    out = _relabelled(x, spec, _GRADIENTS_DIFFER)
    out._stamp, out._alias = x._stamp, BORROWED
    kind = DtensorToLocalGrad if layout_of_tensor(out).is_local else DtensorFromLocalGrad
    return _recorded(kind, x, out, shares_gradient=True)


@primitive(x="tensor", spec="spec")
def dtensor_to_local(x: Tensor, spec: Spec) -> Tensor:
    out = _relabelled(prepare_view(x), spec, "")
    mark_view(out, x)
    return _recorded(DtensorToLocalGrad, x, out, shares_gradient=False)


@primitive(x="tensor", spec="spec")
def dtensor_from_local(x: Tensor, spec: Spec) -> Tensor:
    out = _relabelled(x, spec, _REPLICAS_DIFFER)
    out._data = NoData() if type(out._data) is NoData else [shard.copy() for shard in out._data]
    return _recorded(DtensorFromLocalGrad, x, out, shares_gradient=type(x._node) is not Leaf)


def vary(x: Tensor, layout: Layout, cause: str) -> Tensor:
    """`x` as a local tensor that varies on the axes on which `layout` does, and on its own."""
    have = x._spec.layout
    if have is None or not have.is_local:
        x = in_layout(x, replicated(layout.mesh), cause)
    else:
        x = in_layout(x, have.without_partial, cause)
    axes = (axis for axis, placement in enumerate(layout.placements) if placement == VARYING)
    goal = layout_of_tensor(x).replace(dict.fromkeys(axes, VARYING))
    return x if goal == x._spec.layout else relabel(x, x._spec.placed(goal))


def check_shard_shapes(value: Tensor, like: Tensor, what: str) -> None:
    """For local tensors whose specs do not tell every rank's shape."""
    if type(value._data) is list and type(like._data) is list:
        have, want = ([list(shard.shape) for shard in t._data] for t in (value, like))
        if have != want:
            raise ValueError(f"{what} has shards of shapes {have}, but the tensor has {want}")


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


def run_on_each_rank(meta: Plan, *args: Any) -> Any:
    """Run an op on local tensors. Its other inputs are replicated first."""
    op = meta.op
    inputs, attributes = args[: len(op.inputs)], args[len(op.inputs) :]
    tensors = [tensor for tensor in members(inputs) if tensor is not None]
    columns = zip(*(layout_of_tensor(tensor).placements for tensor in tensors), strict=True)
    placements = tuple(VARYING if VARYING in column else REPLICATE for column in columns)
    layout = layout_of(layout_of_tensor(tensors[0]).mesh, placements)
    apart = {id(tensor): _apart(vary(tensor, layout, op.name)) for tensor in tensors}
    count = min(map(len, apart.values()))
    key = meta.kernel.fresh_keywords().get("draw")

    def run(index: int, cell: Any) -> list[Any]:
        own = [each(lambda tensor: apart[id(tensor)][index], value) for value in inputs]
        place = int(np.ravel_multi_index(cell, layout.mesh._sizes))
        with nullcontext() if key is None else random.stream(random.mix(key, place)):
            result = op.function(*own, *attributes)
        return [result] if len(op.outputs) == 1 else list(result)

    results = list(map(run, range(count), layout.cells or [layout.origin]))
    flat = [list(members(result)) for result in results]
    if len({tuple(getattr(out, "ndim", None) for out in outputs) for outputs in flat}) > 1:
        raise ValueError(
            f"{op.name}: the ranks of a local tensor got different numbers of outputs or of dims; "
            "give the axes explicitly"
        )
    ragged = meta.is_dynamic or any(tensor._spec.ragged for tensor in tensors)
    joined = (
        None if parts[0] is None else _together(parts, layout, ragged, borrowed=False)
        for parts in zip(*flat, strict=True)
    )
    outputs = dict(zip(op.outputs, regroup(joined, results[0]), strict=True))
    for base, view in op.view:
        source = inputs[op.inputs.index(base)]
        mark_view(outputs[view], prepare_view(source), moved=source._spec.layout != layout)
    return pack(list(outputs.values()))
