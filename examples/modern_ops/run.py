"""Generate this folder's registry, run each op sharded and dense, and print what was sent."""

import importlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np

import gradsmith as gs
import gradsmith.distributed as dist
from gradsmith.distributed import Placement, Replicate, Shard

HERE = Path(__file__).parent


def generated(folder: str) -> ModuleType:
    command = "gradsmith.cli generate ops.yaml backward.yaml --bind modern_kernels --out"
    out = Path(folder, "modern")
    subprocess.run([sys.executable, "-m", *command.split(), out], cwd=HERE, check=True)
    sys.path += [str(HERE), folder]
    return importlib.import_module("modern")


def show(title: str, op: Callable[..., gs.Tensor], *inputs: tuple[list[int], Placement]) -> None:
    rng, mesh = np.random.default_rng(0), dist.ProcessMesh([0, 1], dim_names=["mp"])
    dense = [gs.to_tensor(rng.normal(size=shape), stop_gradient=False) for shape, _ in inputs]
    sharded = [dist.shard_tensor(x, mesh, [p]) for x, (_, p) in zip(dense, inputs, strict=True)]
    with dist.record_comms() as log:
        op(*sharded).tanh().sum().backward()
    op(*dense).tanh().sum().backward()
    for got, want in zip(sharded, dense, strict=True):
        np.testing.assert_allclose(got.grad.numpy(), want.grad.numpy(), atol=1e-10)
    print(f"{title}, forward and backward:\n{log}\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ops = generated(folder)
        q, kv = ([2, 16, 8, 4], Shard(2)), ([2, 16, 2, 4], Shard(2))
        show("Grouped-query attention, by heads", ops.grouped_attention, q, kv, kv)
        x, weight, bias = ([4, 64], Shard(1)), ([64, 8], Shard(0)), ([8], Replicate())
        show("A row-parallel linear layer", ops.biased_linear, x, weight, bias)
        q, cache = ([2, 4, 8], Replicate()), ([2, 1000, 4, 8], Shard(1))
        show("A sharded cache", lambda *qkv: ops.cached_attention(*qkv)[0], q, cache, cache)
        x, taps = ([2, 1000, 8], Shard(1)), ([4, 8], Replicate())
        show("A causal convolution with a halo", ops.causal_conv, x, taps)

        mesh = dist.ProcessMesh([0, 1])
        params, grads, speeds = (
            [dist.shard_tensor(np.ones((4, 6)), mesh, [p]) for p in (Shard(0), Shard(1))]
            for _ in range(3)
        )
        with dist.record_comms() as log:
            ops.fused_momentum_(params, grads, speeds, gs.to_tensor(np.array(0.1)))
        print(f"A fused update of two layouts:\n{log}")


if __name__ == "__main__":
    main()
