"""Run a generated torch op's kernel: NumPy's, a bound one, or off the CPU the entry's formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Any

import torch
from numpy import may_share_memory, ndarray
from torch import Tensor

from gradsmith.runtime import UNKNOWN
from gradsmith.runtime.base.errors import quiet
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.layout.spec import Spec, each, members, regroup
from gradsmith.runtime.plan.kernel_call import KernelCall, keywords_of

from .._private import any_output_is_alias
from .values import as_dtype, from_array, map_tensors, tensors_in, to_array

_Function = Callable[..., Any]
_promise = attrgetter("shape", "dtype")


def runner_of(
    call: KernelCall,
    torch_kernel: _Function | None,
    on_cpu: bool,
    attributes: _Function | None,
    packed: _Function,
) -> _Function:
    """A function of the op's arguments, as one tuple, for calls with this metadata.

    `attributes` gives them as NumPy kernels take them, and `packed` what the op returns.
    """
    op, outputs = call.op, call.plan.outputs
    if all(spec is None or 0 in spec.shape for spec in call.specs) and not call.plan.is_dynamic:
        flat = _without_kernel(call)
    elif torch_kernel or not on_cpu:
        if not (torch_kernel or op.has_formula):
            raise NotImplementedError(
                f"{op.name} has only a NumPy kernel, which needs CPU tensors; "
                "give it one for this device with --bind-torch, or a formula"
            )
        flat = _on_tensors(call, torch_kernel)
    else:
        flat = _on_arrays(call, attributes)

    def run(args: Sequence[Any]) -> Any:
        return packed(regroup(flat(args), outputs))

    specs = [*members(call.plan.inputs), *call.specs]
    is_lean = call.is_plain and not attributes and all(s and not s.is_half for s in specs)
    if not is_lean or any(0 in spec.shape for spec in call.specs):
        return run
    if torch_kernel:
        return _lean_torch(call, torch_kernel, run)
    return _lean(call, run) if on_cpu else run


def _without_kernel(call: KernelCall) -> _Function:
    """Kernels are not called for an empty shard."""

    def run(args: Sequence[Any]) -> list[Any]:
        device = next((tensor.device for tensor in tensors_in(args)), None)
        return [
            s and torch.empty(s.shape, dtype=as_dtype(s.dtype), device=device) for s in call.specs
        ]

    return run


def _on_arrays(call: KernelCall, attributes: _Function | None) -> _Function:
    op, count = call.op, len(call.op.inputs)
    written = [op.inputs.index(name) for name in op.writes]

    def run(args: Sequence[Any]) -> list[Any]:
        values = [*map(to_array, args[:count]), *(attributes(args) if attributes else args[count:])]
        for at in written:  # the op is a function, and its in-place form writes
            values[at] = each(lambda array: array.copy(), values[at])
        keywords = {"draw": int(args[-1])} if call.takes_draw else {}
        arrays = call(op.for_kernel(values), call.whole, keywords)
        return [None if array is None else from_array(array) for array in arrays]

    return run


def _lean(call: KernelCall, general: _Function) -> _Function:
    """For plain tensors in and out, with no call to spare. `general` explains a failure."""
    op, kernel, numpy, from_numpy = call.op, call.function, Tensor.numpy, torch.from_numpy
    count, end, pick = len(op.inputs), len(op.args), _picker(op)
    kernel = partial(kernel, shard=call.whole) if call.takes_shard else kernel
    promised, is_single = [(tuple(spec.shape), spec.dtype) for spec in call.specs], call.is_simple

    shape, dtype = promised[0]

    def run(args: tuple[Any, ...]) -> Any:
        try:
            values = (*map(numpy, args[:count]), *args[count:end])
            out = quiet().run(kernel, *(pick(values) if pick else values))
            if is_single and type(out) is ndarray and out.base is None and out.dtype is dtype:
                for value in values:
                    if value is out:
                        break
                else:
                    if out.shape == shape and out.flags.carray:
                        return from_numpy(out)
            return conformed([out], values)[0] if is_single else conformed(out, values)
        except Exception:
            return general(args)

    def conformed(results: Sequence[Any], values: Sequence[Any]) -> tuple[Tensor, ...]:
        taken, outputs = list(values[:count]), []
        for out, (shape, dtype) in zip(results, promised, strict=True):
            if type(out) is not ndarray or out.dtype is not dtype or out.shape != shape:
                out = call.conform(out, shape, dtype, taken, op.for_kernel(values))
            is_own = out.flags.carray and not any(map(may_share_memory, taken, repeat(out)))
            outputs.append(from_numpy(out if is_own else out.copy()))
            taken.append(out)
        return tuple(outputs)

    return run


def _picker(op: Op) -> _Function | None:
    """From the op's arguments to its kernel's, where those differ."""
    return None if op.kernel_params == tuple(op.args) else op.for_kernel


def _on_tensors(call: KernelCall, kernel: _Function | None) -> _Function:
    op, count, casts = call.op, len(call.op.inputs), call.plan.casts
    wanted = keywords_of(kernel) if kernel else ()

    def prepared(name: str, value: Any) -> Any:
        def prepare(tensor: Tensor) -> Tensor:
            if name in op.no_need_buffer:
                return tensor
            tensor = tensor.to(as_dtype(casts[name])) if name in casts else tensor
            return tensor.contiguous().clone() if name in op.writes else tensor.contiguous()

        return map_tensors(prepare, value)

    def run(args: Sequence[Any]) -> list[Any]:
        attributes = (tuple(a) if type(a) is list else a for a in args[count : len(op.args)])
        values = [*map(prepared, op.inputs, args), *attributes]
        keywords: dict[str, Any] = {"shard": call.whole} if "shard" in wanted else {}
        if "draw" in wanted:
            keywords["draw"] = int(args[-1] if call.takes_draw else torch.randint(2**62, ()))
        result = kernel(*op.for_kernel(values), **keywords) if kernel else op.formula(*values)
        results = list(members([result] if len(op.outputs) == 1 else result))
        if len(results) != len(call.specs):
            message = f"the torch kernel returned {len(results)} tensors, not {len(call.specs)}"
            raise call.plan.fault(RuntimeError(message), {})
        outputs, taken = [*map(conformed, results, call.specs)], list(tensors_in(args))
        for at, out in enumerate(outputs):
            if out is not None:
                outputs[at] = out.clone() if any_output_is_alias(tuple(taken), {}, (out,)) else out
                taken.append(out)
        return outputs

    def conformed(result: Any, spec: Spec | None) -> Tensor | None:
        if spec is None:
            return None
        shape = tuple(result.shape) if isinstance(result, Tensor) else None
        pairs = zip(shape or (), spec.shape, strict=False)
        if (
            shape is None
            or len(shape) != len(spec.shape)
            or any(b not in (a, UNKNOWN) for a, b in pairs)
        ):
            found: Any = type(result).__name__ if shape is None else f"shape {list(shape)}"
            message = f"the torch kernel returned {found} where infer_meta gives {list(spec.shape)}"
            raise call.plan.fault(RuntimeError(message), {})
        return result.to(as_dtype(spec.dtype)).contiguous()

    return run


def _lean_torch(call: KernelCall, kernel: _Function, general: _Function) -> _Function:
    """For a bound kernel, until a result needs converting or copying."""
    op, contiguous = call.op, Tensor.contiguous
    if keywords_of(kernel) & {"shard", "draw"} or op.no_need_buffer:
        return general
    count, end, pick = len(op.inputs), len(op.args), _picker(op)
    promises = [(torch.Size(spec.shape), as_dtype(spec.dtype)) for spec in call.specs]
    is_single, is_lean = call.is_simple, True
    promised: Any = promises[0] if is_single else promises

    def run(args: tuple[Any, ...]) -> Any:
        nonlocal is_lean
        if not is_lean:
            return general(args)
        values = (*map(contiguous, args[:count]), *args[count:end])
        result = kernel(*(pick(values) if pick else values))
        if is_single:
            found = type(result) is Tensor and result.is_contiguous() and _promise(result)
        else:
            is_plain = type(result) is tuple and all(type(x) is Tensor for x in result)
            found = is_plain and [x.is_contiguous() and _promise(x) for x in result]
        results = (result,) if is_single else result
        is_lean = found == promised and not any_output_is_alias(values, {}, results)
        return result if is_lean else general(args)

    return run
