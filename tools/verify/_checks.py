"""Run every check on one op, and cut each failure down to its smallest sample."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from gradsmith.codegen.model import Entry
from gradsmith.runtime import dtypes
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.comm.events import observing
from gradsmith.runtime.core.op import Op
from gradsmith.runtime.core.state import changed_state

from ._advice import advice
from ._arrays import all_finite
from ._case import Case, Fault, Subject, fault_of, planned, raised
from ._claims import check_flops, idle_claims, unwritten_targets
from ._derivatives import check_gradients
from ._extremes import check_extremes
from ._kernels import check_formula, check_inplace, check_kernel, gradient_kernel_cases
from ._memory import check_memory_order
from ._reference import check_reference
from ._report import Check, Finding
from ._samples import Range, Sample, variations, widened
from ._shapes import reshaped
from ._sharding import MAX_RANKS, check_sharding, idle_sizes

_SHRINKING_RUNS = 60
_Test = Callable[[Case], None]


def _check_dense(case: Case) -> None:
    """The sample is one that the other checks can learn from."""
    try:
        outputs = dict(zip(case.output_names, case.outputs, strict=True))
    except Exception as error:
        raise Fault("the op fails on a sample", case.describe(), raised(error)) from error
    if any(np.isnan(array).any() for array in case.arrays):
        return  # NaN was asked for
    for name, out in outputs.items():
        if dtypes.is_inexact(out.dtype) and np.isnan(out).any():
            advice = "keep the inputs inside the op's domain with {shape: ..., low: ..., high: ...}"
            raise Fault(f"a sample gives NaN in {name}", case.describe(), advice)


def _check_gradient_kernels(case: Case) -> None:
    for call in gradient_kernel_cases(case):
        try:
            check_kernel(call)
            check_reference(call)
        except Fault:
            raise
        except Exception as error:
            details = call.describe(), raised(error)
            raise Fault("infer_meta fails", *details, entry=call.subject.entry) from error


def _check_gradients(case: Case, is_brief: bool = False) -> None:
    _check_gradient_kernels(case)
    check_gradients(case, is_brief)


def _check_flops(case: Case) -> None:
    for call in (case, *gradient_kernel_cases(case)):
        check_flops(call)


def _check_rules(case: Case, is_brief: bool = False) -> None:
    # A gradient kernel's own rule goes first, or its forward would take the blame for it.
    for call in gradient_kernel_cases(case)[::-1] if case.gradients is not None else ():
        if call.op.spmd_rule is not None:
            check_sharding(call, is_brief)
    check_sharding(case, is_brief)


# Nothing can be concluded from an op that fails one of the first.
_FIRST: dict[Check, _Test] = {"kernel": check_kernel, "samples": _check_dense}
_REST: dict[Check, _Test] = {
    "reference": check_reference,
    "formula": check_formula,
    "gradient": _check_gradients,
    "inplace": check_inplace,
    "sharding": _check_rules,
    "flops": _check_flops,
}
_BRIEF: dict[Check, _Test] = {
    "gradient": partial(_check_gradients, is_brief=True),
    "sharding": partial(_check_rules, is_brief=True),
    "inplace": check_inplace,
    "flops": check_flops,
}
_HARD: dict[Check, _Test] = {"memory": check_memory_order, "extremes": check_extremes}
_WIDE: dict[Check, _Test] = {
    "reference": check_reference,
    "formula": check_formula,
    "gradient": _check_gradients,
}


def _usable(subject: Subject, sample: Sample) -> Case | None:
    """The case of a sample that we made up, if the op takes it."""
    try:
        case = Case.of_sample(subject, sample)
        _check_dense(case)
    except Exception:
        return None
    return case


def _smallest(test: _Test, case: Case, fault: Fault) -> Fault:
    """The same fault on the smallest shapes that show it."""
    assert case.sample is not None
    subject = case.subject
    make = planned if test is check_kernel else _usable
    candidates = case.sample.smaller()
    for _ in range(_SHRINKING_RUNS):
        if (sample := next(candidates, None)) is None:
            break
        smaller = make(subject.aside(), sample)
        if smaller and (found := fault_of(test, smaller)) and found.message == fault.message:
            fault, candidates = found, sample.smaller()
    return fault


def _cases(subject: Subject) -> list[Case]:
    cases = []
    for number, data in enumerate(subject.entry.data.get("samples") or ()):
        try:
            cases.append(Case.of_sample(subject, Sample.of(subject.entry, data, number)))
            if subject.op.kernel is not None:
                cases[-1].plan  # noqa: B018 (runs infer_meta)
        except Exception as error:
            raise Fault(f"sample {number + 1} is refused", raised(error)) from error
    if not cases:
        example = ", ".join(f"{arg.name}: [5, 7]" for arg in subject.entry.inputs)
        advice = f"add inputs to its entry, such as samples: [{{{example}}}]"
        raise Fault("nothing could be checked, as it has no samples", advice)
    return cases


def _reduced(case: Case) -> Iterator[Case]:
    """A copy of a large sample whose dims are so short that a mesh can leave a rank empty."""
    assert case.sample is not None
    current, large = case, [size for size in case.sample.sizes if size >= MAX_RANKS]
    for size in large:
        assert current.sample is not None
        new = next((n for n in (6, 5, 7, 4, 3) if n not in current.sample.sizes), 6)
        current = _usable(case.subject, current.sample.resized(size, new)) or current
    if current is not case:
        yield current


def _equalised(case: Case) -> Iterator[Case]:
    """Copies of a sample that bring into play the rows which its own sizes keep out."""
    assert case.sample is not None
    for sizes in dict.fromkeys(map(frozenset, idle_sizes(case))):
        sample, common = case.sample, max(2, min(sizes))
        for size in sizes:
            sample = sample.resized(size, common)
        if other := _usable(case.subject, sample):
            yield other


def _as_floats(case: Case) -> list[Case]:
    """Integers that the op computes as floats say nothing about pending sums, until they are."""
    entry, sample = case.subject.entry, case.sample
    is_converted = {arg.name for arg in entry.inputs} <= set(entry.floating)
    if not (sample and is_converted) or any(dtypes.is_inexact(a.dtype) for a in case.arrays):
        return []
    values = sample.map(lambda t: replace(t, dtype=dtypes.float64) if isinstance(t, Range) else t)
    return _first_usable(case.subject, [replace(sample, values=values)])


def _first_usable(subject: Subject, samples: Sequence[Sample]) -> list[Case]:
    """The first of some made-up samples that the op takes and keeps finite, if there is one."""
    usable = (_usable(subject, sample) for sample in samples)
    return list(islice((c for c in usable if c and all_finite(c.outputs)), 1))


def _gaps(subject: Subject, cases: Sequence[Case]) -> Iterator[tuple[Check, str]]:
    """What the entry claims and no sample has put to the test."""
    entry, compared = subject.entry, subject.compared
    if not any(out.size for case in cases for out in case.outputs):
        yield "samples", "nothing could be checked, as no sample gives an output with elements"
        return
    if entry.gradient and "gradient" not in compared:
        yield "gradient", "the gradient could not be checked; add a sample with float tensors"
    has_rule = entry.kernel and entry.spmd_rule and entry.inputs
    if has_rule and entry.name not in subject.described:
        yield "sharding", "the sharding rule describes none of the samples"
    if entry.inplace and not entry.is_backward and "inplace" not in compared:
        yield "inplace", "the in-place form could not be checked, as no result fits its target"


def _finding(subject: Subject, check: Check, fault: Fault, is_error: bool = True) -> Finding:
    entry: Entry = fault.entry or subject.entry
    at = entry.position
    message = fault.message if entry is subject.entry else f"in {entry.name}, {fault.message}"
    place, name = f"{at.path}:{at.line}:{at.column}", subject.entry.name
    return Finding(name, check, "error" if is_error else "note", place, message, fault.details)


def _errors(
    subject: Subject, cases: Sequence[Case], tests: dict[Check, _Test]
) -> Iterator[Finding]:
    for check, test in tests.items():
        for case in cases:
            if fault := fault_of(test, case):
                yield _finding(subject, check, _smallest(test, case, fault))
                subject.failed.add(check)
                break


def _reshaped_errors(subject: Subject, given: Sequence[Case]) -> Iterator[Finding]:
    """Those that a dim of 1 or a broadcast brings out."""
    seen = {case.sample.kind for case in given if case.sample}
    for case, where, forward in (copy for one in given for copy in reshaped(one, seen)):
        faults = ((check, fault_of(test, case)) for check, test in _BRIEF.items())
        for check, fault in [forward] if forward else faults:
            if fault is not None:
                way_out = "if the op is not meant for such shapes, let infer_meta refuse them"
                named = Fault(
                    f"{fault.message} {where}", *fault.details, way_out, entry=fault.entry
                )
                yield _finding(subject, check, named)
                return


def _idle(subject: Subject, cases: Sequence[Case]) -> Iterator[Finding]:
    """What the entry says, and never comes to pass."""
    by_op: dict[Op, list[Case]] = {}
    for call in (call for case in cases for call in (case, *gradient_kernel_cases(case))):
        if call.op.kernel and call.op.spmd_rule and call.arrays:
            by_op.setdefault(call.op, []).append(call)
    for calls in by_op.values():
        yield from (_finding(subject, "sharding", f) for f in idle_claims(calls[0].subject, calls))
    yield from (_finding(subject, "inplace", f) for f in unwritten_targets(subject, cases))


@contextmanager
def undisturbed() -> Iterator[None]:
    """Apart from the caller's modes, logs and random numbers."""
    state = changed_state(records=True, mode=None, dry=False)
    with (
        state,
        observing(lambda _: None, alone=True),
        seeds.stream(0),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".* so the graph is cut here")  # a note says as much
        yield


