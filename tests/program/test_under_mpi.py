"""Some pipeline and lowering tests again, with a process for each rank."""

from pathlib import Path

from launching import launch


def test_four_processes():
    files = [Path(__file__).with_name(name) for name in ("test_pipeline.py", "test_lower.py")]
    chosen = "(equals_dense and (data or tensor)) or state or ranks_programs or reach or explicit"
    options = ["-q", "-x", "-p", "no:cacheprovider", "-k", chosen]
    status, output = launch(4, "-m", "pytest", *options, *files)
    assert (status, output.count(" passed")) == (0, 4), output
