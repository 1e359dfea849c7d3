"""Datasets, samplers, streams and metrics."""

import numpy as np
import pytest

import gradsmith as gs
from gradsmith import io, metric


class Count(io.IterableDataset):
    def __init__(self, stop):
        self.values = range(stop)

    def __iter__(self):
        return iter(self.values)


def lists(loader):
    return [batch.tolist() for batch in loader]


def test_datasets_made_of_others():
    joined = io.ConcatDataset([[0, 1], [], [2, 3, 4]])
    assert (list(joined), joined[-4]) == ([0, 1, 2, 3, 4], 1)
    assert io.ComposeDataset([[(1, 2)], [3]])[0] == (1, 2, 3)
    assert list(io.ChainDataset([Count(1), Count(2)])) == [0, 0, 1]
    parts = io.random_split(range(10), [0.25, 0.25, 0.5])
    assert [len(part) for part in parts] == [3, 2, 5]
    assert sorted(sample for part in parts for sample in part) == list(range(10))
    with pytest.raises(ValueError, match="add up to 10"):
        io.random_split(range(10), [3, 3])


@pytest.mark.parametrize(
    ("make", "drawn"),
    [
        (lambda: io.RandomSampler(range(30)), set(range(30))),
        (lambda: io.RandomSampler(range(2), True, 50), {0, 1}),
        (lambda: io.SubsetRandomSampler(range(10, 30)), set(range(10, 30))),
        (lambda: io.WeightedRandomSampler([1, 0, 2], 50), {0, 2}),
        (lambda: io.WeightedRandomSampler([0] + [1] * 20, 20, False), set(range(1, 21))),
    ],
)
def test_random_samplers_follow_the_seed(make, drawn):
    runs = [(gs.seed(seed), list(make()))[1] for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]
    assert set(runs[0]) == drawn and len(runs[0]) == len(make())


def test_ranks_share_out_each_batch_and_get_equally_many():
    def batches(**options):
        return [list(io.DistributedBatchSampler(range(9), 2, 2, r, **options)) for r in (0, 1)]

    assert batches() == [[[0, 1], [4, 5], [8]], [[2, 3], [6, 7], [0]]]
    assert batches(drop_last=True) == [[[0, 1], [4, 5]], [[2, 3], [6, 7]]]
    assert {i for rank in batches(shuffle=True) for batch in rank for i in batch} == set(range(9))
    sampler = io.DistributedBatchSampler(range(9), 2, shuffle=True)
    first, second = list(sampler), list(sampler)
    sampler.set_epoch(0)
    assert first == list(sampler) != second and len(first) == len(sampler) == 5


def test_a_loader_takes_a_batch_sampler_or_a_stream():
    assert lists(io.DataLoader([5, 6, 7], batch_sampler=[[2, 0], [1]])) == [[7, 5], [6]]
    assert lists(io.DataLoader(Count(5), batch_size=2, drop_last=True)) == [[0, 1], [2, 3]]
    assert lists(io.DataLoader(np.eye(2), batch_size=None)) == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="omit them"):
        io.DataLoader([5], batch_sampler=[[0]], shuffle=True)


def test_workers_take_turns_on_their_own_copies_of_a_stream():
    def take_part(index):
        io.get_worker_info().dataset.values = [range(3), range(3, 5)][index]

    loader = io.DataLoader(Count(5), num_workers=2, worker_init_fn=take_part)
    assert lists(loader) == lists(loader) == [[0], [3], [1], [4], [2]]
    assert io.get_worker_info() is None


def test_accuracy_adds_up_batches():
    scores, measure = gs.to_tensor([[0.1, 0.7, 0.2], [0.5, 0.3, 0.2]]), metric.Accuracy((1, 2))
    assert measure.update(measure.compute(scores, gs.to_tensor([1, 1]))) == [0.5, 1]
    assert measure.update(measure.compute(scores[:1], gs.to_tensor([[1, 0, 0]]))) == [0, 0]
    assert (measure.accumulate(), measure.name()) == ([1 / 3, 2 / 3], ["acc_top1", "acc_top2"])


def test_binary_measures():
    scores, labels = np.array([0.1, 0.4, 0.4, 0.5, 0.9]), gs.to_tensor([[1], [0], [1], [0], [1]])
    columns = np.stack([1 - scores, scores], 1)
    cases = (metric.Precision(), scores, 1 / 2), (metric.Recall(), scores, 1 / 3)
    for measure, given, right in (*cases, (metric.Auc(), columns, 2.5 / 6)):
        measure.update(given, labels)
        assert measure.accumulate() == pytest.approx(right)
        measure.reset()
        assert measure.accumulate() == 0
