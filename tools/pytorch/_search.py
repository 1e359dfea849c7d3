"""Running cases, and boiling their faults down to a few small ones."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from torch.distributed.tensor import Replicate

from . import _private, _variants
from ._cases import marks
from ._ranks import Ranks
from ._trial import Case, Fault, attempt

# Unless told how many, we run cases for this much CPU time, within these numbers.
_SECONDS, _FEWEST, _MOST = 5.0, 30, 400
_FINDINGS = 3  # of each kind
_SHRINK_SECONDS = 1.5  # after which only the first finding of a kind is shrunk
_SHRINK_RUNS = {"value": 16, "gradient": 16, "raises": 4}


class Search(ExitStack):
    """Holds the meshes open, as their ranks remember DTensor's plans."""

    def __init__(self, timeout: float) -> None:
        super().__init__()
        self.count = self.refused = 0
        self._timeout = timeout
        self._worlds: dict[tuple[int, ...], Ranks] = {}
        self._faults: list[Fault] = []
        self._hung: list[Fault] = []
        self._implicit = self._sampled = False

    def run(self, cases: Iterable[Case], limit: int | None) -> None:
        start = time.process_time()
        for case in cases:
            late = self.count >= _FEWEST and time.process_time() - start > _SECONDS
            if self.count == (limit or _MOST) or (late and not limit):
                self._sampled = True
                return
            if len(self._hung) == 2 or any(not marks(f.case.placements) for f in self._hung):
                return
            if any(_covers(hung.case, case) for hung in self._hung):
                continue
            fault = self._attempt(replace(case, implicit=self._implicit))
            if (
                fault
                and not self._implicit
                and "mixed torch.Tensor and DTensor" in str(fault.error)
            ):
                self._implicit = True
                fault = self._attempt(replace(case, implicit=True))
            self.count += 1
            if fault:
                self.refused += fault.kind == "raises"
                self._faults.append(fault)

    def distinct_faults(self, hurry: bool) -> list[Fault]:
        """One shrunk fault for each cause that we can tell apart, the silent ones first."""
        start = time.process_time()
        kept: list[Fault] = []
        met: list[Fault] = []
        for fault in sorted(self._faults, key=_plainness):
            earlier = sum(known.kind == fault.kind for known in kept)
            if earlier < _FINDINGS and not any(_explains(known, fault) for known in met):
                late = hurry and earlier and time.process_time() - start > _SHRINK_SECONDS
                shrunk = fault if late else self._shrink(fault)
                if not any(_explains(known, shrunk) for known in kept):
                    kept.append(shrunk)
                met += [fault, shrunk]
        return kept

    def notes(self) -> Iterator[str]:
        if self._implicit:
            yield "plain tensors met DTensors, so this ran under implicit_replication()"
        if self._hung:
            yield "a rank hung, so cases like that one were left out"
        if self._sampled:
            yield "these are the likeliest cases; cases=N runs more"

    def _attempt(self, case: Case) -> Fault | None:
        if case.mesh not in self._worlds:
            self._worlds[case.mesh] = self.enter_context(Ranks(case.mesh, self._timeout))
        fault = attempt(case, self._worlds[case.mesh])
        if fault and _private.is_stale_plan(fault.error):
            self._worlds[case.mesh].run(lambda _: _private.forget_plans())
            fault = attempt(case, self._worlds[case.mesh])
        if fault and fault.error and isinstance(fault.error.__cause__, _private.VersionError):
            raise fault.error.__cause__
        if fault and fault.timed_out:
            self._hung.append(fault)
        return fault

    def _shrink(self, fault: Fault) -> Fault:
        tried: set[object] = set()
        hangs = len(self._hung)

        def first_alike(cases: Iterable[Case]) -> Fault | None:
            found = (self._attempt(case) for case in cases if len(self._hung) == hangs)
            return next((f for f in found if f and _cause(f) == _cause(fault)), None)

        def untried(cases: Iterable[Case]) -> Iterator[Case]:
            for case in cases:
                if len(tried) == _SHRINK_RUNS[fault.kind]:
                    return
                if (key := _outline(case)) not in tried:
                    tried.add(key)
                    yield case

        if fault.timed_out:
            return fault
        for steps in (_fewer_splits, _smaller):
            while simpler := first_alike(untried(steps(fault.case))):
                fault = simpler
        rounder = _variants.rounder(fault.case.dense)
        return first_alike(replace(fault.case, dense=dense) for dense in rounder) or fault


def _fewer_splits(case: Case) -> Iterator[Case]:
    if len(marks(case.placements)) > 1 or len(case.mesh) > 1:
        for i, axis in itertools.product(range(len(case.placements)), range(len(case.mesh))):
            rows = [list(row) for row in case.placements]
            if not rows[i][axis].is_replicate():
                rows[i][axis] = Replicate()
                yield replace(case, placements=tuple(map(tuple, rows)))


def _smaller(case: Case) -> Iterator[Case]:
    return (replace(case, dense=dense) for dense in _variants.smaller(case.dense))


def _outline(case: Case) -> object:
    tensors = case.dense.tensors
    return (
        case.placements,
        *(int(t.sum()) if _variants.is_index(t) else 0 for t in tensors),
        *(t.shape for t in tensors),
    )


def _plainness(fault: Fault) -> tuple[object, ...]:
    case = fault.case
    order = fault.kind == "raises", not fault.timed_out
    return *order, len(case.mesh), len(marks(case.placements)), case.mesh


def _cause(fault: Fault) -> tuple[str, str]:
    """The kind, and for an error its words without the numbers and placements in them."""
    if fault.kind != "raises" or fault.error is None:
        return fault.kind, ""
    error = fault.error.__cause__
    words = re.findall(r"[a-z_]{2,}", re.split(r"[\n(\[]", str(error).strip())[0])
    return fault.kind, " ".join([type(error).__name__, *words[:12]])


def _covers(known: Case, case: Case) -> bool:
    return marks(known.placements) <= marks(case.placements)


def _explains(known: Fault, fault: Fault) -> bool:
    alike = _cause(known) == _cause(fault)
    return alike and (fault.kind == "raises" or _covers(known.case, fault.case))
