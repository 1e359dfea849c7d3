"""A mixture of experts with a capacity, as in GShard. Tokens reach their experts by all-to-all.

Tokens are [groups, tokens, width]. Each group has a fixed number of slots at each expert, so no
shape depends on the routing, and a dry run can count the traffic.
"""

import math

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith.distributed import Replicate, Shard

CHOICES, CAPACITY_FACTOR = 2, 1.25


def route(x: gs.Tensor, router: gs.Tensor) -> tuple[gs.Tensor, gs.Tensor, gs.Tensor, int]:
    """Each choice's gate, expert and place in that expert's queue; and the capacity of a queue.

    They are [groups, CHOICES * tokens], with all first choices before the second ones. A choice
    that finds its expert full is dropped: its gate is 0.
    """
    count = router.shape[1]
    capacity = math.ceil(CAPACITY_FACTOR * CHOICES * x.shape[1] / count)
    scores, experts = gs.topk(x @ router, CHOICES)
    gates, experts = (t.transpose([0, 2, 1]).flatten(1) for t in (F.softmax(scores), experts))
    queues = F.one_hot(experts, count).astype("int64")
    places = (queues.cumsum(1) * queues).sum(2) - 1
    return gates * (places < capacity), experts, places, capacity


def expert(x: gs.Tensor, gate: gs.Tensor, up: gs.Tensor, down: gs.Tensor) -> gs.Tensor:
    return F.swiglu(x @ gate, x @ up) @ down


def split_by(x: gs.Tensor, dim: int) -> gs.Tensor:
    """Shard that dim over the mesh's first axis."""
    if not x.is_dist():
        return x
    return dist.reshard(x, x.process_mesh, [Shard(dim), *[Replicate()] * (x.process_mesh.ndim - 1)])


def mixture(x: gs.Tensor, router: gs.Tensor, *weights: gs.Tensor) -> gs.Tensor:
    """`weights` hold the experts along their first dim."""
    (groups, tokens, width), count = x.shape, router.shape[1]
    gates, experts, places, capacity = route(x, router)
    # Dropped choices all go to one spare slot, which is cut off. Nobody reads an unused slot.
    spare = count * capacity
    slots = gs.where(places < capacity, experts * capacity + places, spare)
    choosers = gs.zeros_like(slots) + gs.arange(CHOICES * tokens) % tokens
    unused = gs.zeros_like(slots[:, :1]).expand([groups, spare + 1])
    sources = gs.put_along_axis(unused, slots, choosers, 1)[:, :spare]

    sent = gs.take_along_axis(x, sources.unsqueeze(2), 1).reshape([groups, count, capacity, width])
    received = split_by(sent, 1).transpose([1, 0, 2, 3]).flatten(1, 2)
    answers = expert(received, *weights).reshape([count, groups, capacity, width])
    returned = split_by(answers, 1).transpose([1, 0, 2, 3]).flatten(1, 2)

    chosen = gs.take_along_axis(returned, (slots % spare).unsqueeze(2), 1) * gates.unsqueeze(2)
    return chosen.reshape([groups, CHOICES, tokens, width]).sum(1)


def dense_mixture(x: gs.Tensor, router: gs.Tensor, *weights: gs.Tensor) -> gs.Tensor:
    """The same values, from every expert's answer to every token."""
    gates, experts, _, _ = route(x, router)
    shares = (gates.unsqueeze(2) * F.one_hot(experts, router.shape[1])).reshape(
        [x.shape[0], CHOICES, x.shape[1], -1]
    )
    return gs.einsum("gcte,getw->gtw", shares, expert(x.unsqueeze(1), *weights))


def tensors(
    groups: int, tokens: int, width: int, hidden: int, count: int, dtype: str
) -> list[gs.Tensor]:
    wide = (count, width, hidden)
    shapes = [(groups, tokens, width), (width, count), wide, wide, (count, hidden, width)]
    return [gs.randn(shape, dtype) for shape in shapes]


def sharded(dense: list[gs.Tensor], mesh: dist.ProcessMesh) -> list[gs.Tensor]:
    """Groups and experts are split over the first axis, and each expert over a second, if any."""
    first = [Shard(0), Replicate(), Shard(0), Shard(0), Shard(0)]
    second = [Replicate(), Replicate(), Shard(2), Shard(2), Shard(1)]
    layouts = zip(dense, first, second, strict=True)
    return [dist.shard_tensor(x, mesh, both[: mesh.ndim], False) for x, *both in layouts]


def mixtral_report(tokens: int = 4096) -> "gs.report.Report":
    """One layer of Mixtral 8x7B, forward and backward, with an expert and a group on each rank."""
    mesh = dist.ProcessMesh(list(range(8)), dim_names=["ep"])
    with dist.dry_run() as report:
        inputs = sharded(tensors(8, tokens, 4096, 14336, 8, "bfloat16"), mesh)
        report.restart()
        mixture(*inputs).square().mean().backward()
    return report


def main() -> None:
    gs.seed(0)
    dense = tensors(groups=2, tokens=12, width=8, hidden=16, count=6, dtype="float64")
    for tensor in dense:
        tensor.stop_gradient = False
    expected = dense_mixture(*dense)
    expected.square().mean().backward()

    inputs = sharded(dense, dist.ProcessMesh([[0, 1], [2, 3]], dim_names=["ep", "mp"]))
    with dist.record_comms() as log:
        out = mixture(*inputs)
        out.square().mean().backward()
    np.testing.assert_allclose(out.numpy(), expected.numpy(), atol=1e-9)
    for ours, theirs in zip(inputs, dense, strict=True):
        np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), atol=1e-9)
    dropped = int((route(*dense[:2])[0] == 0).sum())
    print(f"Equal to the dense form, with {dropped} choices dropped:\n{log}\n")
    sent = mixtral_report().sent["ep", "all_to_all"]
    print(f"A layer of Mixtral sends {sent / 2**20:.0f} MiB from each of 8 ranks by all-to-all.")


if __name__ == "__main__":
    main()
