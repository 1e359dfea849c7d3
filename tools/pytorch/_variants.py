"""Other inputs made from the user's examples. Plain PyTorch decides which of them are valid."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch

from ._dense import Dense
from ._shards import chunk_sizes
from ._subject import is_inexact

Dim = tuple[int, int]  # an input, and a dim of it
_SMALL = 12


def resized(dense: Dense, dims: Sequence[Dim], size: int, start: int = 0) -> Dense | None:
    """The inputs with these dims, which are of one size, cut or extended to another."""
    # A module's attributes fix its own sizes, and its kernels rely on them.
    dims = [dim for dim in dims if dim[0] < dense.subject.given]
    if not dims:
        return None
    tensors = list(dense.tensors)
    old = tensors[dims[0][0]].shape[dims[0][1]]
    for i, dim in dims:
        tensors[i] = _resize(tensors[i], dim, size, start)
    # Integers that could index the old size may do so, and not every kernel checks them.
    return dense.changed([_in_range(tensor, old, size) for tensor in tensors])


def _resize(tensor: torch.Tensor, dim: int, size: int, start: int) -> torch.Tensor:
    while tensor.shape[dim] < size:  # scaled, so that the copy brings no ties
        more = tensor * 0.9 ** tensor.shape[dim] if is_inexact(tensor) else tensor
        tensor = torch.cat([tensor, more], dim)
    return tensor.narrow(dim, start, size).contiguous()


def is_index(tensor: torch.Tensor) -> bool:
    return tensor.dtype in (torch.int32, torch.int64) and tensor.numel() > 0


def _in_range(tensor: torch.Tensor, old: int, size: int) -> torch.Tensor:
    if size >= old or not is_index(tensor) or tensor.max() >= old:
        return tensor
    return torch.where(tensor < -old, tensor, tensor.fmod(size))


def dims_of(dense: Dense) -> dict[Dim, int]:
    return {(i, d): size for i, t in enumerate(dense.tensors) for d, size in enumerate(t.shape)}


def groups(dense: Dense, dim: Dim) -> list[list[Dim]]:
    """Sets of dims that may have to change along with `dim`, the smallest first."""
    sizes = dims_of(dense)
    alike = [other for other, size in sizes.items() if size == sizes[dim]]

    def from_end(d: Dim) -> int:
        return d[1] - dense.tensors[d[0]].ndim

    guesses = [
        [dim],
        [other for other in alike if other[1] == dim[1]],
        [other for other in alike if from_end(other) == from_end(dim)],
        *(sorted([dim, other]) for other in alike[:6] if other[0] != dim[0]),
        alike,
    ]
    return sorted(map(list, dict.fromkeys(map(tuple, guesses))), key=len)


def fitted(dense: Dense, target: Callable[[int], int]) -> Dense:
    """The inputs with each size changed to its `target`, as far as the function allows."""
    sizes = dims_of(dense)
    left = {dim for dim, size in sizes.items() if size > 1 and target(size) != size}
    while left:
        dim = min(left)
        # The largest group first, so that sizes which were equal stay so.
        for group in reversed(groups(dense, dim)):
            group = [member for member in group if member in left]
            if changed := resized(dense, group, target(sizes[dim])):
                dense, left = changed, left - set(group)
                break
        left.discard(dim)
    return dense


def small(dense: Dense) -> Dense:
    """Large examples at sizes that are quick to run, and still tell their dims apart."""
    if sum(tensor.numel() for tensor in dense.tensors) <= 10_000:
        return dense
    large = sorted({size for size in dims_of(dense).values() if size > _SMALL})
    return fitted(dense, lambda n: min(n, _SMALL + 2 * large.index(n)) if n in large else n)


def for_ranks(dense: Dense, ranks: int) -> list[Dense]:
    """The inputs at the nearest sizes that give even, uneven and empty shards."""
    tests: list[Callable[[list[int]], bool]] = [
        lambda chunks: chunks[0] == chunks[-1],
        lambda chunks: chunks[0] > chunks[-1] > 0,
        lambda chunks: chunks[-1] == 0,
    ]
    return [fitted(dense, partial(_nearest, test, ranks)) for test in tests]


def _nearest(test: Callable[[list[int]], bool], ranks: int, size: int) -> int:
    near = [*range(1, 4 * ranks), *range(max(1, size - ranks), size + 1)]
    good = [n for n in near if test(chunk_sizes(n, ranks))]
    return min(good, key=lambda n: (n == 1, abs(n - size), n))


def lopsided(dense: Dense) -> Iterator[Dense]:
    """One input smaller than another along a dim that they shared: a broadcast, or an index."""
    # Other built-in kernels may take equal sizes on trust, and write out of bounds.
    safe = {torch.Tag.pointwise, torch.Tag.reduction}
    broadcasts = all(
        op.namespace != "aten" or op.is_view or safe & set(op.tags) for op in dense.watch.ops
    )
    sizes = dims_of(dense)
    for dim, size in sizes.items():
        shared = any(other[0] != dim[0] and n == size for other, n in sizes.items())
        if shared and size > 1:
            if is_index(dense.tensors[dim[0]]):
                yield from filter(None, [resized(dense, [dim], size // 2)])
            elif broadcasts:
                yield from filter(None, [resized(dense, [dim], 1)])


def awkward_indices(dense: Dense) -> Iterator[Dense]:
    """An index that two ranks share, and a label that only one rank must ignore."""
    for i, tensor in enumerate(dense.tensors):
        if is_index(tensor) and tensor.numel() > 1:
            for value in (tensor.flatten()[0], dense.watch.ignore_index):
                if value is not None:
                    tensors = [*dense.tensors[:i], tensor.clone(), *dense.tensors[i + 1 :]]
                    tensors[i].view(-1)[-1] = value
                    if changed := dense.changed(tensors):
                        yield changed


def smaller(dense: Dense) -> Iterator[Dense]:
    """Steps towards the plainest inputs, for shrinking a finding."""
    for limit in (2, 4):
        if (changed := fitted(dense, partial(min, limit))) is not dense:
            yield changed
    for dim, old in sorted(dims_of(dense).items(), key=lambda item: -item[1]):
        for size in sorted({n for n in (1, 2, 3, old // 2, old - 1) if 0 < n < old}):
            # A size of 1 in only some of the dims would bring in a broadcast.
            for group in groups(dense, dim)[::-1][: 1 if size == 1 else None]:
                if cut := resized(dense, group, size):
                    yield cut
                    if any(is_index(dense.tensors[i]) for i, _ in group):  # whose values matter
                        yield from filter(None, [resized(dense, group, size, old - size)])
                    break


def rounder(dense: Dense) -> Iterator[Dense]:
    """The inputs with fewer digits, where that makes no zero and no tie."""
    for decimals in (0, 2):
        tensors = [_rounded(t, decimals) if t.is_floating_point() else t for t in dense.tensors]
        if changed := dense.changed(tensors):
            yield changed


def _rounded(tensor: torch.Tensor, decimals: int) -> torch.Tensor:
    def distinct(t: torch.Tensor) -> int:
        return len({0, *t.flatten().tolist()})

    options = (tensor.double().round(decimals=d).to(tensor.dtype) for d in range(decimals, 4))
    return next((option for option in options if distinct(option) == distinct(tensor)), tensor)
