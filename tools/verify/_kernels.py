"""The kernel against `infer_meta` and the forward formula, and the in-place form against both."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradsmith.codegen.emit.forward import function_names
from gradsmith.codegen.model import Entry
from gradsmith.runtime import dtypes
from gradsmith.runtime.base.meta import UNKNOWN, Array, DType
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.core.modes import Mode
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.layout.spec import Spec, members
from gradsmith.runtime.primitives.reshard import copy_of

from ._case import Case, Fault, base_name, element, flat_names, leaves, present, pull_back, raised


def check_kernel(case: Case) -> None:
    """The bare kernel is called, because the runtime would convert and copy what it returns."""
    if case.op.kernel is None:
        return
    _check_results(case, lambda real, promised: real == promised)
    single = case.converted(lambda dtype: dtypes.float32 if dtype == dtypes.float64 else dtype)
    try:
        single.outputs  # noqa: B018
    except Exception:
        return  # an op need not take float32
    # NumPy widens float32 at the slightest cause, and the runtime rounds that back.
    _check_results(single, lambda real, promised: real.itemsize >= promised.itemsize)


def run_bare(case: Case, arrays: Sequence[Array]) -> list[Any]:
    """What the kernel returns for these inputs, one item for each of the case's outputs."""
    op, kernel = case.op, case.plan.kernel
    args = op.for_kernel((*case.grouped(arrays), *case.attributes))
    keywords: dict[str, Any] = {"shard": kernel.whole} if kernel.takes_shard else {}
    if kernel.takes_draw:
        with seeds.stream(0):
            keywords |= kernel.fresh_keywords()
    result = kernel._compute(args, keywords)
    results = kernel._flatten([result] if len(op.outputs) == 1 else list(result))
    if kernel.reshaped is not None:
        results[kernel.reshaped] = np.reshape(results[kernel.reshaped], -1)
    return [out for out, spec in zip(results, members(case.plan.outputs), strict=True) if spec]


def _check_results(case: Case, fits: Callable[[DType, DType], bool]) -> None:
    op, kernel, entry = case.op, case.plan.kernel, case.subject.entry
    arrays = [array.copy() for array in case.arrays]
    try:
        results = run_bare(case, arrays)
    except Exception as error:
        raise Fault("the kernel fails", case.describe(), raised(error), entry=entry) from error
    _check_inputs(case, arrays, op.writes, "the kernel changes its input")
    pairs = zip(results, present(case.plan.outputs), strict=True)
    bare = []
    for name, (result, spec) in zip(flat_names(op.outputs, case.plan.outputs), pairs, strict=True):
        real = np.asarray(result)
        if name == op.local_shape and kernel.reshaped is not None and real.size == spec.meta.size:
            real = real.reshape(spec.shape)
        dtype_fits = fits(real.dtype, spec.dtype) or (kernel.widens and dtypes.is_half(spec.dtype))
        if not (dtype_fits and _has_shape(real, spec)):
            found = "None" if result is None else f"{real.dtype.name}{list(real.shape)}"
            both = f"{name}: infer_meta gives {spec}, the kernel gives {found}"
            raise Fault("infer_meta and the kernel disagree", case.describe(), both, entry=entry)
        bare.append(real.astype(spec.dtype))
    # The op may take a faster way than its kernel, and a kernel may not repeat itself.
    if differs := case.difference(case.output_names, case.outputs, bare, ("the op", "the kernel")):
        raise Fault("the op and its bare kernel disagree", case.describe(), differs, entry=entry)
    case.subject.compared.append("kernel")


def _has_shape(array: Array, spec: Spec) -> bool:
    pairs = zip(array.shape, spec.shape, strict=False)
    return array.ndim == len(spec.shape) and all(want in (have, UNKNOWN) for have, want in pairs)


def _check_inputs(case: Case, arrays: Sequence[Array], written: Sequence[str], what: str) -> None:
    for name, before, after in zip(case.input_names, case.arrays, arrays, strict=True):
        if base_name(name) in written:
            continue
        if before.shape != after.shape:
            both = f"{name}: its shape was {list(before.shape)}, and is {list(after.shape)}"
        elif (changed := (before != after) & ((before == before) | (after == after))).any():
            at = tuple(np.argwhere(changed)[0])
            both = f"{element(name, at)}: it was {before[at]}, and is {after[at]}"
        else:
            continue
        raise Fault(f"{what} {name}", case.describe(), both, entry=case.subject.entry)


