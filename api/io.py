"""Batches from datasets, in this process. Shuffling follows `gs.seed`, so all ranks agree."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import gradsmith as gs
from gradsmith.runtime import Tensor

__all__ = ["DataLoader", "Dataset", "TensorDataset"]


class Dataset:
    """Subclass it, and give it `__getitem__` and `__len__`."""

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


def _stacked(samples: Sequence[Any]) -> Any:
    """One batch with the structure of a sample."""
    first = samples[0]
    if isinstance(first, Tensor):
        return gs.stack(list(samples))
    if isinstance(first, Mapping):
        return {key: _stacked([sample[key] for sample in samples]) for key in first}
    if isinstance(first, (list, tuple)):
        return [_stacked(field) for field in zip(*samples, strict=True)]
    return list(samples) if isinstance(first, (str, bytes)) else Tensor(np.array(samples))


def _as_tensors(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _as_tensors(value) for key, value in batch.items()}
    if isinstance(batch, (list, tuple)):
        return [_as_tensors(value) for value in batch]
    return Tensor(batch) if isinstance(batch, np.ndarray) else batch


class DataLoader:
    """Iterates over batches. `num_workers` is accepted, but loading is never parallel."""

    def __init__(
        self,
        dataset: Dataset,
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
    ) -> None:
        if not isinstance(batch_size, int) or batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, not {batch_size!r}")
        self.dataset, self.batch_size = dataset, batch_size
        self.shuffle, self.drop_last, self.collate_fn = shuffle, drop_last, collate_fn

    def __len__(self) -> int:
        full, rest = divmod(len(self.dataset), self.batch_size)
        return full + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        count, size = len(self.dataset), self.batch_size
        order = gs.randperm(count).tolist() if self.shuffle else range(count)
        for start in range(0, len(self) * size, size):
            samples = [self.dataset[index] for index in order[start : start + size]]
            yield _as_tensors(self.collate_fn(samples)) if self.collate_fn else _stacked(samples)

    __call__ = __iter__
