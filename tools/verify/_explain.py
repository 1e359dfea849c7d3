"""Describe one op: its signature, what its grad node saves, its rule's rows, and its code."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from gradsmith.codegen.diagnostics import printable
from gradsmith.codegen.emit import render_entry, signature
from gradsmith.codegen.emit.forward import function_names
from gradsmith.codegen.emit.needs import Needs
from gradsmith.codegen.emit.record import missing_functions
from gradsmith.codegen.emit.scope import theirs
from gradsmith.codegen.model import Entry, Registry
from gradsmith.codegen.output import format_code
from gradsmith.runtime.layout.placements import PARTIAL, REPLICATE, Placement
from gradsmith.runtime.plan.rows import MERGE, Row

from ._case import Case, Subject, raised
from ._checks import undisturbed
from ._claims import flops_of
from ._kernels import backward_entries, gradient_kernel_cases
from ._runner import package_of, select
from ._samples import Sample
from ._sharding import member_tables, placement_text, rule_and_rows

_DUAL: dict[Placement, Placement] = {REPLICATE: PARTIAL, PARTIAL: REPLICATE}


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _heading(entry: Entry) -> Iterator[str]:
    visible = [output for output in entry.outputs if not output.intermediate]
    parameters = signature.parameters(entry, entry.args).replace(theirs(""), "").replace("rt.", "")
    yield f"{entry.name}({parameters}) -> {signature.returns(visible)}"
    if entry.description:
        yield f"  {entry.description}"
    yield f"  Defined at {entry.position.path}:{entry.position.line}."
    if entry.domain:
        yield f"  Domain: {', '.join(map(str, entry.domain))}."
    if lacking := missing_functions(entry):
        yield f"  It cannot run without {', '.join(lacking)}."
    if len(names := function_names(entry)) > 1:
        yield f"  In place: {names[1]}, which writes {', '.join(dict(entry.inplace))}."


def _saved(entry: Entry) -> Iterator[str]:
    node = Needs.of(entry)
    if node is None:
        is_composite = entry.kernel is None and entry.gradient is None
        yield (
            "What the ops of its formula save." if is_composite else "Nothing: it has no gradient."
        )
        return
    backward, rows = node.entry, []
    ways = {"a kernel": backward.kernel, "a formula": backward.formula}
    by = " and ".join(k for k, v in (ways | {"a composite": backward.composite}).items() if v)
    yield f"{backward.name} ({backward.position.path}:{backward.position.line}) has {by}."
    for name, needing in node.saved.items():
        users = [result for result in node.results if result in needing]
        kept = f"values, for {', '.join(users)}" if users else "shape and dtype only"
        rows.append((name, "input" if node.is_input(name) else "output", kept))
    rows += [(name, "attribute", "") for name in node.attributes]
    yield from _table(rows) if rows else ["It needs nothing of the forward call."]


def _gradient_text(placement: Placement, row: Row, is_mirrored: bool) -> str:
    """Gradients keep Shard and swap Replicate with Partial, unless nothing stays split."""
    if row.reduction == MERGE:
        return "R" if is_mirrored else "-"  # the backward entry is planned by itself
    is_gathered = row.reduction in ("max", "min") and (is_mirrored or placement == PARTIAL)
    if is_gathered or set(row.placements) == {REPLICATE}:
        return str(REPLICATE)
    return str(_DUAL.get(placement, placement))


def _row_table(case: Case, group: Sequence[int], rows: Sequence[Row]) -> list[str]:
    """For the tensors at these positions."""
    every, count = [*case.input_names, *case.output_names], len(case.arrays)
    outputs = case.call(case.tensors(case.differentiable))
    names, inputs = [every[at] for at in group], sum(at < count for at in group)
    incoming = [
        i for i, at in enumerate(group) if i >= inputs and not outputs[at - count].stop_gradient
    ]
    results = [i for i, at in enumerate(group) if at in case.differentiable]
    backward = case.subject.backward
    is_mirrored = bool(backward.kernel and signature.mirror_argument(backward))

    def line(label: str, forward: Sequence[str], grads: Sequence[str]) -> list[str]:
        cells = [label, "|", *forward[:inputs], "->", *forward[inputs:]]
        if incoming:
            cells += ["|", *(grads[i] for i in incoming), "->", *(grads[i] for i in results)]
        return cells

    lines = [line("row", names, [f"{name}_grad" for name in names])]
    for row in rows:
        forward = [placement_text(placement, row) for placement in row.placements]
        grads = [_gradient_text(placement, row, is_mirrored) for placement in row.placements]
        lines.append(line(_label(row), forward, grads))
    return _table(lines)


def _label(row: Row) -> str:
    if row.is_written:
        return "written"
    if row.reduction == MERGE:
        return f"{row.label}, in two stages"
    return f"{row.label}, in groups of {max(row.steps)}" if row.steps else row.label


def _row_tables(case: Case) -> list[str]:
    """Under `each`, a table for every member."""
    rule, rows = rule_and_rows(case)
    tables = member_tables(case, rule) or [(list(range(len(rows[0].placements))), rows)]
    return [line for table in tables for line in _row_table(case, *table)]


def _flops(subject: Subject) -> Iterator[str]:
    """Of the op and of its gradient kernel, with the count for the first sample."""
    entries = [subject.entry, *islice(backward_entries(subject.entry), 1)]
    counts = {}
    with suppress(Exception):  # it has no sample, or cannot run
        case = Case.of_sample(subject, Sample.of(entries[0], entries[0].data["samples"][0], 0))
        for call in (case, *gradient_kernel_cases(case)):
            if call.op.flops is not None:
                count = flops_of(call, [array.shape for array in call.arrays])
                counts[call.op.name] = f", which is {count:,.0f} for the first sample"
    for entry in entries if any(entry.flops for entry in entries) else ():
        if entry.flops is not None:
            text = " ".join(str(entry.data["flops"]).split())
            yield f"{entry.name}: {text}{counts.get(entry.name, '')}"
        elif entry.kernel and entry.is_backward:
            yield f"{entry.name}: twice its forward"


def _sharding(subject: Subject) -> Iterator[str]:
    entry = subject.entry
    if entry.kernel is None:
        yield "Each op of its formula follows its own rule."
        return
    if entry.spmd_rule is None:
        yield "It has no rule, so it runs replicated."
        if entry.inputs:
            yield f"`gradsmith verify --op {entry.name}` looks for one."
        return
    author = entry.spmd_rule.borrowed_from or entry
    yield f"spmd_rule: {json.dumps(author.data['infer_meta']['spmd_rule'])}"
    place = f"{author.position.path}:{author.position.line}"
    if author is not entry:
        yield f"The rule is borrowed from the built-in op '{author.name}' ({place})."
    if entry.formula is not None:
        yield "Its formula runs instead of the kernel where that moves fewer bytes."
    if entry.merge is not None:
        yield "In two stages, the kernel runs on each piece, and then:"
        yield from (f"  {line}" for line in author.data["merge"].splitlines())
    if entry.spmd_rule.each:
        yield "The members at each position take a row of their own."
    samples, shown = entry.data.get("samples") or (), []
    if not samples:
        yield "Rows depend on shapes; give the entry a sample to see them."
    for number, data in enumerate(samples):
        try:
            case = Case.of_sample(subject, Sample.of(entry, data, number))
            title, table = f"For {case.describe()}:", _row_tables(case)
        except Exception as error:
            title, table = f"Sample {number + 1} has no rows:", [raised(error)]
        if table not in shown:
            shown.append(table)
            yield from ("", title, *(f"  {line}" for line in table))


def explain(registry: Registry, is_builtin: bool, name: str) -> tuple[str, str]:
    """The description and the generated module. A backward entry is described through its op."""
    entry = registry.entries[select(registry, [name])[0]]
    with package_of(registry, is_builtin) as package, undisturbed():
        subject = Subject(entry, registry, package)
        sharding, flops = list(_sharding(subject)), list(_flops(subject))
    lines = list(_heading(entry))
    sections: dict[str, Iterable[str]] = {
        "Saved for backward": _saved(entry),
        "Sharding, forward | backward": sharding,
    } | ({"Flops": flops} if flops else {})
    for title, body in sections.items():
        lines += ["", title, *(f"  {line}".rstrip() for line in body)]
    asked = registry.entries.get(name, entry)
    code = render_entry(asked if asked.kernel else entry, registry)
    return "\n".join(map(printable, lines)), format_code(code)
