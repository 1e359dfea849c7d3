"""One of two gloo ranks: RANK FOLDER. Ops on uneven shards must agree with dense, in silence."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch_packages import modern, zoo

R, S0, S1, S2 = Replicate(), Shard(0), Shard(1), Shard(2)
CACHE = [([5, 3, 4], S1), ([5, 7, 3, 4], S2), ([5, 7, 3, 2], S2)]
CALLS = [
    (modern().grouped_attention, [([2, 3, 6, 3], S2), ([2, 5, 3, 3], S2), ([2, 5, 3, 2], S2)], 3),
    (modern().grouped_attention, [([3, 3, 4, 3], S2), ([3, 5, 2, 3], S2), ([3, 5, 2, 2], S2)], 0),
    (modern().grouped_attention, [([3, 3, 4, 3], S0), ([3, 5, 2, 3], S0), ([3, 5, 2, 2], S0)], 0),
    (modern().biased_linear, [([5, 7], S1), ([7, 3], S0), ([3], R)], 0),
    (modern().biased_linear, [([3, 5, 7], S0), ([7, 3], R), ([3], R)], 0),
    (lambda *qkv: modern().cached_attention(*qkv)[0], CACHE, 0),
    (modern().causal_conv, [([2, 8, 5], S2), ([3, 5], S1)], 0),
    (lambda a, b, k: zoo().scale_each([a, b], k)[1], [([5, 3], S1), ([7], S0), ([], R)], 0),
    (zoo().twist, [([5, 7], S0)], 0),
    (zoo().twist, [([5, 7], S1)], 1),
]


def check(mesh, function, inputs, gathered):
    dense = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape, _ in inputs]
    pairs = zip(dense, inputs, strict=True)
    sharded = [distribute_tensor(x.detach(), mesh, [p]).requires_grad_() for x, (_, p) in pairs]
    want = function(*dense)
    seed = torch.randn_like(want)
    with CommDebugMode() as forward:
        got = function(*sharded)
    start = distribute_tensor(seed, mesh, [R if p.is_partial() else p for p in got.placements])
    with CommDebugMode() as backward:
        grads = torch.autograd.grad(got, sharded, start)
    counts = forward.get_total_counts(), backward.get_total_counts()
    assert counts[0] == gathered and (gathered or not counts[1]), (inputs, counts)
    for a, b in zip((got, *grads), (want, *torch.autograd.grad(want, dense, seed)), strict=True):
        torch.testing.assert_close(a.full_tensor(), b)


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), sys.argv[2]
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    line = init_device_mesh("cpu", (2,))
    torch.manual_seed(0)
    for call in CALLS:
        check(line, *call)
    torch.manual_seed(rank)
    copies = [torch.empty(5) for _ in range(2)]
    dist.all_gather(copies, zoo().noise(distribute_tensor(torch.ones(5), line, [R])).to_local())
    assert torch.equal(*copies)
    dist.destroy_process_group()
