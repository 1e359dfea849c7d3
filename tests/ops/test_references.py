"""Every built-in op against a truth that owes nothing to its kernel."""

import sys
from pathlib import Path

import numpy as np
import pytest
from planted_faults import entries_of, report_on

from gradsmith import generated, oplib
from gradsmith.codegen.frontend import load_builtins
from gradsmith.verify._case import Case, Subject
from gradsmith.verify._checks import undisturbed
from gradsmith.verify._reference import check_reference
from gradsmith.verify._samples import Sample, variations

REGISTRY = load_builtins()
OPS = {name: entry for name, entry in REGISTRY.entries.items() if not entry.is_backward}
WITH_REFERENCE = [name for name, entry in OPS.items() if entry.reference]
WITH_DTYPE = [
    name for name, op in OPS.items() if {"dtype", "out_int32"} & {a.name for a in op.args}
]
OPLIB = str(Path(oplib.__file__).parent)


def samples_of(name):
    return [Sample.of(OPS[name], data, seed) for seed, data in enumerate(OPS[name].data["samples"])]


def case_of(name, sample):
    return Case.of_sample(Subject(OPS[name], REGISTRY, generated), sample)


def functions_run_by(action):
    """Those of oplib."""
    seen, before = set(), sys.getprofile()
    sys.setprofile(lambda frame, *_: seen.add((frame.f_code.co_filename, frame.f_code)))
    try:
        action()
    finally:
        sys.setprofile(before)
    return {(file, code) for file, code in seen if file.startswith(OPLIB)}


@pytest.mark.parametrize("name", WITH_REFERENCE)
def test_an_op_agrees_with_its_reference(name):
    samples = samples_of(name)
    with undisturbed():
        for sample in samples:
            check_reference(case_of(name, sample))
        for sample in (sample for others in variations(samples) for sample in others):
            case = case_of(name, sample)
            try:
                outputs = case.outputs
            except ValueError:
                continue  # as in verify, an op may refuse a made-up attribute
            if all(np.isfinite(out).all() for out in outputs):
                check_reference(case)


@pytest.mark.parametrize("name", WITH_DTYPE)
def test_a_dtype_attribute_gives_the_dtype(name):
    """A reference vouches for values only."""
    for data, sample in zip(OPS[name].data["samples"], samples_of(name), strict=True):
        if dtype := "int32" if data.get("out_int32") else data.get("dtype"):
            assert case_of(name, sample).outputs[-1].dtype == dtype


def test_no_reference_shares_a_function_with_an_op():
    with undisturbed():
        cases = [case_of(name, sample) for name in WITH_REFERENCE for sample in samples_of(name)]
        by_ops = functions_run_by(lambda: [case.outputs for case in cases])
        by_references = functions_run_by(lambda: [check_reference(case) for case in cases])
    assert by_ops and by_references
    assert by_ops & by_references == set()


@pytest.mark.parametrize(("name", "wrong"), [("logical_xor", "logical_or"), ("isinf", "isnan")])
def test_verify_catches_the_kernel_of_a_sibling(name, wrong, tmp_path):
    (entry,) = entries_of(name)
    entry["kernel"]["func"] = wrong
    (error,) = report_on([entry], tmp_path).errors
    assert error.check == "reference"
