"""Checks of the names that a formula reads and assigns."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence

from ..diagnostics import Report
from ..model import Argument, Kind
from ..names import nearest
from ..parse.draft import Draft
from ..parse.formula import Script, Statement, index_of, is_ellipsis
from ..parse.nodes import Word
from ..parse.reads import Reads

_PYTHON_SPELLINGS = {"true": "True", "false": "False", "null": "None", "none": "None"}


def check_formula(draft: Draft, script: Script, reads: Sequence[Reads], report: Report) -> None:
    """`reads` holds what each statement reads."""
    if draft.scope is None and (draft.args is None or (draft.is_backward and not script.is_invoke)):
        return
    if "args" in draft.faulty:
        return
    own = {arg.name: arg for arg in draft.args or ()}
    given = {**(draft.scope or {}), **own}
    taken = {*own, *draft.links}  # a name of the forward that is never read may be reused
    later = {name.text for statement in script.statements for name in statement.targets}
    assigned: dict[str, Word] = {}
    unsaved = {name.text: draft.name.text for name in draft.no_need_buffer} | draft.unsaved
    is_sound = not draft.unknown_names
    for statement, read in zip(script.statements, reads, strict=True):
        for name, node in read.names.items():
            if name not in given and name not in assigned:
                is_sound = False
                _report_unknown(draft, script.word(node), [*given, *assigned], later, report)
        _check_uses(script, statement, read, given, report)
        _check_buffers(script, read, given, unsaved, report)
        for target in statement.targets:
            if target.text in assigned or target.text in taken:
                is_sound = False
                was = "assigned already" if target.text in assigned else "an argument"
                way_out = "choose a new name"
                if target.text in draft.gradients and target.text in taken:
                    way_out = "rename that one, in a 'forward' that restates the signature"
                report.error(target.position, f"'{target.text}' is {was}; {way_out}")
            assigned.setdefault(target.text, target)
            given.pop(target.text, None)
    if is_sound and not script.is_invoke and "output" not in draft.faulty:
        _check_targets(draft, script, {name for read in reads for name in read.names}, report)


def check_reads(draft: Draft, script: Script, read: Reads, report: Report) -> None:
    """For one expression over the entry's arguments."""
    given = {arg.name: arg for arg in draft.args or ()}
    for name, node in read.names.items():
        if name not in given:
            _report_unknown(draft, script.word(node), list(given), set(), report)
    _check_uses(script, script.statements[0], read, given, report)


def check_body(
    draft: Draft,
    script: Script,
    parameters: Sequence[Word],
    reads: Sequence[Reads],
    report: Report,
    docstring: str,
) -> None:
    """A Python function's. `draft` has the parameters whose kind is known. Names may be reused."""
    given = {arg.name: arg for arg in draft.args or ()}
    later = {name.text for statement in script.statements for name in statement.targets}
    known = [name.text for name in parameters]
    # Paddle's functions take a `name` that does nothing. The docstring may own up to others.
    unused = {p.text: p for p in parameters if f"`{p.text}`" not in f"`name` {docstring}"}
    lost: list[Word] = []
    is_sound = True
    for statement, read in zip(script.statements, reads, strict=True):
        for name, node in read.names.items():
            unused.pop(name, None)
            if name not in known:
                is_sound = False
                _report_unknown(draft, script.word(node), known, later, report)
        _check_uses(script, statement, read, given, report)
        for target in statement.targets:
            known.append(target.text)
            given.pop(target.text, None)
            lost += [unused.pop(target.text)] if target.text in unused else []
            if len(statement.targets) == 1:  # or it may be a spare result of a call
                unused[target.text] = target
    for word in (*lost, *unused.values()) if is_sound else ():
        report.warning(word.position, f"'{word.text}' is never used")


def _report_unknown(
    draft: Draft, name: Word, valid: list[str], later: set[str], report: Report
) -> None:
    if name.text in later:
        report.error(name.position, f"'{name.text}' is read before it is assigned")
    elif name.text in _PYTHON_SPELLINGS:
        report.error(name.position, f"a formula is Python; write {_PYTHON_SPELLINGS[name.text]}")
    else:
        draft.unknown(report, name, f"unknown name '{name.text}'", valid)


