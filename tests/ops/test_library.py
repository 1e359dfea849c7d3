"""How the built-in functions are found."""

from collections import Counter

import pytest

from gradsmith.codegen.functions import RUNTIME, Purpose
from gradsmith.codegen.names import loose

FUNCTIONS = RUNTIME.result().functions
PURPOSES = {name: purpose for purpose, found in FUNCTIONS.items() for _, name, _ in found}


def test_no_two_built_ins_have_one_name():
    counts = Counter(loose(name) for found in FUNCTIONS.values() for _, name, _ in found)
    assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize(
    ("name", "purpose"),
    [
        ("topk", Purpose.KERNEL),
        ("multiply", Purpose.KERNEL),
        ("hardtanh", Purpose.KERNEL),
        ("top_k_infer_meta", Purpose.INFER_META),
        ("unchanged_infer_meta_check_axis", Purpose.INFER_META),
        ("topk_rule", Purpose.RULE),
        ("concat_infer_spmd_dynamic", Purpose.RULE),
        ("add_n_impl", Purpose.COMPOSITE),
        ("tile_grad", Purpose.COMPOSITE),
        ("mean_weight", Purpose.HELPER),
        ("normalize_axis", None),
        ("in_blocks", None),
    ],
)
def test_a_name_or_a_mark_tells_the_purpose(name, purpose):
    assert PURPOSES.get(name) is purpose
