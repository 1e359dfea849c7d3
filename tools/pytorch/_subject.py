"""The function under audit, seen as a map from a list of tensors to named results."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import keyword
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from . import _private


class Subject:
    """The inputs are the tensors among the examples, then a module's parameters and buffers."""

    def __init__(self, fn: Callable[..., Any], examples: Sequence[Any]) -> None:
        if not callable(fn):
            raise TypeError(f"audit takes a function or a module first, not {type(fn).__name__}")
        self.fn, self.module = fn, fn if isinstance(fn, torch.nn.Module) else None
        self._leaves, self._tree = _private.tree_flatten(tuple(examples))
        parameters = dict(self.module.named_parameters()) if self.module is not None else {}
        buffers = dict(self.module.named_buffers()) if self.module is not None else {}
        self.state = [*parameters, *buffers]
        given = _named_tensors(self.module.forward if self.module is not None else fn, examples)
        pairs = [*given, *parameters.items(), *buffers.items()]
        if not pairs:
            kinds = ", ".join(type(example).__name__ for example in examples) or "none"
            raise TypeError(f"audit needs a torch tensor among the examples, and got: {kinds}")
        self.given = len(given)
        self.unsharded = sorted({type(x).__name__ for x in self._leaves if _hides_tensors(x)})
        self.unread: dict[str, str] = {}  # the types of the results that cannot be compared
        self.names = _identifiers([name for name, _ in pairs])
        self.tensors = [_plain(name, tensor) for name, tensor in pairs]
        self.differentiable = [
            i
            for i, (_, tensor) in enumerate(pairs)
            if is_inexact(tensor) and (i < self.given or tensor.requires_grad)
        ]

    def arguments(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """The examples, with `inputs` in their tensors' places."""
        rest = iter(inputs)
        leaves = [next(rest) if torch.is_tensor(leaf) else leaf for leaf in self._leaves]
        return _private.tree_unflatten(leaves, self._tree)

    def run(
        self, leaves: Sequence[torch.Tensor], wanted: Collection[int], written: Collection[int]
    ) -> dict[str, torch.Tensor]:
        """The outputs, and the inputs in `written` after the call, each under its expression."""
        inputs = list(leaves)
        for i in wanted:
            leaves[i].requires_grad_()
            if i in written:  # which a leaf may not be
                inputs[i] = leaves[i].clone()
        if self.module is None:
            out = self.fn(*self.arguments(inputs))
        else:  # on a copy, as the ranks' calls overlap
            state = dict(zip(self.state, inputs[self.given :], strict=True))
            shared = {id(t): t for t in (*self.module.parameters(), *self.module.buffers())}
            module = copy.deepcopy(self.module, shared)
            out = torch.func.functional_call(module, state, self.arguments(inputs))
        results = {}
        for label, leaf in _outputs("out", out):
            if isinstance(leaf, torch.Tensor | int | float | complex):
                results[label] = leaf if torch.is_tensor(leaf) else _number(leaf)
            elif _holds_numbers(leaf):
                self.unread.setdefault(label, type(leaf).__name__)
        return results | {self.names[i]: inputs[i] for i in written}


def _outputs(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each part of a result under its expression, also inside dataclasses."""
    for path, leaf in _private.tree_flatten_with_path(value)[0]:
        label = name + _private.keystr(path)
        if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            for field in dataclasses.fields(leaf):
                yield from _outputs(f"{label}.{field.name}", getattr(leaf, field.name, None))
        else:
            yield label, leaf


def _holds_numbers(value: Any) -> bool:
    return not isinstance(value, str | bytes | torch.dtype | torch.device | None)


def _hides_tensors(value: Any) -> bool:
    """Whether it is an object with tensors among its attributes, or a module that has some."""
    names = getattr(value, "__dict__", None) or getattr(value, "__slots__", ())
    parts = [getattr(value, name, None) for name in names]
    if isinstance(value, torch.nn.Module):
        parts.append(list(value.state_dict().values()))
    return not torch.is_tensor(value) and any(map(torch.is_tensor, _private.tree_leaves(parts)))


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def gradients(
    results: Sequence[torch.Tensor], leaves: Sequence[torch.Tensor]
) -> list[torch.Tensor | None]:
    """The gradients of a sum of the results, with another weight for each element."""
    loss: Any = 0
    for number, result in enumerate(results, 1):
        whole = result.full_tensor() if isinstance(result, DTensor) else result
        weights = torch.linspace(number, number + 1, whole.numel()).view(whole.shape)
        loss = loss + (whole * weights).sum().real
    if not loss.requires_grad:
        return [None] * len(leaves)
    return list(torch.autograd.grad(loss, leaves, allow_unused=True))


def _number(value: complex) -> torch.Tensor:
    return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)


def _plain(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if isinstance(tensor, DTensor):
        raise TypeError(f"{name} is a DTensor; audit shards it itself, so pass its full_tensor()")
    if torch.nn.parameter.is_lazy(tensor):
        raise TypeError(f"{name} is not initialised; call the lazy module once before the audit")
    if tensor.is_meta or tensor.is_nested or tensor.is_quantized or tensor.layout != torch.strided:
        raise TypeError(f"{name} is a meta, nested, quantized or sparse tensor; pass a plain one")
    return tensor.detach().cpu().clone(memory_format=torch.contiguous_format)


def _named_tensors(
    fn: Callable[..., Any], examples: Sequence[Any]
) -> list[tuple[str, torch.Tensor]]:
    try:
        parameters = inspect.signature(fn).parameters.values()
        names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
    except (TypeError, ValueError):  # most built-in functions have no signature
        names = []
    names += [f"x{i}" for i in range(len(names), len(examples))]
    return [
        (name + _private.keystr(path), leaf)
        for name, example in zip(names, examples, strict=False)
        for path, leaf in _private.tree_flatten_with_path(example)[0]
        if torch.is_tensor(leaf)
    ]


def _identifiers(names: list[str]) -> list[str]:
    """Distinct variable names, which a finding's script can use beside its own."""
    taken = ["fn", "grads", "leaves", "loss", "out", "state", "torch", "whole"]
    for text in names:
        name = "_".join(re.findall(r"\w+", text, re.ASCII))
        name = name if name.isidentifier() else f"m{name}"
        while name in taken or keyword.iskeyword(name):
            name += "_"
        taken.append(name)
    return taken[-len(names) :]
