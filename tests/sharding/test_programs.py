"""Values, gradients and second derivatives of random sharded programs equal the dense ones."""

import programs
import pytest

import gradsmith.distributed as dist


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_programs(first):
    for seed in range(first, first + 20):
        programs.check(seed)


def test_the_dense_check_finds_nothing_and_changes_nothing():
    for seed in range(1000, 1015):
        with dist.check_against_dense():
            programs.check(seed)
