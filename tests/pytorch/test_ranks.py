import itertools
import sys
import threading

import pytest

torch = pytest.importorskip("torch")

import torch.distributed as dist
from torch.distributed.tensor import Partial, Replicate, Shard

from gradsmith.pytorch import _private
from gradsmith.pytorch._ranks import RankError, Ranks
from gradsmith.pytorch._shards import distribute

PLACEMENTS = [Replicate(), Shard(0), Shard(1), Partial()]


@pytest.mark.parametrize("shape", [(2,), (3,), (2, 2)])
def test_our_cuts_and_joins_are_exact_and_agree_with_dtensor(shape):
    x = torch.randn(5, 2, generator=torch.Generator().manual_seed(0))
    x[0, 0] = torch.inf
    with Ranks(shape) as ranks:
        for placements in itertools.product(PLACEMENTS, repeat=len(shape)):
            parts = ranks.run(lambda mesh, p=placements: distribute(x, mesh, p))
            theirs = ranks.run(lambda mesh, parts=parts: parts[mesh.get_rank()].full_tensor())
            assert all(torch.equal(copy, x) for copy in [*ranks.whole(parts), *theirs])


def raises(mesh):
    return 1 / 0 if mesh.get_rank() else dist.barrier()


def leaves(mesh):
    return None if mesh.get_rank() else dist.barrier()


def disagrees(mesh):
    dist.all_reduce(torch.ones(1 + mesh.get_rank()))


def spins(mesh):
    while mesh.get_rank():
        pass
    dist.barrier()


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (raises, "rank 1: ZeroDivisionError"),
        (leaves, "rank 0: Hang: waits in AllReduce"),
        (disagrees, "different sizes"),
        (spins, "rank 1: TimeoutError"),
    ],
)
def test_a_failing_rank_is_reported_and_nothing_is_left_behind(job, message):
    hook = sys.excepthook
    with Ranks((2,), timeout=1) as ranks:
        with pytest.raises(RankError, match=message):
            ranks.run(job)
        assert ranks.run(lambda mesh: dist.barrier() or mesh.get_rank()) == [0, 1]
    for thread in threading.enumerate():
        if thread.name.startswith("gradsmith rank"):
            thread.join(5)
            assert not thread.is_alive()
    assert not dist.is_initialized() and sys.excepthook is hook


def test_attention_on_an_empty_shard_raises_instead_of_crashing():
    attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    x = torch.ones(1, 1, 1, 2)
    with Ranks((2,)) as ranks:
        assert torch.equal(ranks.run(lambda mesh: attention(x, x, x))[1][0], x)
        with pytest.raises(RankError, match=r"rank 1: .*may crash"):
            ranks.run(lambda mesh: attention(x[:, :, mesh.get_rank() :], x, x))


def test_a_missing_private_name_is_explained():
    with pytest.raises(ImportError, match=r"torch\._gone, which PyTorch .* lacks.*pip install"):
        _private.find("torch:_gone")