def check_formula(case: Case) -> None:
    """A forward formula gives what the kernel does. Without a kernel it just has to run."""
    op = case.op
    if not op.has_formula:
        return
    try:
        outputs = case.call(case.tensors(), op.formula)
        # As in a sharded call, its results are converted to the dtypes of `infer_meta`.
        got = [o.numpy().astype(a.dtype) for o, a in zip(outputs, case.outputs, strict=True)]
    except Exception as error:
        raise Fault("the formula fails", case.describe(), raised(error)) from error
    sides = ("the formula", "the kernel" if op.kernel else "the op")
    if found := case.difference(case.output_names, got, case.outputs, sides):
        raise Fault(f"{sides[0]} and {sides[1]} disagree", case.describe(), found)
    case.subject.compared.append("formula")


def check_inplace(case: Case) -> None:
    entry = case.subject.entry
    if not entry.inplace or entry.is_backward:
        return
    if not _fits_in_place(case):
        return
    function = getattr(case.subject.package, function_names(entry)[-1])
    wanted = case.differentiable if case.gradients is not None else []
    sources = case.tensors(wanted)
    # A leaf that wants a gradient cannot be written.
    tensors = [source if source.stop_gradient else copy_of(source) for source in sources]
    hidden = [base_name(name) in case.op.intermediate for name in case.output_names]
    shown = [at for at, is_hidden in enumerate(hidden) if not is_hidden]
    # An op that exists only in place and has no backward is an update: its targets get no history.
    cut = [out for _, out in case.writes] if case.op.writes and not case.op.backward else []
    weights = leaves(
        np.zeros_like(case.weights[at]) if at in cut else case.weights[at] for at in shown
    )
    try:
        results = case.call(tensors, function)
        got = [tensor.numpy() for tensor in results]
        got += [tensors[target].numpy() for target, _ in case.writes]
        got += [g.numpy() for g in pull_back(results, [sources[at] for at in wanted], weights)]
    except Exception as error:
        raise Fault("the in-place form fails", case.describe(), raised(error)) from error
    written = [target for target, _ in entry.inplace]
    _check_inputs(case, [t.numpy() for t in tensors], written, "the in-place form also changes")

    sources = case.tensors(wanted)
    outputs = case.call([copy_of(source) for source in sources])
    plain = pull_back([outputs[at] for at in shown], [sources[at] for at in wanted], weights)
    names = [case.output_names[at] for at in shown]
    names += [case.input_names[target] for target, _ in case.writes]
    values = [case.outputs[at] for at in (*shown, *(out for _, out in case.writes))]
    # A target keeps its dtype.
    want = [value.astype(like.dtype) for value, like in zip(values, got, strict=False)]
    names, want = names + case.gradient_names[: len(wanted)], want + [g.numpy() for g in plain]
    if found := case.difference(names, got, want, ("in place", "the plain form")):
        raise Fault("the in-place form differs from the plain one", case.describe(), found)
    case.subject.compared.append("inplace")


def _fits_in_place(case: Case) -> bool:
    """A sample that broadcasts or promotes its target has no in-place form."""
    op = case.op
    if op.view or case.subject.entry.global_shape or (len(op.inputs) == 1 and not op.floating):
        return True
    pairs = ((case.arrays[target], case.outputs[out]) for target, out in case.writes)
    return all(
        old.shape == new.shape and dtypes.category(new.dtype) <= dtypes.category(old.dtype)
        for old, new in pairs
    )


class _GradientCalls(Mode):
    """Keeps the first call of each of these gradient kernels."""

    def __init__(self, case: Case, entries: Sequence[Entry]) -> None:
        subjects = (replace(case.subject, entry=entry) for entry in entries)
        self.awaited = {subject.op: subject for subject in subjects}
        self.cases: list[Case] = []

    def on_op(self, op: Op, args: tuple[Any, ...], proceed: Callable[..., Any]) -> Any:
        if op in self.awaited:
            self.cases.append(Case.of_call(self.awaited.pop(op), args))
        return proceed(*args)


def backward_entries(entry: Entry) -> Iterator[Entry]:
    """The entry's backward, that one's backward, and so on, as far as they are its registry's."""
    seen = set()
    while entry.gradient and not entry.gradient.is_builtin and entry.name not in seen:
        seen.add(entry.name)
        entry = entry.gradient.entry
        yield entry


def gradient_kernel_cases(case: Case) -> list[Case]:
    """Gradient kernels need no samples: they are checked on what the backward pass gives them."""
    entries = [e for e in backward_entries(case.subject.entry) if e.kernel and e.is_backward]
    if not entries or not case.differentiable:
        return []
    calls = _GradientCalls(case, entries)
    tensors = case.tensors(case.differentiable)
    outputs = case.call(tensors)
    try:
        with calls:
            case.backward(outputs, tensors)
    except Exception:
        pass  # the call has been kept, and the checks will meet this error themselves
    return [found for first in calls.cases for found in (first, *_deeper(first))]


def _deeper(case: Case) -> list[Case]:
    try:
        return gradient_kernel_cases(case)
    except Exception:
        return []
