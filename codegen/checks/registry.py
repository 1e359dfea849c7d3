"""Checks across entries: names that clash, entries that nothing reaches, endless formulas."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from ..diagnostics import Report
from ..model import Registry
from ..names import python_module
from ..parse.draft import Draft
from ..parse.nodes import Word

# A generated package has a module `methods`, and a formula could not reach an op named `len`.
_RESERVED = ("methods", "len", "zip", "enumerate", "list", "int", "float")


def index_drafts(drafts: Iterable[Draft], report: Report) -> dict[str, Draft]:
    """The drafts by name. Of two with one name, the first is kept."""
    index: dict[str, Draft] = {}
    folded: dict[str, Word] = {}
    for draft in drafts:
        name = draft.name
        if not name.text:
            continue
        first = folded.setdefault(name.text.lower(), name)
        if name.text in index:
            report.error(
                name.position, f"repeated op '{name.text}', first defined at {_place(first)}"
            )
        elif first is not name:
            message = f"'{name.text}' differs only in case from '{first.text}' at {_place(first)}"
            report.error(name.position, f"{message}, and their files would clash")
        elif name.text.startswith("_"):
            report.error(name.position, "an op's name cannot start with an underscore")
        elif name.text in _RESERVED:
            report.error(name.position, f"the name '{name.text}' is reserved; choose another")
        index.setdefault(name.text, draft)
    return index


def check_registry(drafts: Mapping[str, Draft], registry: Registry, report: Report) -> None:
    _check_generated_names(drafts, report)
    _check_python_names(drafts, report)
    check_recursion(drafts, registry, report)
    _check_reached(drafts, registry, report)


def _place(name: Word) -> str:
    return f"{name.position.path}:{name.position.line}"


def _check_generated_names(drafts: Mapping[str, Draft], report: Report) -> None:
    owners: dict[tuple[str, str], Word] = {}
    for name, draft in drafts.items():
        if draft.inplace and not draft.is_backward and (other := drafts.get(f"{name}_")):
            message = f"'{name}_' is also the in-place form of '{name}' at {_place(draft.name)}"
            report.error(other.name.position, message)
        claims = [("method", method) for method in draft.methods]
        for kind, claim in claims + ([("operator", draft.operator)] if draft.operator else []):
            owner = owners.setdefault((kind, claim.text), draft.name)
            if owner is not draft.name:
                message = f"the {kind} '{claim.text}' belongs to '{owner.text}' at {_place(owner)}"
                report.error(claim.position, message)


def _check_python_names(drafts: Mapping[str, Draft], report: Report) -> None:
    """A function stands in for the op of its name, so only that op's entry may define it."""
    ops = [draft for draft in drafts.values() if not draft.is_backward]
    users = [draft for draft in ops if "python" in draft.keys]
    if not users:
        return
    spaces = {space for draft in users for d in draft.python for space in d.namespaces}
    for module in sorted(drafts.keys() & map(python_module, {"", *spaces})):
        message = f"the name '{module}' is reserved, as '{users[0].name.text}' has a 'python' key"
        report.error(drafts[module].name.position, f"{message}; choose another")
    owners = {method.text: draft for draft in ops for method in draft.methods}
    owners |= {f"{draft.name.text}_": draft for draft in ops if draft.inplace}
    owners |= {draft.name.text: draft for draft in ops}
    defined: dict[tuple[str, str], Word] = {}
    for draft in users:
        for definition in draft.python:
            name = definition.name
            owner = owners.get(name.text, draft)
            firsts = [
                defined.setdefault((space, name.text), name) for space in definition.namespaces
            ]
            if name.text.startswith("_"):
                report.error(name.position, "a function's name cannot start with an underscore")
            elif owner is not draft:
                message = f"'{name.text}' would hide the op at {_place(owner.name)}"
                report.error(name.position, f"{message}; define it in that entry")
            elif first := next((first for first in firsts if first is not name), None):
                message = f"repeated function '{name.text}', first defined at {_place(first)}"
                report.error(name.position, message)


def check_recursion(drafts: Mapping[str, Draft], registry: Registry, report: Report) -> None:
    calls = {
        name: [callee.name for callee in entry.formula.callees.values() if not callee.is_builtin]
        for name, entry in registry.entries.items()
        if entry.formula and not entry.is_backward
    }
    try:
        TopologicalSorter(calls).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        keys = drafts[cycle[0]].keys
        shown = " -> ".join(cycle if len(cycle) < 9 else [*cycle[:7], "...", cycle[-1]])
        message = f"the formula of '{cycle[0]}' leads back to it: {shown}"
        report.error(keys.get("invoke") or keys["formula"], message)


def _check_reached(drafts: Mapping[str, Draft], registry: Registry, report: Report) -> None:
    """A backward entry that its op does not name leaves that op without a gradient."""
    formulas = (entry.formula for entry in registry.entries.values() if entry.formula)
    reached = {callee for formula in formulas for callee in formula.callees}
    reached.update(draft.backward.text for draft in drafts.values() if draft.backward)
    for name, draft in drafts.items():
        forward = drafts.get(draft.forward.name.text) if draft.forward else None
        if forward is None or name in reached or forward.has_stray_key:
            continue
        if "backward" not in forward.keys:
            way_out = f"add 'backward: {name}' to '{forward.name.text}' at {_place(forward.name)}"
            report.warning(draft.name.position, f"nothing uses '{name}'; {way_out}")
