"""Under `--allow-missing`, a built-in op stands in for a kernel that is missing."""

from __future__ import annotations

import ast

from ..model import Assignment, Callee, Entry, Formula
from ..names import loose
from ..parse.draft import Draft
from .catalog import Catalog


def stand_in(catalog: Catalog, entry: Entry) -> Entry | None:
    """The entry as a call of the built-in op that has its signature, if it lacks its own function.

    The call brings that op's gradient and layouts.
    """
    if catalog.builtins is None or entry.is_backward or not _lacks_its_namesake(entry):
        return None
    # Ours has a prefix where the plain name belongs to an op of another signature.
    names = (name for name in catalog.builtins.drafts if f"_{name}".endswith(f"_{entry.name}"))
    drafts = map(catalog.builtin_draft, sorted(names, key=len))
    ours = next((d for d in drafts if d and _signature(d) == _signature(entry)), None)
    if ours is None:
        return None
    name, passed = ours.name.text, [arg.name for arg in entry.args]
    call = ast.Call(ast.Name(name, ast.Load()), [ast.Name(n, ast.Load()) for n in passed], [])
    outputs = tuple(output for output in ours.outputs or () if not output.intermediate)
    targets, read = tuple(output.name for output in outputs), frozenset(passed)
    line = Assignment(targets, call, entry.position, read, read)
    return entry._replace(
        outputs=outputs,
        formula=Formula((line,), {name: Callee(name, True)}, True),
        kernel=None,
        infer_meta=None,
        spmd_rule=None,
        data_type=(),
    )


def _lacks_its_namesake(entry: Entry) -> bool:
    """A function of another name may be the user's own, which computes something else."""
    callees = entry.formula.callees.values() if entry.formula and entry.formula.is_invoke else ()
    functions = [entry.kernel.function] if entry.kernel else [each.function for each in callees]
    wanted = loose(entry.name), loose(f"{entry.name}_impl")
    return any(f and f.module is None and loose(f.name) in wanted for f in functions)


def _signature(entry: Entry | Draft) -> object:
    outputs = [(out.name, out.kind) for out in entry.outputs or () if not out.intermediate]
    return [(arg.name, arg.kind) for arg in entry.args or ()], outputs
