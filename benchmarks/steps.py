"""Training steps of an MLP, a GPT block and a Llama, and their peak memory, beside PyTorch.

Each side trains in a fresh process of its own, so the two share no allocator and no threads. They
take turns, and a turn ends only when that side's worker threads have stopped spinning.
`OMP_NUM_THREADS` limits both.
"""

from __future__ import annotations

import os
import pickle
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from timing import ROUNDS, Row

BATCH, LENGTH, WIDTH, HEADS, VOCABULARY = 8, 128, 256, 4, 4096
LLAMA_LENGTH = 512
LLAMA = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 4}  # SmolLM2's widths
LLAMA |= {"num_attention_heads": 9, "num_key_value_heads": 3, "vocab_size": 49152}
LLAMA |= {"rope_theta": 100_000, "rms_norm_eps": 1e-5, "tie_word_embeddings": True}
# For each model: its row, the targets for time and for memory, and the steps in a turn.
MODELS = {
    "mlp": ("MLP training step", 0.95, 1.25, 15),
    "gpt": ("GPT block step", 1.0, 1.25, 4),
    "llama": ("Llama step", 1.0, 1.0, 1),
}
SIDES = ("gradsmith", "numba", "torch")  # the second is gradsmith with its `fast` extra
CHECKED_STEPS = 5


def mlp(nn: Any) -> Any:
    return nn.Sequential(
        nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
    )


def gpt(nn: Any, base: Any, attend: Callable[[Any], Any], gelu: Callable[[Any], Any]) -> Any:
    class GPT(base):
        def __init__(self) -> None:
            super().__init__()
            self.tokens, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
            self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(WIDTH) for _ in range(3))
            self.qkv, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
            self.head = nn.Linear(WIDTH, VOCABULARY)

        def forward(self, ids: Any) -> Any:
            x = self.tokens(ids) + self.places.weight
            qkv = self.qkv(self.norm1(x)).reshape([BATCH, LENGTH, 3, HEADS, -1])
            x = x + self.merge(attend(qkv.unbind(2)).reshape([BATCH, LENGTH, WIDTH]))
            x = x + self.down(gelu(self.up(self.norm2(x))))
            return self.head(self.norm3(x)).reshape([-1, VOCABULARY])

    return GPT()


class Trainer:
    """The same model, weights and batch in either library."""

    def __init__(self, library: Any, name: str) -> None:
        self.library, self.random = library, np.random.default_rng(0)
        self.cross_entropy = library.nn.functional.cross_entropy
        if name == "mlp":
            batch = self.random.random((256, 784), "float32"), self.random.integers(0, 10, 256)
        elif name == "llama":
            text = self.random.integers(0, LLAMA["vocab_size"], (1, LLAMA_LENGTH + 1))
            batch = text[:, :-1].copy(), text[:, 1:]
        else:
            text = self.random.integers(0, VOCABULARY, (BATCH, LENGTH + 1))
            batch = text[:, :-1].copy(), text[:, 1:].reshape(-1)
        prepare = self.prepare_torch if library.__name__ == "torch" else self.prepare_gradsmith
        prepare(name, batch)

    def prepare_gradsmith(self, name: str, batch: Any) -> None:
        gs, nn, functional = self.library, self.library.nn, self.library.nn.functional

        def attend(qkv: Any) -> Any:
            return functional.scaled_dot_product_attention(*qkv, is_causal=True)

        if name == "llama":
            sys.path.append(str(Path(__file__).parents[1] / "examples"))
            model = import_module("llama").Llama(LLAMA)
        else:
            model = mlp(nn) if name == "mlp" else gpt(nn, nn.Layer, attend, nn.GELU(True))
        self.model, self.weights = model, dict(model.named_parameters())
        for key in sorted(self.weights):
            self.weights[key].set_value(self.initial(key, self.weights[key].shape))
        if name == "mlp":
            self.optimizer = gs.optimizer.SGD(0.01, model.parameters())
        else:
            self.optimizer = gs.optimizer.AdamW(1e-3, parameters=model.parameters())
        self.clear, self.batch = self.optimizer.clear_grad, list(map(gs.to_tensor, batch))

    def prepare_torch(self, name: str, batch: Any) -> None:
        torch, nn, functional = self.library, self.library.nn, self.library.nn.functional

        def attend(qkv: Any) -> Any:
            by_head = (part.transpose(1, 2) for part in qkv)
            return functional.scaled_dot_product_attention(*by_head, is_causal=True).transpose(1, 2)

        if name == "llama":
            model, batch = import_module("torch_llama").Llama(LLAMA, LLAMA_LENGTH), (
                batch[0],
                batch[1][0],
            )
        else:
            model = mlp(nn) if name == "mlp" else gpt(nn, nn.Module, attend, nn.GELU("tanh"))
        self.model, self.weights = model, {}
        for key, parameter in sorted(model.named_parameters()):
            is_linear = isinstance(model.get_submodule(key.rpartition(".")[0]), nn.Linear)
            weight = self.weights[key] = parameter.detach().t() if is_linear else parameter.detach()
            weight.copy_(torch.from_numpy(self.initial(key, tuple(weight.shape))))
        if name == "mlp":
            self.optimizer = torch.optim.SGD(model.parameters(), 0.01)
        else:
            self.optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
        self.clear, self.batch = self.optimizer.zero_grad, list(map(torch.from_numpy, batch))

    def initial(self, key: str, shape: Any) -> Any:
        values = self.random.standard_normal(tuple(shape), "float32")
        values *= 0.03
        values += "norm" in key and key.endswith("weight")
        return values

    def step(self) -> float:
        inputs, labels = self.batch
        if hasattr(self.model, "loss"):
            loss = self.model.loss(inputs, labels)
        else:
            loss = self.cross_entropy(self.model(inputs), labels)
        loss.backward()
        self.optimizer.step()
        self.clear()
        return float(loss.item())

    def arrays(self) -> dict[str, Any]:
        return {key: weight.numpy().copy() for key, weight in self.weights.items()}


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def await_idle_threads() -> None:
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return


