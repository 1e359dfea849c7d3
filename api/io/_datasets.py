"""Datasets, and datasets made of others."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from types import GenericAlias
from typing import Any

import gradsmith as gs
from gradsmith.runtime import Tensor


class Dataset:
    """Subclass it, and give it `__getitem__` and `__len__`."""

    __class_getitem__: Any = classmethod(GenericAlias)

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class TensorDataset(Dataset):
    """Sample `i` is row `i` of each tensor."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        lengths = [len(tensor) for tensor in tensors]
        if len(set(lengths)) != 1:
            raise ValueError(f"the tensors of a dataset must have one length, not {lengths}")
        self.tensors = list(tensors)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class IterableDataset(Dataset):
    """A stream of samples. Subclass it, and give it `__iter__`."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __getitem__(self, index: int) -> Any:
        raise TypeError(f"{type(self).__name__} is a stream, and has no indices; iterate over it")

    def __len__(self) -> int:
        raise TypeError(f"{type(self).__name__} is a stream, and has no length")


def _indexed(owner: str, datasets: Iterable[Dataset]) -> list[Dataset]:
    listed = list(datasets)
    if not listed or any(isinstance(each, IterableDataset) for each in listed):
        raise ValueError(
            f"{owner} needs one or more datasets with indices; ChainDataset joins streams"
        )
    return listed


class ComposeDataset(Dataset):
    """Sample `i` has the fields of sample `i` of each dataset."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets = _indexed("ComposeDataset", datasets)
        if len(set(lengths := [len(each) for each in self.datasets])) != 1:
            raise ValueError(f"ComposeDataset: the datasets must have one length, not {lengths}")

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        samples = (each[index] for each in self.datasets)
        return tuple(chain(*(s if isinstance(s, (list, tuple)) else [s] for s in samples)))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ConcatDataset(Dataset):
    """The samples of one dataset after those of another."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets = _indexed("ConcatDataset", datasets)
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Any:
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no sample {index} among {len(self)}")
        index = int(index) % len(self)
        which = bisect_right(self.cumulative_sizes, index)
        return self.datasets[which][index - (self.cumulative_sizes[which - 1] if which else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset):
    """One stream after another."""

    def __init__(self, datasets: Iterable[IterableDataset]) -> None:
        self.datasets = list(datasets)
        if not all(isinstance(each, IterableDataset) for each in self.datasets):
            raise TypeError("ChainDataset joins IterableDatasets; ConcatDataset joins the others")

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.datasets)


class Subset(Dataset):
    """The samples at some indices."""

    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Dataset, lengths: Sequence[float]) -> list[Subset]:
    """Disjoint random subsets. The lengths are counts, or fractions that add up to 1."""
    count, sizes = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(count * share) for share in lengths]
        spare = count - sum(sizes)
        sizes = [size + (index < spare) for index, size in enumerate(sizes)]
    if sum(sizes) != count or min(lengths, default=0) < 0:
        raise ValueError(
            f"random_split: the lengths {list(lengths)} must add up to {count} or to 1, "
            "and none may be negative"
        )
    order = gs.randperm(count).tolist()
    return [Subset(dataset, order[a:b]) for a, b in pairwise([0, *accumulate(sizes)])]
