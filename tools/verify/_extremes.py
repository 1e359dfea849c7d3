"""The op at zeros, at large magnitudes and in narrow dtypes, against float64 and its reference.

Rounding may move such results a long way, so only what is not finite, or far off, is a fault.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from ml_dtypes import finfo

from gradsmith.codegen.parse.domain import RELATIONS
from gradsmith.runtime import dtypes
from gradsmith.runtime.base.meta import Array, DType

from ._arrays import all_finite, largest, wide, widest
from ._case import Case, Fault, base_name, element, fault_of, is_refusal, raised
from ._derivatives import check_gradients, smooth_slope
from ._kernels import run_bare
from ._reference import check_reference, reference_outputs
from ._samples import Range

_HALVES = tuple(map(dtypes.as_dtype, ("float16", "bfloat16")))
# Steps of 2 cannot pass over the sizes at which exp(x * y) fits float64 and not float32.
_SCALES = (256, 128, 64, 32, 16, 8, 4)
_HALF_SCALE_TOGETHER = 16  # beyond it, a saved product has no digit left before the point
_DOMAIN = "if the op is not meant for such values, give its entry a 'domain', such as x > 0"
_Change = Callable[[Array], Array]


@dataclass
class _Trial:
    """A call with made-up values. `where` says what is special about them."""

    case: Case
    where: str

    @cached_property
    def results(self) -> dict[str, Array]:
        """The visible outputs, then the gradients."""
        case = self.case
        named = zip(case.output_names, case.outputs, strict=True)
        found = {name: out for name, out in named if base_name(name) not in case.op.intermediate}
        if case.differentiable:
            found |= zip(case.gradient_names, case.dense_gradients(), strict=True)
        return found

    @cached_property
    def error(self) -> Exception | None:
        try:
            self.results  # noqa: B018
        except Exception as error:
            return error
        return None

    @cached_property
    def unfinite(self) -> int:
        return sum(int((~np.isfinite(result)).sum()) for result in self.results.values())

    def fault(self, name: str, what: str, *details: str) -> Fault:
        subject, is_gradient = self.case.subject, name.startswith("grad(")
        message = f"{'the gradient' if is_gradient else 'the op'} {what} {self.where}".strip()
        entry = subject.backward if is_gradient else subject.entry
        return Fault(message, self.case.describe(), *details, entry=entry)


def check_extremes(given: Case) -> None:
    if not any(dtypes.is_inexact(array.dtype) for array in given.arrays):
        return
    floats = _drawn(given, dtypes.is_inexact)
    case = _changed(given.converted(widest), floats, _coarse)
    usual = _Trial(case, "")
    if usual.error:
        return  # the op does not take float64, so there is no truth
    narrow = [dtype for dtype in (dtypes.float32, *_HALVES) if _takes(given, case, dtype)]
    for dtype in narrow:
        _check_narrow(given, usual, dtype, compares_gradients=True)
    # bfloat16 has the range of float32, and so overflows and underflows with it.
    narrow = [d for d in narrow if d != _HALVES[1] or dtypes.float32 not in narrow]
    for trial in _at_zeros(given, case):
        if _check_wide(trial, usual):
            for dtype in narrow:
                _check_narrow(given, trial, dtype)
    _check_repeats(given)
    for names, indices in _choices(given, floats):
        is_together = len({base_name(given.input_names[at]) for at in indices}) > 1
        _check_large(given, usual, indices, f"where {names} large", narrow, is_together)
    _check_large_against_reference(given.converted(widest))


def _drawn(case: Case, is_wanted: Callable[[DType], bool]) -> list[int]:
    """The arrays that may change. Literal values and numbers were chosen, and stay."""
    pairs = enumerate(case.sources)
    return [at for at, s in pairs if isinstance(s, Range) and is_wanted(s.dtype) and all(s.shape)]


def _choices(case: Case, indices: Sequence[int]) -> Iterator[tuple[str, Sequence[int]]]:
    """Each input alone, then all of them."""
    inputs: dict[str, list[int]] = {}
    for at in indices:
        inputs.setdefault(base_name(case.input_names[at]), []).append(at)
    yield from ((f"{name} is", own) for name, own in inputs.items())
    if len(inputs) > 1:
        yield f"{' and '.join(inputs)} are", indices


def _coarse(array: Array) -> Array:
    """Values that every float dtype holds, so that one float64 call is the truth for all."""
    if array.dtype.kind == "c":
        return array
    return np.clip(array, -(2.0**15), 2.0**15).astype(_HALVES[1]).astype(array.dtype)


def _changed(case: Case, indices: Sequence[int], change: _Change) -> Case:
    """An element that would leave the domain keeps its value."""
    arrays = list(case.arrays)
    for at in indices:
        old, name = arrays[at], base_name(case.input_names[at])
        new = np.asarray(change(old), old.dtype)
        for bound in case.subject.entry.domain:
            if bound.name == name:
                new = np.where(RELATIONS[bound.relation](new.real, bound.number), new, old)
        arrays[at] = new
    return replace(case, arrays=tuple(arrays))


def _first_zero(array: Array) -> Array:
    return np.where(np.arange(array.size).reshape(array.shape) == 0, 0, array)


def _at_zeros(given: Case, case: Case) -> Iterator[_Trial]:
    floats = _drawn(given, dtypes.is_inexact)
    choices = [*_choices(given, floats), *_choices(given, _counted(given))]
    changes: list[tuple[str, Sequence[int], _Change]]
    changes = [(f"where {names} 0", own, np.zeros_like) for names, own in choices]
    changes.append(("where one element is 0", floats, _first_zero))
    for where, indices, change in changes:
        other = _changed(case, indices, change)
        if not all(map(np.array_equal, other.arrays, case.arrays)):
            yield _Trial(other, where)


def _check_repeats(case: Case) -> None:
    """Equal indices make no tie or kink, so all of the reference and the gradient must hold."""
    for names, indices in _choices(case, _counted(case)):
        trial = _Trial(_changed(case, indices, np.zeros_like), f"where {names} 0")
        if trial.error or trial.unfinite:
            continue
        tests = [check_reference] * bool(_truth(trial.case)) + [
            partial(check_gradients, is_brief=True)
        ]
        for fault in filter(None, (fault_of(test, trial.case) for test in tests)):
            message = f"{fault.message} {trial.where}"
            raise Fault(message, *fault.details, _DOMAIN, entry=fault.entry)


def _counted(case: Case) -> list[int]:
    """The integers that may be 0. If all are, they are one index over and over."""
    integers = _drawn(case, lambda dtype: dtype.kind in "iub")
    return [at for at in integers if case.sources[at].low <= 0 < case.sources[at].high]


def _check_wide(trial: _Trial, usual: _Trial) -> bool:
    """Hold float64 to the reference and to differences. Whether it can then serve as the truth."""
    case, notes = trial.case, trial.case.subject.notes
    if not trial.error and trial.unfinite <= usual.unfinite:
        return True
    if _check_against_reference(trial):
        return False
    if trial.error or not all_finite(case.outputs):
        if case.subject.entry.reference is None:
            what = "fails" if trial.error else "is not finite"
            notes.setdefault(f"the op {what} at zeros; {_DOMAIN}", "extremes")
        return False
    for at, name in zip(case.differentiable, case.gradient_names, strict=True):
        for place in map(tuple, np.argwhere(~np.isfinite(trial.results[name]))[:3]):
            if (slope := smooth_slope(case, at, place)) is not None:
                both = f"backward gives {trial.results[name][place]}, differences give {slope:.3g}"
                found = f"{element(name, place)}: {both}"
                raise trial.fault(name, "is not finite, though the op is smooth,", found, _DOMAIN)
    return True


def _check_against_reference(trial: _Trial) -> bool:
    """For a call that is not finite, or fails. Whether that settles it."""
    case = trial.case
    try:
        ours = dict(zip(case.output_names, case.outputs, strict=True))
    except Exception as error:
        if is_refusal(case, error):
            return True
        truth = _truth(case)
        if truth and all_finite(truth.values()):
            what = "fails, though its reference does not,"
            raise trial.fault("", what, raised(error), _DOMAIN) from error
        return case.subject.entry.reference is not None
    if not all_finite(ours.values()):
        for name, want in (_truth(case) or {}).items():
            _check_finite(trial, name, ours[name], want, "the reference")
        for name, want in _extended(case).items():
            _check_finite(trial, name, ours[name], want, "extended precision")
    elif trial.error:
        raise trial.fault("grad()", "fails", raised(trial.error), _DOMAIN)
    return False


def _truth(case: Case) -> dict[str, Array] | None:
    try:
        return reference_outputs(case)
    except Fault:
        return None  # it need not take what we made up


def _extended(case: Case) -> dict[str, Array]:
    """The kernel's results in long double, which on most machines overflows far later."""
    try:
        arrays = [
            a.astype(np.longdouble if a.dtype == dtypes.float64 else a.dtype) for a in case.arrays
        ]
        named = zip(case.output_names, map(np.asarray, run_bare(case, arrays)), strict=True)
        return {name: wide(out) for name, out in named}
    except Exception:
        return {}


