"""One case: a call on DTensors in given placements, held against plain PyTorch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement
from torch.distributed.tensor.experimental import implicit_replication

from ._dense import Dense, Results, agrees
from ._ranks import RankError, Ranks
from ._shards import cut, from_shard, is_plain

Kind = Literal["value", "gradient", "raises"]
Layout = tuple[tuple[Placement, ...], ...]  # for each input, a placement for each mesh axis


@dataclass(frozen=True)
class Case:
    dense: Dense
    mesh: tuple[int, ...]
    placements: Layout
    implicit: bool = False  # plain tensors that the function makes or holds count as replicated

    def shards(self) -> list[list[torch.Tensor]]:
        pairs = zip(self.dense.tensors, self.placements, strict=True)
        return [cut(tensor, self.mesh, placements) for tensor, placements in pairs]


@dataclass(frozen=True)
class Fault:
    case: Case
    kind: Kind
    label: str = ""  # of the result that differs
    got: torch.Tensor | None = None  # None where the shards make no tensor
    error: RankError | None = None
    in_backward: bool = False

    @property
    def want(self) -> torch.Tensor:
        return (self.case.dense.values | self.case.dense.gradients)[self.label]

    @property
    def is_numeric(self) -> bool:
        """Whether the result is there, with the right shape and dtype."""
        got = self.got
        return got is not None and (got.shape, got.dtype) == (self.want.shape, self.want.dtype)

    @property
    def is_rounding(self) -> bool:
        return self.is_numeric and self.case.dense.is_rounding(self.label, self.got)

    def is_hidden_by(self, other: Fault) -> bool:
        """Whether `other` is an error that ends a run before this result is reached."""
        return other.kind == "raises" and other.in_backward <= self.in_backward

    @property
    def timed_out(self) -> bool:
        return self.error is not None and isinstance(self.error.__cause__, TimeoutError)


def attempt(case: Case, ranks: Ranks) -> Fault | None:
    """The first thing that goes wrong in a case, rounding aside."""
    wide: list[Fault] | None = None
    for fault in _differences(case, ranks):
        if not fault.is_numeric:
            return fault
        if case.dense.wide and wide is None:
            wide = list(_differences(replace(case, dense=case.dense.wide), ranks))
        # The verdict is that of double precision, where the function runs in it.
        judged = [fault] if wide is None or any(map(fault.is_hidden_by, wide)) else wide
        if any(f.label == fault.label and not f.is_rounding for f in judged):
            return fault
    return None


def _differences(case: Case, ranks: Ranks) -> Iterator[Fault]:
    dense, shards = case.dense, case.shards()
    mode: Any = implicit_replication if case.implicit else nullcontext

    def forward(mesh: DeviceMesh) -> tuple[list[Any], Results]:
        leaves = [
            from_shard(parts[mesh.get_rank()], mesh, placements, tensor.shape)
            for parts, placements, tensor in zip(
                shards, case.placements, dense.tensors, strict=True
            )
        ]
        with mode():
            results = dense.subject.run(leaves, dense.wanted, dense.written)
        return leaves, {label: _readable(result) for label, result in results.items()}

    def backward(mesh: DeviceMesh) -> Mapping[str, torch.Tensor | None]:
        with mode():
            return dense.backward(*runs[mesh.get_rank()])

    torch.default_generator.manual_seed(0)
    try:
        runs = ranks.run(forward)
    except RankError as error:
        yield Fault(case, "raises", error=error)
        return
    yield from _compare(Fault(case, "value"), dense.values, [run[1] for run in runs], ranks)
    if not dense.roots:
        return
    try:
        found = ranks.run(backward)
    except RankError as error:
        yield Fault(case, "raises", error=error, in_backward=True)
        return
    yield from _compare(Fault(case, "gradient", in_backward=True), dense.gradients, found, ranks)


def _readable(result: torch.Tensor) -> torch.Tensor:
    """A private placement may hold state that serves one reduction, so reduce it once."""
    return result.full_tensor() if isinstance(result, DTensor) and not is_plain(result) else result


def _compare(
    blank: Fault, wanted: Results, found: Sequence[Mapping[str, Any]], ranks: Ranks
) -> Iterator[Fault]:
    for label, want in wanted.items():
        if label in blank.case.dense.random:
            continue
        if any(label not in results for results in found):
            yield replace(blank, label=label)
            continue
        parts = [results[label] for results in found]
        try:
            copies = ranks.whole([torch.zeros_like(want) if p is None else p for p in parts])
        except RankError as error:
            yield replace(blank, label=label, error=error)
            continue
        for got in copies:
            if (got.shape, got.dtype) != (want.shape, want.dtype) or not agrees(got, want):
                yield replace(blank, label=label, got=got)
