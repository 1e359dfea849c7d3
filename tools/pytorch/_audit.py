"""Run a function of torch tensors under DTensor, and compare it with plain PyTorch."""

from __future__ import annotations

import logging
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from . import _cases
from ._dense import Dense
from ._findings import Report, finding
from ._search import Search
from ._subject import Subject

_UNCOMPARED, _UNSHARDED = "not compared", "not sharded"


def audit(
    fn: Callable[..., Any],
    *examples: Any,
    ranks: int | Sequence[int | Sequence[int]] = (2, 3),
    grad: bool = True,
    cases: int | None = None,
    timeout: float = 20,
) -> Report:
    """Compare `fn(*examples)` under DTensor, in many placements and sizes, with plain PyTorch.

    A module's parameters and buffers are sharded too. `ranks` lists mesh sizes or shapes, and a
    2 x 2 mesh is added unless one has several axes. `cases` is how many to run, at most. Without
    it, an audit takes what a few seconds allow. A rank counts as hung after `timeout` seconds.
    """
    meshes = _meshes(ranks)
    if cases is not None and (not isinstance(cases, int) or cases < 1):
        raise ValueError(f"cases must be a positive integer or None, not {cases!r}")
    if not 0 < timeout < 1e9:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
    with _undisturbed():
        dense = _first_run(Subject(fn, examples), grad)
        with Search(timeout) as search:
            search.run(_cases.cases(dense, meshes), cases)
            faults = search.distinct_faults(hurry=cases is None)
        notes = [*_gaps(dense, grad), *search.notes()]
        return Report(search.count, search.refused, [finding(fault) for fault in faults], notes)


def check(fn: Callable[..., Any], *examples: Any, **options: Any) -> Report:
    """`audit`, for tests: a silent difference raises AssertionError, with its script."""
    __tracebackhide__ = True
    report = audit(fn, *examples, **options)
    if not report.ok:
        raise AssertionError(f"{report}\n\nThis shows the first:\n\n{report.findings[0].script}")
    if report.refused == report.cases:
        warnings.warn(f"DTensor refused every case\n{report}", stacklevel=2)
    elif any(note.startswith((_UNCOMPARED, _UNSHARDED)) for note in report.notes):
        warnings.warn(f"a part of the function went unchecked\n{report}", stacklevel=2)
    return report


def _first_run(subject: Subject, grad: bool) -> Dense:
    """The truth for the examples, with the gradients that plain PyTorch can give."""
    try:
        dense = Dense(subject, subject.tensors, ())
    except Exception as error:
        error.add_note("audit: this is plain PyTorch, on the examples as given")
        raise
    if not dense.values:
        raise TypeError(
            "the function returns no tensor or number and writes to no input, so there is nothing"
            " to compare; return tensors, or tuples, lists, dicts or dataclasses of them"
        )

    def having(wanted: list[int]) -> Dense | None:
        with suppress(Exception):
            return Dense(subject, subject.tensors, wanted, dense.random)
        return None

    wanted = subject.differentiable if grad else []
    return having(wanted) or having([i for i in wanted if having([i])]) or dense


def _gaps(dense: Dense, grad: bool) -> Iterator[str]:
    if dense.random:
        labels = ", ".join(label for label in dense.values if label in dense.random)
        yield f"{_UNCOMPARED}, as random or changing from call to call: {labels}"
    if unread := [f"{label} ({kind})" for label, kind in dense.subject.unread.items()]:
        yield f"{_UNCOMPARED}, as no tensor or number: {', '.join(unread)}"
    if kinds := ", ".join(dense.subject.unsharded):
        yield f"{_UNSHARDED}: the tensors inside {kinds}; pass them as examples of their own"
    left = [dense.subject.names[i] for i in dense.subject.differentiable if i not in dense.wanted]
    if grad and left:
        yield f"plain PyTorch has no gradient for: {', '.join(left)}"


def _meshes(ranks: Any) -> list[tuple[int, ...]]:
    entries = ranks if isinstance(ranks, Sequence) else [ranks]
    meshes = [tuple(entry) if isinstance(entry, tuple | list) else (entry,) for entry in entries]
    if not meshes or not all(
        mesh and all(isinstance(n, int) and n > 1 for n in mesh) and math.prod(mesh) <= 64
        for mesh in meshes
    ):
        raise ValueError(
            f"ranks must list mesh sizes or shapes of 2 to 64 ranks, such as (2, 3) or"
            f" (4, (2, 2)), not {ranks!r}"
        )
    meshes += [(2, 2)] * all(len(mesh) == 1 for mesh in meshes)
    return sorted(dict.fromkeys(meshes), key=len)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Give the caller's thread the modes that a rank's has, and keep its random state and log."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        yield
