"""What a plain call does, op by op: which ops it runs, how precisely, and what is random."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import torch

from . import _private


class Watch(_private.TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.ops: list[Any] = []
        self.epsilon = torch.finfo(torch.float64).eps  # of the coarsest dtype that was met
        self.ignore_index: int | None = None  # the label that a loss leaves out
        self._random: dict[int, torch.Tensor] = {}  # by address, so held alive
        self._escaped = False  # a random value reached Python, where we cannot follow it
        self._outside = _outside_state()

    def is_random(self, tensor: torch.Tensor) -> bool:
        return self._escaped or _address(tensor) in self._random

    def __exit__(self, *details: object) -> None:
        self._escaped |= self._outside != _outside_state()
        super().__exit__(*details)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.get_rng_state()
        out = op(*args, **(kwargs or {}))
        given = _private.tree_leaves((args, kwargs))
        inputs = [leaf for leaf in given if torch.is_tensor(leaf)]
        outputs = [leaf for leaf in _private.tree_leaves(out) if torch.is_tensor(leaf)]
        for tensor in (*inputs, *outputs):
            if tensor.is_floating_point() or tensor.is_complex():
                self.epsilon = max(self.epsilon, torch.finfo(tensor.dtype).eps)
        if isinstance(op, _private.OpOverload):
            self.ops.append(op)
            named = dict(zip(_private.argument_names(op), args, strict=False))
            self.ignore_index = named.get("ignore_index", self.ignore_index)
        if (
            not torch.equal(before, torch.get_rng_state())
            or any(isinstance(leaf, torch.Generator) for leaf in given)
            or any(map(self.is_random, inputs))
        ):
            self._random |= {_address(tensor): tensor for tensor in outputs}
            self._escaped |= not outputs
        return out


def _address(tensor: torch.Tensor) -> int:
    has_storage = tensor.layout == torch.strided and tensor.numel()
    return tensor.untyped_storage().data_ptr() if has_storage else id(tensor)


def _outside_state() -> tuple[object, ...]:
    _, keys, *position = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), position
