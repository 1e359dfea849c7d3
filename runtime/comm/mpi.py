"""The MPI back end: each process hosts one rank.

MPI only moves bytes here. Sums and maxima are taken by the code that simulation uses, in the order
of the ranks, so every dtype works, NaN spreads, and replicas agree to the bit.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from ..base.meta import Array, Dims, DType
from .job import Job
from .protocol import Grid, Parcel
from .simulated import reduce_parts

MESSAGE_LIMIT = 1 << 30
"""Bytes. Before MPI 4 counts and offsets are 32-bit, so more than this goes in several messages."""

_SMALL = 1 << 14  # bytes, up to which a second round costs more than it saves
_Ranks = tuple[int, ...]


def _bytes(array: Array) -> Array:
    """The bytes in C order: a view of an array that is laid out so, else a copy."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _resized(shape: Dims, dim: int, size: int) -> Dims:
    return (*shape[:dim], size, *shape[dim + 1 :])


def _text(shape: Dims, dtype: DType) -> str:
    return f"{dtype}{list(shape)}"


class _Packed:
    """One buffer that holds arrays of the given shapes, end to end."""

    def __init__(self, shapes: Sequence[Dims], dtype: DType) -> None:
        sizes = [prod(shape) for shape in shapes]
        edges = [0, *accumulate(sizes)]
        self.flat = np.empty(edges[-1], dtype)
        spans = zip(pairwise(edges), shapes, strict=True)
        self.parts = [self.flat[start:stop].reshape(shape) for (start, stop), shape in spans]
        counts, offsets = ([n * dtype.itemsize for n in row] for row in (sizes, edges[:-1]))
        self.message = [self.flat.view(np.uint8), (counts, offsets)]

    def joined(self, dim: int) -> Array:
        shape = self.parts[0].shape
        if prod(shape[:dim]) > 1:
            return np.concatenate(self.parts, dim)
        return self.flat.reshape(_resized(shape, dim, sum(part.shape[dim] for part in self.parts)))


