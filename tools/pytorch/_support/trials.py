"""Call generated torch ops on NumPy arrays, dense or under DTensor. `verify` judges the results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Replicate

from gradsmith.runtime import Array
from gradsmith.runtime.layout.placements import Placement
from gradsmith.runtime.plan.rows import Row

from .._ranks import Ranks
from .._shards import distribute
from .rows import in_torch
from .values import from_array, tensors_in, to_array


class Trial(NamedTuple):
    """A call. Its arrays are counted in order, with lists spread out."""

    args: Sequence[Any]
    wanted: Sequence[int]  # the arrays whose gradients are taken
    seeds: Sequence[Array | None]  # the gradient of each output


def _with_tensors(args: Any, make: Callable[[Array], Tensor]) -> Any:
    if type(args) in (list, tuple):
        return [_with_tensors(value, make) for value in args]
    return make(args) if isinstance(args, np.ndarray) else args


def _tensor(array: Array) -> Tensor:
    return from_array(array.copy())


def _results(
    function: Callable[..., Any],
    trial: Trial,
    args: list[Any],
    seed: Callable[[Array, Tensor], Tensor],
) -> list[Tensor | None]:
    """The outputs, and then the gradients."""
    inputs = list(tensors_in(args))
    leaves = [inputs[at].requires_grad_() for at in trial.wanted]
    outputs = list(tensors_in(function(*args)))
    pairs = zip(outputs, trial.seeds, strict=False)
    seeded = [
        (out, seed(array, out)) for out, array in pairs if array is not None and out.requires_grad
    ]
    if not (seeded and leaves):
        return [*outputs, *[None] * len(leaves)]
    roots, seeds = zip(*seeded, strict=True)
    return [*outputs, *torch.autograd.grad(roots, leaves, seeds, allow_unused=True)]


def run_dense(function: Callable[..., Any], trial: Trial) -> list[Array | None]:
    torch.manual_seed(0)
    args = _with_tensors(trial.args, _tensor)
    return to_array(_results(function, trial, args, lambda array, _: _tensor(array)))


def run_sharded(
    ranks: Ranks, function: Callable[..., Any], trial: Trial, placements: Sequence[Placement]
) -> tuple[Iterator[list[Array | None]], list[str]]:
    """The results as each replica has them, and the placements of the outputs."""
    theirs = in_torch([Row("", tuple(placements))], len(placements))

    def job(mesh: Any) -> list[Tensor | None]:
        def seed(array: Array, out: Tensor) -> Tensor:
            if not isinstance(out, DTensor):
                return _tensor(array)
            duals = [p if p.is_shard() else Replicate() for p in out.placements]
            return distribute(_tensor(array), mesh, duals)

        rest = iter(theirs)
        args = _with_tensors(trial.args, lambda array: distribute(_tensor(array), mesh, next(rest)))
        return _results(function, trial, args, seed)

    torch.manual_seed(0)
    by_result = list(zip(*ranks.run(job), strict=True))
    copies = [[None] if parts[0] is None else to_array(ranks.whole(parts)) for parts in by_result]
    count = max(map(len, copies), default=0)
    replicas = ([each[index % len(each)] for each in copies] for index in range(count))
    return replicas, [_text(parts[0]) for parts in by_result[: len(trial.seeds)]]


def _text(tensor: Tensor) -> str:
    placement = tensor.placements[0] if isinstance(tensor, DTensor) else Replicate()
    return f"S{placement.dim}" if placement.is_shard() else "P" if placement.is_partial() else "R"
