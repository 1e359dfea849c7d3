"""`verify --target torch`: the torch ops against ours, and under DTensor against themselves."""

from __future__ import annotations

import importlib
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gradsmith as gs
from gradsmith.codegen.model import Entry
from gradsmith.codegen.output import write_package
from gradsmith.codegen.pytorch import Target, package_files
from gradsmith.codegen.pytorch.target import has_inplace_form
from gradsmith.pytorch._ranks import Ranks
from gradsmith.pytorch._support.trials import Trial, run_dense, run_sharded
from gradsmith.runtime import Array, dtypes
from gradsmith.runtime.comm.seeds import generator
from gradsmith.runtime.layout.placements import PARTIAL, REPLICATE, Placement, Shard
from gradsmith.runtime.layout.spec import each, members
from gradsmith.runtime.plan.call import plan_call
from gradsmith.runtime.plan.operands import Misfit
from gradsmith.runtime.plan.rows import MERGE, rows_of, rule_of

from ._case import Precision
from ._missing import forgiven, why_skipped, with_borrowed_samples
from ._report import Check, Finding, Report
from ._runner import package_of
from ._samples import Range, Sample, variations

RANKS = (2, 3)
_OTHER_DTYPES = ("float32", "int32", "bool")
_TOLERANCES = {8: 1e-8, 4: 1e-3, 2: 5e-2}  # by the bytes of the narrowest float in the call


@dataclass
class _Case:
    """A sample, and what our op gives for it: the outputs, then the gradients."""

    trial: Trial
    title: str
    names: list[str]
    expected: list[Array | None]
    rows: list[tuple[Placement, ...]]  # of the rule, with the outputs' placements; or of the inputs
    is_random: bool
    count: int  # of the arrays among the arguments
    precision: int  # inside the op's formula

    def difference(self, results: Sequence[Array | None]) -> str | None:
        if len(results) != len(self.expected):
            return f"it gives {len(results)} outputs and gradients, not {len(self.expected)}"
        arrays = (a for a in members([*self.trial.args, *results]) if isinstance(a, np.ndarray))
        sizes = [a.real.itemsize for a in arrays if dtypes.is_inexact(a.dtype)]
        tolerance = _TOLERANCES[min([self.precision, *sizes])]
        for name, got, want in zip(self.names, results, self.expected, strict=True):
            if got is None or want is None:  # no gradient is one of zeros
                if np.any(want if got is None else got):
                    return f"{name} is {_shown(got)}, not {_shown(want)}"
            elif (got.shape, got.dtype) != (want.shape, want.dtype):
                return f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
            else:
                got, want = got.astype(complex), want.astype(complex)
                scale = np.abs(want[np.isfinite(want)]).max(initial=1)
                is_close = np.isclose(got, want, tolerance, tolerance * scale, equal_nan=True)
                if not is_close.all():
                    at = tuple(np.argwhere(~is_close)[0].tolist())
                    return f"{name}{list(at)} is {_shown(got[at])}, not {_shown(want[at])}"
        return None


def _retyped(dtype: str, tensor: Any) -> Any:
    is_plain = isinstance(tensor, Range) and tensor.dtype == dtypes.float64
    return replace(tensor, dtype=np.dtype(dtype)) if is_plain else tensor


def _shown(value: Any) -> str:
    return "None" if value is None else np.array2string(np.real_if_close(value), threshold=8)


def _case(entry: Entry, package: Any, sample: Sample, title: str) -> _Case:
    rng = np.random.default_rng(sample.seed)
    args = sample.map(lambda tensor: tensor.draw(rng))
    count, op = len(entry.inputs), package._package.op(entry.name)
    given = [
        each(lambda a: gs.to_tensor(a) if isinstance(a, np.ndarray) else a, v) for v in args[:count]
    ]
    named = zip(entry.inputs, given, strict=True)
    inputs = [
        (a.name, x) for a, value in named for x in members([value]) if isinstance(x, gs.Tensor)
    ]
    served = _served(entry)
    wanted = [
        at for at, (name, x) in enumerate(inputs) if name in served and dtypes.is_inexact(x.dtype)
    ]
    leaves = [inputs[at][1] for at in wanted]
    for leaf in leaves:
        leaf.stop_gradient = False
    checked = op.checked(*given, *args[count:], *[()] * op.mirrors)
    rows = _rows(entry, op, checked, [x for _, x in inputs])
    draws = generator().count
    with Precision(entry) as inside:
        result = getattr(package, entry.name)(*given, *args[count:])
    outputs = [x for x in members(result if type(result) is tuple else [result]) if x is not None]
    seeds = [
        None if x.stop_gradient else np.asarray(rng.normal(size=x.shape)).astype(x.dtype)
        for x in outputs
    ]
    seeded = [(x, gs.to_tensor(s)) for x, s in zip(outputs, seeds, strict=True) if s is not None]
    grads: Sequence[Any] = [None] * len(leaves)
    if seeded and leaves:
        roots, starts = map(list, zip(*seeded, strict=True))
        grads = gs.grad(roots, leaves, starts, allow_unused=True)
    names = [f"output {n}" for n in range(len(outputs))] + [
        f"{inputs[at][0]}_grad" for at in wanted
    ]
    expected = [None if x is None else x.numpy() for x in (*outputs, *grads)]
    is_random = generator().count != draws
    trial = Trial(args, wanted, seeds)
    return _Case(trial, title, names, expected, rows, is_random, len(inputs), inside.bytes)


