"""Some pipeline and lowering tests again, with a process for each rank."""

from pathlib import Path

import pytest
from launching import launch


def passes(processes, chosen):
    files = [Path(__file__).with_name(name) for name in ("test_pipeline.py", "test_lower.py")]
    options = ["-q", "-x", "-p", "no:cacheprovider", "-k", chosen]
    status, output = launch(processes, "-m", "pytest", *options, *files)
    assert (status, output.count(" passed")) == (0, processes), output


def test_four_processes():
    passes(4, "(equals_dense and (data or tensor)) or state or ranks_programs or reach or explicit")


@pytest.mark.thorough
def test_data_tensor_and_pipeline_parallelism_on_eight():
    passes(8, "equals_dense and both")
