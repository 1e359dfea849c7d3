"""The record of a generated torch op: its kernel, its fake kernel and its placements."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Replicate

from gradsmith.runtime import UNKNOWN, Meta
from gradsmith.runtime.base.cache import Cache
from gradsmith.runtime.core import op as core
from gradsmith.runtime.core.arguments import typed
from gradsmith.runtime.dispatch.ops import parse_signature
from gradsmith.runtime.layout.spec import Spec, each, members, pack, spec_of
from gradsmith.runtime.plan.inference import Inference, key_of
from gradsmith.runtime.plan.kernel_call import KernelCall

from .._private import in_forward_mode
from .functions import bind, for_numpy
from .kernels import runner_of
from .rows import Call, in_torch, mirror_text, placements_of
from .values import as_dtype, numpy_dtype, tensors_in

_Function = Callable[..., Any]
_PLANS_PER_OP = 256
_metadata = attrgetter("shape", "dtype", "is_cpu")
# From what the dispatcher passes to what kernels, `infer_meta` functions and rules expect.
_ATTRIBUTES: dict[str, _Function] = {
    **dict.fromkeys(("bools", "ints", "floats", "strs", "scalars"), tuple),
    "dtype": lambda dtype: dtype and numpy_dtype(dtype),
    "place": lambda _: "cpu",
}


class _Symbolic(Inference):
    """Sizes may be symbols, which cannot be hashed or converted."""

    def _infer_outputs(self) -> tuple[Any, ...]:
        op = self.op
        assert op.infer_meta is not None
        result = op.infer_meta(*self.params(op.infer_meta_params, self.values))
        return tuple([result] if len(op.outputs) == 1 else result)


class _Placements(tuple[Any, ...]):
    """Those of one tensor, which `members` must not take for a list of tensors."""


class Signature:
    """From the arguments of a torch call to the keys of an op's plans."""

    def __init__(self, op: core.Op) -> None:
        self.record = op
        self._count, self._end = len(op.inputs), len(op.args)
        kinds = enumerate(op.args[name] for name in op.attributes)
        self._conversions = [(at, _ATTRIBUTES[kind]) for at, kind in kinds if kind in _ATTRIBUTES]
        self._default_dtype = None
        match op.data_type:  # `dtype > x`
            case [str(first), str(second)] if op.args[first] == "dtype" and second in op.inputs:
                self._default_dtype = op.attributes.index(first), op.inputs.index(second)
        self._calls = Cache(lambda key: KernelCall(Inference(op, key)), _PLANS_PER_OP)

    def _attributes(self, args: Sequence[Any]) -> list[Any]:
        values = list(args[self._count : self._end])
        for at, convert in self._conversions:
            values[at] = convert(values[at])
        if self._default_dtype and values[self._default_dtype[0]] is None:
            like = args[self._default_dtype[1]]
            if like is not None and type(like) not in (list, tuple):
                values[self._default_dtype[0]] = numpy_dtype(_dtype(like))
        return values

    def _key(self, args: Sequence[Any], spec: _Function = spec_of, size: _Function = int) -> Any:
        def specs(value: Any) -> Any:
            found = each(lambda x: spec(tuple(map(size, x.shape)), numpy_dtype(_dtype(x))), value)
            return tuple(found) if type(found) is list else found

        attributes = for_numpy(self._attributes(args), size)
        return key_of(self.record, map(specs, args[: self._count]), attributes)

    def sharded_key(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """For DTensors or their specs: the plan, and all else that the choice of rows reads."""
        inputs = [x for x in members(args[: self._count]) if x is not None]
        sizes = tuple(next(x.device_mesh for x in inputs if hasattr(x, "placements")).shape)
        have = tuple(placements_of(x, len(sizes)) for x in inputs)
        attributes = typed(tuple(for_numpy(self._attributes(args), int)))
        mirror = args[self._end] if self.record.mirrors else None
        return self._calls[self._key(args)].plan, attributes, have, sizes, mirror


class Op(Signature):
    """`offsets` are the factors that DTensor must leave whole, and `flat` makes the outputs one
    list. The op takes the entry's arguments, then `mirror` and `draw` where it has them."""

    def __init__(
        self,
        signature: str,
        *,
        torch_kernel: str | None = None,
        offsets: str = "",
        flat: bool = False,
        **fields: Any,
    ) -> None:
        name, args, outputs = parse_signature(signature)
        for key in ("kernel", "infer_meta", "spmd_rule"):
            if isinstance(fields.get(key), str):
                fields[key] = bind(fields[key])
        params: dict[str, Any] = dict.fromkeys(("kernel_params", "infer_meta_params"), tuple(args))
        super().__init__(op := core.Op(name, __name__, args, outputs, **params | fields))
        self.torch_kernel = bind(torch_kernel) if torch_kernel else None
        self.is_flat = flat
        self._keyed = [list(args).index(name) for name in op.keyed]
        self._metadata = _any_metadata if op.optional or op.takes_lists else _metadata
        self._runners: dict[Any, _Function] = {}
        self._choices = Cache(lambda key: Call(*key, offsets=offsets).choice(), _PLANS_PER_OP)

    def defines_formula(self, formula: _Function) -> _Function:
        return self.record.defines_formula(formula)

    def run(self, *args: Any) -> Any:
        """The kernel's results. What depends on shapes and dtypes alone is worked out once."""
        if in_forward_mode():  # in which PyTorch drops a custom op's tangents without a word
            warnings.warn(
                f"{self.record.name} has no forward-mode derivative, so its results count as "
                "constants here; use torch.autograd.grad or torch.autograd.functional.jacobian",
                stacklevel=2,
            )
        key = (*map(self._metadata, args[: self._count]),)
        for at in self._keyed:
            key += _hashable(args[at])
        runner = self._runners.get(key)
        if runner is None:
            if len(self._runners) >= _PLANS_PER_OP:
                self._runners.clear()
            runner = self._runners[key] = self._runner(args)
        return runner(args)

    def _runner(self, args: Sequence[Any]) -> _Function:
        call = self._calls[self._key(args)]
        on_cpu = all(tensor.is_cpu for tensor in tensors_in(args))
        attributes = self._attributes if self._conversions else None
        return runner_of(call, self.torch_kernel, on_cpu, attributes, self.packed)

    def _outputs(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """What `infer_meta` gives. Symbols stay, unless it needs their values."""
        sizes = members([*(tuple(x.shape) for x in tensors_in(args)), *args[self._count :]])
        if any(isinstance(size, torch.SymInt) for size in sizes):
            with suppress(Exception):  # the plain way reports a real mistake
                key = self._key(args, partial(Spec, layout=None, ragged=False), lambda size: size)
                return _Symbolic(self.record, key).outputs
        return self._calls[self._key(args)].plan.outputs

    def structure(self, *args: Any) -> list[Any]:
        """For `grouped`: which outputs there are."""
        return [each(lambda _: True, output) for output in self._outputs(args)]

    def packed(self, outputs: Sequence[Any]) -> Any:
        return [x for x in members(outputs) if x is not None] if self.is_flat else pack(outputs)

    def fake(self, *args: Any) -> Any:
        device = next((x.device for x in tensors_in(args[: self._count])), "cpu")

        def size(n: Any) -> Any:
            is_unknown = isinstance(n, int) and n == UNKNOWN
            return self._dynamic_size() if is_unknown else n

        def empty(meta: Meta) -> Tensor:
            return torch.empty([*map(size, meta.shape)], dtype=as_dtype(meta.dtype), device=device)

        return self.packed([each(empty, output) for output in self._outputs(args)])

    def _dynamic_size(self) -> Any:
        try:
            return torch.library.get_ctx().new_dynamic_size()
        except RuntimeError as error:  # the compiler acts on its type, so only the text changes
            error.args = (
                f"{self.record.name}: the size of its result depends on the data, which DTensor "
                "and meta tensors cannot describe; call it on plain tensors, such as "
                "x.full_tensor() or x.to_local()",
            )
            raise

    def _choice(self, args: Sequence[Any]) -> tuple[Inference, Any]:
        """The plan of a call on DTensors or their specs, and its row for each mesh axis."""
        key = self.sharded_key(args)
        return key[0], self._choices[key]

    def placements(self, *args: Any) -> tuple[Any, list[Any]]:
        """Those of the outputs, and those that each tensor among the arguments must be given."""
        plan, rows = self._choice(args)
        columns = map(_Placements, in_torch(rows, len([*filter(None, members(plan.inputs))])))
        inputs = [next(columns) for spec in members(plan.inputs) if spec]
        outputs = [each(lambda _: next(columns), output) for output in plan.outputs]
        draws = len(args) - self._end - self.record.mirrors
        return self.packed(outputs), inputs + [[Replicate()] * len(rows)] * draws

    def mirror(self, args: Sequence[Any], *sources: str) -> str:
        """For a gradient kernel without a rule: the dual of the rows that this call ran in."""
        inputs = args[: self._count]
        if DTensor not in map(type, members(inputs) if self.record.takes_lists else inputs):
            return ""
        return mirror_text(*self._choice(args), sources)


def _dtype(tensor: Any) -> torch.dtype:
    return getattr(tensor, "tensor_meta", tensor).dtype  # DTensor's specs have it one level down


def _any_metadata(value: Any) -> Any:
    if type(value) is list:
        return tuple(map(_metadata, value))
    return None if value is None else _metadata(value)


def _hashable(attribute: Any) -> Any:
    return typed(tuple(attribute) if type(attribute) is list else attribute)