def _check_finite(trial: _Trial, name: str, got: Array, want: Array, truth: str) -> None:
    if got.shape == want.shape and (lost := np.isfinite(want) & ~np.isfinite(got)).any():
        at = tuple(np.argwhere(lost)[0])
        found = f"{element(name, at)}: {got.dtype} gives {got[at]}, {truth} gives {want[at]:.6g}"
        cause = "a step on the way overflows, or divides by a value that is 0 or rounds to it"
        raise trial.fault(name, "is not finite", found, f"{cause}; {_DOMAIN}")


def _check_near(trial: _Trial, name: str, got: Array, want: Array, truth: str) -> None:
    """A few elements may have fallen on the other side of a jump, and terms may cancel."""
    if got.shape != want.shape or not dtypes.is_inexact(got.dtype):
        return
    gap = np.nan_to_num(np.abs(wide(got) - wide(want)), posinf=0)
    floor = 1e-2 + 1e-4 * max(map(largest, trial.case.arrays))
    far = gap > 0.1 * largest(want) + floor
    if 4 * far.sum() > max(np.count_nonzero(want), 1):
        at = np.unravel_index(gap.argmax(), gap.shape)
        found = f"{got.dtype} gives {got[at]}, {truth} gives {want[at]:.6g}"
        raise trial.fault(name, f"is far from {truth}", f"{element(name, at)}: {found}", _DOMAIN)


