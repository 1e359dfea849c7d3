"""From the rows that a rule lacks to keys that can be pasted into its entry."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_lowercase
from typing import Any

import numpy as np

from gradsmith.runtime.layout.placements import PARTIAL, REPLICATE, Shard
from gradsmith.runtime.layout.rule import Rule
from gradsmith.runtime.plan.operands import Misfit, Operand, kernel_inputs, operands_of
from gradsmith.runtime.plan.rows import Row, rows_of

from ._case import Case, Fault
from ._samples import Range
from ._search import lacking_rows, list_groups
from ._sharding import check_rows, cut_sizes, member_rows, placement_text, row_text, rule_and_rows

_REDUCTIONS = ("sum", "max", "min")
_Keys = dict[str, Any]


def advice(given: Sequence[Case], varied: Sequence[Case]) -> Iterator[Fault]:
    """Rows are looked for on the given samples. What is suggested passes on the varied ones too."""
    cases = [c for c in (*given, *varied) if c.op.kernel and c.arrays and not c.plan.is_dynamic]
    if not (own := [case for case in cases if case in given]):
        return
    # A row may owe its luck to a value that was chosen, and so cannot be drawn again.
    drawn = [case for case in own if all(isinstance(s, Range) for s in case.sources)] or own
    if cases[0].op.spmd_rule is None:
        if keys := _proposal(cases, drawn):
            message = "it has no sharding rule; this one, under infer_meta, passes on its samples"
            yield Fault(message, _rule_text(keys))
        return
    if not (lacking := [(case, rows) for case in drawn if (rows := lacking_rows(case))]):
        return
    mending = _mending(cases, drawn, lacking)
    # An inline rule sees no attribute, so it cannot have a row that another sample refutes.
    if mending or callable(cases[0].op.spmd_rule):
        lines = [
            f"{case.describe()}: {'; '.join(f'({row_text(case, row)})' for row in rows)}"
            for case, rows in lacking
        ]
        yield Fault("the rule lacks rows that agree with dense on these samples", *lines, *mending)


def _mending(
    cases: Sequence[Case], drawn: Sequence[Case], lacking: Sequence[tuple[Case, list[Row]]]
) -> list[str]:
    """What to add to the rule, and an inline rule with a product where that says it better."""
    op, added = cases[0].op, dict[str, list[Any]]()
    best = before = _score(cases, {}, extends=True)
    for key, values in (option for pair in lacking for option in _additions(*pair)):
        more = added | {key: [*added.get(key, ()), *values]}
        is_new = values[0] not in added.get(key, ())
        if is_new and (score := _score(cases, more, extends=True)) > best:
            added, best = more, score
    lines = [f"add to the rule, which then passes on all samples: {_keys_text(added)}"] * bool(
        added
    )
    has_product = any(len(cut_sizes(case, row)) > 1 for case, rows in lacking for row in rows)
    if isinstance(op.spmd_rule, Rule) and not op.has_merge and (has_product or not added):
        keys = _proposal(cases, drawn)
        if keys and _score(cases, keys) > before:
            lines.append(f"this passes on all samples: {_rule_text(keys)}")
    return lines


def _additions(case: Case, rows: Sequence[Row]) -> Iterator[tuple[str, list[Any]]]:
    """Keys that might give these rows, the most general first."""
    if names := _lists(case):
        yield "each", names
    for row in rows:
        pairs = zip(operands_of(case.plan), row.placements[: len(case.arrays)], strict=False)
        if group := list(dict.fromkeys(o.name for o, p in pairs if p == PARTIAL)):
            yield from [] if cut_sizes(case, row) else [("linear", [group])]
        yield from (("rows", [_written(case, row, from_end)]) for from_end in (False, True))


def _lists(case: Case) -> list[str]:
    """The inputs that `each` could name."""
    operands = operands_of(case.plan)
    names = (o.name for o in operands if o.is_input and o.member is not None)
    return list(dict.fromkeys(names)) if list_groups(operands) else []


def _sides(case: Case, operands: Sequence[Operand], texts: Sequence[str], absent: str) -> str:
    """A text for each tensor of the kernel. A list has that of its first member."""
    named = {(o.name, o.is_input): text for o, text in [*zip(operands, texts, strict=True)][::-1]}
    inputs = (named.get((name, True), absent) for name in kernel_inputs(case.plan))
    outputs = (named.get((name, False), absent) for name in case.op.outputs)
    return f"{', '.join(inputs)} -> {', '.join(outputs)}".strip()


def _written(case: Case, row: Row, from_end: bool = False) -> str:
    """Dims that count from the end may serve samples of other ranks."""
    texts = [
        f"S{p.dim - array.ndim}" if from_end and isinstance(p, Shard) else placement_text(p, row)
        for array, p in zip((*case.arrays, *case.outputs), row.placements, strict=True)
    ]
    return _sides(case, operands_of(case.plan), texts, "R")


def _inline(case: Case, rows: Sequence[Row], each: Sequence[str], leading: int = 0) -> _Keys | None:
    """The keys of an inline rule with these rows. `...` replaces the first `leading` factors."""
    operands, count = operands_of(case.plan), len(case.arrays)
    terms = [["_"] * len(operand.spec.shape) for operand in operands]
    shown = [at for at, operand in enumerate(operands) if not operand.member]
    keys: _Keys = dict.fromkeys(("dims", *_REDUCTIONS), "") | {"linear": [], "rows": []}

    def position(row: Row) -> float:
        """Letters follow the dims of the first output."""
        placement = row.placements[count]
        return placement.dim if isinstance(placement, Shard) else np.inf

    letters = iter(ascii_lowercase)
    for row in sorted(rows, key=position):
        cuts = {at: p.dim for at in shown if isinstance(p := row.placements[at], Shard)}
        pending = [
            operands[at].name for at in shown if at < count and row.placements[at] == PARTIAL
        ]
        stays = any(row.placements[at] == REPLICATE for at in shown if at >= count)
        if stays or (cuts and pending) or any(terms[at][dim] != "_" for at, dim in cuts.items()):
            keys["rows"].append(_written(case, row))
        elif not cuts:
            keys["linear"].append(pending)
        elif letter := next(letters, ""):
            least = min(operands[at].spec.shape[dim] for at, dim in cuts.items())
            for at, dim in cuts.items():
                terms[at][dim] = letter if operands[at].spec.shape[dim] == least else f"({letter}_)"
            keys[row.reduction or "dims"] += letter
    keys |= {"dims": _sides(case, operands, list(map("".join, terms)), "_"), "each": list(each)}
    if leading:
        replaced = ascii_lowercase[:leading]
        keys["dims"] = keys["dims"].replace(f"({replaced}", "?").replace(replaced, "...")
        for how in _REDUCTIONS:
            keys[how] = keys[how].replace(replaced, "...")
        if {*replaced, "?"} & set("".join(keys[key] for key in ("dims", *_REDUCTIONS))):
            return None
    return {key: value for key, value in keys.items() if value}


def _score(cases: Sequence[Case], keys: _Keys | None, extends: bool = False) -> int:
    """How many rows the keys give these cases, or -1 if any of them is wrong."""
    total = 0
    for case in cases if keys is not None else ():
        assert keys is not None
        try:
            rule = rule_and_rows(case)[0] if extends else Rule.parse(**keys)
            if rule is None:
                continue
            if extends:
                rule = rule.extended(keys.get("rows", ()), keys.get("each", ()))
                rule.linear += tuple(map(tuple, keys.get("linear", ())))
            rows = rows_of(case.plan, rule)
            if keys:
                check_rows(replace(case, subject=case.subject.aside()), rows, rule, in_pairs=False)
            total += len({row.placements for row in (*rows, *member_rows(case, rule))}) - 1
        except Misfit:
            continue  # such a call runs replicated
        except Fault:
            return -1
    return total if keys is not None else -1


def _proposal(cases: Sequence[Case], drawn: Sequence[Case]) -> _Keys | None:
    """An inline rule that passes on every sample."""
    base = max(drawn, key=lambda case: (len(case.arrays), sum(a.ndim for a in case.arrays)))
    found, operands = lacking_rows(base, ignoring_rule=True), operands_of(base.plan)
    shown = [at for at, operand in enumerate(operands) if not operand.member]
    # The terms are those of each list's first member.
    distinct = {tuple(row.placements[at] for at in shown): row for row in found[::-1]}
    found = [row for key, row in distinct.items() if set(key) != {REPLICATE}][::-1]
    options = [_best(cases, base, found, each) for each in {(): 0, tuple(_lists(base)): 0}]
    return max(options, key=lambda keys: _score(cases, keys))


def _best(
    cases: Sequence[Case], base: Case, found: Sequence[Row], each: Sequence[str]
) -> _Keys | None:
    def forms(rows: Sequence[Row]) -> Iterator[_Keys | None]:
        # `...` claims ranks that no sample has, so it must gain rows. Then it takes what it can.
        return (_inline(base, rows, each, leading) for leading in (0, *range(len(rows), 0, -1)))

    def best(rows: Sequence[Row]) -> tuple[int, _Keys | None]:
        return max(((_score(cases, keys), keys) for keys in forms(rows)), key=lambda pair: pair[0])

    score, keys = best(found) if found else (0, None)
    if score > 0:
        return keys
    rows: list[Row] = []
    for row in found:  # an attribute of another sample may rule a row out
        if _score(cases, _inline(base, [*rows, row], each)) > 0:
            rows.append(row)
    return best(rows)[1] if rows else None


def _keys_text(keys: _Keys) -> str:
    def text(key: str, value: Any) -> str:
        if key in ("dims", "rows") or "." in value:
            return json.dumps(value)
        if key == "linear":
            value = [group[0] if len(group) == 1 else text("", group) for group in value]
        return value if isinstance(value, str) else f"[{', '.join(value)}]"

    return ", ".join(f"{key}: {text(key, value)}" for key, value in keys.items())


def _rule_text(keys: _Keys) -> str:
    return f"spmd_rule: {{{_keys_text(keys)}}}"
