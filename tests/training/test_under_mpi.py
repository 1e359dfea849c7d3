"""The sharded tests of this folder again, with a process for each rank."""

from pathlib import Path

import pytest
from launching import launch


@pytest.mark.thorough
def test_four_processes():
    options = ["-q", "-x", "-p", "no:cacheprovider", "-k", "sharded"]
    status, output = launch(4, "-m", "pytest", *options, Path(__file__).parent)
    assert (status, output.count(" passed")) == (0, 4), output
