"""Load a registry's code, and spread its ops over processes."""

from __future__ import annotations

import gc
import importlib
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gradsmith.codegen.model import Registry
from gradsmith.codegen.names import nearest, op_name
from gradsmith.codegen.output import write_package
from gradsmith.runtime.base.methods import Methods
from gradsmith.runtime.comm.backend import communicator

from ._case import Subject
from ._checks import check_op
from ._kernels import backward_entries
from ._missing import forgiven, why_skipped, with_borrowed_samples
from ._report import Finding, Report

_OPS_WORTH_A_POOL = 12
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000
_Result = tuple[int, list[Finding]]


def select(registry: Registry, wanted: Sequence[str] = ()) -> list[str]:
    """The ops to verify. A backward entry or an in-place form stands for its op."""
    entries = registry.entries.values()
    ops = [e.name for e in entries if not e.is_backward or (e.kernel and e.data.get("samples"))]
    owners = {
        backward.name: entry.name
        for entry in entries
        if not entry.is_backward
        for backward in backward_entries(entry)
    }
    owners |= {f"{e.name}_": e.name for e in entries if e.inplace and not e.is_backward}
    owners |= {name: name for name in ops}
    for name in wanted:
        if op_name(name) not in owners:
            near = nearest(name, owners)
            hint = f"; did you mean {near!r}?" if near else ""
            raise ValueError(f"the registry has no op {name!r}{hint}")
    return list(dict.fromkeys(owners[op_name(name)] for name in wanted)) or ops


@contextmanager
def _imported(folder: Path | None) -> Iterator[Any]:
    """The package in that folder, or the built-in one. Afterwards no trace of it is left."""
    if folder is None:
        yield importlib.import_module("gradsmith.generated")
        return
    methods, paths = set(vars(Methods)), [str(folder.parent), os.getcwd()]
    sys.path[:0] = paths
    try:
        with warnings.catch_warnings():  # which methods it gets does not matter here
            warnings.filterwarnings("ignore", "Tensor has .* already")
            package = importlib.import_module(folder.name)
        yield package
    finally:
        for path in paths:
            sys.path.remove(path)
        for name in [name for name in sys.modules if name.partition(".")[0] == folder.name]:
            del sys.modules[name]
        for name in set(vars(Methods)) - methods:  # or they would hide those of the real package
            delattr(Methods, name)


@contextmanager
def _generated(registry: Registry, is_builtin: bool) -> Iterator[Path | None]:
    if is_builtin:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="gradsmith_verify_") as parent:
        folder = Path(parent, Path(parent).name)
        write_package(registry, folder, format=False)
        yield folder


@contextmanager
def package_of(registry: Registry, is_builtin: bool) -> Iterator[Any]:
    with _generated(registry, is_builtin) as folder, _imported(folder) as package:
        yield package


def _checked(subject: Subject) -> _Result:
    """Plans are many small objects that stay, and collecting as often as usual costs a fifth."""
    before = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        return check_op(subject)
    finally:
        gc.set_threshold(*before)


_worker: dict[str, Any] = {}


def _start_worker(registry: Registry, folder: Path | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    stack = ExitStack()  # kept open for as long as the process lives
    _worker.update(registry=registry, stack=stack, package=stack.enter_context(_imported(folder)))


def _work(name: str) -> tuple[str, _Result]:
    registry = _worker["registry"]
    return name, _checked(Subject(registry.entries[name], registry, _worker["package"]))


def _results(
    registry: Registry, folder: Path | None, names: Sequence[str], jobs: int
) -> Iterator[tuple[str, _Result]]:
    if jobs == 1:
        with _imported(folder) as package:
            for name in names:
                yield name, _checked(Subject(registry.entries[name], registry, package))
        return
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=(registry, folder))
    try:
        yield from (done.result() for done in as_completed([pool.submit(_work, n) for n in names]))
    finally:
        pool.shutdown(cancel_futures=True)


def verify_registry(
    registry: Registry,
    is_builtin: bool,
    names: Sequence[str],
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    allow_missing: bool = False,
) -> Report:
    if communicator().world_size > 1:
        raise RuntimeError("verify simulates its own ranks; run it without mpiexec")
    skipped = {}
    if allow_missing:
        registry = with_borrowed_samples(registry)
        skipped = {name: why for name in names if (why := why_skipped(registry.entries[name]))}
        if not (names := [name for name in names if name not in skipped]):
            name, why = next(iter(skipped.items()))
            raise RuntimeError(f"no op can be verified; as for {name}, {why}")
    if jobs is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        jobs = max(1, min(cores, len(names) // _OPS_WORTH_A_POOL))
    results: dict[str, _Result] = {}
    with _generated(registry, is_builtin) as folder:
        for name, result in _results(registry, folder, names, jobs):
            results[name] = result
            if progress is not None:
                progress(len(results), len(names))
    findings = tuple(finding for name in names for finding in results[name][1])
    findings = tuple(map(forgiven, findings)) if allow_missing else findings
    return Report({name: results[name][0] for name in names}, findings, skipped)
