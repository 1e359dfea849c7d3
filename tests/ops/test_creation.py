"""Constants and ranges."""

import numpy as np
import pytest
from core_op_checks import array, assert_same, call


def bounds(*numbers, dtype="float64"):
    return [array([number], dtype) for number in numbers]


VALUES = [
    ("full", ([2], 2**60 + 1, "int64"), array([2**60 + 1] * 2, "int64")),
    ("full", ([0, 2], 1j, "complex64"), np.zeros((0, 2), "complex64")),
    ("ones", ([], None), array(1, "float32")),
    ("full_like", (array([0], "int8"), 2.9), array([2], "int8")),
    ("eye", (2, -1), np.eye(2, dtype="float32")),
    ("arange", (*bounds(0, 0.3, 0.1, dtype="float32"), None), array([0, 0.1, 0.2], "float32")),
    ("arange", (*bounds(5, 0, -2, dtype="int64"), "int32"), array([5, 3, 1], "int32")),
    ("arange", (*bounds(5, 0, 1), None), array([])),
]

ERRORS = [
    ("zeros", ([-1],), ValueError, "none of them negative"),
    ("full", ([1], 300, "uint8"), ValueError, "300 does not fit uint8"),
    ("full", ([1], np.nan, "int64"), ValueError, "nan does not fit int64"),
    ("arange", (*bounds(0, 1, 0), None), ValueError, "in steps of 0"),
]


@pytest.mark.parametrize(("name", "args", "want"), VALUES)
def test_value(name, args, want):
    assert_same(call(name, *args), want)


@pytest.mark.parametrize(("name", "args", "error", "message"), ERRORS)
def test_error(name, args, error, message):
    with pytest.raises(error, match=message):
        call(name, *args)
