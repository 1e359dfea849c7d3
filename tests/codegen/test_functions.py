import inspect
from itertools import combinations

import numpy as np
import pytest

from gradsmith.codegen.functions import signature_of

FUNCTIONS = [
    lambda: 0,
    lambda a, b=1: 0,
    lambda a, /, b, *, c: 0,
    lambda a, *rest, c=1: 0,
    lambda a, /, b=1, **more: 0,
    lambda a, b, *rest, c, **more: 0,
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: str(inspect.signature(f)))
def test_a_signature_takes_the_calls_that_python_does(function):
    signature = signature_of(function)
    for count in range(4):
        for keywords in (chosen for size in range(4) for chosen in combinations("abcd", size)):
            try:
                runs = function(*range(count), **dict.fromkeys(keywords)) == 0
            except TypeError:
                runs = False
            assert signature.takes(count, keywords) == runs, (count, keywords)


def test_a_ufunc_takes_its_inputs():
    assert [signature_of(np.add).takes(count) for count in (1, 2, 3)] == [False, True, False]