def _served(entry: Entry) -> set[str]:
    """The inputs that get a gradient."""
    if entry.name.endswith("_"):
        return set()
    if entry.gradient:
        return {entry.args[index].name for index in entry.gradient.results.values()}
    return set() if entry.kernel else {arg.name for arg in entry.inputs} - {*entry.no_gradient}


def _rows(entry: Entry, op: Any, args: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """The rule's rows, and then each input split alone, which an op must move or refuse."""
    rows: list[tuple[Placement, ...]] = []
    if entry.kernel and not op.mirrors:
        plan = plan_call(op, *args).meta
        rule = rule_of(plan, dict(zip(op.attributes, args[len(op.inputs) :], strict=True)))
        is_all_given = len([*filter(None, members(plan.inputs))]) == len(inputs)  # none is a number
        try:
            found = rows_of(plan, rule) if rule and is_all_given and not plan.is_dynamic else ()
        except Misfit:
            found = ()
        for row in found:
            is_promised = row.reduction != MERGE and not entry.torch
            rows.append(row.placements if is_promised else row.placements[: len(inputs)])
    for at, tensor in enumerate(inputs):
        pending = [PARTIAL] if dtypes.is_inexact(tensor.dtype) else []
        for placement in (*map(Shard, range(tensor.ndim)), *pending):
            alone = tuple(placement if n == at else REPLICATE for n in range(len(inputs)))
            if all(alone != other[: len(alone)] for other in rows):
                rows.append(alone)
    return rows


@dataclass
class _Checker:
    """The checks of one op. Each kind of finding is reported once."""

    entry: Entry
    ours: Any
    theirs: Any
    comparisons: int = 0
    cases: list[_Case] = field(default_factory=list)
    findings: dict[tuple[str, str], Finding] = field(default_factory=dict)

    def add(self, check: Check, severity: Any, message: str, *details: str) -> None:
        at = self.entry.position
        place = f"{at.path}:{at.line}:{at.column}"
        finding = Finding(self.entry.name, check, severity, place, message, details)
        self.findings.setdefault((severity, message), finding)

    def check_dense(self) -> None:
        written = self.entry.data.get("samples") or ()
        samples = [Sample.of(self.entry, data, number) for number, data in enumerate(written)]
        if not samples:
            self.add("samples", "note", "it has no samples, so nothing was checked")
        for number, sample in enumerate(samples, 1):
            try:
                case = _case(self.entry, self.ours, sample, f"sample {number}")
            except Exception as error:
                message = f"sample {number} fails without PyTorch; verify it without --target first"
                self.add("samples", "error", message, _raised(error))
            else:
                self.cases += [case] * self._agrees(case)
        for sample in (sample for varied in variations(samples) for sample in varied):
            self._try(sample, f"the attributes {sample.values[len(self.entry.inputs) :]}", True)
        for dtype in _OTHER_DTYPES:
            for number, sample in enumerate(samples, 1):
                other = replace(sample, values=sample.map(partial(_retyped, dtype)))
                self._try(other, f"sample {number} in {dtype}", dtype == "float32")

    def _try(self, sample: Sample, title: str, must_run: bool) -> None:
        try:
            case = _case(self.entry, self.ours, sample, title)
        except Exception:
            return  # nobody said that the op takes this
        self._agrees(case, must_run)

    def _agrees(self, case: _Case, must_run: bool = True) -> bool:
        calls = {self.entry.name: case.trial}
        if has_inplace_form(self.entry) and not self.entry.name.endswith("_") and self._fits(case):
            calls[f"{self.entry.name}_"] = case.trial._replace(wanted=())
        for name, trial in calls.items():
            try:
                results = run_dense(getattr(self.theirs, name), trial)
            except Exception as error:
                if must_run:  # PyTorch refuses integers in many ops where we take them
                    message = f"{name} raises in PyTorch"
                    self.add("kernel", "error", message, f"for {case.title}", _raised(error))
                return False
            if case.is_random:  # PyTorch's generator draws other keys
                case.expected[: len(results)] = results
                return True
            count = len(trial.seeds) + len(trial.wanted)
            shorter = replace(case, names=case.names[:count], expected=case.expected[:count])
            self.comparisons += 1
            if difference := shorter.difference(results):
                message = f"{name} differs between PyTorch and gradsmith"
                self.add("kernel", "error", message, f"for {case.title}, in PyTorch {difference}")
                return False
        return True

    def _fits(self, case: _Case) -> bool:
        """Whether the in-place form's first target has its result's shape and dtype."""
        target, output = self.entry.inplace[0]
        given = case.trial.args[[arg.name for arg in self.entry.args].index(target)]
        first, result = next(members([given]), None), case.expected[0]
        if output != self.entry.outputs[0].name or result is None:
            return False
        return isinstance(first, np.ndarray) and (first.shape, first.dtype) == (
            result.shape,
            result.dtype,
        )

    def check_sharded(self, ranks: Ranks) -> None:
        function = getattr(self.theirs, self.entry.name)
        for case in self.cases:
            for row in case.rows:
                self._check_row(partial(run_sharded, ranks, function), case, row, ranks.shape[0])

    def _check_row(
        self, run: Callable[..., Any], case: _Case, row: Sequence[Placement], ranks: int
    ) -> None:
        inputs, promised = row[: case.count], [str(p) for p in row[case.count :]]
        text = " -> ".join(", ".join(map(str, side)) for side in (inputs, promised) if side)
        where = f"for {case.title} as {text} on {ranks} ranks"
        try:
            replicas, placed = run(case.trial, inputs)
        except Exception as error:
            # PyTorch's own ops may lack a rule. A row of a kernel is our promise.
            severity = "error" if promised else "note"
            self.add("sharding", severity, "it raises under DTensor", where, _raised(error))
            return
        self.comparisons += 1
        if difference := next(filter(None, map(case.difference, replicas)), None):
            self.add(
                "sharding", "error", "it differs from dense under DTensor", f"{where}, {difference}"
            )
        elif len(promised) == len(placed) and promised != placed:
            self.add("sharding", "note", f"the row {text} is left out under DTensor", where)


def _raised(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0][:300]


@contextmanager
def torch_package(target: Target) -> Iterator[Any]:
    """The imported package, under a name of its own: PyTorch never forgets an op."""
    with tempfile.TemporaryDirectory(prefix="gradsmith_torch_") as parent:
        name, paths = Path(parent).name, [parent, os.getcwd()]
        sources = package_files(replace(target, namespace=name))
        write_package(target.registry, Path(parent, name), format=False, sources=sources)
        sys.path[:0] = paths
        try:
            package = importlib.import_module(name)
        finally:
            for path in paths:
                sys.path.remove(path)
        yield package


def verify_target(
    target: Target,
    is_builtin: bool,
    names: Sequence[str],
    progress: Callable[[int, int], None] | None = None,
    ranks: Sequence[int] = RANKS,
    allow_missing: bool = False,
) -> Report:
    skipped = {}
    if allow_missing:
        target = replace(target, registry=with_borrowed_samples(target.registry))
        skipped = {n: why for n in names if (why := why_skipped(target.registry.entries[n]))}
        if not (names := [name for name in names if name not in skipped]):
            name, why = next(iter(skipped.items()))
            raise RuntimeError(f"no op can be verified; as for {name}, {why}")
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        ours = stack.enter_context(package_of(target.registry, is_builtin))
        theirs = stack.enter_context(torch_package(target))
        checkers = [_Checker(target.registry.entries[name], ours, theirs) for name in names]
        steps = iter(range(1, len(names) * (1 + len(ranks)) + 1))

        def check(method: Callable[..., None], *args: Any) -> None:
            for checker in checkers:
                method(checker, *args)
                if progress is not None:
                    progress(next(steps), len(names) * (1 + len(ranks)))

        check(_Checker.check_dense)
        for count in ranks:
            with Ranks((count,)) as group:
                check(_Checker.check_sharded, group)
    findings = (finding for checker in checkers for finding in checker.findings.values())
    kept = tuple(map(forgiven, findings) if allow_missing else findings)
    return Report({checker.entry.name: checker.comparisons for checker in checkers}, kept, skipped)
