"""Generated torch ops beside hand-written `custom_op`s with the same kernels."""

from __future__ import annotations

import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from timing import Row, interleaved, scaled

EXAMPLE = Path(__file__).parents[1] / "examples/modern_ops"
sys.path.append(str(EXAMPLE))
kernels = importlib.import_module("modern_kernels")
Tensor = torch.Tensor


def biased_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """For --bind-torch."""
    return torch.addmm(bias, x, weight)


@torch.library.custom_op("by_hand::bound", mutates_args=())
def bound_by_hand(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return biased_linear(x, weight, bias)


@torch.library.custom_op("by_hand::linear", mutates_args=())
def linear_by_hand(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.from_numpy(kernels.biased_linear(x.numpy(), weight.numpy(), bias.numpy()))


@torch.library.custom_op("by_hand::conv", mutates_args=())
def conv_by_hand(x: Tensor, weight: Tensor) -> Tensor:
    return torch.from_numpy(kernels.causal_conv(x.numpy(), weight.numpy()))


@torch.library.custom_op("by_hand::conv_grad", mutates_args=())
def conv_grad_by_hand(x: Tensor, weight: Tensor, out_grad: Tensor) -> tuple[Tensor, Tensor]:
    x_grad, weight_grad = kernels.causal_conv_grad(x.numpy(), weight.numpy(), out_grad.numpy())
    return torch.from_numpy(x_grad.copy()), torch.from_numpy(weight_grad)


conv_by_hand.register_autograd(
    lambda ctx, out_grad: conv_grad_by_hand(*ctx.saved_tensors, out_grad),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def generated(folder: str, name: str, *options: str):
    command = "gradsmith.cli generate ops.yaml backward.yaml --bind modern_kernels --target torch"
    paths = {"PYTHONPATH": str(Path(__file__).parent)}
    arguments = [sys.executable, "-m", *command.split(), "--out", f"{folder}/{name}", *options]
    subprocess.run(arguments, cwd=EXAMPLE, env=os.environ | paths, check=True, capture_output=True)
    return importlib.import_module(name)


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        sys.path.append(folder)
        ops, bound = generated(folder, "plain"), generated(
            folder, "bound", "--bind-torch", "torch_ops"
        )
    linear = [torch.randn(shape) for shape in ((4, 8), (8, 8), (8,))]
    large = [torch.randn(shape) for shape in ((256, 256), (256, 256), (256,))]
    conv = [torch.randn(shape, requires_grad=True) for shape in ((2, 8, 4), (3, 4))]
    seed = torch.ones(2, 8, 4)
    works = {
        "`biased_linear`, 4 by 8": (lambda op: op(*linear), ops.biased_linear, linear_by_hand),
        "The same, with a bound kernel": (
            lambda op: op(*linear),
            bound.biased_linear,
            bound_by_hand,
        ),
        "`biased_linear`, 256 by 256": (lambda op: op(*large), ops.biased_linear, linear_by_hand),
        "`causal_conv`, 64 elements, forward and backward": (
            lambda op: torch.autograd.grad(op(*conv), conv, seed),
            ops.causal_conv,
            conv_by_hand,
        ),
    }
    for work, (call, *both) in works.items():
        samples = interleaved(
            *(partial(call, op) for op in both), rounds=101, clock=time.thread_time
        )
        yield Row(work, "By hand", *(scaled(sample, 1e6) for sample in samples), "µs", 1.1)
