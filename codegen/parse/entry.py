"""Reads one entry's mapping into a draft."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

from ..diagnostics import Fault, Report
from .draft import Draft
from .keys import CHILDREN, KEYS, RULE
from .nodes import Node, Table, Text, Word, to_data, unexpected
from .signature import Outputs, Reported
from .words import fields, parse_op_name, unknown_key

_NAME_KEYS = ("op", "backward_op")
_NULLS = ("null", "Null", "NULL", "~")
_NAMES_A_THING = (*_NAME_KEYS, "forward", "func")  # these cannot be left out, so null is a name
_EMPTY_IS_A_VALUE = ("args", "output", "param")
_DECLARING = ("args", "output", "forward")
_NULL_NAME = re.compile(r"\b(null|Null|NULL)\s*[,)=]")
_NOT_IN_BACKWARD = ("method", "operator", "python", "domain", "amp")

_Fields = dict[str, tuple[Text, Node]]


def read_entries(node: Node, report: Report) -> Iterator[Draft]:
    """The entry at `node`, or several where a dash between them is missing.

    An entry whose name cannot be read has an empty one.
    """
    if not isinstance(node, Table):
        report.fault(unexpected(node, "an entry such as '- op: name'"))
        yield Draft(_no_name(node), False)
        return
    starts = [index for index, (key, _) in enumerate(node.pairs) if key.value in _NAME_KEYS]
    # A name that is given twice, with no second body, is only a repeated key.
    if len(starts) < 2 or len({key.value for key, _ in node.pairs}) + 1 >= len(node.pairs):
        yield _read_entry(node, report)
        return
    for start, end in zip([0, *starts[1:]], [*starts[1:], None], strict=True):
        at = node.pairs[start][0].position
        if start:
            report.error(at, "a new entry starts with '- '")
        yield _read_entry(Table(at, node.pairs[start:end]), report)


def _no_name(node: Node) -> Word:
    return Word("", Text.standing_at(node.position))


def _read_entry(table: Table, report: Report) -> Draft:
    draft = Draft(_no_name(table), False)
    declared = (value for key, value in table.pairs if key.value in _DECLARING)
    draft.null_names = {
        name for value in declared for name in _NULL_NAME.findall(str(to_data(value)))
    }
    draft.data = _read_table(draft, table, "", report)
    named = [key for key in _NAME_KEYS if key in draft.keys]
    draft.is_backward = "backward_op" in named if len(named) == 1 else "forward" in draft.keys
    if len(named) > 1:
        report.error(draft.keys["backward_op"], "an entry has 'op' or 'backward_op', not both")
    elif not named and not draft.has_stray_key:
        report.error(table.position, "this entry has no name; add 'op' or 'backward_op'")
    elif named == ["op"] and "forward" in draft.keys:
        message = "an entry with 'forward' is a backward entry; write 'backward_op'"
        report.error(draft.keys["op"], message)
        draft.is_backward = True
    for key in _NOT_IN_BACKWARD:
        if draft.is_backward and key in draft.keys:
            report.error(draft.keys[key], f"'{key}' belongs in a forward entry")
    if draft.invoke is not None:  # it wins over every other body
        draft.kernel = draft.infer_meta = draft.rule = draft.composite = draft.dims = None
        draft.rows = ()
    return draft


def _is_null(draft: Draft, name: str, value: Node) -> bool:
    if not isinstance(value, Text) or value.style or name in _NAMES_A_THING:
        return False
    return value.value in _NULLS and value.value not in draft.null_names


def _without_nulls(draft: Draft, given: _Fields, valid: Collection[str]) -> _Fields:
    """A key whose value is YAML's null counts as left out."""
    kept = {}
    for name, (key, value) in given.items():
        if name not in valid or not _is_null(draft, name, value):
            kept[name] = key, value
        elif name in _EMPTY_IS_A_VALUE:
            kept[name] = key, Text.standing_at(value.position)
    return kept


def _read_table(draft: Draft, table: Table, parent: str, report: Report) -> dict[str, Any]:
    """Stores each value in the draft, and returns them all as JSON data."""
    valid, data = CHILDREN[parent], {}
    given = _without_nulls(draft, fields(table, report), valid)
    for name, (key, value) in given.items():
        if name not in valid:
            guess = _stray_key(draft, key, parent, report)
            if guess is not None and guess not in given:
                # It is read as the key that was meant, but a wrong guess must add no faults.
                _read_value(draft, key, value, valid[guess], Report())
    for name, (key, value) in given.items():
        if name in valid:
            data[name] = _read_value(draft, key, value, valid[name], report)
    return dict(sorted(data.items()))


def _stray_key(draft: Draft, key: Text, parent: str, report: Report) -> str | None:
    draft.has_stray_key = True
    homes = [home for home, names in CHILDREN.items() if key.value in names]
    if not homes:
        where = f" in '{parent.rpartition('.')[2]}'" if parent else ""
        if parent == RULE and "->" in key.value:
            return None  # the rest of unquoted dims, which are reported themselves
        return unknown_key(key, where, CHILDREN[parent], report)
    places = (
        f"under '{home.rpartition('.')[2]}'" if home else "in the entry itself" for home in homes
    )
    report.error(
        key.position, f"'{key.value}' belongs {' or '.join(places)}; check its indentation"
    )
    draft.faulty.update(CHILDREN[home][key.value] for home in homes)
    return None


def _read_value(draft: Draft, key: Text, value: Node, path: str, report: Report) -> Any:
    draft.keys[path] = key.position
    field, form, _ = KEYS[path]
    try:
        if form is None:
            return _read_mapping(draft, key, value, path, report)
        if path in _NAME_KEYS:
            draft.name = parse_op_name(value)
        result = form.read(value, report)
    except Fault as fault:
        report.fault(fault)
        draft.faulty.add(path)
    except Reported:
        draft.faulty.add(path)
    else:
        if isinstance(result, Outputs):
            draft.outputs, draft.size_names, draft.unnamed = result
        elif field is not None:
            setattr(draft, field, result)
    return to_data(value)


def _read_mapping(draft: Draft, key: Text, value: Node, path: str, report: Report) -> Any:
    if isinstance(value, Table):
        return _read_table(draft, value, path, report)
    if isinstance(value, Text) and path == RULE and "->" not in value.value:
        return _read_value(draft, key, value, f"{RULE}.func", report)
    if isinstance(value, Text) and path == "amp" and not value.is_empty:
        return _read_value(draft, key, value, "amp.list", report)
    if isinstance(value, Text) and value.is_empty and f"{path}.func" in draft.faulty:
        raise Reported  # its keys lost their indentation, which is reported at them
    first = "dims" if path == RULE else next(iter(CHILDREN[path]))
    raise unexpected(value, f"keys such as '{first}: ...' under '{key.value}'")
