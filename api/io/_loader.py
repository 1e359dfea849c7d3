"""The loader, which turns samples into batches of tensors."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

import gradsmith as gs
from gradsmith.runtime import Tensor

from ._datasets import Dataset, IterableDataset
from ._samplers import BatchSampler, batched, positive


class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    dataset: Dataset


_worker = ContextVar[WorkerInfo | None]("worker", default=None)


def get_worker_info() -> WorkerInfo | None:
    """Which worker is reading an IterableDataset, or None if the loader has no workers."""
    return _worker.get()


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
    """Iterates over batches, or with `batch_size=None` over samples.

    Loading is never parallel, so the options from `places` on, which tune that, have no effect.
    Workers matter only to an IterableDataset: each reads its own copy, and they take turns.
    """

    _batch_sampler: Any = None  # older pickles lack it

    def __init__(
        self,
        dataset: Dataset,
        *,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        places: Any = None,
        return_list: bool = True,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: int = 0,
        persistent_workers: bool = False,
    ) -> None:
        if batch_sampler is not None and (batch_size not in (1, None) or shuffle or drop_last):
            raise ValueError("a batch_sampler decides batch_size, shuffle and drop_last; omit them")
        if isinstance(dataset, IterableDataset) and (shuffle or batch_sampler is not None):
            raise ValueError("an IterableDataset has its own order; omit shuffle and batch_sampler")
        self.dataset, self._batch_sampler = dataset, batch_sampler
        self.batch_size = None if batch_size is None else positive("batch_size", batch_size)
        self.shuffle, self.drop_last, self.collate_fn = shuffle, drop_last, collate_fn
        self.num_workers, self.worker_init_fn = num_workers, worker_init_fn

    @property
    def batch_sampler(self) -> Any:
        if self._batch_sampler is not None:
            return self._batch_sampler
        return BatchSampler(self.dataset, None, self.shuffle, self.batch_size or 1, self.drop_last)

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        batches: Iterator[list[Any]]
        if not isinstance(self.dataset, IterableDataset):
            batches = ([self.dataset[index] for index in batch] for batch in self.batch_sampler)
        else:
            batches = self._in_turns() if self.num_workers else self._stream(self.dataset)
        return map(self._collated, batches)

    def __call__(self) -> Iterator[Any]:
        return iter(self)

    def _collated(self, samples: list[Any]) -> Any:
        if self.batch_size is None and self._batch_sampler is None:
            return _as_tensors(self.collate_fn(samples[0]) if self.collate_fn else samples[0])
        return _as_tensors(self.collate_fn(samples)) if self.collate_fn else _stacked(samples)

    def _stream(self, dataset: Any, worker: int | None = None) -> Iterator[list[Any]]:
        if worker is not None and self.worker_init_fn:
            self.worker_init_fn(worker)
        yield from batched(dataset, self.batch_size or 1, self.drop_last)

    def _in_turns(self) -> Iterator[list[Any]]:
        count = self.num_workers
        workers = [WorkerInfo(index, count, copy.copy(self.dataset)) for index in range(count)]
        waiting = deque((worker, self._stream(worker.dataset, worker.id)) for worker in workers)
        while waiting:
            worker, stream = waiting.popleft()
            token = _worker.set(worker)
            try:
                batch = next(stream, None)
            finally:
                _worker.reset(token)
            if batch is not None:
                waiting.append((worker, stream))
                yield batch
