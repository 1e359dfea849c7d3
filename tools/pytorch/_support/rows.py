"""Choose among a rule's rows for a call under DTensor, whose cuts and limits are not ours."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

from torch.distributed import tensor as dtensor

from gradsmith.runtime import Block, Dims, Rule
from gradsmith.runtime.layout.placements import (
    PARTIAL,
    REPLICATE,
    VARYING,
    Placement,
    Shard,
    parse_placement,
)
from gradsmith.runtime.layout.rule import factors
from gradsmith.runtime.layout.spec import members, regroup, spec_of
from gradsmith.runtime.plan.choice import Choice
from gradsmith.runtime.plan.inference import Inference, key_of
from gradsmith.runtime.plan.operands import Misfit, Operand, operands_of
from gradsmith.runtime.plan.planner import choose_by_member
from gradsmith.runtime.plan.rows import Row, replicated_row, rows_of, rule_of
from gradsmith.runtime.plan.soundness import blocks_agree

from .._shards import chunk_sizes

_DUAL: dict[Placement, Placement] = {REPLICATE: PARTIAL, PARTIAL: REPLICATE}


def placements_of(tensor: Any, axes: int) -> tuple[Placement, ...]:
    """A DTensor's, as ours. Those that no row has, such as a pending mean, are Varying."""

    def ours(placement: Any) -> Placement:
        if type(placement) is dtensor.Shard:
            return Shard(placement.dim)
        if type(placement) is dtensor.Partial and placement.reduce_op == "sum":
            return PARTIAL
        return REPLICATE if placement.is_replicate() else VARYING

    return tuple(map(ours, getattr(tensor, "placements", [dtensor.Replicate()] * axes)))


def in_torch(rows: Sequence[Row], inputs: int) -> list[list[Any]]:
    """For each tensor of the rows, its placements as PyTorch's."""

    def theirs(row: Row, at: int) -> Any:
        if isinstance(placement := row.placements[at], Shard):
            return dtensor.Shard(placement.dim)
        if placement == PARTIAL:
            return dtensor.Partial("sum" if at < inputs else row.reduction)
        return dtensor.Replicate()

    return [[theirs(row, at) for row in rows] for at in range(len(rows[0].placements))]


def mirror_text(plan: Inference, rows: Choice, sources: Sequence[str]) -> str:
    """The placements of a gradient kernel's tensors, in the terms of `ShardPlan.mirror`."""

    def text(row: Row, at: int, operand: Operand, role: str) -> str:
        placement = row.placements[at]
        if row.reduction in ("max", "min") or set(row.placements) == {REPLICATE}:
            return str(REPLICATE)
        if role.endswith("_grad") and (operand.spec.differentiable or placement == PARTIAL):
            return str(_DUAL.get(placement, placement))
        return str(placement)

    def texts(role: str, name: str) -> Iterator[str]:
        for at, operand in enumerate(operands_of(plan)):
            if operand.name == name and operand.is_input == role.startswith("input"):
                yield ",".join(text(row, at, operand, role) for row in rows)

    return "|".join(";".join(texts(*source.split())) for source in sources)


