"""The layouts that were chosen for one kind of sharded call, and what follows for each rank."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from ..base import dtypes
from ..base.meta import Array, Block, Dims, DType, ShardInfo
from ..layout.moves import Move
from ..layout.placements import PARTIAL, REPLICATE, VARYING, Layout, Placement, Shard, layout_of
from ..layout.spec import Spec, each, members
from .meta_plan import CallPlan, Plan
from .rows import Row

_DUAL: dict[Placement, Placement] = {REPLICATE: PARTIAL, PARTIAL: REPLICATE}


class ShardPlan(CallPlan):
    """A sharded call, with a row of the op's rule for each mesh axis."""

    def __init__(
        self,
        meta: Plan,
        rows: Sequence[Row],
        *,
        why_replicated: str | None = None,
        by: Callable[..., Any] | None = None,
        is_fixed: bool = False,
    ) -> None:
        """`by` is a formula that runs instead of the kernel. `is_fixed`: no attribute beyond those
        in the key of `meta` could change the rows."""
        self.meta, self.op, self.mesh = meta, meta.op, meta.layouts[0].mesh
        self.rows, self.why_replicated = tuple(rows), why_replicated
        self.formula, self.runs_formula = by, (runs_formula := by is not None)
        columns = zip(*(row.placements for row in rows), strict=True)

        def place(spec: Spec) -> Spec:
            return spec.placed(layout_of(self.mesh, next(columns)))

        op = self.op
        self.inputs = tuple(each(place, value) for value in meta.inputs)
        self.outputs = tuple(each(place, value) for value in meta.outputs)
        triples = list(zip(meta.inputs, self.inputs, op.reads, strict=True))
        self.moves_inputs = any(
            list(members([old])) != list(members([new])) for old, new, reads in triples if reads
        )
        bases = (triples[op.inputs.index(base)] for base, _ in op.view)
        # A result that is reduced over ranks is no view of what they hold.
        count = sum(spec is not None for spec in members(meta.inputs))
        is_made = runs_formula or any(
            row.reduction and PARTIAL not in row.placements[:count] for row in rows
        )
        self.viewed = tuple(None if is_made else new if reads else old for old, new, reads in bases)
        self.inputs_contain_dist_tensor = True
        self.inputs_fit = is_fixed and not (self.moves_inputs or runs_formula or op.local_shape)
        # The kernel runs once for each cell of this layout, and so just once for all replicas.
        splits = (VARYING if set(row.placements) != {REPLICATE} else REPLICATE for row in rows)
        self.work = layout_of(self.mesh, tuple(splits))
        # A maximum or a minimum is all-reduced right after the kernel.
        reductions = ((row.reduction, axis) for axis, row in enumerate(rows))
        self.finishing = [(how, axis) for how, axis in reductions if how and how != "sum"]
        self.slots = copy(meta.slots)
        self.slots.runs_formula, self.slots.mirror = runs_formula, self.mirror
        self._mirrors: dict[Any, tuple[str, ...]] = {}

    def shard_at(self, at: Dims) -> ShardInfo:
        """What the kernel is told on the rank at that coordinate."""
        return self.meta.shard_info(lambda spec: block_at(spec, at), self.inputs, self.outputs)

    @cached_property
    def shards(self) -> list[ShardInfo]:
        """Those that this process computes."""
        return list(map(self.shard_at, self.work.cells))

    def local_shape(self, shard: ShardInfo) -> Dims:
        """What replaces the kernel's integer lists there, if the op has a `local_shape`."""
        return shard.outputs[list(self.op.outputs).index(self.op.local_shape or "")].shape

    def is_idle(self, at: Dims) -> bool:
        """Whether that rank has no work, so that its outputs are the `identity`."""
        specs = filter(None, members((*self.inputs, *self.outputs)))
        shapes = [block_at(spec, at).shape for spec in specs]
        count = sum(spec is not None for spec in members(self.inputs))
        return all(0 in shape for shape in shapes[count:]) or any(
            _is_spared(row, shapes, count) for row in self.rows
        )

    def identity(self, shard: ShardInfo) -> list[Any]:
        """Outputs that are empty, or that leave a reduction as it is."""
        how = self.finishing[0][0] if self.finishing else "sum"
        pairs = zip(members(self.outputs), members(shard.outputs), strict=True)
        return [spec and _filled(block.shape, spec.dtype, how) for spec, block in pairs]

    def finishing_moves(self, spec: Spec) -> Iterator[Move]:
        """The all-reduces that follow the kernel, for that output."""
        for how, axis in self.finishing:
            if _layout(spec).placements[axis] == PARTIAL:
                yield (move := Move(spec, axis, REPLICATE, how))
                spec = move.target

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


def _is_spared(row: Row, shapes: Sequence[Dims], inputs: int) -> bool:
    """Whether all that the row cuts is empty here, and nothing else passes through it."""
    pairs = zip(row.placements, shapes, strict=True)
    cuts = [shape[placement.dim] for placement, shape in pairs if isinstance(placement, Shard)]
    is_all_cut = PARTIAL not in row.placements[:inputs] and REPLICATE not in row.placements[inputs:]
    return is_all_cut and set(cuts) == {0}


def block_at(spec: Spec, at: Dims) -> Block:
    return _layout(spec).block(spec.shape, at)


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
