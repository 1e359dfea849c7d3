"""The life of every storage that a dry run meets, and what it is for."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import Any
from weakref import ref

import numpy as np

from gradsmith.runtime.layout.mesh import ProcessMesh
from gradsmith.runtime.layout.spec import NoData, Spec

ROLES = ("parameters", "gradients", "optimizer state", "activations")
PARAMETER, GRADIENT, STATE, ACTIVATION = range(4)


def owner_of(data: Any) -> Any:
    """The object that lives as long as the memory behind a tensor's `data`."""
    while type(data) is NoData:
        if data.base is None:
            return data
        data = data.base
    data = data[0] if type(data) is list else data
    return data.base if type(data) is np.ndarray and type(data.base) is np.ndarray else data


class Storage(ref[Any]):
    """It is alive during the calls from `born` up to, but without, `died`."""

    __slots__ = (
        *("key", "mesh", "spec", "size", "born", "died"),
        *("role", "is_found", "is_update", "terms"),
    )

    key: int
    mesh: ProcessMesh | None  # None is every rank
    spec: Spec
    size: int
    born: int
    died: int | None
    role: int
    is_found: bool  # no call of the run made it
    is_update: bool  # it is a gradient, or was computed from one outside autograd
    terms: Sequence[Storage]  # the storages that it is the sum of


class Ledger:
    """Time is the length of `calls`."""

    def __init__(self, calls: Sized) -> None:
        self.storages: list[Storage] = []
        self.ended: list[Storage] = []  # in the order of their deaths
        self.alive: dict[int, Storage] = {}  # by the id of the owner
        self._calls, self._on_death = calls, self.end

    def add(self, owner: object, mesh: ProcessMesh | None, spec: Spec, size: int) -> Storage:
        storage = Storage(owner, self._on_death)
        storage.key, storage.mesh, storage.spec, storage.size = id(owner), mesh, spec, size
        storage.born, storage.died, storage.role = len(self._calls), None, ACTIVATION
        storage.is_found = storage.is_update = False
        storage.terms = ()
        self.alive[storage.key] = storage
        self.storages.append(storage)
        return storage

    def end(self, storage: Storage) -> None:
        if self.alive.get(storage.key) is storage:
            del self.alive[storage.key]
            storage.died = len(self._calls)
            self.ended.append(storage)

    def restart(self) -> None:
        self.storages, self.ended = list(self.alive.values()), []
        for storage in self.storages:
            storage.born = 0


def mark_gradient(storage: Storage) -> None:
    """The terms of a gradient were gradients too, though nobody could tell at the time."""
    stack = [storage]
    while stack:
        storage = stack.pop()
        if storage.role >= STATE:
            storage.role, storage.is_update = GRADIENT, True
            stack += storage.terms


def start_of(storage: Storage) -> int:
    """What the run found was there all along, except for data that it made without an op."""
    return 0 if storage.is_found and storage.role != ACTIVATION else storage.born