def _narrowed(given: Case, case: Case, dtype: DType) -> Case:
    """A tensor for which the sample names a narrow dtype has that one."""

    def narrow(own: DType) -> DType:
        if own == np.complex128:
            return np.dtype(np.complex64)
        return dtype if own == dtypes.float64 else own

    pairs = zip(case.arrays, given.arrays, strict=True)
    return replace(case, arrays=tuple(array.astype(narrow(old.dtype)) for array, old in pairs))


def _takes(given: Case, case: Case, dtype: DType) -> bool:
    if dtype in _HALVES and any(array.dtype.kind == "c" for array in case.arrays):
        return False
    try:
        outputs = _narrowed(given, case, dtype).outputs
    except Exception:
        return False
    # A view whose shape follows the dtype reads bytes, so float64 is no truth for it.
    return not case.op.view or [*map(np.shape, outputs)] == [*map(np.shape, case.outputs)]


def _fits(truth: _Trial, dtype: DType) -> bool:
    """With room for the rounding of what the gradient reads."""
    values = (*truth.case.arrays, *truth.results.values())
    return max(map(largest, values)) < float(finfo(dtype).max) / 4  # type: ignore[no-untyped-call]


def _check_narrow(
    given: Case, truth: _Trial, dtype: DType, compares_gradients: bool = False
) -> None:
    if not _fits(truth, dtype):
        return
    trial = _Trial(_narrowed(given, truth.case, dtype), f"in {dtype} {truth.where}".strip())
    if trial.error:
        is_forward = not _takes(given, truth.case, dtype)
        raise trial.fault("" if is_forward else "grad()", "fails", raised(trial.error))
    triples = [(name, got, truth.results[name]) for name, got in trial.results.items()]
    exact = ((got, want) for _, got, want in triples if not dtypes.is_inexact(got.dtype))
    has_same_choices = all(np.array_equal(*pair) for pair in exact)
    for name, got, want in triples:
        _check_finite(trial, name, got, want, "float64")
        if has_same_choices and (compares_gradients or not name.startswith("grad(")):
            _check_near(trial, name, got, want, "float64")
    given.subject.compared.append("extremes")


def _check_large(
    given: Case,
    usual: _Trial,
    indices: Sequence[int],
    where: str,
    narrow: Sequence[DType],
    is_together: bool,
) -> None:
    """Each dtype is tried at the largest scale at which it could hold float64's results."""
    waiting = list(narrow)
    for scale in _SCALES:
        is_half_due = not is_together or scale <= _HALF_SCALE_TOGETHER
        if not (due := [dtype for dtype in waiting if is_half_due or dtype not in _HALVES]):
            continue
        truth = _Trial(_changed(usual.case, indices, _times(scale)), where)
        if truth.error or truth.unfinite > usual.unfinite:
            _check_against_reference(truth)
            continue
        for dtype in due:
            if _fits(truth, dtype):
                _check_narrow(given, truth, dtype)
                waiting.remove(dtype)


def _times(scale: int) -> _Change:
    return lambda array: array * scale


def _check_large_against_reference(case: Case) -> None:
    """A range that was chosen may stand for more than bounds, as for probabilities, and is kept."""
    indices = [at for at in _drawn(case, dtypes.is_inexact) if case.sources[at].is_usual]
    for scale in (256, 16) if indices and case.subject.entry.reference else ():
        trial = _Trial(_changed(case, indices, _times(scale)), "where its inputs are large")
        truth = _truth(trial.case)
        if not truth or not all_finite(truth.values()):
            continue
        try:
            ours = dict(zip(case.output_names, trial.case.outputs, strict=True))
        except Exception:
            return
        exact = (name for name in truth if not dtypes.is_inexact(ours[name].dtype))
        if all(np.array_equal(ours[name], truth[name]) for name in exact):
            for name, want in truth.items():
                _check_finite(trial, name, ours[name], want, "the reference")
                _check_near(trial, name, ours[name], want, "the reference")
        return