class Mpi:
    def __init__(self) -> None:
        self._job = Job()
        self.rank, self.world_size = self._job.rank, self._job.size
        self._everyone = tuple(range(self.world_size))
        self._groups = {self._everyone: self._job.world}
        self._lines: dict[tuple[Grid, int], _Ranks] = {}
        entropy = np.frombuffer(bytearray(os.urandom(8)), np.uint64)
        self._job.wait([self._job.world.Ibcast(entropy)], entropy.nbytes)
        self.entropy = int(entropy[0])

    def hosted(self, ranks: Sequence[int]) -> Sequence[int]:
        if max(ranks) >= self.world_size:
            raise ValueError(
                f"the mesh names rank {max(ranks)}, but this MPI job has only {self.world_size} "
                f"process{'es' * (self.world_size > 1)}; start it with mpiexec -n "
                f"{max(ranks) + 1}, or build the mesh from get_world_size()"
            )
        return (self.rank,) if self.rank in ranks else ()

    def all_reduce(self, mesh: Grid, axis: int, parts: list[Array], how: str) -> Array:
        (part,) = parts
        line = self._meet(mesh, axis, f"all_reduce ({how}) of {_text(part.shape, part.dtype)}")
        if len(line) == 2 or part.nbytes <= _SMALL:
            return reduce_parts(self._gather(line, part, [part.shape] * len(line)).parts, how)
        flat = part.reshape(-1)
        shapes = [piece.shape for piece in np.array_split(flat, len(line))]
        total = self._gather(line, self._reduced_piece(line, flat, 0, how), shapes)
        return total.flat.reshape(part.shape)

    def all_gather(self, mesh: Grid, axis: int, parts: list[Array], dim: int, sizes: Dims) -> Array:
        (part,) = parts
        whole = _text(_resized(part.shape, dim, sum(sizes)), part.dtype)
        line = self._meet(mesh, axis, f"all_gather of {whole} along dim {dim}")
        return self._gather(line, part, [_resized(part.shape, dim, n) for n in sizes]).joined(dim)

    def reduce_scatter(self, mesh: Grid, axis: int, parts: list[Array], dim: int) -> list[Array]:
        (part,) = parts
        action = f"reduce_scatter of {_text(part.shape, part.dtype)} along dim {dim}"
        return [self._reduced_piece(self._meet(mesh, axis, action), part, dim, "sum")]

    def all_to_all(
        self, mesh: Grid, axis: int, parts: list[Array], dim: int, sizes: Dims, new_dim: int
    ) -> list[Array]:
        (part,) = parts
        whole = _resized(part.shape, dim, sum(sizes))
        action = f"all_to_all of {_text(whole, part.dtype)} from dim {dim} to {new_dim}"
        line = self._meet(mesh, axis, action)
        pieces = np.array_split(part, len(line), new_dim)
        shapes = [_resized(pieces[line.index(self.rank)].shape, dim, size) for size in sizes]
        return [self._scatter(line, pieces, shapes, prod(whole) * part.itemsize).joined(dim)]

    def send_recv(
        self, parcels: Sequence[Parcel], outgoing: Mapping[int, Array], dtype: DType
    ) -> Mapping[int, Array]:
        own = {i: p for i, p in enumerate(parcels) if self.rank in (p.sender, p.receiver)}
        peers = {rank for parcel in own.values() for rank in parcel[:2]}
        # Tuples of integers hash alike in every process.
        plan = f"{hash(tuple(parcels)) & 0xFFFFFFFF:08x}"
        self._job.meet(sorted(peers), f"send_recv of {len(parcels)} {dtype} pieces (plan {plan})")
        arrived = {i: np.empty(p.shape, dtype) for i, p in own.items() if p.receiver == self.rank}
        self._exchange(
            [(parcels[index].receiver, outgoing[index]) for index in sorted(outgoing)],
            [(parcels[index].sender, array) for index, array in arrived.items()],
        )
        return arrived

    def broadcast(self, mesh: Grid, array: Array | None, shape: Dims, dtype: DType) -> Array:
        group = (mesh.process_ids[0], *(rank for rank in self._everyone if rank not in mesh))
        result = np.empty(shape, dtype) if array is None else array
        if len(group) > 1 and self.rank in group:
            self._job.meet(group, f"broadcast of {_text(shape, dtype)} from rank {group[0]}")
            comm = self._group(group)
            self._job.wait([comm.Ibcast(chunk) for chunk in _chunks(result)], result.nbytes)
        return result

    def gather_objects(self, value: Any) -> list[Any]:
        everyone, asker = self._everyone, sys._getframe(1).f_code.co_name
        self._job.meet(everyone, f"all_gather of metadata for {asker.lstrip('_')}")
        own = np.frombuffer(pickle.dumps(value), np.uint8)
        sizes = self._gather(everyone, np.array(own.size), [()] * self.world_size).flat
        told = self._gather(everyone, own, [(size,) for size in sizes.tolist()])
        return [pickle.loads(part.tobytes()) for part in told.parts]

    def _meet(self, mesh: Grid, axis: int, action: str) -> _Ranks:
        """Meet the ranks that differ from this one only along `axis`, and return them in order."""
        line = self._lines.get((mesh, axis))
        if line is None:
            line = self._lines[mesh, axis] = mesh._line(self.rank, axis)
        self._job.meet(line, f"{action} over ranks {list(line)}")
        return line

    def _group(self, ranks: _Ranks) -> Any:
        """A sub-communicator. Unlike Split, Create_group needs no call from the other ranks."""
        if ranks not in self._groups:
            everyone = self._job.world.Get_group()
            members = everyone.Incl(ranks)
            self._groups[ranks] = self._job.world.Create_group(members)
            members.Free()
            everyone.Free()
        return self._groups[ranks]

    def _gather(self, ranks: _Ranks, part: Array, shapes: Sequence[Dims]) -> _Packed:
        """Every rank's `part`."""
        result = _Packed(shapes, part.dtype)
        own = _bytes(part)
        if result.flat.nbytes > MESSAGE_LIMIT:
            self._exchange([(rank, own) for rank in ranks], zip(ranks, result.parts, strict=True))
        else:
            self._job.wait(
                [self._group(ranks).Iallgatherv(own, result.message)], result.flat.nbytes
            )
        return result

    def _scatter(
        self, ranks: _Ranks, pieces: list[Array], shapes: Sequence[Dims], bound: int
    ) -> _Packed:
        """Each rank's piece for this one. No rank sends or receives more than `bound` bytes."""
        result = _Packed(shapes, pieces[0].dtype)
        if bound > MESSAGE_LIMIT:
            self._exchange(zip(ranks, pieces, strict=True), zip(ranks, result.parts, strict=True))
            return result
        packed = _Packed([piece.shape for piece in pieces], pieces[0].dtype)
        for place, piece in zip(packed.parts, pieces, strict=True):
            place[...] = piece
        self._job.wait([self._group(ranks).Ialltoallv(packed.message, result.message)], bound)
        return result

    def _reduced_piece(self, ranks: _Ranks, part: Array, dim: int, how: str) -> Array:
        pieces = np.array_split(part, len(ranks), dim)
        shapes = [pieces[ranks.index(self.rank)].shape] * len(ranks)
        bound = max(part.nbytes, pieces[0].nbytes * len(ranks))
        return reduce_parts(self._scatter(ranks, pieces, shapes, bound).parts, how)

    def _exchange(
        self, sends: Iterable[tuple[int, Array]], receives: Iterable[tuple[int, Array]]
    ) -> None:
        """Point to point, into C-ordered arrays. Between two ranks, messages match in order."""
        world = self._job.world
        calls = [(world.Irecv, c, rank) for rank, array in receives for c in _chunks(array)]
        calls += [(world.Isend, c, rank) for rank, array in sends for c in _chunks(array)]
        size = sum(chunk.size for _, chunk, _ in calls)
        self._job.wait([start(chunk, rank) for start, chunk, rank in calls], size)


def _chunks(array: Array) -> list[Array]:
    data = _bytes(array)
    return [data[start : start + MESSAGE_LIMIT] for start in range(0, data.size, MESSAGE_LIMIT)]