class Call:
    """`have` holds the placements of each input that is present, and `sizes` the mesh's shape."""

    def __init__(
        self,
        plan: Inference,
        attributes: tuple[Sequence[Any], object],  # with their types, as in a cache's key
        have: Sequence[Sequence[Placement]],
        sizes: Dims,
        mirror: str | None,
        *,
        offsets: str = "",
    ) -> None:
        self.plan, self.attributes, self.sizes = plan, attributes[0], sizes
        self.mirror, self.offsets = mirror, offsets
        self.operands = operands_of(plan)
        self.have = {(o.name, o.member): p for o, p in zip(self.operands, have, strict=False)}

    def choice(self) -> Choice:
        """The cheapest rows that DTensor can honour, one for each mesh axis."""
        replicated = (replicated_row(self.operands),) * len(self.sizes)
        if self.plan.is_dynamic:
            return replicated
        if self.mirror is not None:
            return self._mirrored() or replicated
        rule = rule_of(self.plan, dict(zip(self.plan.op.attributes, self.attributes, strict=True)))
        if rule is None:
            return replicated
        try:
            choices = [self._choose(rows_of(self.plan, rule), self.operands, rule)]
            if rule.each:
                by_member = choose_by_member(self.plan, rule, self.operands, self._choose)
                choices += (rows for rows in by_member if self._runs(rows))
        except Misfit:
            return replicated
        return min(choices, key=lambda rows: self._cost(rows, self.operands))

    def _mirrored(self) -> Choice | None:
        if not self.mirror:
            return None
        columns = []
        values = (*self.plan.inputs, *self.plan.outputs)
        for text, value in zip(self.mirror.split("|"), values, strict=True):
            count = len([*filter(None, members([value]))])
            columns += [list(map(parse_placement, t.split(","))) for t in text.split(";")[:count]]
        rows = tuple(
            Row("mirror", row, "sum", is_written=True) for row in zip(*columns, strict=True)
        )
        is_usable = all(self._is_usable(row, self.operands, axis) for axis, row in enumerate(rows))
        return rows if is_usable and self._runs(rows) else None

    def _moves(self, row: Row, operands: Sequence[Operand], axis: int) -> Iterator[Any]:
        """Each input, with the placement that it has and the one that it needs."""
        for operand, new in zip(operands, row.placements, strict=True):
            if operand.is_input:
                yield operand, self.have[operand.name, operand.member][axis], new

    def _is_usable(self, row: Row, operands: Sequence[Operand], axis: int) -> bool:
        if self.offsets and any(placement.is_shard() for placement in row.placements):
            label = ... if row.label.startswith("...") else row.label
            if self.offsets == "*" or row.is_written or label in factors(self.offsets):
                return False
        # DTensor makes a pending sum of a replicated tensor by dividing it.
        return all(
            new != PARTIAL
            or old == PARTIAL
            or (row.is_written and old == REPLICATE and operand.spec.differentiable)
            for operand, old, new in self._moves(row, operands, axis)
        )

    def _is_sent(self, operand: Operand) -> bool:
        return True  # DTensor does not know which inputs are read

    def local_attributes(self, attributes: Sequence[Any], shapes: Sequence[Dims]) -> Sequence[Any]:
        return attributes  # DTensor has no `local_shape`

    def _cost(self, rows: Choice, operands: Sequence[Operand]) -> tuple[int, int, int]:
        """The axes on which an input is sent, the elements sent in all, and the inputs changed."""
        axes, sent, changed = 0, 0, 0
        for axis, row in enumerate(rows):
            moves = [move for move in self._moves(row, operands, axis) if move[1] != move[2]]
            costs = [
                prod(operand.spec.shape) * (1 + (new == REPLICATE) + 2 * (old == PARTIAL))
                for operand, old, new in moves
                if old != REPLICATE and self._is_sent(operand)
            ]
            pairs = zip(operands, row.placements, strict=True)
            pending = sum(
                4 * prod(o.spec.shape) for o, p in pairs if p == PARTIAL and not o.is_input
            )
            axes, sent, changed = axes + bool(costs), sent + sum(costs), changed + len(moves)
            sent += pending if costs else 0
        return axes, sent, changed

    def _choose(self, rows: Sequence[Row], operands: Sequence[Operand], rule: Rule) -> Choice:
        def options(axis: int) -> Iterator[Row]:
            yield rows[0]
            for row in rows[1:]:
                keeps = any(
                    old == new != REPLICATE for _, old, new in self._moves(row, operands, axis)
                )
                if keeps and self._is_usable(row, operands, axis):
                    yield row

        choices = product(*map(options, range(len(self.sizes))))
        ranked = sorted(choices, key=lambda choice: self._cost(choice, operands))
        is_whole = len(operands) == len(self.operands)
        return next(
            choice
            for choice in ranked
            if self._is_sound(choice, operands, rule) and (not is_whole or self._runs(choice))
        )

    def blocks_at(self, rows: Choice, operands: Sequence[Operand], cell: Dims) -> list[Block]:
        """One rank's, as `torch.chunk` cuts them from the outer mesh axis inwards."""

        def block(at: int, whole: Dims) -> Block:
            offset, shape = [0] * len(whole), list(whole)
            for row, ranks, index in zip(rows, self.sizes, cell, strict=True):
                if isinstance(placement := row.placements[at], Shard):
                    cuts = chunk_sizes(shape[placement.dim], ranks)
                    offset[placement.dim] += sum(cuts[:index])
                    shape[placement.dim] = cuts[index]
            return Block(whole, tuple(offset), tuple(shape))

        return [block(at, tuple(operand.spec.shape)) for at, operand in enumerate(operands)]

    def _blocks(self, rows: Choice, operands: Sequence[Operand]) -> Iterator[list[Block]]:
        counts = (n if _cuts(row) else 1 for row, n in zip(rows, self.sizes, strict=True))
        return (self.blocks_at(rows, operands, cell) for cell in product(*map(range, counts)))

    def _is_sound(self, rows: Choice, operands: Sequence[Operand], rule: Rule) -> bool:
        if len({row.reduction for row in rows} - {None}) > 1:
            return False
        cutting = list(filter(_cuts, rows))
        return not cutting or all(
            blocks_agree(cutting, b, rule) for b in self._blocks(rows, operands)
        )

    def _runs(self, rows: Choice) -> bool:
        """Whether the op gives each rank its blocks when called as if dense, as DTensor does."""
        if not any(map(_cuts, rows)):
            return True
        kinds = {tuple(b.shape for b in blocks) for blocks in self._blocks(rows, self.operands)}
        return all(map(self._runs_on, kinds))

    def _runs_on(self, shapes: Sequence[Dims]) -> bool:
        pairs = list(zip(self.operands, shapes, strict=True))
        is_cut_away = any(0 in shape and 0 not in o.spec.shape for o, shape in pairs)
        if is_cut_away and not all(0 in shape for o, shape in pairs if not o.is_input):
            return False  # a kernel is never given an empty shard
        plan, specs = self.plan, (spec_of(shape, o.spec.dtype) for o, shape in pairs)
        inputs = regroup((spec and next(specs) for spec in members(plan.inputs)), plan.inputs)
        frozen = (tuple(value) if type(value) is list else value for value in inputs)
        attributes = self.local_attributes(self.attributes, shapes)
        try:
            outputs = Inference(plan.op, key_of(plan.op, frozen, attributes)).outputs
        except (IndexError, RuntimeError, TypeError, ValueError):
            return False
        return [*filter(None, members(outputs))] == [*specs]


def _cuts(row: Row) -> bool:
    return any(placement.is_shard() for placement in row.placements)