def serve(side: str, name: str) -> None:
    """Report the first steps, and then time a turn for each line of input."""

    def reply(value: object) -> None:
        await_idle_threads()
        pickle.dump(value, sys.stdout.buffer)
        sys.stdout.buffer.flush()

    library = import_module("torch" if side == "torch" else "gradsmith")
    # Both load some modules at first use. Those count as import, not as the step's memory.
    for module in ["_dynamo"] if side == "torch" else ["nn", "optimizer"]:
        import_module(f"{library.__name__}.{module}")
    os.environ["NUMBA_DISABLE_JIT"] = str(int(side != "numba"))
    imported = megabytes("VmRSS")
    trainer = Trainer(library, name)
    losses = [trainer.step() for _ in range(CHECKED_STEPS)]
    reply((megabytes("VmHWM") - imported, losses, trainer.arrays()))
    for _ in sys.stdin:
        seconds = []
        for _ in range(1 + MODELS[name][-1]):
            start = time.perf_counter()
            trainer.step()
            seconds.append(time.perf_counter() - start)
        reply(statistics.median(seconds[1:]) * 1e3)  # the first step wakes the threads


def check(ours: Any, theirs: Any) -> None:
    (_, our_losses, our_weights), (_, their_losses, their_weights) = ours, theirs
    np.testing.assert_allclose(our_losses, their_losses, rtol=1e-4)
    assert our_losses[-1] < our_losses[0] and our_weights.keys() == their_weights.keys()
    for key, weight in our_weights.items():
        # Adam magnifies the rounding of gradients near 0, so a few elements may stray.
        error = np.abs(weight - their_weights[key])
        assert np.median(error) < 1e-6 and error.max() < 1e-3, (key, error.max())


def measure(
    name: str, sides: tuple[str, ...], rounds: int
) -> tuple[list[float], list[list[float]]]:
    """Each side's peak memory, and its milliseconds per step in each round."""
    threads = os.environ.get("OMP_NUM_THREADS") or str(len(os.sched_getaffinity(0)))
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads)
    with ExitStack() as stack:
        workers: list[Any] = []
        for side in sides:
            command, pipe = [sys.executable, __file__, side, name], subprocess.PIPE
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | limits)
            workers.append(stack.enter_context(worker))
        reports = [pickle.load(worker.stdout) for worker in workers]
        for ours in reports[:-1]:
            check(ours, reports[-1])
        samples: list[list[float]] = [[] for _ in workers]
        for _ in range(rounds):
            for worker, column in zip(workers, samples, strict=True):
                worker.stdin.write(b"\n")
                worker.stdin.flush()
                column.append(pickle.load(worker.stdout))
    return [report[0] for report in reports], samples


def rows() -> Iterator[Row]:
    memory = []
    for name, (work, target, memory_target, _) in MODELS.items():
        sides = SIDES[::2] if name == "mlp" else SIDES  # the MLP has no compiled loop
        # How a process's memory happens to lie affects all its steps, so there are several.
        peaks, times = zip(*(measure(name, sides, ROUNDS // 3) for _ in range(3)), strict=True)
        *ours, theirs = (list(chain(*side)) for side in zip(*times, strict=True))
        *our_peaks, their_peaks = zip(*peaks, strict=True)
        for title, own, peak in zip((work, f"{work} with numba"), ours, our_peaks, strict=False):
            yield Row(title, "PyTorch", own, theirs, "ms", target)
            memory.append(
                Row(f"{title}, peak memory", "PyTorch", peak, their_peaks, "MiB", memory_target)
            )
    yield from memory


if __name__ == "__main__":
    if sys.argv[1:]:
        serve(*sys.argv[1:])
    else:
        print(*rows(), sep="\n")
