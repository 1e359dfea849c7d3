"""What can be verified of a registry that was loaded with `--allow-missing`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

from gradsmith.codegen.emit.record import missing_functions
from gradsmith.codegen.frontend import load_builtins
from gradsmith.codegen.model import Entry, Registry

from ._report import Finding

_HOW_TO_SUPPLY = "generate again with --bind MODULE"  # ends each error about a missing function


def with_borrowed_samples(registry: Registry) -> Registry:
    """An entry without samples takes those of the built-in op of its name and signature.

    One with a number for a tensor is left out, unless the entry promotes that input. So is
    one with integers that only the built-in op converts to floats.
    """
    builtins, entries = load_builtins().entries, dict(registry.entries)
    for name, entry in entries.items():
        ours = builtins.get(name)
        if ours and not entry.data.get("samples") and _signature(ours) == _signature(entry):
            names = {old.name: new.name for old, new in zip(ours.args, entry.args, strict=True)}
            defaults = {arg.name: arg.default.value for arg in ours.args if arg.default}
            samples = [
                {names[arg]: value for arg, value in (defaults | sample).items()}
                for sample in ours.data.get("samples", ())
            ]
            tensors = [arg.name for arg in entry.inputs if arg.name not in entry.promote]
            samples = [s for s in samples if not any(isinstance(s.get(n), Real) for n in tensors)]
            floats = {names[arg] for arg in ours.floating} - {*entry.floating}
            samples = [s for s in samples if not any(_holds_integers(s.get(n)) for n in floats)]
            data = {**entry.data, "samples": samples}
            entries[name] = entry._replace(data=data, domain=entry.domain or ours.domain)
    return registry._replace(entries=entries)


def _holds_integers(tensor: object) -> bool:
    return isinstance(tensor, Mapping) and "int" in str(tensor.get("dtype"))


def _signature(entry: Entry) -> list[object]:
    return [[arg.kind for arg in entry.args], [out.kind for out in entry.outputs]]


def why_skipped(entry: Entry) -> str | None:
    if lacking := missing_functions(entry):
        return f"it lacks {', '.join(lacking)}"
    return None if entry.data.get("samples") else "it has no samples"


def forgiven(finding: Finding) -> Finding:
    """A check that stops at a missing function has found no fault."""
    cause = next((line for line in finding.details if _HOW_TO_SUPPLY in line), None)
    if cause is None:
        return finding
    message = f"the checks stopped at '{finding.check}', for want of a function"
    return replace(finding, severity="note", message=message, details=(cause,))
