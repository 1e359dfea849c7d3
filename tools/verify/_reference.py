"""The op against its `reference`, a plain function that is taken as the truth."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from gradsmith.codegen.model import Entry, Kind
from gradsmith.runtime import dtypes

from ._case import Case, Fault, flat_names, present, raised, wide


def check_reference(case: Case) -> None:
    entry = case.subject.entry
    if entry.reference is None or entry.reference.module is None:
        return
    function = getattr(importlib.import_module(entry.reference.module), entry.reference.attribute)
    args = [*case.grouped([array.copy() for array in case.arrays]), *case.attributes]
    try:
        result = function(*args[: len(entry.args)])  # a `mirror` is left out
        if result is NotImplemented:
            return
        truth = _by_output(entry, result)
        names = flat_names(truth, truth.values())
        want = [_comparable(np.asarray(value)) for value in present(truth.values())]
    except Exception as error:
        raise Fault("the reference fails", case.describe(), raised(error), entry=entry) from error
    outputs = zip(case.output_names, case.outputs, strict=True)
    ours = {name: _comparable(out) for name, out in outputs if name.partition("[")[0] in truth}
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
        out.name: list(value) if out.kind is Kind.TENSORS and value is not None else value
        for out, value in zip(outputs, values, strict=True)
    }


def _comparable(array: Any) -> Any:
    """Half precision has no common dtype with some others."""
    return wide(array) if dtypes.is_inexact(array.dtype) else array
