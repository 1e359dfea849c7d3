"""How one kind of sharded call runs: the layouts that were chosen, and the kernel on each shard."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import dtypes, runners
from ..autograd.aliasing import Outdated
from ..comm import communicator
from ..meta import Array, Block, Dims, DType, ShardInfo
from ..plan import pack
from ..spec import NoData, Spec, blank, each, members, regroup, spec_of
from ..state import State, changed_state, quiet
from ..tensor import Tensor, wrap
from .layout import PARTIAL, REPLICATE, VARYING, Layout, Placement, Shard, layout_of
from .moves import Move
from .overflow import check_terms, has_narrow_terms
from .reshard import copy_of
from .rows import Row

if TYPE_CHECKING:
    from ..plan import Plan

_DUAL: dict[Placement, Placement] = {REPLICATE: PARTIAL, PARTIAL: REPLICATE}


class PerShard(list[Any]):
    """An attribute with a value for each shard that is computed here."""


class ShardPlan:
    """`inputs` are the specs that the kernel needs, and `outputs` those that it gives."""

    runs_formula = False

    def __init__(self, plan: Plan, rows: Sequence[Row], why_replicated: str | None = None) -> None:
        self.plan, self.op, self.slots = plan, plan.op, plan.slots
        self.rows, self.why_replicated = tuple(rows), why_replicated
        self.mesh = next(spec for spec in members(plan.inputs) if spec).layout.mesh
        columns = zip(*(row.placements for row in rows), strict=True)

        def place(spec: Spec) -> Spec:
            return spec.placed(layout_of(self.mesh, next(columns)))

        self.inputs = tuple(each(place, value) for value in plan.inputs)
        self.outputs = tuple(each(place, value) for value in plan.outputs)
        read = set(self.op.kernel_params) - set(self.op.no_need_buffer)
        self.reads = tuple(name in read for name in self.op.inputs)
        pairs = zip(plan.inputs, self.inputs, self.reads, strict=True)
        self.moves_inputs = any(
            list(members([old])) != list(members([new])) for old, new, reads in pairs if reads
        )
        # The kernel runs once for each cell of this layout, and so just once for all replicas.
        splits = (VARYING if set(row.placements) != {REPLICATE} else REPLICATE for row in rows)
        self.work = layout_of(self.mesh, tuple(splits))
        # Takes the state, and then the tensors' data and the attributes in the kernel's order.
        self.run: Callable[..., Any] = self._first_run
        self._mirrors: dict[Any, tuple[str, ...]] = {}

    def _block(self, cell: Dims) -> Callable[[Spec], Block]:
        return lambda spec: _layout(spec).block(spec.shape, cell)

    @cached_property
    def shards(self) -> list[ShardInfo]:
        info = self.plan.shard_info
        return [info(self._block(cell), self.inputs, self.outputs) for cell in self.work.cells]

    @cached_property
    def _idle(self) -> list[bool]:
        """The shards without work. Their outputs are empty, or the identity of a reduction."""

        def is_idle(cell: Dims, shard: ShardInfo) -> bool:
            specs = [spec for spec in members((*self.inputs, *self.outputs)) if spec]
            return all(0 in block.shape for block in members(shard.outputs) if block) or any(
                self._block(cell)(spec).shape[placement.dim] == 0
                for spec in specs
                for placement in _layout(spec).placements
                if isinstance(placement, Shard)
            )

        return [is_idle(*pair) for pair in zip(self.work.cells, self.shards, strict=True)]

    @cached_property
    def _pickers(self) -> list[Callable[[Any], Any]]:
        """For each kernel argument, a function from its value to its values shard by shard."""
        needs = dict(zip(self.op.inputs, self.inputs, strict=True))
        return [self._picker(name, needs.get(name)) for name in self.op.kernel_params]  # type: ignore[arg-type]

    def _picker(self, name: str, need: Any) -> Callable[[Any], Any]:
        cells = self.work.cells
        if not need:
            return lambda value: value if type(value) is PerShard else repeat(value, len(cells))
        if type(need) is list:
            pickers = [self._picker(name, member) for member in need]
            return lambda datas: map(list, zip(*map(operator.call, pickers, datas), strict=True))
        if name in self.op.no_need_buffer:
            blanks = [blank(self._block(cell)(need).shape, need.dtype) for cell in cells]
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

        def sources(spec: Spec) -> list[int]:
            found = {_layout(spec).cell_at(cell): at for cell, at in self.work.cells.items()}
            return [found[cell] for cell in _layout(spec).cells]

        return [spec and sources(spec) for spec in members(self.outputs)]

    @cached_property
    def _finishing(self) -> list[tuple[str, int]]:
        """The all-reduces that follow the kernel."""
        reductions = ((row.reduction, axis) for axis, row in enumerate(self.rows))
        return [(how, axis) for how, axis in reductions if how is not None and how != "sum"]

    @cached_property
    def _narrow(self) -> list[int]:
        """The outputs whose terms must be checked for overflow."""
        specs = () if self._finishing else members(self.outputs)
        return [index for index, spec in enumerate(specs) if has_narrow_terms(spec)]

    def _first_run(self, state: State, *args: Any) -> Any:
        """Dry runs and ranks outside the mesh stay here, and never look at each shard."""
        is_simple = self.plan.kernel.is_simple and not self._finishing
        if state.dry or not self.mesh._hosted:
            if is_simple and Outdated not in map(type, args):
                return wrap(NoData(), self.outputs[0])
            return self._run(state, *args)
        self.run = self._simple_run() if is_simple else self._run
        if self.plan.layouts is self:
            self.plan.run = self.run
        return self.run(state, *args)

    def _simple_run(self) -> Callable[..., Any]:
        """`_run` without what only several outputs, lists, casts and idle shards need."""
        call, spec, pickers = self.plan.kernel, self.outputs[0], self._pickers
        if any(self._idle) or self._narrow or self._sources != [list(range(len(self.shards)))]:
            return self._run
        if call.is_exact_ufunc and all(pick is _as_it_is for pick in pickers):
            compute = _on_each(call.function, len(pickers), len(self.shards))
            return runners.unchecked(compute, spec, self._run, len(pickers))
        kernels = [call.for_shard(shard) for shard in self.shards]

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
        keywords = self.plan.kernel.fresh_keywords()
        specs = list(members(self.outputs))
        if self._lacks_data(args) or state.dry or not self.mesh._hosted:
            if self.plan.is_dynamic and (state.dry or self.mesh._hosted):
                return self.plan.without_data(State(dry=True), self.outputs)
            datas: list[Any] = [spec and NoData() for spec in specs]
        else:
            results = self._computed(args, keywords)
            datas = [
                sources and [results[source][index] for source in sources]
                for index, sources in enumerate(self._sources)
            ]
        if self.plan.is_dynamic:
            specs = _measured(specs, datas)
        outputs = (s and self._finished(d, s) for d, s in zip(datas, specs, strict=True))
        return pack(regroup(outputs, self.outputs))

    def _computed(self, args: Sequence[Any], keywords: dict[str, Any]) -> list[list[Any]]:
        """For each shard, an array for each output."""
        columns = [pick(value) for pick, value in zip(self._pickers, args, strict=True)]
        work, results = zip(zip(*columns, strict=True), self.shards, self._idle, strict=True), []
        for row, shard, idle in work:
            arrays = self._identity(shard) if idle else self.plan.kernel(row, shard, keywords)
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

    def _identity(self, shard: ShardInfo) -> list[Any]:
        how = self._finishing[0][0] if self._finishing else "sum"
        pairs = zip(members(self.outputs), members(shard.outputs), strict=True)
        return [spec and _filled(block.shape, spec.dtype, how) for spec, block in pairs]

    def _finished(self, data: Any, spec: Spec) -> Tensor:
        for how, axis in self._finishing:
            if _layout(spec).placements[axis] == PARTIAL:
                move = Move(spec, axis, REPLICATE, how)
                data, spec = move(data, self.op.name), move.target
        return wrap(data, spec)

    def run_formula(self, *args: Any) -> Any:
        """The outputs by the op's formula. The op's own node gives their gradient."""
        op, count = self.op, len(self.op.inputs)
        casts = {op.kernel_params[position]: dtype for position, dtype in self.plan.kernel.casts}
        given = {id(t._stamp) for t in members(args[:count]) if t is not None}

        def finished(out: Tensor, spec: Spec) -> Tensor:
            if out._spec.shape != spec.shape:
                error = RuntimeError(f"the formula gave {out._spec} where infer_meta gives {spec}")
                raise self.plan.fault(error, {})
            if out.dtype != spec.dtype:
                return out.astype(spec.dtype)
            is_shared = out._alias is not None or id(out._stamp) in given
            given.add(id(out._stamp))
            return copy_of(out) if is_shared else out

        with changed_state(records=False):
            inputs = [
                each(lambda t, to=casts[name]: t.astype(to), value) if name in casts else value  # type: ignore[misc]
                for name, value in zip(op.inputs, args, strict=False)
            ]
            result = op.formula(*inputs, *args[count:])
            results = members([result] if len(op.outputs) == 1 else result)
            pairs = zip(results, members(self.plan.outputs), strict=True)
            return pack(
                regroup((spec and finished(out, spec) for out, spec in pairs), self.outputs)
            )

    def mirror(self, sources: tuple[str, ...]) -> tuple[str, ...]:
        """As text, the placements of the tensors of a gradient kernel that mirrors this call.

        A source is `input`, `output`, `input_grad` or `output_grad`, then a name. Saved tensors
        keep their placements. Gradients keep Shard, and swap Replicate with Partial.
        """
        if self.runs_formula:
            return ()
        if sources not in self._mirrors:
            self._mirrors[sources] = tuple(self._mirrored(*source.split()) for source in sources)
        return self._mirrors[sources]

    def _mirrored(self, role: str, name: str) -> str:
        def text(placement: Placement, row: Row) -> str:
            if row.reduction in ("max", "min") or set(row.placements) == {REPLICATE}:
                return str(REPLICATE)
            return str(_DUAL.get(placement, placement) if role.endswith("_grad") else placement)

        if role.startswith("input"):
            value = self.inputs[self.op.inputs.index(name)]
        else:
            value = self.outputs[list(self.op.outputs).index(name)]
        layouts = (_layout(spec) for spec in members([value]) if spec)
        return ";".join(",".join(map(text, layout.placements, self.rows)) for layout in layouts)


def _on_each(ufunc: Callable[..., Array], tensors: int, shards: int) -> Callable[..., Any]:
    if shards == 1:  # every call under MPI
        return (lambda x: [ufunc(x[0])]) if tensors == 1 else lambda x, y: [ufunc(x[0], y[0])]
    return (lambda x: [*map(ufunc, x)]) if tensors == 1 else lambda x, y: [*map(ufunc, x, y)]


def _as_it_is(shards: Any) -> Any:
    return shards


def _layout(spec: Spec) -> Layout:
    assert spec.layout is not None
    return spec.layout


def _filled(shape: Dims, dtype: DType, how: str) -> Array:
    """The identity of a reduction."""
    limits: Any = (-np.inf, np.inf)
    if dtypes.category(dtype) == dtypes.INTEGER:
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif dtypes.category(dtype) == dtypes.BOOL:
        limits = False, True
    return np.full(shape, {"sum": 0, "max": limits[0], "min": limits[1]}[how], dtype)


def _measured(specs: list[Any], datas: list[Any]) -> list[Any]:
    """Shapes that depend on data are replicated, and ranks outside the mesh are told them."""
    shapes = [data[0].shape if type(data) is list else None for data in datas]
    told = communicator().gather_objects(shapes)
    shapes = next(shapes for shapes in told if any(shape is not None for shape in shapes))
    return [s and spec_of(shape, s.dtype, s.layout) for s, shape in zip(specs, shapes, strict=True)]
