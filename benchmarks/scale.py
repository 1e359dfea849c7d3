"""How costs grow with the graph, the mesh and the number of shapes, and what importing costs."""

from __future__ import annotations

import gc
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from timing import Row, interleaved, scaled

import gradsmith as gs
import gradsmith.distributed as dist

FIRST_OP = "import gradsmith as gs; x = gs.to_tensor([3.0]); assert (x * x).item() == 9"


def importing() -> Row:
    runs = (
        partial(subprocess.run, [sys.executable, "-c", code], check=True)
        for code in (FIRST_OP, "import numpy")
    )
    ours, theirs = (scaled(samples, 1e3) for samples in interleaved(*runs))
    return Row("Import and first op, in a new process", "importing NumPy", ours, theirs, "ms", 1.3)


def microseconds_per_op(length: int, repeats: int) -> float:
    one = gs.to_tensor([1.0])
    start = time.perf_counter()
    for _ in range(repeats):
        y = x = gs.to_tensor([1.0], stop_gradient=False)
        for _ in range(length):
            y = y * one
        y.backward()
        assert x.grad.item() == 1
    del y
    return (time.perf_counter() - start) / (length * repeats) * 1e6


def graph_size() -> Row:
    pairs = [(microseconds_per_op(10**6, 1), microseconds_per_op(1000, 100)) for _ in range(3)]
    long, short = zip(*pairs, strict=True)
    return Row("Forward and backward per op, 1,000,000 ops", "1,000 ops", long, short, "µs", 1.5)


def step_on(ranks: int, placement: dist.Placement, rows: int) -> Callable[[], None]:
    mesh = dist.ProcessMesh(list(range(ranks)))
    x = dist.shard_tensor(np.ones((rows, 64)), mesh, [placement])
    w = dist.shard_tensor(np.zeros((64, 64)), mesh, [dist.Replicate()], stop_gradient=False)

    def step() -> None:
        w.grad = None
        gs.tanh(x @ w).sum().backward()

    step()
    assert (w.grad.numpy() == rows).all()
    return step


def mesh_size() -> Iterator[Row]:
    many, one = interleaved(step_on(64, dist.Replicate(), 64), step_on(1, dist.Replicate(), 64))
    yield Row(
        "A step on 64 replicated ranks", "one rank", scaled(many, 1e6), scaled(one, 1e6), "µs", 1.2
    )
    many, few = interleaved(step_on(512, dist.Shard(0), 4096), step_on(64, dist.Shard(0), 512))
    per_rank = scaled(many, 1e6 / 512), scaled(few, 1e6 / 64)
    yield Row("A sharded step, per rank, on 512 ranks", "64 ranks", *per_rank, "µs", 1.2)


def changing_shapes() -> Row:
    mesh, held = dist.ProcessMesh([0, 1]), []
    tracemalloc.start()
    for step in range(1, 10_001):
        array = np.ones((step % 100 + 1, step // 100 + 1))
        x = dist.shard_tensor(array, mesh, [dist.Shard(0)], stop_gradient=False)
        (x * x).sum().backward()
        if step in (4000, 10_000):
            gc.collect()
            held.append([tracemalloc.get_traced_memory()[0] / 2**20])
    tracemalloc.stop()
    return Row(
        "Memory after 10,000 steps, each of a new shape", "after 4,000", *held[::-1], "MiB", 1.1
    )


def loading(folder: str, tensors: int, ranks: int) -> Callable[[], None]:
    """Shards of rows are loaded into shards of columns, so each needs a part of every file."""
    mesh, data = dist.ProcessMesh(list(range(ranks))), np.ones((ranks, ranks), "float32")

    def state(values: np.ndarray, dim: int) -> dict[str, gs.Tensor]:
        return {f"w{n}": dist.shard_tensor(values, mesh, [dist.Shard(dim)]) for n in range(tensors)}

    path, target = Path(folder, f"{tensors}-{ranks}"), state(0 * data, 1)
    dist.save_state_dict(state(data, 0), path)
    dist.load_state_dict(target, path)
    assert (target["w0"].numpy() == 1).all()
    return partial(dist.load_state_dict, target, path)


def checkpoint_size() -> Iterator[Row]:
    cases = (
        ("Loading 3,000 tensors on 2 ranks", "300 tensors", (3000, 2), (300, 2)),
        ("Loading 20 tensors on 160 ranks", "16 ranks", (20, 160), (20, 16)),
    )
    for work, peer, *sizes in cases:
        with tempfile.TemporaryDirectory() as folder:
            large, small = interleaved(*(loading(folder, *size) for size in sizes))
        yield Row(work, peer, scaled(large, 1e3), scaled(small, 1e3), "ms", 12)


def dry_run_of_views(count: int) -> None:
    buffer = gs.zeros([count, 4])
    views = [buffer[index] for index in range(count)]
    with dist.dry_run():
        for view in views:
            view.scale_(2.0)


def views() -> Row:
    times = interleaved(partial(dry_run_of_views, 5000), partial(dry_run_of_views, 500), rounds=5)
    many, few = (scaled(samples, 1e3) for samples in times)
    return Row("A dry run that writes 5,000 views of one buffer", "500 views", many, few, "ms", 12)


def planning() -> Row:
    """Every call has new shapes, so nothing is cached. No axis fits a row."""
    mesh, times = dist.ProcessMesh(np.arange(64).reshape([2] * 6).tolist()), []
    first, second = ([dist.Shard(dim) for dim in dims] for dims in ([0, 1, 2] * 2, [2, 2, 1] * 2))
    for size in range(64, 79):
        with dist.dry_run():
            x = dist.shard_tensor(gs.ones([size] * 3), mesh, first)
            y = dist.shard_tensor(gs.ones([size] * 3), mesh, second)
            start = time.perf_counter()
            x @ y
            times.append((time.perf_counter() - start) * 1e3)
    return Row("Planning a product on six mesh axes", "budget", times, [50] * len(times), "ms", 1)


def assigning(size: int, is_recorded: bool, index: object) -> Callable[[], None]:
    x, value = gs.zeros([size, 16]), gs.to_tensor([1.0] * 16, stop_gradient=not is_recorded)
    return partial(x.__setitem__, index, value)


def assignments() -> Iterator[Row]:
    cases = {
        "`x[i] = v`": (False, 3),
        "`x[i] = v`, recorded": (True, 3),
        "`x[ids] = v`": (False, [1, 3]),
    }
    for work, settings in cases.items():
        large, small = interleaved(assigning(10**6, *settings), assigning(10, *settings))
        times = scaled(large, 1e6), scaled(small, 1e6)
        yield Row(f"{work}, 1,000,000 rows", "10 rows", *times, "µs", 1.2)


def rows() -> Iterator[Row]:
    yield importing()
    yield graph_size()
    yield from mesh_size()
    yield changing_shapes()
    yield from checkpoint_size()
    yield views()
    yield planning()
    yield from assignments()


if __name__ == "__main__":
    for row in rows():
        print(row, flush=True)
