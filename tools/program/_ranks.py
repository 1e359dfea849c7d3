"""Run the ranks' programs side by side. Each goes on until a collective has to wait for others."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any

from gradsmith.runtime import Tensor
from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.comm.backend import communicator
from gradsmith.runtime.core.arguments import show
from gradsmith.runtime.core.state import changed_state, current_state
from gradsmith.runtime.core.tensor import wrap
from gradsmith.runtime.layout.spec import NoData, members
from gradsmith.runtime.primitives.writes import write

from ._ir import META, Value
from ._lower import RankProgram
from ._lowering import Meeting
from ._replay import Draws

_Arrays = dict[int, Array]  # by the id of a value
_Run = Generator[tuple[Meeting, Any], Any, None]


def run_ranks(programs: Sequence[RankProgram], *inputs: Tensor) -> Any:
    """What the traced program gives for `inputs`, computed by the programs of its ranks.

    A simulation needs the program of every rank. A process of an MPI job needs only its own.
    """
    hosted = _hosted(programs)
    source = programs[0]._source
    source._check(inputs)
    given = {**dict(zip(source.inputs, inputs, strict=True)), **source._given}
    written = source._written
    held: dict[int, _Arrays] = {rank: {} for rank in hosted}
    for value, tensor in given.items():
        shards = tensor.local_shards() if tensor.is_dist() else dict.fromkeys(held, tensor.numpy())
        for rank, shard in shards.items():
            held[rank][value.id] = shard.copy() if value in written else shard
    draws = Draws(source._key_count)
    with changed_state(records=False, mode=None):
        _interleave({rank: _run(hosted[rank], held[rank], draws) for rank in hosted})
        for value in written:
            write(given[value], _joined(value, held))
    return source._finish(lambda value: _joined(value, held), inputs)


def _hosted(programs: Sequence[RankProgram]) -> dict[int, RankProgram]:
    is_list = isinstance(programs, (list, tuple)) and programs
    if not is_list or not all(isinstance(program, RankProgram) for program in programs):
        raise TypeError(f"run_ranks takes a list of what dist_to_dense gave, not {show(programs)}")
    if current_state().dry:
        raise RuntimeError("run_ranks needs data; in a dry run or a trace, call the whole program")
    source, by_rank = programs[0]._source, {program.rank: program for program in programs}
    if any(p._source is not source and str(p._source) != str(source) for p in programs):
        raise ValueError("run_ranks: the programs were lowered from different programs")
    hosted = communicator().hosted(source.ranks) if source._meshes else [programs[0].rank]
    if missing := [rank for rank in hosted if rank not in by_rank]:
        raise ValueError(f"run_ranks: the programs of ranks {missing} are missing")
    return {rank: by_rank[rank] for rank in hosted}


def _run(program: RankProgram, arrays: _Arrays, draws: Draws) -> _Run:
    def fetch(value: Any) -> Any:
        if type(value) is tuple:
            return list(map(fetch, value))
        return value and (value._type.blank if value.id == META else arrays[value.id])

    for op, action, draw in zip(program._ops, program._actions, program._draws, strict=True):
        operands = list(map(fetch, op.operands))
        if isinstance(action, Meeting):
            results: Sequence[Any] = [(yield action, operands[0] if operands else None)]
        else:
            results = action(*operands) if draw is None else draws.call(draw, action, *operands)
        for value, array in zip(members(op.results), results, strict=False):
            if value is not None:
                arrays[value.id] = array


def _interleave(runs: dict[int, _Run]) -> None:
    waiting = {rank: stop for rank, run in runs.items() if (stop := next(run, None))}
    while waiting:
        for meeting, _ in waiting.values():
            ranks = [rank for rank in meeting.ranks if rank in runs]
            if all(rank in waiting and waiting[rank][0][:2] == meeting[:2] for rank in ranks):
                break
        else:
            places = (f"rank {rank} in {stop[0].topic[0]}" for rank, stop in waiting.items())
            raise RuntimeError(f"the ranks' programs wait for each other: {', '.join(places)}")
        results = meeting.hold({rank: waiting[rank][1] for rank in ranks})
        for rank in ranks:
            try:
                waiting[rank] = runs[rank].send(results.get(rank))
            except StopIteration:
                del waiting[rank]


def _joined(value: Value, held: dict[int, _Arrays]) -> Tensor:
    layout = value._type.layout
    if layout is None:
        arrays = [own[value.id] for own in held.values()]
        return wrap(arrays[0].copy() if arrays else NoData(), value._type)
    mesh = layout.mesh
    cells = {layout.cell_at(mesh._coordinates[rank]): rank for rank in mesh._hosted}
    shards = [held[cells[cell]][value.id].copy() for cell in layout.cells]
    return wrap(shards or NoData(), value._type)
