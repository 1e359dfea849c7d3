"""From registry files to the frozen model, or to a list of what is wrong with them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from .bind import Binder
from .checks.registry import check_registry, index_drafts
from .diagnostics import Diagnostic, Fault, Report, Severity
from .link.catalog import Catalog
from .link.linker import Linker
from .link.stored import StoredDrafts, is_source_of, stored_path
from .model import Registry
from .parse.document import read_document
from .parse.draft import Draft
from .parse.entry import read_entries
from .parse.source import read_text

__all__ = ["load_builtins", "load_registry", "load_stored"]


def load_registry(
    paths: Iterable[str | os.PathLike[str]],
    bind: Iterable[str] = (),
    allow_missing: bool = False,
    borrow_rules: bool = False,
) -> tuple[Registry | None, list[Diagnostic]]:
    """Reads, links and checks the files as one registry. It is None when there are errors."""
    report = Report(lenient=allow_missing)
    files = distinct(os.fspath(path) for path in paths)
    drafts, unreadable = _read(files, report)
    index = index_drafts(drafts, report)
    repeated = [d for d in drafts if d.name.text and index[d.name.text] is not d]
    unreadable.update(_meant_names(repeated, index))
    binder = Binder(bind, report)

    stored_report = Report(lenient=True)
    builtins = builtins_for(files, stored_report)
    linker = Linker(Catalog(index, report, binder, builtins, unreadable=unreadable), borrow_rules)
    registry = linker.registry()
    for draft in repeated:
        linker.body(draft)  # it may have faults of its own
    check_registry(index, registry, report)
    binder.report_missing()
    if stored_report.failed:
        report.error(None, _damage(stored_report))
    return None if report.failed else registry, report.diagnostics()


def builtins_for(files: Iterable[str], report: Report) -> Catalog | None:
    """The built-ins must not take part in generating themselves, or a stale copy would persist."""
    stored = stored_path()
    if is_source_of(stored, files):
        return None
    drafts = StoredDrafts(stored, report, without=["python"])  # slow to read, and no call sees it
    return Catalog(drafts, report, Binder((), report), is_builtin=True)


def load_builtins(only: Collection[str] = ()) -> Registry:
    """The ops that come with gradsmith, as a registry of their own.

    If `only` names ops, it has just those and what they reach, which is far quicker.
    """
    report = Report()
    drafts = StoredDrafts(stored_path(), report)
    linker = Linker(Catalog(drafts, report, Binder((), report)))
    is_part = only and all(name in drafts and not drafts[name].is_backward for name in only)
    registry = linker.part(only) if is_part else linker.registry()
    if report.failed:
        raise RuntimeError(_damage(report))
    if not drafts:
        raise RuntimeError("the built-in ops have not been generated; run 'make codegen'")
    return registry


def load_stored(path: Path, bind: Iterable[str]) -> Registry:
    """The registry that a package carries. It passed the checks when the package was made."""
    report = Report(lenient=True)
    builtins = Catalog(
        StoredDrafts(stored_path(), report), report, Binder((), report), is_builtin=True
    )
    binder = Binder(bind, report)
    registry = Linker(Catalog(StoredDrafts(path, report), report, binder, builtins)).registry()
    if report.failed or not registry.entries:
        errors = (found for found in report.diagnostics() if found.severity is Severity.ERROR)
        reason = next((found.message for found in errors), f"{path} is missing")
        raise ImportError(f"the ops in {path.parent} cannot be loaded: {reason}")
    return registry


def _damage(report: Report) -> str:
    first = next(found for found in report.diagnostics() if found.severity is Severity.ERROR)
    where = f"{first.place}: " if first.position else ""
    cause = f"the built-in ops are stale or damaged ({where}{first.message})"
    return f"{cause}; run 'make codegen', or reinstall gradsmith"


def _meant_names(repeated: list[Draft], index: dict[str, Draft]) -> Iterator[str]:
    """What the partners of a repeated entry call it: a copy may just not have been renamed.

    Where the two take different arguments, it is unclear which of them has a right to the name.
    """
    for copy in repeated:
        if copy.data.get("args") != index[copy.name.text].data.get("args"):
            yield copy.name.text
    for draft in (each for copy in repeated for each in (copy, index[copy.name.text])):
        if draft.backward and (other := index.get(draft.backward.text)) and other.forward:
            yield other.forward.name.text
        if draft.forward and (other := index.get(draft.forward.name.text)) and other.backward:
            yield other.backward.text


def distinct(paths: Iterable[str]) -> list[str]:
    """Each file once, in an order that does not depend on the one given."""
    return sorted({os.path.realpath(path): path for path in paths}.values())


def _read(files: list[str], report: Report) -> tuple[list[Draft], set[str]]:
    """The drafts, and the names of the entries that could not be read, with "" for unknown ones."""
    drafts: list[Draft] = []
    unreadable: set[str] = set()
    for path in files:
        try:
            document = read_document(path, read_text(path), report)
        except OSError as error:
            report.error(None, f"cannot read {path}: {error.strerror}")
            unreadable.add("")
        except Fault as fault:
            report.fault(fault)
            unreadable.add("")
        else:
            unreadable |= document.unreadable
            drafts += [draft for node in document.entries for draft in read_entries(node, report)]
    if not all(draft.name.text for draft in drafts):
        unreadable.add("")
    return drafts, unreadable
