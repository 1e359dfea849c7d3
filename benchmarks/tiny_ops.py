"""Ten common ops on 4x4 float32 tensors, beside PyTorch and Paddle. `-v` shows each op."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import paddle
import torch
from timing import Row, interleaved

import gradsmith as gs

Call = Callable[[], Any]
ARRAYS = np.random.default_rng(0).uniform(0.5, 1.5, (3, 4, 4)).astype("float32")
# For each kind of work: whether inputs want gradients, and the target beside PyTorch.
WORKS = {
    "without grad": (False, 0.7),
    "recording": (True, 0.6),
    "forward and backward": (True, 0.5),
}


def calls(library: Any, functional: Any, x: Any, y: Any) -> dict[str, Call]:
    relu, softmax, exp, tanh = functional.relu, functional.softmax, library.exp, library.tanh
    return {
        "add": lambda: x + y,
        "subtract": lambda: x - y,
        "multiply": lambda: x * y,
        "divide": lambda: x / y,
        "matmul": lambda: x @ y,
        "exp": lambda: exp(x),
        "tanh": lambda: tanh(x),
        "relu": lambda: relu(x),
        "sum": lambda: x.sum(),
        "softmax": lambda: softmax(x, -1),
    }


def sides(wants_grad: bool) -> Iterator[tuple[dict[str, Call], Callable[[Any], Any], Any]]:
    """For each framework: its calls, how it makes a tensor, and its first input."""
    makers: list[tuple[Any, Any, Callable[..., Any]]] = [
        (gs, gs.nn.functional, lambda a, grad=False: gs.to_tensor(a, stop_gradient=not grad)),
        (torch, torch.nn.functional, lambda a, grad=False: torch.tensor(a, requires_grad=grad)),
        (
            paddle,
            paddle.nn.functional,
            lambda a, grad=False: paddle.to_tensor(a, None, None, not grad),
        ),
    ]
    for library, functional, make in makers:
        x, y = (make(array, wants_grad) for array in ARRAYS[:2])
        yield calls(library, functional, x, y), make, x


def there_and_back(call: Call, seed: Any) -> None:
    call().backward(seed)


def measure(name: str, work: str) -> list[list[float]]:
    functions, results = [], []
    for table, make, x in sides(WORKS[work][0]):
        function, result = table[name], table[name]()
        if work == "forward and backward":
            function = partial(
                there_and_back, function, make(ARRAYS[2] if result.ndim else ARRAYS[2, 0, 0])
            )
            function()
            result = x.grad
        functions.append(function)
        results.append(result.detach().numpy())
    for result in results[1:]:
        np.testing.assert_allclose(results[0], result, rtol=1e-4, atol=1e-6)
    return interleaved(*functions)


def rows() -> Iterator[Row]:
    beside_paddle, threads = [], torch.get_num_threads()
    torch.set_num_threads(1)  # waking a second thread would only slow PyTorch down here
    for work, (_, target) in WORKS.items():
        times = {name: measure(name, work) for name in next(sides(False))[0]}
        if "-v" in sys.argv:
            for name, samples in times.items():
                print(f"{work:<21} {name:<9}", *(f"{median(s) * 1e6:7.2f}" for s in samples))
        ours, torchs, paddles = (
            [geometric_mean(round_) * 1e6 for round_ in zip(*side, strict=True)]
            for side in zip(*times.values(), strict=True)
        )
        yield Row(f"4x4 ops, {work}", "PyTorch", ours, torchs, "µs", target)
        beside_paddle.append(Row(f"4x4 ops, {work}", "Paddle", ours, paddles, "µs", 0.45))
    torch.set_num_threads(threads)
    yield from beside_paddle


if __name__ == "__main__":
    print(*rows(), sep="\n")
