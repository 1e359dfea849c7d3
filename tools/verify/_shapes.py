"""Copies of a sample with a dim of 1, or with an input that is broadcast.

`infer_meta` may let through shapes that the op was never meant for. So a forward call that goes
wrong on such a copy is a fault only where neighbouring sizes show that the shape is the op's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from gradsmith.runtime.layout.spec import members
from gradsmith.runtime.plan.operands import dims_of, groups_of, operands_of, terms_of

from ._arrays import all_finite
from ._case import Case, Fault, fault_of, is_refusal, planned
from ._kernels import check_formula, check_kernel
from ._reference import check_reference, reference_outputs
from ._report import Check
from ._samples import Range, Sample
from ._sharding import rule_and_rows

_MOST_MEMBERS = 2  # of a list, to be broadcast in turn


class Reshaped(NamedTuple):
    """`fault` is that of the forward call, if it has one. `where` completes a message."""

    case: Case
    where: str
    fault: tuple[Check, Fault] | None


def _check_finite_formula(case: Case) -> None:
    if all_finite(case.outputs):
        check_formula(case)


_FORWARD: dict[Check, Callable[[Case], None]] = {
    "kernel": check_kernel,
    "formula": _check_finite_formula,
    "reference": check_reference,
}


def _forward_fault(case: Case) -> tuple[Check, Fault] | None:
    faults = ((check, fault_of(test, case)) for check, test in _FORWARD.items())
    return next(((check, fault) for check, fault in faults if fault), None)


def _is_beyond(case: Case) -> bool:
    """Whether the reference declines the call, or has no finite answer."""
    try:
        truth = reference_outputs(case)
    except Fault:
        return True
    return truth is None or not all_finite(truth.values())


def reshaped(case: Case, seen: set[str]) -> Iterator[Reshaped]:
    """`seen` has the shapes and attributes that need no second try."""
    for sample, where, neighbours in (*_unit_dims(case), *_broadcasts(case)):
        if sample.kind in seen or (other := planned(case.subject, sample)) is None:
            continue
        seen.add(sample.kind)
        fault = _forward_fault(other)
        if fault is None:
            if all_finite(other.outputs) and all(out.size for out in other.outputs):
                yield Reshaped(other, where, None)
        elif _is_meant(other, fault[1], neighbours):
            yield Reshaped(other, where, fault)


_Copy = tuple[Sample, str, Sequence[Sample]]


def _unit_dims(case: Case) -> Iterator[_Copy]:
    """Dims of one size are most likely one factor. A square has two, so those part by position."""
    assert case.sample is not None
    sample, drawn = case.sample, [s for s in case.sources if isinstance(s, Range)]
    for size in (size for size in sample.sizes if size > 1):
        name, source = next(
            pair
            for pair in zip(case.input_names, case.sources, strict=True)
            if pair[1] in drawn and size in pair[1].shape
        )
        where = f"where dim {source.shape.index(size)} of {name} is 1"
        yield sample.resized(size, 1), where, [sample.resized(size, n) for n in (size + 1, 2)]
    for name, source in zip(case.input_names, case.sources, strict=True):
        shape = source.shape if source in drawn else ()
        for dim, size in enumerate(shape):
            if shape.count(size) > 1 and size in sample.sizes and size > 1:
                last = dim - len(shape)
                alike = [
                    s for s in drawn if s.shape[last:][:1] == (size,) and len(s.shape) >= -last
                ]
                one, *others = (sample.with_dim(alike, last, n) for n in (1, size + 1, 2))
                yield one, f"where dim {dim} of {name} is 1", others


def _shared_dims(case: Case) -> Iterator[tuple[int, int, bool]]:
    """An input and a dim that another input may have too, and whether `...` declares so."""
    rule = None
    with suppress(Exception):
        rule = rule_and_rows(case)[0]
    if rule is None or not rule.outputs:
        for at, array in enumerate(case.arrays):
            sizes = {size for other in case.arrays if other is not array for size in other.shape}
            yield from ((at, dim, False) for dim, n in enumerate(array.shape) if n in sizes)
        return
    operands = operands_of(case.plan)
    dims = dims_of(terms_of(case.plan, rule, operands), operands)
    groups = (groups_of(rule, operands) if rule.each else None) or [list(range(len(operands)))]
    for group in groups:
        inputs = [at for at in group if operands[at].is_input]
        for at in (at for at in inputs if (operands[at].member or 0) < _MOST_MEMBERS):
            others = {f for other in inputs if other != at for d in dims[other] for f in d.sizes}
            for dim, own in enumerate(dims[at]):
                if shared := others.intersection(own.sizes):
                    yield at, dim, any(str(label).startswith("...") for label in shared)


def _broadcasts(case: Case) -> Iterator[_Copy]:
    """Those of `...`, and those that `infer_meta` allows where it refuses other unequal sizes."""
    assert case.sample is not None
    for at, dim, is_declared in () if case.op.is_composite else _shared_dims(case):
        source, name = case.sources[at], case.input_names[at]
        if not isinstance(source, Range) or source.shape[dim] < 2:
            continue
        unequal = case.sample.with_dim([source], dim, source.shape[dim] + 1)
        if is_declared or _is_refused(case, unequal):
            where = f"where {name} is broadcast along"
            yield case.sample.with_dim([source], dim, 1), f"{where} dim {dim}", [unequal]
            if dim == 0:
                yield case.sample.with_dim([source], 0, None), f"{where} a dim it lacks", [unequal]


def _is_refused(case: Case, sample: Sample) -> bool:
    other = planned(case.subject, sample)
    return other is None or (case.op.kernel is None and _forward_fault(other) is not None)


def _is_meant(case: Case, fault: Fault, neighbours: Sequence[Sample]) -> bool:
    """Whether the op ought to have served a call that `infer_meta` accepts.

    The first neighbour has an odd size out, which the op must serve or `infer_meta` refuse. Without
    a reference to vouch for the call, the op must serve the others too, and nothing may hint at a
    least size of 2.
    """
    has_reference, error = case.subject.entry.reference is not None, fault.__cause__
    if error and case.op.kernel is None:
        return False  # an op of its formula has refused
    if is_refusal(case, error) or (has_reference and _is_beyond(case)):
        return False
    odd, *others = (planned(case.subject, sample) for sample in neighbours)
    if odd is not None and _forward_fault(odd):
        return False
    if has_reference:
        return True
    numbers = members(list(v) if type(v) is tuple else v for v in case.attributes)
    if isinstance(error, IndexError) or any(type(n) is int and n == 2 for n in numbers):
        return False
    return not any(other is not None and _forward_fault(other) for other in others)
