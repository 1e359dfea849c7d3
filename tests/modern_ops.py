"""The package of examples/modern_ops, generated once for each process."""

import atexit
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

from packages import generate

FOLDER = Path(__file__).parents[1] / "examples/modern_ops"
FILES = [FOLDER / "ops.yaml", FOLDER / "backward.yaml"]
sys.path.append(str(FOLDER))


@cache
def modern():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return generate("".join(path.read_text("utf-8") for path in FILES), folder, ["modern_kernels"])
