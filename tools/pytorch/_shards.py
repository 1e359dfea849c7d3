"""Cutting tensors into shards and joining them, without the DTensor code that is under test."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

_REDUCE: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "sum": lambda terms: terms.sum(0),
    "avg": lambda terms: terms.sum(0) / len(terms),
    "product": lambda terms: terms.prod(0),
    "max": lambda terms: terms.amax(0),
    "min": lambda terms: terms.amin(0),
}


def chunk_sizes(size: int, ranks: int) -> list[int]:
    """PyTorch's cut: 10 over 4 is 3, 3, 3, 1."""
    step = -(-size // ranks)
    return [max(0, min(step, size - rank * step)) for rank in range(ranks)]


def terms(tensor: torch.Tensor, count: int) -> list[torch.Tensor]:
    """Unlike tensors whose sum is `tensor` exactly, in any order, so that no rounding comes in."""
    if count == 1:
        return [tensor]
    fractional = tensor.is_floating_point() or tensor.is_complex()
    splits = [(2, -1, 0), (0.5, 0.5, 0) if fractional else (1, 0, 0), (1, 1, -1)][:count]
    table = np.array([(*split, *[0] * count)[:count] for split in splits])
    random = np.random.default_rng(0)
    rows = random.permuted(table[np.arange(tensor.numel()) % len(table)], axis=1)
    weights = torch.from_numpy(rows.T).to(tensor.dtype).reshape(count, *tensor.shape)
    parts = weights * tensor
    plain = torch.stack([tensor, *[torch.zeros_like(tensor)] * (count - 1)])
    # Infinities, and values that overflow or underflow, stay whole.
    return list(torch.where(parts.sum(0) == tensor, parts, plain))


def cut(
    tensor: torch.Tensor, shape: Sequence[int], placements: Sequence[Placement]
) -> list[torch.Tensor]:
    """Each rank's shard on a mesh of that shape. Partial is a pending sum."""
    pending = [size if p.is_partial() else 1 for size, p in zip(shape, placements, strict=True)]
    parts = terms(tensor.detach(), math.prod(pending))
    shards = []
    for position in np.ndindex(*shape):
        shard = parts[np.ravel_multi_index(position, pending, mode="clip")]
        for index, size, placement in zip(position, shape, placements, strict=True):
            if isinstance(placement, Shard):
                sizes = chunk_sizes(shard.shape[placement.dim], size)
                shard = shard.split(sizes, placement.dim)[index]
        shards.append(shard)
    return shards


def from_shard(
    shard: torch.Tensor, mesh: DeviceMesh, placements: Sequence[Placement], shape: torch.Size
) -> DTensor:
    """A contiguous leaf that holds a copy of this rank's shard."""
    local = shard.clone(memory_format=torch.contiguous_format)
    stride = torch.empty(shape, device="meta").stride()
    return DTensor.from_local(local, mesh, placements, shape=shape, stride=stride)


def distribute(tensor: torch.Tensor, mesh: DeviceMesh, placements: Sequence[Placement]) -> DTensor:
    """This rank's part of `tensor`, with no collective."""
    shard = cut(tensor, mesh.shape, placements)[mesh.get_rank()]
    return from_shard(shard, mesh, placements, tensor.shape)


def join(parts: Sequence[DTensor]) -> list[torch.Tensor]:
    """The whole tensor once for each replica, from every rank's DTensor.

    The list is empty if the placements are private ones, or the shards do not fit them.
    """
    first = parts[0]
    shape, placements = first.device_mesh.shape, first.placements
    with torch.no_grad():
        shards = [part.to_local().detach() for part in parts]
    if (
        math.prod(shape) != len(parts)
        or any(part.placements != placements or part.shape != first.shape for part in parts)
        or not is_plain(first)
        or [shard.shape for shard in shards] != _shard_shapes(first.shape, shape, placements)
    ):
        return []
    choices = [
        range(n) if p.is_replicate() else [0] for n, p in zip(shape, placements, strict=True)
    ]
    return [_joined(shards, shape, placements, copy) for copy in itertools.product(*choices)]


def is_plain(tensor: DTensor) -> bool:
    """Whether the placements are public ones, whose meaning we know."""
    return all(_is_plain(placement, tensor.ndim) for placement in tensor.placements)


def _is_plain(placement: Placement, ndim: int) -> bool:
    if type(placement) is Partial:
        return placement.reduce_op in _REDUCE
    return type(placement) is Replicate or (type(placement) is Shard and placement.dim < ndim)


def _shard_shapes(
    whole: torch.Size, shape: Sequence[int], placements: Sequence[Placement]
) -> list[tuple[int, ...]]:
    shapes = []
    for position in np.ndindex(*shape):
        sizes = list(whole)
        for index, size, placement in zip(position, shape, placements, strict=True):
            if isinstance(placement, Shard):
                sizes[placement.dim] = chunk_sizes(sizes[placement.dim], size)[index]
        shapes.append(tuple(sizes))
    return shapes


def _joined(
    shards: list[torch.Tensor],
    shape: Sequence[int],
    placements: Sequence[Placement],
    copy: Sequence[int],
) -> torch.Tensor:
    for size, placement, index in reversed(list(zip(shape, placements, copy, strict=True))):
        groups = [shards[start : start + size] for start in range(0, len(shards), size)]
        if isinstance(placement, Shard):
            shards = [torch.cat(group, placement.dim) for group in groups]
        elif isinstance(placement, Partial):
            reduce = _REDUCE[placement.reduce_op]
            shards = [reduce(torch.stack(group)).to(group[0].dtype) for group in groups]
        else:
            shards = [group[index] for group in groups]
    return shards[0]
