"""Lays a backward entry over the entry that it differentiates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from ..diagnostics import Report, Severity
from ..model import Argument, Kind, Link, Output, Role
from ..names import counted, misplaced, nearest
from ..parse.draft import Draft
from ..parse.nodes import Text, Word
from ..parse.reads import free_names
from ..parse.signature import TYPE_NAMES, Clause

Named = TypeVar("Named", Argument, Output)

_ORDER = (Role.INPUT, Role.OUTPUT, Role.OUTPUT_GRAD, Role.ATTRIBUTE)
_NUMBERS = {Kind.INT, Kind.FLOAT, Kind.SCALAR}


def lay_over(draft: Draft, forward: Draft, report: Report) -> None:
    """Links the draft's names to the forward's, and derives the signature that it leaves out."""
    assert draft.forward is not None and forward.args is not None and forward.outputs is not None
    clause, args, outputs = draft.forward, forward.args, forward.outputs
    draft.unknown_names |= forward.unknown_names
    draft.unknown_names |= {f"{name}_grad" for name in forward.unknown_names}
    if clause.args is not None:
        if not _agrees(clause, forward, report):
            return
        args = _renamed(args, clause.args)
        outputs = _renamed(outputs, clause.outputs)
    scope, links = _scope(args, outputs)
    gradients = {f"{arg.name}_grad": n for n, arg in enumerate(args) if arg.kind.is_tensor}
    draft.scope, draft.gradients = scope, gradients
    unsaved = {name.text for name in forward.no_need_buffer}
    for arg, real in zip(args, forward.args, strict=True):
        if real.name in unsaved and links[arg.name].role is Role.INPUT:
            draft.unsaved[arg.name] = forward.name.text
    if draft.args is not None:
        draft.args = tuple(_link_argument(draft, arg, links, report) for arg in draft.args)
    read = free_names(draft.script) if draft.script else set()
    own = {arg.name for arg in draft.args or ()}
    used = sorted((read - own) & links.keys(), key=lambda name: _rank(links[name]))
    draft.links.update((name, links[name]) for name in used)
    _check_own_attributes(draft, forward, links, report)
    if draft.script and "args" not in draft.keys:
        draft.args = tuple(scope[name]._replace(position=clause.name.position) for name in used)
    if draft.formula and "output" not in draft.keys:
        assigned = {name.text: name for s in draft.formula.statements for name in s.targets}
        draft.outputs = tuple(
            Output(name, args[index].kind, assigned[name].position, args[index].optional)
            for name, index in gradients.items()
            if name in assigned
        )
    _link_outputs(draft, args, gradients, report)


def _renamed(real: Sequence[Named], stated: Sequence[Named]) -> tuple[Named, ...]:
    pairs = zip(real, stated, strict=True)
    return tuple(a if a.name == b.name else a._replace(name=b.name) for a, b in pairs)


def _rank(link: Link) -> tuple[int, int]:
    return _ORDER.index(link.role), link.index


def _scope(
    args: Sequence[Argument], outputs: Sequence[Output]
) -> tuple[dict[str, Argument], dict[str, Link]]:
    """Each name that a backward entry may use. A later meaning of a name wins."""
    scope, links = {}, {}
    for index, out in enumerate(outputs):
        scope[out.name] = Argument(out.name, out.kind, out.position, optional=out.optional)
        links[out.name] = Link(Role.OUTPUT, index)
    for index, arg in enumerate(args):
        scope[arg.name] = arg
        links[arg.name] = Link(Role.INPUT if arg.kind.is_tensor else Role.ATTRIBUTE, index)
    for index, out in enumerate(outputs):
        name = f"{out.name}_grad"
        scope[name] = Argument(name, out.kind, out.position)
        links[name] = Link(Role.OUTPUT_GRAD, index)
    return scope, links


def _agrees(clause: Clause, forward: Draft, report: Report) -> bool:
    """Whether the clause can be laid over the forward by position. It may rename, not reorder."""
    at, op = forward.name.position, forward.name.text
    where = f"'{op}' ({at.path}:{at.line})"
    sides: list[tuple[str, Sequence[Argument | Output], Sequence[Argument | Output]]] = [
        ("argument", clause.args or (), forward.args or ()),
        ("output", clause.outputs, forward.outputs or ()),
    ]
    for noun, stated, real in sides:
        names, real_names = [item.name for item in stated], [item.name for item in real]
        if len(stated) != len(real):
            message = f"this clause has {counted(len(stated), noun)}, and {where} has {len(real)}"
            report.error(clause.name.position, f"{message}: {', '.join(real_names)}")
            return False
        if (index := misplaced(names, real_names)) is not None:
            message = f"{noun} {index + 1} is '{names[index]}' here and '{real_names[index]}' in"
            report.error(stated[index].position, f"{message} {where}; they are matched by position")
            return False
        for item, other in zip(stated, real, strict=True):
            if item.kind is not other.kind and not _in_doubt(item, other):
                message = (
                    f"'{item.name}' is {TYPE_NAMES[item.kind]} here and {TYPE_NAMES[other.kind]}"
                )
                report.error(item.position, f"{message} in {where}")
                return False
    for arg, real_arg in zip(clause.args or (), forward.args or (), strict=True):
        values = [each.default.value for each in (arg, real_arg) if each.default]
        if len(values) == 2 and values[0] != values[1] and not _in_doubt(arg, real_arg):
            message = f"'{arg.name}' defaults to {values[0]!r} here and to {values[1]!r} in {where}"
            report.error(arg.position, message)
    return True


def _in_doubt(*items: Argument | Output) -> bool:
    return any(isinstance(item, Argument) and item.is_in_doubt for item in items)


def _word(item: Argument | Output) -> Word:
    return Word(item.name, Text.standing_at(item.position))


def _link_argument(draft: Draft, arg: Argument, links: dict[str, Link], report: Report) -> Argument:
    assert draft.scope is not None and draft.forward is not None
    op, known = draft.forward.name.text, draft.scope.get(arg.name)
    if known is None:
        if arg.default is None:
            what = "an input, output or output gradient" if arg.kind.is_tensor else "an attribute"
            alike = [n for n, a in draft.scope.items() if a.kind.is_tensor == arg.kind.is_tensor]
            draft.unknown(report, _word(arg), f"'{arg.name}' is not {what} of '{op}'", alike)
        return arg
    fits = known.kind is arg.kind or {known.kind, arg.kind} <= _NUMBERS
    if not fits and not _in_doubt(known, arg):
        message = f"'{arg.name}' is {TYPE_NAMES[arg.kind]} here and {TYPE_NAMES[known.kind]}"
        report.error(arg.position, f"{message} in '{op}'")
    link = draft.links[arg.name] = links[arg.name]
    if known.optional and not arg.optional:
        if draft.forward.args is not None and link.role is Role.INPUT and not draft.faulty:
            message = f"'{arg.name}' is optional in '{op}', so list it under 'optional' here too"
            report.tolerate(arg.position, message)
        return arg._replace(optional=True)
    return arg


def _check_own_attributes(
    draft: Draft, forward: Draft, links: dict[str, Link], report: Report
) -> None:
    """A misspelt attribute that has a default would silently keep it."""
    real = {arg.name for arg in forward.args or ()}
    for arg in draft.args or ():
        if arg.default is None or arg.name in links or arg.name in real:
            continue
        unused = [
            n for n, link in links.items() if link.role is Role.ATTRIBUTE and n not in draft.links
        ]
        if guess := nearest(arg.name, (n for n in unused if abs(len(n) - len(arg.name)) < 3)):
            message = f"'{forward.name.text}' has no '{arg.name}', so it always has its default"
            report.add(Severity.WARNING, arg.position, f"{message}; did you mean '{guess}'?", guess)


def _link_outputs(
    draft: Draft, args: Sequence[Argument], gradients: dict[str, int], report: Report
) -> None:
    assert draft.forward is not None
    op = draft.forward.name.text
    for out in draft.outputs or ():
        if out.name not in gradients:
            message = f"'{out.name}' is not the gradient of an input of '{op}'"
            draft.unknown(report, _word(out), message, gradients, tolerable=True)
            continue
        arg = args[gradients[out.name]]
        if out.kind is arg.kind:
            draft.results[out.name] = gradients[out.name]
        else:
            message = f"'{out.name}' is {TYPE_NAMES[out.kind]}, and '{arg.name}' is"
            report.error(out.position, f"{message} {TYPE_NAMES[arg.kind]} in '{op}'")
