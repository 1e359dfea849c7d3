"""One rank's part in a change of layout: collectives, and sends from rank to rank."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradsmith.runtime.base.meta import Array, DType
from gradsmith.runtime.comm.backend import communicator
from gradsmith.runtime.comm.protocol import Parcel
from gradsmith.runtime.layout.moves import route
from gradsmith.runtime.layout.placements import REPLICATE, VARYING, Layout, replicated
from gradsmith.runtime.layout.spec import Spec, spec_of
from gradsmith.runtime.layout.transfer import Delivery, Slices, ring, rotation, starts_of, transfer
from gradsmith.runtime.primitives.cyclic import rotated

from ._ir import Operation, Value
from ._lowering import Lowering, Meeting


def lower_reshard(lowering: Lowering, op: Operation) -> None:
    spec, goal, first = op.operands[0]._type, op.results[0]._type.layout, len(lowering.ops)
    value = lowering.local(op.operands[0])
    if spec.layout is None:
        spec = spec.placed(replicated(goal.mesh))
    if goal is None:
        value = _moved(lowering, value, spec, replicated(spec.layout.mesh))
        value = _broadcast(lowering, value, spec)
    else:
        if goal.mesh != spec.layout.mesh:
            summed, arrival = spec.without_partial(), goal.without_partial
            value = _moved(lowering, value, spec, summed.layout)
            value = _delivered(lowering, value, transfer(summed, arrival))
            spec = spec.placed(arrival)
        value = _moved(lowering, value, spec, goal)
    if (result := lowering.local(op.results[0])) is not None:
        lowering.name_last(first, value, result)


def lower_cyclic(lowering: Lowering, op: Operation) -> None:
    spec, attributes, first = op.operands[0]._type, op.attributes, len(lowering.ops)
    value, result = lowering.local((op.operands[0], op.results[0]))
    if op.name == "shift":
        value = _delivered(lowering, value, ring(spec, attributes["axis"], attributes["by"]))
    elif spec.layout is None or spec.layout.is_local:
        shifts = attributes["shifts"]
        return lowering.add(
            op.name, [value], [result], lambda a: [rotated(a, shifts)], **attributes
        )
    else:
        value = _delivered(lowering, value, rotation(spec, attributes["shifts"]))
    lowering.name_last(first, value, result)


def lower_relabel(lowering: Lowering, op: Operation) -> None:
    """Between a local tensor and a DistTensor no data moves, but a claim of replicas is checked."""
    before, after = op.operands[0]._type.layout, op.results[0]._type.layout
    value, result = lowering.local((op.operands[0], op.results[0]))
    for axis, pair in enumerate(zip(before.placements, after.placements, strict=True)):
        if pair == (VARYING, REPLICATE):
            meeting = _comparison(before, axis, lowering.line(before, axis))
            lowering.add("check_replicas", [value], [], meeting, ranks=meeting.ranks)
    lowering.name_last(len(lowering.ops), value, result)


def _comparison(layout: Layout, axis: int, ranks: tuple[int, ...]) -> Meeting:
    def hold(parts: dict[int, Array]) -> dict[int, Array]:
        rows = [part[None] for part in parts.values()]
        every = communicator().all_gather(layout.mesh, axis, rows, 0, (1,) * len(ranks))
        if len({row.tobytes() for row in every}) > 1:
            raise ValueError(
                f"ranks {list(ranks)} hold different values, but the placements call them "
                "replicas; use Shard or Partial on that mesh axis"
            )
        return {}

    return Meeting(ranks, ("check_replicas",), hold)


def _moved(lowering: Lowering, value: Any, spec: Spec, goal: Layout) -> Any:
    if lowering.rank in goal.mesh:
        for move in route(spec, goal).moves:
            value = lowering.move(value, move)
    return value


def _broadcast(lowering: Lowering, value: Any, spec: Spec) -> Any:
    assert spec.layout is not None
    mesh = spec.layout.mesh
    for receiver in lowering.ranks:
        if receiver not in mesh:
            parcel = Parcel(mesh._ranks[0], receiver, spec.shape)
            value = _post(lowering, value, parcel, spec.dtype, spec.whole.slices) or value
    return value


def _delivered(lowering: Lowering, value: Any, delivery: Delivery) -> Any:
    """All ranks post their parcels in one order, so none waits for another for ever."""
    pieces, places, layout = [], [], delivery.after
    for parcel, _, taken, _, put in delivery.pieces:
        if piece := _post(lowering, value, parcel, delivery.dtype, taken):
            pieces.append(piece)
            places.append(put)
    if lowering.rank not in layout.mesh:
        return None
    if len(pieces) == 1:
        return pieces[0]
    cell = layout.cell_at(layout.mesh._coordinates[lowering.rank])
    whole = lowering.new(spec_of(delivery.shapes[cell], delivery.dtype))

    def assemble(arrays: list[Array]) -> list[Array]:
        out = np.empty(whole._type.shape, whole.dtype)
        for array, place in zip(arrays, places, strict=True):
            out[place] = array
        return [out]

    lowering.add(
        "assemble", [tuple(pieces)], [whole], assemble, offsets=tuple(map(starts_of, places))
    )
    return whole


def _post(
    lowering: Lowering, value: Any, parcel: Parcel, dtype: DType, taken: Slices
) -> Value | None:
    """Send, receive or keep a parcel, as the rank's part is. Give the piece, if it gets one."""
    sender, receiver, shape = parcel
    if lowering.rank not in (sender, receiver):
        return None
    if lowering.rank == sender and value.shape != shape:
        piece = lowering.new(spec_of(shape, dtype))
        lowering.add("take_block", [value], [piece], lambda a: [a[taken]], offset=starts_of(taken))
        value = piece
    if sender == receiver:
        return value

    def hold(parts: dict[int, Array]) -> dict[int, Array]:
        outgoing = {0: parts[sender]} if sender in parts else {}
        arrived = communicator().send_recv([parcel], outgoing, dtype)
        return {receiver: arrived[0].copy()} if receiver in parts else {}

    meeting = Meeting((sender, receiver), ("send_recv", shape, dtype), hold)
    if lowering.rank == sender:
        lowering.add("send", [value], [], meeting, peer=receiver)
        return None
    piece = lowering.new(spec_of(shape, dtype))
    lowering.add("recv", [], [piece], meeting, peer=sender)
    return piece
