import subprocess
import sys

CODE = """
import sys, gradsmith
[getattr(gradsmith, name) for name in dir(gradsmith)]
assert "torch" not in sys.modules
sys.modules["torch"] = None
from gradsmith import pytorch
"""


def test_pytorch_is_imported_only_on_request_and_its_absence_is_explained():
    run = subprocess.run([sys.executable, "-c", CODE], capture_output=True, text=True)
    assert run.stderr.strip().endswith("needs PyTorch: pip install 'gradsmith[torch]'")
