"""Links the formulas that stand beside a kernel: `merge` and `flops`."""

from __future__ import annotations

from dataclasses import replace

from ..checks.formulas import check_formula, check_reads
from ..model import PIECE_NAMES, Argument, Formula, Kind
from ..parse.draft import Draft
from ..parse.keys import RULE
from .catalog import Catalog
from .formulas import FormulaLinker


def link_merge(catalog: Catalog, draft: Draft) -> Formula | None:
    script, report = draft.merge, catalog.report
    if script is None or draft.args is None or draft.outputs is None:
        if draft.merged and "merge" not in draft.keys and not draft.has_stray_key:
            report.error(draft.keys[f"{RULE}.merge"], "merged factors need a 'merge' formula")
        return None
    at = draft.keys["merge"]
    if reason := _why_no_merge(draft):
        report.error(at, f"'merge' {reason}")
        return None
    names = [*(f"{output.name}_pieces" for output in draft.outputs), *PIECE_NAMES]
    if taken := [arg for arg in draft.args if arg.name in names]:
        report.error(taken[0].position, f"'merge' has a '{taken[0].name}' of its own; rename this")
        return None
    args = (*draft.args, *(Argument(name, Kind.TENSOR, at) for name in names))
    wider = replace(draft, args=args, keys=draft.keys | {"formula": at})
    formula, reads = FormulaLinker(catalog, wider, script).link()
    check_formula(wider, script, reads, report)
    return formula


def _why_no_merge(draft: Draft) -> str | None:
    if draft.is_backward or "kernel" not in draft.keys:
        return "belongs in a forward entry with a kernel"
    if draft.view or draft.local_shape or any(o.kind is Kind.TENSORS for o in draft.outputs or ()):
        return "cannot serve a view, a local_shape or a Tensor[] output"
    is_in_doubt = draft.faulty or draft.has_stray_key
    if not (draft.merged or draft.rule or is_in_doubt):
        return "needs the factors that it joins, as in 'spmd_rule: {dims: ..., merge: t}'"
    return None


def link_flops(catalog: Catalog, draft: Draft) -> Formula | None:
    script, report = draft.flops, catalog.report
    if script is None or draft.args is None:
        return None
    if "kernel" not in draft.keys or draft.invoke:
        message = "'flops' has no effect without a kernel; the ops of a formula are counted"
        report.warning(draft.keys["flops"], message)
        return None
    own = replace(draft, outputs=(), scope=None)
    linker = FormulaLinker(catalog, own, script)
    formula, [reads] = linker.link()
    if not linker.ops:
        check_reads(own, script, reads, report)
    for op in linker.ops:
        report.error(draft.keys["flops"], f"'flops' is arithmetic on shapes; it cannot call '{op}'")
    tensors = {arg.name for arg in draft.args if arg.kind.is_tensor}
    for name, node in reads.values.items() if not linker.ops else ():
        if name in tensors and not _is_list(draft, name):
            message = f"'flops' cannot read the values of '{name}'; use {name}.size or {name}.shape"
            report.error(script.at(node), message)
    return formula


def _is_list(draft: Draft, name: str) -> bool:
    return any(arg.name == name and arg.kind is Kind.TENSORS for arg in draft.args or ())