def _check_uses(
    script: Script, statement: Statement, read: Reads, given: Mapping[str, Argument], report: Report
) -> None:
    def kind_of(node: ast.expr) -> Kind | None:
        is_given = isinstance(node, ast.Name) and node in read.free and node.id in given
        return given[node.id].kind if is_given and isinstance(node, ast.Name) else None

    for node in statement.nodes:
        match node:
            case ast.Name() | ast.Constant():
                continue
            case ast.Attribute(value=ast.Name() as name) if kind_of(name) not in (
                None,
                Kind.TENSOR,
            ):
                report.error(
                    script.at(name), f"'{name.id}' is not a tensor, so it has no .{node.attr}"
                )
            case ast.Subscript(value=ast.Name() as name) if kind := kind_of(name):
                if reason := _why_no_index(node, name.id, kind, read):
                    report.error(script.at(name), reason)
        for condition in _conditions(node):
            for name in Reads(condition).values.values():
                if kind_of(name) is Kind.TENSOR:
                    message = f"a condition cannot test the values of '{name.id}'"
                    report.error(
                        script.at(name), f"{message}; use 'is None', or an op that selects"
                    )


def _why_no_index(node: ast.Subscript, name: str, kind: Kind, read: Reads) -> str | None:
    index = index_of(node)
    if kind is not Kind.TENSOR:
        takes_one = len(index) == 1 and not is_ellipsis(index[0])
        return None if takes_one else f"'{name}' is not a tensor, so it takes one index or slice"
    if name not in read.values:
        return f"this slices '{name}' only for its metadata; work that out from {name}.shape"
    for item in index:
        parts = (item.lower, item.upper, item.step) if isinstance(item, ast.Slice) else (item,)
        if any(isinstance(p, ast.Constant) and isinstance(p.value, (str, float)) for p in parts):
            return f"'{name}' is indexed with integers, slices, None and '...'"
    return None


def _conditions(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.IfExp(test=test) | ast.UnaryOp(op=ast.Not(), operand=test):
            return [test]
        case ast.BoolOp(values=values):
            return values[:-1]
        case ast.comprehension(ifs=tests):
            return tests
    return []


def _check_buffers(
    script: Script,
    read: Reads,
    given: Mapping[str, Argument],
    unsaved: dict[str, str],
    report: Report,
) -> None:
    """A name leaves `unsaved` when it is reported, so that later reads add no message."""
    for name, node in read.values.items():
        if name in unsaved and name in given:
            message = f"this reads the values of '{name}', which '{unsaved.pop(name)}' lists under"
            report.error(script.at(node), f"{message} 'no_need_buffer'")


def _check_targets(draft: Draft, script: Script, read: set[str], report: Report) -> None:
    """Every output is assigned, and everything else that is assigned is used."""
    outputs = [output.name for output in draft.outputs or ()]
    assigned = {name.text for statement in script.statements for name in statement.targets}
    is_derived = "output" not in draft.keys
    lacking = [
        name for name in (draft.gradients if is_derived else outputs) if name not in assigned
    ]
    is_sound, used = True, read.union(outputs)
    for statement in script.statements:
        for name in statement.targets:
            if name.text in used:
                continue
            if draft.forward and name.text.endswith("_grad"):
                what = "the gradient of an input" if is_derived else "an output"
                of = draft.forward.name.text if is_derived else draft.name.text
                message = f"'{name.text}' is not {what} of '{of}'"
            elif not used.isdisjoint(other.text for other in statement.targets):
                continue  # a spare result of a call
            elif nearest(name.text, lacking):
                message = f"'{name.text}' is never used"
            else:
                report.warning(name.position, f"'{name.text}' is never used")
                continue
            report.unknown(name.position, message, name.text, lacking)
            is_sound = False
    if is_sound and is_derived and draft.forward and not outputs:
        example = f", such as '{lacking[0]}'" if lacking else ""
        report.error(draft.keys["formula"], f"this formula assigns no gradient{example}")
    for output in lacking if is_sound and not is_derived else ():
        report.error(draft.keys["formula"], f"this formula never assigns the output '{output}'")
