"""Run every check on one op, and cut each failure down to its smallest sample."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

import numpy as np

from gradsmith.codegen.model import Entry
from gradsmith.runtime import dtypes
from gradsmith.runtime.comm import seeds
from gradsmith.runtime.comm.events import observing
from gradsmith.runtime.core.state import changed_state

from ._case import Case, Fault, Subject, raised
from ._derivatives import check_gradients
from ._kernels import check_formula, check_inplace, check_kernel, gradient_kernel_cases
from ._reference import check_reference
from ._report import Check, Finding
from ._samples import Sample, variations, widened
from ._search import lacking_rows, propose_rule
from ._sharding import MAX_RANKS, check_sharding, idle_sizes, row_text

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


def _check_gradients(case: Case) -> None:
    _check_gradient_kernels(case)
    check_gradients(case)


def _check_rules(case: Case) -> None:
    # A gradient kernel's own rule goes first, or its forward would take the blame for it.
    for call in gradient_kernel_cases(case)[::-1] if case.gradients is not None else ():
        if call.op.spmd_rule is not None:
            check_sharding(call)
    check_sharding(case)


# Nothing can be concluded from an op that fails one of the first.
_FIRST: dict[Check, _Test] = {"kernel": check_kernel, "samples": _check_dense}
_REST: dict[Check, _Test] = {
    "reference": check_reference,
    "formula": check_formula,
    "gradient": _check_gradients,
    "inplace": check_inplace,
    "sharding": _check_rules,
}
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


def _planned(subject: Subject, sample: Sample) -> Case | None:
    """The same where only `infer_meta` has to take it."""
    try:
        case = Case.of_sample(subject, sample)
        return case if case.plan else None
    except Exception:
        return None


def _fault(test: _Test, case: Case) -> Fault | None:
    try:
        test(case)
    except Fault as fault:
        return fault
    except Exception as error:
        return Fault("the op fails", case.describe(), raised(error))
    return None


def _smallest(test: _Test, case: Case, fault: Fault) -> Fault:
    """The same fault on the smallest shapes that show it."""
    assert case.sample is not None
    subject = replace(case.subject, notes={}, compared=[], described=set())
    make = _planned if test is check_kernel else _usable
    candidates = case.sample.smaller()
    for _ in range(_SHRINKING_RUNS):
        if (sample := next(candidates, None)) is None:
            break
        smaller = make(subject, sample)
        if smaller and (found := _fault(test, smaller)) and found.message == fault.message:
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


def _first_usable(subject: Subject, samples: Sequence[Sample]) -> list[Case]:
    """The first of some made-up samples that the op takes and keeps finite, if there is one."""
    usable = (_usable(subject, sample) for sample in samples)
    return list(
        islice((c for c in usable if c and all(np.isfinite(o).all() for o in c.outputs)), 1)
    )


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
            if fault := _fault(test, case):
                yield _finding(subject, check, _smallest(test, case, fault))
                subject.failed.add(check)
                break


def _advice(subject: Subject, cases: Sequence[Case]) -> Iterator[Fault]:
    if subject.op.kernel is None:
        return
    if subject.op.spmd_rule is None:
        if rule := propose_rule(cases):
            message = "it has no sharding rule; this one, under infer_meta, passes on its samples"
            yield Fault(message, rule)
        return
    lines = [
        f"{case.describe()}: {'; '.join(f'({row_text(case, row)})' for row in rows)}"
        for case in cases
        if (rows := lacking_rows(case))
    ]
    if lines:
        yield Fault("the rule lacks rows that agree with dense on these samples", *lines)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Apart from the caller's modes, logs and random numbers."""
    state = changed_state(records=True, mode=None, dry=False)
    with state, observing(lambda _: None, alone=True), seeds.stream(0), np.errstate(all="ignore"):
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
        count = len(subject.compared)
        found += [_finding(subject, c, Fault(text), False) for text, c in subject.notes.items()]
        if not any(finding.severity == "error" for finding in found):
            found += [_finding(subject, "sharding", f, False) for f in _advice(subject, given)]
    return count, found