def check_op(subject: Subject) -> tuple[int, list[Finding]]:
    """The number of comparisons, and what they found."""
    with undisturbed():
        try:
            given = _cases(subject)
        except Fault as fault:
            return 0, [_finding(subject, "samples", fault)]
        if first := next(_errors(subject, given, _FIRST), None):
            return len(subject.compared), [first]
        cases = [*given, *(c for case in given for c in (*_reduced(case), *_equalised(case)))]
        samples = [case.sample for case in given if case.sample is not None]
        varied = [c for others in variations(samples) for c in _first_usable(subject, others)]
        found = list(_errors(subject, varied, _FIRST))
        found = found or list(_errors(subject, [*cases, *varied], _REST))
        found = found or list(_errors(subject, _first_usable(subject, widened(samples)), _WIDE))
        found = found or [_finding(subject, c, Fault(text)) for c, text in _gaps(subject, cases)]
        found = found or list(_reshaped_errors(subject, given))
        found = found or list(_idle(subject, [*cases, *varied]))
        found = found or list(_errors(subject, given, _HARD))
        count = len(subject.compared)
        found += [_finding(subject, c, Fault(text), False) for text, c in subject.notes.items()]
        if not any(finding.severity == "error" for finding in found):
            others = [*varied, *(other for case in given for other in _as_floats(case))]
            found += [_finding(subject, "sharding", f, False) for f in advice(given, others)]
    return count, found
