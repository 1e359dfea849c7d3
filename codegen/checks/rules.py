"""Checks that a sharding rule fits its entry's signature."""

from __future__ import annotations

from collections.abc import Sequence

from ..diagnostics import Report
from ..model import Kind, Step
from ..names import counted
from ..parse.draft import Draft, Words
from ..parse.keys import RULE
from ..parse.rules import Dims, WrittenRow

_FACTOR_KEYS = {"sum": "sum", "max": "max", "min": "min", "whole": "whole", "merge": "merged"}


def check_rule(draft: Draft, kernel: Step | None, report: Report) -> None:
    if RULE not in draft.keys or draft.invoke or not _has_one_form(draft, report):
        return
    params = draft.params(draft.kernel_params)
    if draft.args is None or draft.outputs is None or "kernel.param" in draft.faulty:
        return
    if draft.unknown_names.intersection(params):
        return
    tensors = {arg.name for arg in draft.args if arg.kind.is_tensor}
    inputs = [param for param in params if isinstance(param, str) and param in tensors]
    for name in (name for group in draft.linear for name in group if name.text not in inputs):
        message = f"'{name.text}' is not a tensor that the kernel of '{draft.name.text}' takes"
        draft.unknown(report, name, message, inputs)
    dims, outputs = draft.dims, [output.name for output in draft.outputs]
    lists = [arg.name for arg in draft.args if arg.kind is Kind.TENSORS and arg.name in inputs]
    for name in (name for name in draft.each if name.text not in lists):
        message = f"'{name.text}' is not a Tensor[] that the kernel of '{draft.name.text}' takes"
        draft.unknown(report, name, message, lists)
    if draft.unknown_names or draft.has_stray_key:
        return
    for row in draft.rows:
        _check_row(row, inputs, outputs, report)
    if dims is None:
        return
    _check_products(dims, report)
    fits = _fits(dims, dims.inputs, inputs, "input", report)
    if _fits(dims, dims.outputs, outputs, "output", report) and fits:
        knows_place = kernel is not None and (
            "shard" in kernel.function.keywords or kernel.function.module is None
        )
        _check_factors(draft, dims, knows_place or draft.local_shape is not None, report)


def _has_one_form(draft: Draft, report: Report) -> bool:
    given = {key: draft.keys.get(f"{RULE}.{key}") for key in ("func", "dims", *_FACTOR_KEYS)}
    if given["func"]:
        for key, at in given.items():
            if at and key != "func":
                report.error(
                    at, f"'{key}' belongs to an inline rule, and this one is named by 'func'"
                )
                return False
    elif not given["dims"] and not draft.has_stray_key and RULE not in draft.faulty:
        if not draft.rows and f"{RULE}.rows" not in draft.faulty:
            report.error(draft.keys[RULE], "'spmd_rule' needs 'dims', 'rows' or 'func'")
            return False
        for key, at in given.items():
            if at:
                report.error(at, f"'{key}' lists factors, so the rule needs 'dims'")
                return False
    return RULE not in draft.faulty


def _fits(dims: Dims, terms: Sequence[Words], names: list[str], noun: str, report: Report) -> bool:
    if len(terms) == len(names) or (not names and terms == ((),)):
        return True
    message = f"these dims have {counted(len(terms), noun + ' term')}, for"
    offset = 0 if noun == "input" else dims.node.value.index("->")
    listed = f": {', '.join(names)}" if names else ""
    report.error(dims.node.at(offset), f"{message} {counted(len(names), noun)}{listed}")
    return False


def _check_factors(draft: Draft, dims: Dims, may_create: bool, report: Report) -> None:
    """`may_create`: the kernel is told its block, so it can fill a dim that no input has."""
    taken = {factor.text for term in dims.inputs for factor in term}
    given = [{factor.text for factor in term} for term in dims.outputs]
    listed: dict[str, str] = {}
    for key, field in _FACTOR_KEYS.items():
        for factor in getattr(draft, field):
            name, at = factor.text, factor.position
            if name not in taken and not (key == "whole" and any(name in term for term in given)):
                message = f"'{name}' is not a factor of the inputs"
                report.unknown(at, message, name, sorted(taken - {"_"}))
            elif listed.setdefault(name, key) != key:
                report.error(at, f"'{name}' is listed under '{listed[name]}' already")
            elif key not in ("whole", "merge") and all(name in term for term in given):
                report.error(at, f"'{name}' is reduced by '{key}', yet every output has it")
    factors = taken.union(*given) - {"_"}
    for factor in (factor for factor in draft.offsets or () if factor.text not in factors):
        message = f"'{factor.text}' is not a factor of this rule"
        report.unknown(factor.position, message, factor.text, sorted(factors))
    for term in () if may_create else dims.outputs:
        for factor in term:
            if factor.text not in taken and factor.text not in (*listed, "_"):
                message = f"no input has the factor '{factor.text}'; write '_' for a new dim"
                report.error(factor.position, message)


def _check_row(row: WrittenRow, inputs: list[str], outputs: list[str], report: Report) -> None:
    for words, names, noun in ((row.inputs, inputs, "input"), (row.outputs, outputs, "output")):
        if len(words) != len(names):
            message = f"this row places {counted(len(words), noun)}, and the kernel has"
            at = words[0].position if words else row.node.position
            report.error(at, f"{message} {len(names)}: {', '.join(names)}")
            return
    taken, given = ({word.text[0] for word in side} for side in (row.inputs, row.outputs))
    kinds = {word.text for word in (*row.inputs, *row.outputs) if word.text[0] == "P"}
    if len(kinds) > 1:
        report.error(row.node.position, f"a row cannot mix {' and '.join(sorted(kinds))}")
    elif given == {"R"}:
        message = "every output is R, so this row splits nothing; all-Replicate is always a row"
        report.error(row.outputs[0].position, message)
    elif "P" in given and taken <= {"R"}:
        message = "every input is R, so each rank would give the whole result as its term"
        report.error(row.node.position, message)
    elif "P" in taken and "P" not in given:
        report.error(row.node.position, "a pending sum enters this row, so an output must be P")


def _check_products(dims: Dims, report: Report) -> None:
    """A cut must fall between two values of the outer factor, so its size must be known."""
    inside = {id(factor) for product in dims.products for factor in product}
    terms = (*dims.inputs, *dims.outputs)
    known = {factor.text for term in terms for factor in term if id(factor) not in inside} - {"_"}
    for product in dims.products * len(dims.products):
        if len(unknown := [f.text for f in product if f.text not in known]) == 1:
            known |= {*unknown} - {"_"}
    for product in dims.products:
        names = [factor.text for factor in product if factor.text != "_"]
        if len(set(names)) < len(names):
            report.error(product[0].position, "this product repeats a factor")
            return
        if product[0].text not in (*known, "_"):
            message = f"no dim tells the size of '{product[0].text}', so it is unknown where to cut"
            report.error(product[0].position, f"{message}; use a named rule with 'fits'")
            return
