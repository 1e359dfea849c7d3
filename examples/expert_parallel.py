"""A mixture of experts in two layouts: a sharded dim of experts, and a sub-mesh for each expert."""

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.distributed import Replicate, Shard

EXPERTS, TOKENS, WIDTH, HIDDEN = 2, 10, 8, 16
MESH = dist.ProcessMesh([[0, 1], [2, 3]], dim_names=["ep", "mp"])
REPLICATED = [Replicate(), Replicate()]


def gates(x: gs.Tensor, router: gs.Tensor) -> gs.Tensor:
    """Each token goes to its likeliest expert. The shape is (experts, tokens, 1)."""
    scores = gs.ops.softmax(x @ router, -1)
    chosen = gs.ops.one_hot(gs.ops.argmax(scores, -1), EXPERTS)
    return (scores * chosen).transpose([1, 0]).unsqueeze([-1])


def stacked(x: gs.Tensor, router: gs.Tensor, up: gs.Tensor, down: gs.Tensor) -> gs.Tensor:
    """All experts in one batched product. Sharded, tokens travel to them and back by all-to-all."""
    weights = gates(x, router)
    sent = x * (weights > 0)
    if x.is_dist():
        sent = dist.reshard(sent, MESH, [Shard(0), Replicate()])
    answers = gs.gelu(sent @ up) @ down
    if x.is_dist():
        answers = dist.reshard(answers, MESH, [Shard(1), Replicate()])
    return (answers * weights).sum([0])


def on_sub_meshes(x: gs.Tensor, router: gs.Tensor, experts: list[list[gs.Tensor]]) -> gs.Tensor:
    """Each expert lives on its own ranks, and is tensor parallel there."""
    answers = []
    for up, down in experts:
        sent = dist.reshard(x, up.process_mesh, [Replicate()])
        answers.append(dist.reshard(gs.gelu(sent @ up) @ down, MESH, x.placements))
    return (gs.stack(answers) * gates(x, router)).sum([0])


def main() -> None:
    rng = np.random.default_rng(0)
    shapes = [(TOKENS, WIDTH), (WIDTH, EXPERTS), (EXPERTS, WIDTH, HIDDEN), (EXPERTS, HIDDEN, WIDTH)]
    dense = [gs.to_tensor(rng.normal(size=shape), stop_gradient=False) for shape in shapes]
    stacked(*dense).square().mean().backward()
    x = dist.shard_tensor(dense[0], MESH, [Shard(0), Replicate()], stop_gradient=True)
    router = dist.shard_tensor(dense[1], MESH, REPLICATED)

    up = dist.shard_tensor(dense[2], MESH, [Shard(0), Shard(2)])
    down = dist.shard_tensor(dense[3], MESH, [Shard(0), Shard(1)])
    with dist.record_comms() as log:
        stacked(x, router, up, down).square().mean().backward()
    np.testing.assert_allclose(up.grad.numpy(), dense[2].grad.numpy(), atol=1e-10)
    print(f"Experts as a sharded dim:\n{log}\n")

    experts = [
        [
            dist.shard_tensor(weight.numpy()[index], MESH[index], [Shard(dim)], stop_gradient=False)
            for weight, dim in ((dense[2], 1), (dense[3], 0))
        ]
        for index in range(EXPERTS)
    ]
    rate = dist.shard_tensor(np.array(0.1), MESH, REPLICATED)  # 0-D, so it may meet any mesh
    with dist.record_comms() as log:
        on_sub_meshes(x, router, experts).square().mean().backward()
        with gs.no_grad():
            for weight in (weight for expert in experts for weight in expert):
                weight.subtract_(rate * weight.grad)
    updated = dense[2].numpy() - 0.1 * dense[2].grad.numpy()
    np.testing.assert_allclose([up.numpy() for up, _ in experts], updated, atol=1e-10)
    print(f"Experts on sub-meshes:\n{log}")


if __name__ == "__main__":
    main()
