"""The mesh that `parallelize` and the sharding stages use when they are given none."""

from __future__ import annotations

from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.placements import checked_mesh

_global: ProcessMesh | None = None


def set_mesh(mesh: ProcessMesh | None) -> None:
    global _global
    _global = None if mesh is None else checked_mesh(mesh)


def get_mesh() -> ProcessMesh | None:
    return _global
