"""A tensor-parallel step on 2 processes with one thread each, and their memory for parameters.

The step is the forward and backward pass of two MLP blocks, cut by columns and then by rows. Two
independent processes that each run the dense step show how well this machine can do at best.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from timing import Row

TOKENS, WIDTH, INNER, BLOCKS = 512, 1024, 4096, 2
BLOCKS_FOR_MEMORY = 16
ROUNDS = 9
SETTINGS = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "GLOO_SOCKET_IFNAME": "lo",
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
}


def matrices(blocks: int) -> Iterator[tuple[np.ndarray, int]]:
    """Each weight, with the dim that is cut. They share one buffer, so copy each in turn."""
    generator, buffer = np.random.default_rng(0), np.empty(WIDTH * INNER, "float32")
    for shape, dim in [((WIDTH, INNER), 1), ((INNER, WIDTH), 0)] * blocks:
        matrix = generator.standard_normal(dtype="float32", out=buffer).reshape(shape)
        matrix *= shape[0] ** -0.5
        yield matrix, dim


def inputs() -> np.ndarray:
    return np.random.default_rng(1).standard_normal((TOKENS, WIDTH), "float32")


def our_weights(blocks: int, is_sharded: bool) -> list[Any]:
    import gradsmith as gs
    import gradsmith.distributed as dist

    mesh = dist.ProcessMesh([0, 1])
    if is_sharded:
        return [dist.shard_tensor(w, mesh, [dist.Shard(d)], False) for w, d in matrices(blocks)]
    return [gs.to_tensor(w, stop_gradient=False) for w, _ in matrices(blocks)]


def stepper(x: Any, weights: list[Any], relu: Any, summed: Any) -> Callable[[], float]:
    def step() -> float:
        out = x
        for up, down in zip(weights[::2], weights[1::2], strict=True):
            out = out + summed(relu(out @ up) @ down)
        loss = (out * out).mean()
        loss.backward()
        for weight in weights:
            weight.grad = None
        return float(loss.item())

    return step


def our_step(is_sharded: bool) -> Callable[[], float]:
    import gradsmith as gs

    return stepper(
        gs.to_tensor(inputs()), our_weights(BLOCKS, is_sharded), gs.ops.relu, lambda y: y
    )


def their_step(rank: int, folder: str) -> Callable[[], float]:
    import torch
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,))
    weights = [
        distribute_tensor(torch.tensor(w), mesh, [Shard(dim)]).requires_grad_()
        for w, dim in matrices(BLOCKS)
    ]
    x = distribute_tensor(torch.from_numpy(inputs()), mesh, [Replicate()])
    return stepper(x, weights, torch.relu, lambda y: y.redistribute(mesh, [Replicate()]))


def measure_steps(world: Any, folder: str) -> dict[str, list[float]]:
    dense = our_step(is_sharded=False)
    steps = {
        "independent": dense,
        "ours": our_step(is_sharded=True),
        "dtensor": their_step(world.rank, folder),
    }
    losses = [step() for step in steps.values()]
    np.testing.assert_allclose(losses, losses[0], rtol=1e-4)
    steps["alone"] = dense if world.rank == 0 else float
    samples: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            seconds, barrier = time.perf_counter() - start, world.Ibarrier()
            while not barrier.Test():  # a rank that spun here would slow the other down
                time.sleep(0.001)
            samples[name].append(1e3 * max(world.allgather(seconds)))
    return samples


def measure_memory(world: Any, is_sharded: bool) -> float:
    """How far building the weights raises the peak resident memory of a process, in MiB."""

    def status(field: str) -> float:
        return (
            int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
        )

    our_weights(0, is_sharded)
    before = status("VmRSS")
    our_weights(BLOCKS_FOR_MEMORY, is_sharded)
    return max(world.allgather(status("VmHWM") - before))


def work(task: str, folder: str) -> None:
    from mpi4py.MPI import COMM_WORLD as world

    if task == "steps":
        result: object = measure_steps(world, folder)
    else:
        result = measure_memory(world, is_sharded=task == "sharded")
    if world.rank == 0:
        Path(folder, "result.json").write_text(json.dumps(result))


def on_two_processes(task: str) -> Any:
    launcher = Path(sysconfig.get_path("scripts"), "mpiexec.gforker")  # for one machine
    with tempfile.TemporaryDirectory() as folder:
        command = [str(launcher), "-n", "2", sys.executable, __file__, task, folder]
        subprocess.run(command, env=os.environ | SETTINGS, check=True, timeout=600)
        return json.loads(Path(folder, "result.json").read_text())


def rows() -> Iterator[Row]:
    times = on_two_processes("steps")
    ours, halves = times["ours"], [sample / 2 for sample in times["independent"]]
    gain, best = (np.median(np.divide(times["alone"], samples)) for samples in (ours, halves))
    label = f"Tensor-parallel step, {gain:.2f} times as fast as one process"
    # At least 0.8 of their speed-up is at most 1.25 of their time.
    yield Row(label, f"2 independent processes, {best:.2f} times", ours, halves, "ms", 1.25)
    yield Row("Tensor-parallel step", "DTensor over gloo", ours, times["dtensor"], "ms", 1)
    sharded, dense = on_two_processes("sharded"), on_two_processes("dense")
    yield Row("Peak memory of a process for parameters", "dense", [sharded], [dense], "MiB", 0.6)


if __name__ == "__main__":
    if sys.argv[1:]:
        work(*sys.argv[1:])
    else:
        print(*rows(), sep="\n")
