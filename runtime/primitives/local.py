"""Local tensors: DistTensors that are Varying on some mesh axes."""

from __future__ import annotations

from typing import Any

from ..comm.backend import communicator
from ..core.alias import BORROWED
from ..core.node import Leaf, Node
from ..core.op import primitive
from ..core.state import current_state
from ..core.tensor import Tensor, wrap
from ..layout.placements import (
    PARTIAL,
    REPLICATE,
    VARYING,
    Layout,
    Placement,
    layout_of,
    replicated,
)
from ..layout.spec import NoData, Spec
from .aliasing import check_readable, mark_view, prepare_view
from .reshard import in_layout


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
