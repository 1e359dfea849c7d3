"""Test ops against their own entries: kernels, derivatives, in-place forms and sharding rules."""

from __future__ import annotations

import os as _os
from collections.abc import Iterable as _Iterable

from gradsmith.codegen import frontend as _frontend
from gradsmith.codegen.model import Registry as _Registry

from . import _runner
from ._report import Finding, Report

__all__ = ["Finding", "Report", "check", "op_names", "run"]

_File = str | _os.PathLike[str]
_Names = str | _Iterable[str]


def _listed(names: _Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _load(
    files: tuple[_File, ...], bind: _Names, allow_missing: bool = False, only: _Names = ()
) -> _Registry:
    for file in files:
        if not isinstance(file, (str, _os.PathLike)):
            raise TypeError(f"give each registry file as an argument of its own, not {file!r}")
    if not files:
        if _listed(bind):
            raise ValueError("bind names the functions of your registry, so give its files too")
        return _frontend.load_builtins(_listed(only))
    registry, diagnostics = _frontend.load_registry(files, _listed(bind), allow_missing)
    if registry is None:
        raise ValueError("\n".join(["the registry has faults:", *map(str, diagnostics)]))
    return registry


def op_names(*files: _File, bind: _Names = ()) -> list[str]:
    """The ops that `run` would verify, for `pytest.mark.parametrize`."""
    return _runner.select(_load(files, bind))


def run(
    *files: _File,
    bind: _Names = (),
    ops: _Names = (),
    jobs: int | None = None,
    allow_missing: bool = False,
) -> Report:
    """Verify `ops`, or all, of the registry that `files` form. No files: the built-in ops.

    `jobs` is the number of processes; by default many ops share the cores. With
    `allow_missing`, ops that lack functions or samples are skipped.
    """
    if jobs is not None and jobs < 1:
        raise ValueError(f"jobs must be 1 or more, not {jobs}")
    registry = _load(files, bind, allow_missing, ops := _listed(ops))
    names = _runner.select(registry, ops)
    if not names:
        raise ValueError("the registry has no ops to verify")
    return _runner.verify_registry(registry, not files, names, jobs, allow_missing=allow_missing)


def check(
    *files: _File,
    bind: _Names = (),
    ops: _Names = (),
    jobs: int | None = None,
    allow_missing: bool = False,
) -> Report:
    """`run`, with an AssertionError that holds every error if there is one."""
    __tracebackhide__ = True  # pytest then points at the caller
    report = run(*files, bind=bind, ops=ops, jobs=jobs, allow_missing=allow_missing)
    if not report.ok:
        raise AssertionError("\n".join(map(str, (*report.errors, report.summary))))
    return report
