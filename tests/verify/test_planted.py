import random

import planted_faults
import pytest

FAULTS = planted_faults.listed()
SLICE = [
    fault
    for kind in planted_faults.CHECKS
    for fault in random.Random(0).sample([f for f in FAULTS if f.kind == kind], 3)
]


def test_the_list_has_a_hundred_different_faults():
    assert len(set(FAULTS)) == 100
    assert all(planted_faults.plant(f) != planted_faults.entries_of(f.op) for f in FAULTS)


@pytest.mark.parametrize("fault", SLICE, ids=lambda fault: f"{fault.kind}-{fault.op}")
def test_a_planted_fault_is_caught(fault, tmp_path):
    assert planted_faults.catches(fault, tmp_path)


@pytest.mark.parametrize("op", ["softmax", "sigmoid", "concat"])
def test_the_copies_pass_without_a_fault(op, tmp_path):
    assert planted_faults.report_on(planted_faults.entries_of(op), tmp_path).errors == []
