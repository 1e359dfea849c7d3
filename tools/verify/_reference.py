"""The op against its `reference`, a plain function that is taken as the truth."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from gradsmith.codegen.model import Entry, Kind
from gradsmith.runtime import dtypes
from gradsmith.runtime.base.meta import Array

from ._arrays import wide
from ._case import Case, Fault, base_name, flat_names, present, raised


def reference_outputs(case: Case) -> dict[str, Array] | None:
    """By the names of the outputs, with lists spread out. None if no reference has an answer."""
    entry = case.subject.entry
    if entry.reference is None or entry.reference.module is None:
        return None
    function = getattr(importlib.import_module(entry.reference.module), entry.reference.attribute)
    args = [*case.grouped([array.copy() for array in case.arrays]), *case.attributes]
    try:
        result = function(*args[: len(entry.args)])  # a `mirror` is left out
        if result is NotImplemented:
            return None
        truth = _by_output(entry, result)
        values = (_comparable(np.asarray(value)) for value in present(truth.values()))
        return dict(zip(flat_names(truth, truth.values()), values, strict=True))
    except Exception as error:
        raise Fault("the reference fails", case.describe(), raised(error), entry=entry) from error


def check_reference(case: Case) -> None:
    if (truth := reference_outputs(case)) is None:
        return
    entry, names, want = case.subject.entry, list(truth), list(truth.values())
    hidden = set(case.op.intermediate).difference(map(base_name, names))
    outputs = zip(case.output_names, case.outputs, strict=True)
    ours = {name: _comparable(out) for name, out in outputs if base_name(name) not in hidden}
    found: str | None = f"the op gives ({', '.join(ours)}), the reference ({', '.join(names)})"
    if list(ours) == names:
        pairs = list(zip(ours.values(), want, strict=True))
        got = [a.astype(np.result_type(a, b)) for a, b in pairs]
        want = [b.astype(np.result_type(a, b)) for a, b in pairs]
        found = case.difference(names, got, want, ("the op", "the reference"))
    if found:
        raise Fault("the op and its reference disagree", case.describe(), found, entry=entry)
    case.subject.compared.append("reference")


def _by_output(entry: Entry, result: Any) -> dict[str, Any]:
    """The result under the names of all outputs, or of those that a caller sees."""
    visible = [out for out in entry.outputs if not out.intermediate]
    is_one_list = len(entry.outputs) == 1 and entry.outputs[0].kind is Kind.TENSORS
    values = result if isinstance(result, tuple) and not is_one_list else (result,)
    outputs = entry.outputs if len(values) == len(entry.outputs) else visible
    if len(values) != len(outputs):
        names = ", ".join(out.name for out in visible)
        raise ValueError(f"it must return a value for each of ({names}), and gave {len(values)}")
    return {
        out.name: (
            None if value is None else (list if out.kind is Kind.TENSORS else np.asarray)(value)
        )
        for out, value in zip(outputs, values, strict=True)
    }


def _comparable(array: Any) -> Any:
    """Half precision has no common dtype with some others."""
    return wide(array) if dtypes.is_inexact(array.dtype) else array
