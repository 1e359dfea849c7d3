"""For generated torch ops that are made of other ops: formulas, in-place forms, random keys."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate

from gradsmith.runtime.layout.spec import members

from .. import _private
from .values import HALVES, beside, map_tensors, tensors_in, widened

_Function = Callable[..., Any]
_KINDS_OF_CALLS = 256
_libraries: dict[str, Any] = {}  # an op is registered for as long as its library lives


def composite_op(qualified: str, schema: str) -> Callable[[_Function], Any]:
    """Register a function of torch ops, through which autograd, DTensor and the compiler see."""
    namespace, name = qualified.split("::")
    are_lists = ["[]" in kind for kind in schema.rpartition("->")[2].split(",")]

    def register(function: _Function) -> Any:
        _libraries.pop(qualified, None)  # the package is being imported anew
        library = _libraries[qualified] = torch.library.Library(namespace, "FRAGMENT")
        library.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])

        def run(*args: Any) -> Any:
            outputs = unshared(function(*args), args)
            return _with_empty_lists(outputs, are_lists) if any(are_lists) else outputs

        library.impl(name, run, "CompositeImplicitAutograd")
        op = getattr(getattr(torch.ops, namespace), name).default
        op.__doc__ = function.__doc__
        return op

    return register


def _with_empty_lists(outputs: Any, are_lists: Sequence[bool]) -> Any:
    """The dispatcher takes None for an absent tensor, but not for an absent list."""
    if len(are_lists) == 1:
        return outputs or []
    pairs = zip(outputs, are_lists, strict=True)
    return tuple([] if is_list and output is None else output for output, is_list in pairs)


def unshared(outputs: Any, inputs: Sequence[Any]) -> Any:
    """The outputs, with copies of those that share memory with an input or with one another."""
    held = {id(_private.base_of(tensor)) for tensor in tensors_in(inputs)}

    def own(tensor: Tensor) -> Tensor:
        if id(base := _private.base_of(tensor)) in held:
            return tensor.clone()
        held.add(id(base))
        return tensor

    return map_tensors(own, outputs)


def in_float32(formula: _Function) -> _Function:
    """Make a formula compute half precision in float32, and round its results once."""
    known: dict[str, list[torch.dtype] | None] = {}

    def dtypes_of_results(args: Any) -> list[torch.dtype] | None:
        blanks = map_tensors(lambda x: torch.empty(x.shape, dtype=x.dtype, device="meta"), args)
        try:
            return [result.dtype for result in tensors_in(formula(*blanks))]
        except Exception:  # a shape depends on data, or it is a mistake that the real run reports
            return None

    @wraps(formula)
    def call(*args: Any) -> Any:
        if not any(tensor.dtype in HALVES for tensor in tensors_in(args)):
            return formula(*args)
        key = repr(map_tensors(lambda x: (x.shape, x.dtype), args))
        if key not in known:
            if len(known) >= _KINDS_OF_CALLS:
                known.clear()
            known[key] = dtypes_of_results(args)
        if (found := known[key]) is None:
            return formula(*args)
        rest = iter(found)
        return map_tensors(lambda result: result.to(next(rest)), formula(*widened(*args)))

    return call


def draw(*inputs: Any) -> Tensor:
    """A kernel's `draw`, from PyTorch's generator. Ranks agree on the largest of theirs."""
    key = torch.randint(2**62, ())
    mesh = next((x.device_mesh for x in tensors_in(inputs) if isinstance(x, DTensor)), None)
    return key if mesh is None else DTensor.from_local(key, mesh, [Partial("max")] * mesh.ndim)


def run_in_place(
    op: _Function, args: list[Any], targets: list[Any], is_update: bool = False
) -> Any:
    """Run the plain op, and write each output into its target, if it has one."""
    with torch.set_grad_enabled(torch.is_grad_enabled() and not is_update):
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors_in(args)):
            args = _spared(args, {id(_private.base_of(x)) for x in tensors_in(targets)})
        outputs = op(*args)
        for target, output in zip(
            targets, [outputs] if len(targets) == 1 else outputs, strict=True
        ):
            if target is not None and any(True for _ in tensors_in(output)):
                for pair in zip(members([target]), members([output]), strict=True):
                    _write(*pair)
    return outputs


def _spared(args: list[Any], bases: Collection[int]) -> list[Any]:
    """With copies of what autograd may save and the write would destroy."""
    return map_tensors(lambda x: x.clone() if id(_private.base_of(x)) in bases else x, args)


def _write(target: Tensor, value: Tensor) -> None:
    if value.shape != target.shape or not torch.can_cast(value.dtype, target.dtype):
        shown = (f"{x.dtype}{list(x.shape)}" for x in (value, target))
        raise ValueError(
            "the result {} does not fit its target {}; use the op that is not in place".format(
                *shown
            )
        )
    if isinstance(target, DTensor) and any(p.is_partial() for p in target.placements):
        # DTensor makes a pending sum only of a replicated tensor, by dividing it.
        if not (target.is_floating_point() or target.is_complex()):
            raise ValueError("cannot write to a pending sum of integers; redistribute it first")
        whole = [Replicate() if p.is_partial() else p for p in target.placements]
        value = beside(target, value).redistribute(placements=whole)
    target.copy_(value)
