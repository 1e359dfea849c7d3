"""Run the kernel of a sharded call on each shard that this process computes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

from ..base.errors import quiet
from ..base.meta import Array
from ..comm.backend import communicator
from ..core.alias import Outdated
from ..core.state import State
from ..core.tensor import Tensor, wrap
from ..layout.overflow import check_terms, has_narrow_terms
from ..layout.spec import NoData, Spec, blank, members, pack, regroup, spec_of
from . import runners
from .shard_plan import ShardPlan, block_at


class PerShard(list[Any]):
    """An attribute with a value for each shard that is computed here."""


class OnShards:
    """Gives a plan its `run`, which looks at each shard only once there is data."""

    def __init__(self, plan: ShardPlan) -> None:
        self.plan, self.op, self.call = plan, plan.op, plan.meta.kernel
        plan.run = self._first_run

    @cached_property
    def _idle(self) -> list[bool]:
        return list(map(self.plan.is_idle, self.plan.work.cells))

    @cached_property
    def _pickers(self) -> list[Callable[[Any], Any]]:
        """For each kernel argument, a function from its value to its values shard by shard."""
        needs = dict(zip(self.op.inputs, self.plan.inputs, strict=True))
        return [self._picker(name, needs.get(name)) for name in self.op.kernel_params]  # type: ignore[arg-type]

    def _picker(self, name: str, need: Any) -> Callable[[Any], Any]:
        cells = self.plan.work.cells
        if not need:
            return lambda value: value if type(value) is PerShard else repeat(value, len(cells))
        if type(need) is list:
            pickers = [self._picker(name, member) for member in need]
            return lambda datas: map(list, zip(*map(operator.call, pickers, datas), strict=True))
        if name in self.op.no_need_buffer:
            blanks = [blank(block_at(need, cell).shape, need.dtype) for cell in cells]
            return lambda _: blanks
        indices = [need.layout.cells[need.layout.cell_at(cell)] for cell in cells]
        if indices == list(range(len(cells))):
            return _as_it_is
        if name in self.op.writes:  # several shards must not each write the one replica
            return lambda shards: [shards[index].copy() for index in indices]
        return lambda shards: [shards[index] for index in indices]

    @cached_property
    def _sources(self) -> list[list[int] | None]:
        """For each output, the shard whose result each of its cells takes."""

        def sources(spec: Any) -> list[int]:
            found = {spec.layout.cell_at(cell): at for cell, at in self.plan.work.cells.items()}
            return [found[cell] for cell in spec.layout.cells]

        return [spec and sources(spec) for spec in members(self.plan.outputs)]

    @cached_property
    def _narrow(self) -> list[int]:
        """The outputs whose terms must be checked for overflow."""
        specs = () if self.plan.finishing else members(self.plan.outputs)
        return [index for index, spec in enumerate(specs) if has_narrow_terms(spec)]

    def _first_run(self, state: State, *args: Any) -> Any:
        """Dry runs and ranks outside the mesh stay here, and never look at each shard."""
        is_simple = self.call.is_simple and not self.plan.finishing
        if state.dry or not self.plan.mesh._hosted:
            if is_simple and Outdated not in map(type, args):
                return wrap(NoData(), self.plan.outputs[0])
            return self._run(state, *args)
        self.plan.run = self._simple_run() if is_simple else self._run
        return self.plan.run(state, *args)

    def _simple_run(self) -> Callable[..., Any]:
        """`_run` without what only several outputs, lists, casts and idle shards need."""
        call, spec, pickers = self.call, self.plan.outputs[0], self._pickers
        if any(self._idle) or self._narrow or self._sources != [list(range(len(self.plan.shards)))]:
            return self._run
        if call.is_exact_ufunc and all(pick is _as_it_is for pick in pickers):
            if len(self.plan.shards) == 1:
                return runners.on_one_shard(call.function, spec, self._run)
            compute = _on_each(call.function, len(pickers))
            return runners.unchecked(compute, spec, self._run, len(pickers))
        kernels = [call.for_shard(shard) for shard in self.plan.shards]

        def run(state: State, *args: Any) -> Any:
            if not state.dry:
                try:
                    columns = map(operator.call, pickers, args)
                    return wrap(quiet().run(list, map(operator.call, kernels, *columns)), spec)
                except Exception:
                    pass  # there is no data, or a fault that `_run` explains
            return self._run(state, *args)

        return run

    def _run(self, state: State, *args: Any) -> Any:
        keywords = self.call.fresh_keywords()
        specs = list(members(self.plan.outputs))
        if self._lacks_data(args) or state.dry or not self.plan.mesh._hosted:
            if self.plan.meta.is_dynamic and (state.dry or self.plan.mesh._hosted):
                return self.plan.meta.without_data(State(dry=True), self.plan.outputs)
            datas: list[Any] = [spec and NoData() for spec in specs]
        else:
            results = self._computed(args, keywords)
            datas = [
                sources and [results[source][index] for source in sources]
                for index, sources in enumerate(self._sources)
            ]
        if self.plan.meta.is_dynamic:
            specs = _measured(specs, datas)
        outputs = (s and self._finished(d, s) for d, s in zip(datas, specs, strict=True))
        return pack(regroup(outputs, self.plan.outputs))

    def _computed(self, args: Sequence[Any], keywords: dict[str, Any]) -> list[list[Any]]:
        """For each shard, an array for each output."""
        columns = [pick(value) for pick, value in zip(self._pickers, args, strict=True)]
        work, results = (
            zip(zip(*columns, strict=True), self.plan.shards, self._idle, strict=True),
            [],
        )
        for row, shard, idle in work:
            arrays = self.plan.identity(shard) if idle else self.call(row, shard, keywords)
            if self._narrow:
                check_terms((arrays[at] for at in self._narrow), self._read(row), self.op.name)
            results.append(arrays)
        return results

    def _read(self, args: Sequence[Any]) -> Iterator[Any]:
        named = zip(self.op.kernel_params, args, strict=True)
        return (value for name, value in named if name not in self.op.no_need_buffer)

    def _lacks_data(self, args: Sequence[Any]) -> bool:
        found = {type(value): value for value in members(self._read(args))}
        if Outdated in found:  # ranks without shards must refuse it as the others do
            found[Outdated].refuse()
        return NoData in found

    def _finished(self, data: Any, spec: Spec) -> Tensor:
        for move in self.plan.finishing_moves(spec):
            data, spec = move(data, self.op.name), move.target
        return wrap(data, spec)


def _on_each(ufunc: Callable[..., Array], tensors: int) -> Callable[..., Any]:
    return (lambda x: [*map(ufunc, x)]) if tensors == 1 else lambda x, y: [*map(ufunc, x, y)]


def _as_it_is(shards: Any) -> Any:
    return shards


def _measured(specs: list[Any], datas: list[Any]) -> list[Any]:
    """Shapes that depend on data are replicated, and ranks outside the mesh are told them."""
    shapes = [data[0].shape if type(data) is list else None for data in datas]
    told = communicator().gather_objects(shapes)
    shapes = next(shapes for shapes in told if any(shape is not None for shape in shapes))
    return [s and spec_of(shape, s.dtype, s.layout) for s, shape in zip(specs, shapes, strict=True)]
