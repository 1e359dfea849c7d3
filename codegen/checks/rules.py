"""Checks that a sharding rule fits its entry's signature."""

from __future__ import annotations

from collections.abc import Sequence

from ..diagnostics import Report
from ..model import Step
from ..names import counted
from ..parse.calls import Dims
from ..parse.draft import Draft, Words
from ..parse.keys import RULE

_FACTOR_KEYS = ("sum", "max", "min", "whole")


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
    if dims is None or draft.unknown_names or draft.has_stray_key:
        return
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
        report.error(draft.keys[RULE], "'spmd_rule' needs 'dims' or 'func'")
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
    for key in _FACTOR_KEYS:
        for factor in getattr(draft, key):
            name, at = factor.text, factor.position
            if name not in taken and not (key == "whole" and any(name in term for term in given)):
                message = f"'{name}' is not a factor of the inputs"
                report.unknown(at, message, name, sorted(taken - {"_"}))
            elif listed.setdefault(name, key) != key:
                report.error(at, f"'{name}' is listed under '{listed[name]}' already")
            elif key != "whole" and all(name in term for term in given):
                report.error(at, f"'{name}' is reduced by '{key}', yet every output has it")
    for term in () if may_create else dims.outputs:
        for factor in term:
            if factor.text not in taken and factor.text not in (*listed, "_"):
                message = f"no input has the factor '{factor.text}'; write '_' for a new dim"
                report.error(factor.position, message)
