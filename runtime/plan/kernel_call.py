"""Call a kernel, and hold its results to what `infer_meta` promised."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ..base import buffers, dtypes
from ..base.errors import quiet
from ..base.meta import UNKNOWN, Array, Dims, DType, ShardInfo
from ..comm import seeds
from ..layout.spec import Spec, each, members
from .inference import Inference
from .runners import is_exact_ufunc


@cache
def keywords_of(kernel: Callable[..., Any]) -> frozenset[str]:
    if isinstance(kernel, np.ufunc):
        return frozenset()
    try:
        parameters = inspect.signature(kernel).parameters.values()
    except ValueError:  # written in C
        return frozenset()
    return frozenset(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)


class KernelCall:
    """The kernel of one plan. It serves a dense call, or one shard of a sharded call."""

    def __init__(self, plan: Inference) -> None:
        op = plan.op
        assert op.kernel is not None
        self.plan, self.op, self.function = plan, op, op.kernel
        self.takes_shard = "shard" in keywords_of(op.kernel)
        self.takes_draw = "draw" in keywords_of(op.kernel)
        self.returns_lists = list in map(type, plan.outputs)
        self.specs = list(members(plan.outputs))
        self.whole = plan.shard_info(lambda spec: spec.whole, plan.inputs, plan.outputs)
        self.compares = isinstance(op.kernel, np.ufunc) and not self.specs[0].differentiable
        # A Python number is a 0-D tensor that holds a float32 array, whatever half dtype it has.
        promoted = members(plan.values[name] for name in op.promote)
        self._has_number = any(spec and spec.is_half and not spec.shape for spec in promoted)
        self.widens = self._widens()
        self.casts = [
            (position, dtype)
            for position, name in enumerate(op.kernel_params)
            if isinstance(name, str) and (dtype := self._computed_in(name)) is not None
        ]
        # Without an attribute to carry `local_shape`, the kernel's result is given that shape.
        has_shape = any(op.args.get(str(name)) == "ints" for name in op.kernel_params)
        is_reshaped = op.local_shape is not None and not has_shape
        self.reshaped = list(op.outputs).index(op.local_shape or "") if is_reshaped else None
        # Whether the kernel takes the arguments as they are, and each output is one known tensor.
        is_wrapped = self.casts or self.takes_draw or op.takes_lists or op.writes or is_reshaped
        is_known = not plan.is_dynamic and all(type(spec) is Spec for spec in plan.outputs)
        self.is_plain = is_known and not is_wrapped
        self.is_simple = self.is_plain and len(plan.outputs) == 1
        given = [plan.values[name] if name in op.inputs else None for name in op.kernel_params]
        self.is_exact_ufunc = (
            self.is_simple
            and not op.no_need_buffer
            and is_exact_ufunc(op.kernel, given, plan.outputs[0])
        )

    def _widens(self) -> bool:
        """Whether the kernel gets half precision as float32. `conform` rounds its results."""
        op, kernel = self.op, self.function
        if hasattr(kernel, "computes_in_float32"):
            return True
        if isinstance(kernel, np.ufunc) and not kernel.signature:  # it widens each element itself
            return self._has_number and not self.compares
        return any(op.reads) and not (op.view or op.writes or hasattr(kernel, "moves_data"))

    def _computed_in(self, name: str) -> DType | None:
        """The dtype to convert an argument to, if any."""
        op, dtype = self.op, self.plan.casts.get(name)
        if name not in op.inputs:
            return dtype
        specs = [spec for spec in members([self.plan.values[name]]) if spec is not None]
        if not specs or not all(dtypes.is_half(dtype or spec.dtype) for spec in specs):
            return dtype
        if self.widens and name not in op.skip_transform:
            return dtypes.float32
        is_number = self._has_number and name in op.promote and not specs[0].shape
        return dtype or (specs[0].dtype if is_number else None)

    def fresh_keywords(self) -> dict[str, Any]:
        """Every rank asks for these, with or without shards, so that all draw in step."""
        return {"draw": seeds.draw()} if self.takes_draw else {}

    def fault(self, error: Exception, args: Sequence[Any]) -> Exception:
        named = zip(self.op.kernel_params, args, strict=True)
        attributes = {str(name): value for name, value in named if name in self.op.attributes}
        return self.plan.fault(error, attributes)

    def __call__(
        self, args: Sequence[Any], shard: ShardInfo, keywords: dict[str, Any]
    ) -> list[Any]:
        """An array for each output, with lists spread out."""
        if self.takes_shard:
            keywords = {**keywords, "shard": shard}
        try:
            result = quiet().run(self._compute, args, keywords)
            results = [result] if len(shard.outputs) == 1 else list(result)
            if (at := self.reshaped) is not None:
                results[at] = np.reshape(results[at], shard.outputs[at].shape)
            arrays = self._flatten(results)
        except Exception as error:
            raise self.fault(error, args) from error
        return self.conform_all(arrays, args, shard)

    def conform_all(self, arrays: list[Any], args: Sequence[Any], shard: ShardInfo) -> list[Any]:
        blocks = members(shard.outputs) if self.returns_lists else shard.outputs
        held = set(map(id, members(args) if self.op.takes_lists else args))
        targets = self._targets(args) if self.op.writes else None
        for index, (array, spec, block) in enumerate(zip(arrays, self.specs, blocks, strict=True)):
            if spec is None:
                arrays[index] = None
            elif (
                type(array) is not np.ndarray
                or array.base is not None
                or id(array) in held
                or array.dtype is not spec.dtype
                or array.shape != block.shape
            ):
                # Only its own target may hold an output: any other is overwritten afterwards.
                is_in_place = targets is not None and array is targets[index]
                taken = [] if is_in_place else [*members(args), *arrays[:index]]
                arrays[index] = self.conform(array, block.shape, spec.dtype, taken, args)
            held.update((id(array), id(getattr(array, "base", None))))
        return arrays

    def _targets(self, args: Sequence[Any]) -> list[Any]:
        """For each output, with lists spread out, the array that it goes into, or None."""
        named = dict(zip(self.op.kernel_params, args, strict=True))
        given = {output: named.get(target) for target, output in self.op.inplace}
        found: list[Any] = []
        for name, specs in zip(self.op.outputs, self.plan.outputs, strict=True):
            count = len(specs) if type(specs) is list else 1
            found += [*members([given.get(name)]), *[None] * count][:count]
        return found

    def for_shard(self, shard: ShardInfo) -> Callable[..., Array]:
        """A lean form of `__call__` for a plan that `is_simple`. The caller silences NumPy."""
        kernel = partial(self.function, shard=shard) if self.takes_shard else self.function
        shape, dtype = shard.outputs[0].shape, self.plan.outputs[0].dtype

        def call(*args: Any) -> Array:
            data = kernel(*args)
            if type(data) is np.ndarray and data.base is None and data.dtype is dtype:
                for value in args:
                    if value is data:
                        break
                else:
                    if data.shape == shape:
                        return data
            return self.conform(data, shape, dtype, args, args)

        return call

    def _compute(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        converted = list(args)
        for position, dtype in self.casts:
            converted[position] = each(lambda a, to=dtype: a.astype(to), converted[position])  # type: ignore[misc]
        return self.function(*converted, **keywords)

    def _flatten(self, results: list[Any]) -> list[Any]:
        outputs, flat = self.plan.outputs, []
        if len(results) != len(outputs):
            raise RuntimeError(f"the kernel returned {len(results)} outputs, not {len(outputs)}")
        if not self.returns_lists:
            return results
        for result, specs in zip(results, outputs, strict=True):
            if type(specs) is list and len(result) != len(specs):
                raise RuntimeError(f"the kernel returned {len(result)} arrays, not {len(specs)}")
            flat += list(result) if type(specs) is list else [result]
        return flat

    def conform(
        self, result: Any, shape: Dims, dtype: DType, taken: Sequence[Any], args: Sequence[Any]
    ) -> Array:
        """`result` as an array of that shape and dtype, sharing no memory with those `taken`."""
        array = np.asarray(result)
        if array.dtype.kind == "O" or (array.shape != shape and not _matches(array.shape, shape)):
            found = f"shape {list(array.shape)}" if array.dtype.kind != "O" else repr(result)
            message = f"the kernel returned {found} where infer_meta gives shape {list(shape)}"
            raise self.fault(RuntimeError(message), args)
        if array.dtype != dtype:
            if dtypes.category(array.dtype) > dtypes.category(dtype):
                message = f"the result is {array.dtype}, not {dtype}; cast the inputs first"
                raise self.fault(TypeError(message), args)
            return quiet().run(array.astype, dtype)
        if self.op.view or array is not result:
            return array
        shared = any(type(a) is np.ndarray and np.may_share_memory(a, array) for a in taken)
        return buffers.copy_to_change(array) if shared or not array.flags.writeable else array


def _matches(shape: Dims, expected: Dims) -> bool:
    pairs = zip(shape, expected, strict=False)
    return len(shape) == len(expected) and all(want in (have, UNKNOWN) for have, want in pairs)
