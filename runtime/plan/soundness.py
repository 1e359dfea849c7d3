"""Whether rows, one for each mesh axis, can be used together on the tensors of a call."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

from ..layout.mesh import ProcessMesh
from ..layout.placements import PARTIAL, Layout, Shard, layout_of
from ..layout.rule import Rule
from .operands import Operand
from .rows import MERGE, Row

_LONG_AXIS = 7


def mesh_under(operands: Sequence[Operand]) -> ProcessMesh:
    layout = operands[0].spec.layout
    assert layout is not None
    return layout.mesh


def layouts_of(rows: Sequence[Row], operands: Sequence[Operand]) -> list[Layout]:
    columns = zip(*(row.placements for row in rows), strict=True)
    return [layout_of(mesh_under(operands), column) for column in columns]


def is_sound(rows: Sequence[Row], operands: Sequence[Operand], rule: Rule | None) -> bool:
    if len({row.reduction for row in rows} - {None}) > 1:
        return False  # a maximum of pending sums is not the pending sum of maxima
    merged = {row for row in rows if row.reduction == MERGE}
    outputs = [at for at, operand in enumerate(operands) if not operand.is_input]
    if len(merged) > 1 and any(row.placements[at] != PARTIAL for row in merged for at in outputs):
        return False  # pieces lie side by side along one factor only
    axes = [a for a, row in enumerate(rows) if any(isinstance(p, Shard) for p in row.placements)]
    if rule is None or not axes:
        return True
    layouts = layouts_of(rows, operands)
    if rule.fits is None and all(_is_uniform(rows[a], rows, operands) for a in axes):
        return True
    positions = (_telling(a, rows, operands) if a in axes else (0,) for a in range(len(rows)))
    for cell in product(*positions):
        blocks = [lay.block(o.spec.shape, cell) for o, lay in zip(operands, layouts, strict=True)]
        if not blocks_agree([rows[axis] for axis in axes], blocks, rule):
            return False
    return True


def blocks_agree(rows: Sequence[Row], blocks: Sequence[Any], rule: Rule) -> bool:
    """Whether the kernel can serve one rank's blocks, which these rows have cut."""
    if not all(_is_in_step(row, blocks) for row in rows):
        return False
    if rule.fits is not None:
        return rule.fits(blocks)
    return all(_is_proportional(row, blocks) for row in rows)


def _telling(axis: int, rows: Sequence[Row], operands: Sequence[Operand]) -> Sequence[int]:
    """The positions on an axis to test. Where it alone cuts like dims evenly, as with a batch, the
    blocks differ by a fixed step, and a few tell for a long axis."""
    row, count = rows[axis], mesh_under(operands)._sizes[axis]
    if count > _LONG_AXIS and _is_uniform(row, rows, operands):
        index, cut = next((i, p) for i, p in enumerate(row.placements) if isinstance(p, Shard))
        is_alone = sum(other.placements[index].is_shard(cut.dim) for other in rows) == 1
        if is_alone and operands[index].spec.shape[cut.dim] % count == 0:
            return 0, 1, count - 1
    return range(count)


def _is_uniform(row: Row, rows: Sequence[Row], operands: Sequence[Operand]) -> bool:
    """Whether the row's dims have one size, and are cut by the same axes."""
    cuts = {
        (operand.spec.shape[p.dim], tuple(other.placements[index] == p for other in rows))
        for index, (operand, p) in enumerate(zip(operands, row.placements, strict=True))
        if isinstance(p, Shard)
    }
    return len(cuts) == 1 and not row.steps


def _is_in_step(row: Row, blocks: Sequence[Any]) -> bool:
    return not any(
        block.offset[p.dim] % step or block.shape[p.dim] % step
        for block, p, step in zip(blocks, row.placements, row.steps, strict=False)
        if isinstance(p, Shard)
    )


def _is_proportional(row: Row, blocks: Sequence[Any]) -> bool:
    spans = [
        (block.offset[p.dim], block.shape[p.dim], block.global_shape[p.dim])
        for block, p in zip(blocks, row.placements, strict=True)
        if isinstance(p, Shard)
    ]
    start, size, total = spans[0]
    return all(
        bool(n) == bool(total) and (at * total, length * total) == (start * n, size * n)
        for at, length, n in spans
    )
