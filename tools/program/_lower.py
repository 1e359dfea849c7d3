"""Lower a program to one rank: local shapes, no dist attr, and collectives as ops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Integral
from typing import Any

import numpy as np

from gradsmith.runtime.base.errors import quiet
from gradsmith.runtime.base.generator import mix
from gradsmith.runtime.base.meta import Array, DType
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.core.access import data_of
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.spec import members, regroup, spec_of
from gradsmith.runtime.plan.call import plan_call
from gradsmith.runtime.plan.shard_plan import ShardPlan

from ._graph import Graph, checked_program
from ._ir import Operation, Value, mapped
from ._json import dumps
from ._lower_reshard import lower_cyclic, lower_relabel, lower_reshard
from ._lowering import Action, Lowering, local_spec, local_value


@dataclass(frozen=True, eq=False, repr=False)
class RankProgram:
    """What one rank runs. Outputs that it does not hold are None. See `run_ranks`."""

    rank: int
    _source: Graph
    _ops: tuple[Operation, ...]
    _actions: tuple[Action, ...]
    _draws: tuple[int | None, ...]  # for each op, the index of its random key

    @property
    def ops(self) -> list[Operation]:
        return list(self._ops)

    @property
    def inputs(self) -> tuple[Value | None, ...]:
        return mapped(partial(local_value, self.rank), self._source.inputs)

    @property
    def outputs(self) -> Any:
        return mapped(partial(local_value, self.rank), self._source.outputs)

    def to_json(self, values: bool = True) -> str:
        """Text from which `Program.from_json` makes this rank's program again."""
        return dumps(self._source, values, self.rank)

    def __str__(self) -> str:
        source, local = self._source, partial(local_value, self.rank)

        def held(entries: Any) -> Any:
            return {own: item for value, item in entries.items() if (own := local(value))}

        inputs = tuple(filter(None, self.inputs))
        given = map(held, (source._captures, source._constants, source._gradients))
        shown = Graph(inputs, self._ops, self.outputs, *given, source.has_grad)  # type: ignore[call-arg]
        return shown._text(f"rank {self.rank}")

    def __repr__(self) -> str:
        return f"<RankProgram of {len(self._ops)} ops for rank {self.rank}>"


def dist_to_dense(program: Graph, rank: int) -> RankProgram:
    """The ops that `rank` runs, on its own shards, with its part in each collective."""
    ranks = checked_program("dist_to_dense", program).ranks
    if isinstance(rank, bool) or not isinstance(rank, Integral):
        raise TypeError(f"a rank is an integer, not {rank!r}")
    if rank < 0 or (program._meshes and rank not in ranks):
        raise ValueError(f"rank {rank} is in no mesh of the program; its ranks are {ranks}")
    lowering = Lowering(int(rank), ranks, program._size)
    for op in program._ops:
        lowering.source, lowering.draw = op, program._keys.get(id(op))
        if op.name == "reshard":
            lower_reshard(lowering, op)
        elif not op._meshes or rank in op._meshes[0]:
            _lower(lowering, op)
    ops, actions, draws = map(tuple, (lowering.ops, lowering.actions, lowering.draws))
    return RankProgram(int(rank), program, ops, actions, draws)


def _lower(lowering: Lowering, op: Operation) -> None:
    record, attributes = op._op, op.attributes
    assert record is not None
    operands, results = lowering.local(op.operands), lowering.local(op.results)
    layouts = [value._type.layout for value in members(op.results) if value is not None]
    action: Action
    if op.name == "write":
        action = _write
    elif op.name == "constant":
        spec, number = results[0]._type, attributes["value"]
        action, attributes = lambda: [np.full(spec.shape, number, spec.dtype)], {"value": number}
    elif op.name == "retype":
        action = partial(_retype, attributes["dtype"])
    elif record.kernel is None and op.name in ("shift", "rotate"):
        return lower_cyclic(lowering, op)
    elif record.kernel is None:
        return lower_relabel(lowering, op)
    elif op._meshes and not layouts[0].is_local:
        return _lower_kernel(lowering, op, record)
    else:
        place = None
        if op._meshes:  # a local op: each rank sees whole replicas, and draws numbers of its own
            cell = layouts[0].cell_at(layouts[0].mesh._coordinates[lowering.rank])
            place = int(np.ravel_multi_index(cell, layouts[0].mesh._sizes)) if op._draws else None
            operands = mapped(lambda v: Value(v.id, v._type.placed(None)), op.operands)
        action = partial(_call, record, operands, tuple(attributes.values()), place)
    lowering.add(op.name, operands, results, action, **attributes)


def _write(target: Array, value: Array) -> list[Array]:
    np.copyto(target, value)
    return []


def _retype(dtype: DType, array: Array) -> list[Array]:
    return [quiet().run(array.astype, dtype)]


def _call(
    op: Op, operands: Any, attributes: Sequence[Any], place: int | None, *arrays: Any
) -> list[Any]:
    # The array of a Python number does not tell its half-precision dtype.
    pairs = zip(members(operands), members(arrays), strict=True)
    tensors = (v and wrap(array, spec_of(array.shape, v._type.dtype)) for v, array in pairs)
    call = partial(op.function, *regroup(tensors, arrays), *attributes)
    if place is None:
        returned = call()
    else:
        with seeds.stream(mix(seeds.draw(), place)):
            returned = call()
    return [None if out is None else data_of(out) for out in members(op.results(returned))]


def _lower_kernel(lowering: Lowering, op: Operation, record: Op) -> None:
    attributes = op.attributes
    plan = plan_call(record, *mapped(lambda value: value._type, op.operands), *attributes.values())
    assert isinstance(plan, ShardPlan)
    at = plan.mesh._coordinates[lowering.rank]
    shard, kernel = plan.shard_at(at), plan.meta.kernel
    if record.local_shape is not None:
        shape = plan.local_shape(shard)
        shapes = (name for name in attributes if record.args[name] == "ints")
        attributes.update({name: shape for name in shapes if name in record.kernel_params})
    is_idle = plan.is_idle(at)

    def action(*arrays: Any) -> Sequence[Any]:
        if is_idle:
            return plan.identity(shard)
        args = record.for_kernel((*arrays, *attributes.values()))
        return kernel(args, shard, kernel.fresh_keywords())

    needed = zip(members(op.operands), members(plan.inputs), strict=True)
    flat = [v and Value(v.id, local_spec(lowering.rank, need)) for v, need in needed]
    operands = (tuple(v) if type(v) is list else v for v in regroup(flat, op.operands))
    finals = list(members(lowering.local(op.results)))
    specs = list(members(plan.outputs))
    endings = [list(plan.finishing_moves(spec)) if spec else [] for spec in specs]
    made = [lowering.new(s) if e else v for v, s, e in zip(finals, specs, endings, strict=True)]
    results = (tuple(v) if type(v) is list else v for v in regroup(made, op.results))
    lowering.add(op.name, operands, results, action, **attributes)
    for value, final, moves in zip(made, finals, endings, strict=True):
        if moves:  # a maximum or a minimum is reduced at once
            first = len(lowering.ops)
            lowering.name_last(first, reduce(lowering.move, moves, value), final)
