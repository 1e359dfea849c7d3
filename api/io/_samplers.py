"""Orders of a dataset's indices, and batches of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from types import GenericAlias
from typing import Any

import numpy as np

import gradsmith as gs
from gradsmith.runtime.comm import seeds


def positive(name: str, value: int) -> int:
    if not isinstance(value, (int, np.integer)) or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")
    return int(value)


def batched(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    rest = iter(items)
    while len(batch := list(islice(rest, size))) >= (size if drop_last else 1):
        yield batch


class Sampler:
    """Subclass it, and give it `__iter__` over indices, and `__len__`."""

    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler):
    """Every index, in order."""

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler):
    """`num_samples` random indices, by default as many as there are, or those of `generator`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._count = None if num_samples is None else positive("num_samples", num_samples)
        if not replacement and len(self) > len(data_source):
            raise ValueError(f"{len(self)} samples out of {len(data_source)} need replacement=True")

    @property
    def num_samples(self) -> int:
        return self._count or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        if self.generator is None and self.replacement:
            return iter(gs.randint(0, len(self.data_source), [len(self)]).tolist())
        return islice(self.generator or gs.randperm(len(self.data_source)).tolist(), len(self))

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler):
    """Some indices, in a random order."""

    def __init__(self, indices: Sequence[int]) -> None:
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[place] for place in gs.randperm(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler):
    """Indices drawn with probabilities that are proportional to their weights."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        self.weights, self.replacement = np.asarray(weights, np.float64), replacement
        self.num_samples = positive("num_samples", num_samples)
        needed = 1 if replacement else num_samples
        is_valid = (np.isfinite(self.weights) & (self.weights >= 0)).all()
        if self.weights.ndim != 1 or not is_valid or np.count_nonzero(self.weights) < needed:
            raise ValueError(
                f"the weights must be a vector of finite numbers, none negative and at least "
                f"{needed} above zero"
            )

    def __iter__(self) -> Iterator[int]:
        draw, chances = np.random.default_rng(seeds.draw()), self.weights / self.weights.sum()
        return iter(draw.choice(len(chances), len(self), self.replacement, chances).tolist())

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler):
    """Lists of `batch_size` indices, of a dataset or from a sampler."""

    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None) or (shuffle and dataset is None):
            raise ValueError(
                "BatchSampler takes either a dataset, which it may shuffle, or a sampler"
            )
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        self.sampler, self.shuffle, self.drop_last = sampler, shuffle, drop_last
        self.batch_size = positive("batch_size", batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + bool(rest and not self.drop_last)


class DistributedBatchSampler(BatchSampler):
    """One rank's batches. The first samples are repeated until all ranks have equally many.

    A shuffled order depends on the epoch alone, which counts up unless `set_epoch` sets it.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        ranks = gs.distributed.get_world_size() if num_replicas is None else num_replicas
        self.nranks = positive("num_replicas", ranks)
        self.local_rank = gs.distributed.get_rank() if rank is None else rank
        if not 0 <= self.local_rank < ranks:
            raise ValueError(f"rank {self.local_rank} is not among {ranks} replicas; pass rank too")
        self.dataset, self.epoch, self.num_samples = dataset, 0, -(-len(dataset) // ranks)
        super().__init__(None, range(self.num_samples), False, batch_size, drop_last)
        self.shuffle = shuffle

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.num_samples * self.nranks)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        step = self.batch_size * self.nranks
        for start in range(0, len(self) * step, step):
            yield order[start : start + step].reshape(self.nranks, -1)[self.local_rank].tolist()
