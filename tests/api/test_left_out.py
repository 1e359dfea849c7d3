"""What a missing name says."""

from importlib import import_module

import pytest

import gradsmith as gs
from gradsmith._paddle_names import LEFT_OUT


@pytest.mark.parametrize("path", LEFT_OUT)
def test_each_of_paddles_names_exists_or_says_that_it_is_left_out(path):
    owner = gs.ones([1]) if path.endswith("Tensor") else import_module(path)
    for name in LEFT_OUT[path].split():
        try:
            getattr(owner, name)
        except AttributeError as error:
            assert f"leaves out paddle{path.removeprefix('gradsmith')}.{name};" in str(error)


def test_the_class_has_all_that_it_lists():
    assert all(hasattr(gs.Tensor, n) for n in dir(gs.Tensor) if not n.startswith("_"))
    with pytest.raises(AttributeError, match=r"leaves out paddle\.Tensor\.cuda"):
        gs.Tensor.cuda(gs.ones([1]))


@pytest.mark.parametrize(
    "statement",
    [
        "from gradsmith import Model",
        "from gradsmith import vision",
        "from gradsmith.distributed import QueueDataset",
        "from gradsmith.amp import debugging",
        "import gradsmith.static",
        "from gradsmith.vision.models import resnet50",
    ],
)
def test_an_import_says_so_too(statement):
    with pytest.raises(ImportError, match="gradsmith leaves out paddle"):
        exec(statement, {})


@pytest.mark.parametrize(
    ("module", "typo", "meant"),
    [
        ("", "matmull", "matmul"),
        (".nn", "Linaer", "Linear"),
        (".optimizer.lr", "StepDecy", "StepDecay"),
    ],
)
def test_a_misspelt_name_gets_a_hint(module, typo, meant):
    with pytest.raises(AttributeError, match=f"no attribute '{typo}'; did you mean '{meant}'"):
        getattr(import_module(f"gradsmith{module}"), typo)
    with pytest.raises(ImportError, match=f"did you mean '{meant}'"):
        exec(f"from gradsmith{module} import {typo}", {})


def test_a_left_out_name_stays_free():
    x = gs.ones([1])
    assert not hasattr(x, "cuda") and not hasattr(gs, "Model")
    assert "cuda" not in dir(x) and "reshape" in dir(x)
    assert not hasattr(gs.Tensor, "__getattr__")  # which would slow every attribute
    x.cuda = 1
    assert x.cuda == 1
