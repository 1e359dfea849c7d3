"""Collect one rank's ops, each with the action that runs it on arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from gradsmith.runtime.base.meta import Array
from gradsmith.runtime.layout.moves import Move
from gradsmith.runtime.layout.placements import PARTIAL, REPLICATE, Layout, Shard
from gradsmith.runtime.layout.spec import Spec, spec_of

from ._ir import Operation, Value, mapped


class Meeting(NamedTuple):
    """A step that waits for `ranks`. `hold` maps the arrays of the hosted ones to their results."""

    ranks: tuple[int, ...]
    topic: tuple[Any, ...]
    hold: Callable[[dict[int, Any]], dict[int, Array]]


# Takes an op's operands as arrays, and gives an array for each of its results.
Action = Callable[..., Sequence[Any]] | Meeting


def local_spec(rank: int, spec: Spec) -> Spec:
    layout = spec.layout
    if layout is None:
        return spec
    return spec_of(layout.block(spec.shape, layout.mesh._coordinates[rank]).shape, spec.dtype)


def local_value(rank: int, value: Value) -> Value | None:
    layout = value._type.layout
    is_held = layout is None or rank in layout.mesh
    return Value(value.id, local_spec(rank, value._type)) if is_held else None


class Lowering:
    """Collects one rank's ops. Each takes its names and its chunk id from `source`."""

    source: Operation
    draw: int | None

    def __init__(self, rank: int, ranks: list[int], first_id: int) -> None:
        self.rank, self.ranks = rank, ranks
        self.ops: list[Operation] = []
        self.actions: list[Action] = []
        self.draws: list[int | None] = []
        self._ids = count(first_id)

    def local(self, tree: Any) -> Any:
        return mapped(partial(local_value, self.rank), tree)

    def new(self, spec: Spec) -> Value:
        return Value(next(self._ids), local_spec(self.rank, spec))

    def add(
        self, name: str, operands: Any, results: Any, action: Action, /, **attributes: Any
    ) -> None:
        parts = {"operands": tuple(operands), "results": tuple(results)}
        named = tuple(attributes.items())
        self.ops.append(replace(self.source, name=name, _attributes=named, _op=None, **parts))  # type: ignore[arg-type]
        self.actions.append(action)
        self.draws.append(self.draw)

    def name_last(self, first: int, value: Value, result: Value) -> None:
        """Make `result` what the ops from index `first` on have left in `value`."""
        if len(self.ops) > first and self.ops[-1].results == (value,):
            self.ops[-1] = replace(self.ops[-1], results=(result,))
        else:
            self.add("assign", [value], [result], lambda array: [array.copy()])

    def line(self, layout: Layout, axis: int) -> tuple[int, ...]:
        """The ranks that differ from this one along `axis` only."""
        return layout.mesh._line(self.rank, axis)

    def move(self, value: Value, move: Move) -> Value:
        if move.ranks == 1:
            return value
        at, ranks = move.before.mesh._coordinates[self.rank], self.line(move.before, move.axis)
        result, extent = self.new(move.target), 0
        attributes: dict[str, Any] = {"axis": move.before.mesh._names[move.axis], "ranks": ranks}
        if isinstance(move.old, Shard):
            joined = move.before.replace({move.axis: REPLICATE})
            extent = joined.block(move.source.shape, at).shape[move.old.dim]
            attributes["join_dim"] = move.old.dim
        if isinstance(move.new, Shard):
            attributes["split_dim"] = move.new.dim
        if move.old == PARTIAL:
            attributes["reduce"] = move.how

        def hold(parts: dict[int, Array]) -> dict[int, Array]:
            arrays = move._along_line(list(parts.values()), [*map(ranks.index, parts)], extent)
            return dict(zip(parts, arrays * len(parts), strict=False))  # replicas share a result

        if move.kind is None:
            name, rank = "keep_shard" if isinstance(move.new, Shard) else "make_partial", self.rank
            self.add(name, [value], [result], lambda a: [hold({rank: a})[rank]], **attributes)
        else:
            meeting = Meeting(ranks, (move.kind, *attributes.values()), hold)
            self.add(move.kind, [value], [result], meeting, **attributes)
        return result
