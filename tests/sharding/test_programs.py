"""Values, gradients and second derivatives of random sharded programs equal the dense ones."""

import programs
import pytest


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_programs(first):
    for seed in range(first, first + 20):
        programs.check(seed)
