"""Immutable descriptions of where a tensor lies and where an op runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gradsmith._scopes import NO_CHUNK, checked_chunk_id
from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import Placement, checked_mesh
from gradsmith.runtime.layout.spec import members


@dataclass(frozen=True, init=False, repr=False)
class TensorDistAttr:
    """A mesh, and a placement for each of its axes."""

    process_mesh: ProcessMesh
    _placements: tuple[Placement, ...]

    def __init__(self, mesh: ProcessMesh, placements: Sequence[Placement]) -> None:
        is_list = isinstance(placements, (list, tuple))
        if not is_list or not all(isinstance(placement, Placement) for placement in placements):
            raise TypeError(
                "placements must be a list of Shard(dim), Replicate() and Partial(): "
                f"{placements!r}"
            )
        if len(placements) != checked_mesh(mesh).ndim:
            raise ValueError(
                f"{mesh} has {mesh.ndim} axes, but {len(placements)} placements were given: "
                f"{list(placements)}; give one for each axis"
            )
        vars(self).update(process_mesh=mesh, _placements=tuple(placements))

    @property
    def placements(self) -> list[Placement]:
        return list(self._placements)

    def __repr__(self) -> str:
        return f"[{', '.join(map(str, self._placements))}] on {self.process_mesh}"


@dataclass(frozen=True, init=False, repr=False)
class OpDistAttr:
    """An op's mesh and chunk id, and an attr for each of its operands and results.

    A list of tensors has a tuple of attrs. A dense or absent tensor has None.
    """

    process_mesh: ProcessMesh
    operands: tuple[Any, ...]
    results: tuple[Any, ...]
    chunk_id: int

    def __init__(
        self,
        mesh: ProcessMesh,
        operands: Sequence[Any],
        results: Sequence[Any],
        chunk_id: int = NO_CHUNK,
    ) -> None:
        vars(self).update(
            process_mesh=checked_mesh(mesh),
            operands=_frozen("operands", operands),
            results=_frozen("results", results),
            chunk_id=checked_chunk_id(chunk_id),
        )
        for index, operand in enumerate(self.operands):
            for attr in members([operand]):
                if attr is not None and not ranks_of(attr.process_mesh) <= ranks_of(mesh):
                    raise ValueError(
                        f"operand {index} is on {attr.process_mesh}, which lies outside the op's "
                        f"mesh {mesh}; reshard it first"
                    )

    def __repr__(self) -> str:
        def show(attr: Any) -> str:
            if type(attr) is tuple:
                return f"({', '.join(map(show, attr))})"
            return str(attr).removesuffix(f" on {self.process_mesh}")

        return (
            f"{{mesh:{self.process_mesh}, operands:{show(self.operands)}, "
            f"results:{show(self.results)}, chunk_id:{self.chunk_id}}}"
        )


def _frozen(what: str, attrs: Any) -> tuple[Any, ...]:
    if not isinstance(attrs, (list, tuple)) or not all(
        attr is None or isinstance(attr, TensorDistAttr) for attr in members(attrs)
    ):
        raise TypeError(
            f"{what} must be a list of TensorDistAttr, tuples of them and None, not {attrs!r}"
        )
    return tuple(tuple(attr) if type(attr) is list else attr for attr in attrs)


@lru_cache(maxsize=256)
def ranks_of(mesh: ProcessMesh) -> frozenset[int]:
    return frozenset(mesh.process_ids)


@lru_cache(maxsize=256)
def spanning(first: ProcessMesh, second: ProcessMesh) -> ProcessMesh:
    """The mesh of an op that moves a tensor from `first` to `second`."""
    if ranks_of(first) <= ranks_of(second):
        return second
    if ranks_of(second) <= ranks_of(first):
        return first
    return ProcessMesh(sorted(ranks_of(first) | ranks_of(second)))
