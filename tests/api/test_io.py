"""Data loading, accuracy, and the small conveniences that Paddle scripts use."""

import numpy as np
import pytest

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.io import DataLoader, Dataset, TensorDataset


class Squares(Dataset):
    def __getitem__(self, index):
        return np.array([index], "float32"), {"square": index**2}

    def __len__(self):
        return 5


def test_batches_keep_the_structure_of_a_sample():
    loader = DataLoader(Squares(), batch_size=2)
    assert [(x.shape, y["square"].tolist()) for x, y in loader()] == [
        ((2, 1), [0, 1]),
        ((2, 1), [4, 9]),
        ((1, 1), [16]),
    ]
    assert (len(loader), len(list(DataLoader(Squares(), batch_size=2, drop_last=True)))) == (3, 2)


def test_shuffling_follows_the_seed_and_keeps_rows_together():
    rows = gs.arange(20)
    loader = DataLoader(TensorDataset([rows, -rows]), batch_size=20, shuffle=True)
    epochs = []
    for seed in (1, 1, 2):
        gs.seed(seed)
        [(x, y)] = loader
        assert sorted(x.tolist()) == rows.tolist() and (-x).tolist() == y.tolist()
        epochs.append(x.tolist())
    assert epochs[0] == epochs[1] != epochs[2]
    with pytest.raises(ValueError, match=r"one length, not \[20, 3\]"):
        TensorDataset([rows, rows[:3]])


def test_accuracy():
    scores, labels = gs.to_tensor([[0.1, 0.7, 0.2], [0.5, 0.3, 0.2]]), gs.to_tensor([[1], [1]])
    assert [gs.metric.accuracy(scores, labels, k).item() for k in (1, 2)] == [0.5, 1]


def test_conveniences():
    w = gs.to_tensor([5.0, 5.0], stop_gradient=False, place="cpu")
    assert w.uniform_(0, 1).cpu() is w and w.numpy().max() < 1
    assert w.normal_(100, 1).numpy().min() > 90
    with gs.set_grad_enabled(False):
        assert gs.clone(w).stop_gradient
    gs.clone(w).backward(grad_tensor=gs.full([2], 3.0))
    assert w.grad.tolist() == [3, 3]


def test_optimizer_state_of_an_uneven_local_parameter():
    w = dist.per_rank(dist.ProcessMesh([0, 1]), lambda rank: np.ones(3 - rank), False)
    optimizer = gs.optimizer.Adam(0.25, parameters=[w])
    (w * w).sum().backward()
    optimizer.step()
    for rank, shard in w.local_shards().items():
        np.testing.assert_allclose(shard, [0.75] * (3 - rank), rtol=1e-6)
