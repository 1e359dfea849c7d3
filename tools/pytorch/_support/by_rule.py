"""Under DTensor, run an op's `torch` key on each rank's shards, in a row of the op's own rule.

DTensor's rules for PyTorch's ops refuse many uneven cuts, and some are wrong in silence.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate

from gradsmith.runtime import Dims
from gradsmith.runtime.base.cache import Cache
from gradsmith.runtime.layout.placements import PARTIAL, REPLICATE
from gradsmith.runtime.plan.choice import Choice
from gradsmith.runtime.plan.operands import Operand
from gradsmith.runtime.plan.rows import Row

from .functions import built_in_record
from .op import Op, Signature
from .rows import Call, in_torch
from .values import as_dtype, as_ints, as_tensors, beside, map_tensors, tensors_in

_Function = Callable[..., Any]
_KINDS_OF_CALLS = 256


class _ByHand(Call):
    """We cut and join here, and autograd differentiates each rank's piece by itself."""

    def _is_usable(self, row: Row, operands: Sequence[Operand], axis: int) -> bool:
        pairs = zip(operands, row.placements, strict=True)
        return (
            row.reduction in (None, "sum")
            and all(operand.is_input or placement != REPLICATE for operand, placement in pairs)
            and all(
                new != PARTIAL or old == PARTIAL for _, old, new in self._moves(row, operands, axis)
            )
        )

    def _is_sent(self, operand: Operand) -> bool:
        return operand.has_values

    def _runs_on(self, shapes: Sequence[Dims]) -> bool:
        return all(0 not in shape for shape in shapes) and super()._runs_on(shapes)

    def local_attributes(self, attributes: Sequence[Any], shapes: Sequence[Dims]) -> Sequence[Any]:
        op, outputs = self.plan.op, zip(self.operands, shapes, strict=True)
        local = next((s for o, s in outputs if not o.is_input and o.name == op.local_shape), None)
        return [
            local if local and op.args[name] == "ints" and name in op.kernel_params else value
            for name, value in zip(op.attributes, attributes, strict=True)
        ]


def by_rule(op: Op | None = None) -> Callable[[_Function], _Function]:
    """Without `op`, the function stands for the built-in op of its name."""

    def decorate(function: _Function) -> _Function:
        parameters = inspect.signature(function)
        signature = cache(lambda: op or Signature(built_in_record(function.__name__)))

        def chosen(key: Any) -> tuple[_ByHand, Choice]:
            call = _ByHand(*key)
            return call, call.choice()

        choices = Cache(chosen, _KINDS_OF_CALLS)

        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if not any(isinstance(x, DTensor) for x in tensors_in([*args, *keywords.values()])):
                return function(*args, **keywords)
            bound = parameters.bind(*args, **keywords)
            bound.apply_defaults()
            values = _canonical(signature(), bound.arguments)
            return _on_shards(function, values, *choices[signature().sharded_key(values)])

        return call

    return decorate


def _canonical(signature: Signature, named: dict[str, Any]) -> list[Any]:
    op = signature.record
    named |= zip(op.promote, as_tensors(*(named[name] for name in op.promote)), strict=True)
    conversions: dict[str, _Function] = {"ints": as_ints, "dtype": as_dtype}
    inputs = [named[name] for name in op.inputs]
    attributes = (
        conversions.get(op.args[name], lambda v: v)(named[name]) for name in op.attributes
    )
    return [*beside(inputs, inputs), *attributes]


def _on_shards(function: _Function, args: list[Any], call: _ByHand, rows: Choice) -> Any:
    op, count = call.plan.op, len(call.plan.op.inputs)
    mesh = next(tensors_in(args[:count])).device_mesh
    shapes = [block.shape for block in call.blocks_at(rows, call.operands, mesh.get_coordinate())]
    columns = zip(call.operands, in_torch(rows, len(call.have)), shapes, strict=True)
    is_split = [set(row.placements) != {REPLICATE} for row in rows]

    def local(tensor: Any) -> Tensor:
        operand, placements, shape = next(columns)
        if not operand.has_values:
            return torch.zeros((), dtype=tensor.dtype, device=tensor.device).expand(shape)
        duals = [
            p if p.is_shard() or not splits else Partial() if p.is_replicate() else Replicate()
            for p, splits in zip(placements, is_split, strict=True)
        ]
        moved = (
            tensor
            if list(tensor.placements) == placements
            else tensor.redistribute(mesh, placements)
        )
        return moved.to_local(grad_placements=duals)

    def joined(tensor: Tensor) -> Tensor:
        operand, placements, _ = next(c for c in columns if c[0].name not in op.intermediate)
        shape = tensor.shape if call.plan.is_dynamic else torch.Size(operand.spec.shape)
        stride = torch.empty(shape, device="meta").stride()
        return DTensor.from_local(tensor.contiguous(), mesh, placements, shape=shape, stride=stride)

    inputs = map_tensors(local, args[:count])
    attributes = call.local_attributes(args[count:], shapes) if any(is_split) else args[count:]
    return map_tensors(joined, function(*inputs, *attributes))
