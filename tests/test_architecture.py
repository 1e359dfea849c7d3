"""The rules that keep the layers apart. Each is shown to hold, and to fail when it is broken."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import gradsmith as gs

ROOT = Path(__file__).parents[1]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
LATE = "def late():\n    {}\n"
TYPING = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    {}\n"
LAYERS = "tools, API, generated code, op library, runtime"
# The contract, the module that breaks it, how, and the import that the report must name.
PLANTED = [
    (LAYERS, "runtime.autograd.engine", "from ... import nn", "nn"),
    (LAYERS, "oplib.sort", LATE.format("import gradsmith.generated"), "generated"),
    (LAYERS, "nn._clip", TYPING.format("from gradsmith import report"), "report"),
    ("only tools use the generator", "io", "import gradsmith.codegen.model", "codegen.model"),
    (
        "the floors of the runtime",
        "runtime.layout.mesh",
        TYPING.format("from ..plan import rows"),
        "runtime.plan.rows",
    ),
    ("no circles", "program._ir", LATE.format("from . import _json"), None),
    (
        "the op library uses only public names",
        "oplib.scan",
        "from gradsmith.runtime.layout.spec import Spec",
        "runtime.layout.spec",
    ),
    ("no other framework", "metric", LATE.format("import paddle"), None),
]


def lint_imports(folder, planted=()):
    for package, source in FOLDERS.items():
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / source, folder.joinpath(*package.split(".")), ignore=skipped)
    for _, module, code, _ in planted:
        with folder.joinpath("gradsmith", *module.split(".")).with_suffix(".py").open("a") as file:
            file.write(f"\n{code}\n")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    command += ["--config", ROOT / "pyproject.toml"]
    env = os.environ | {"COLUMNS": "1000"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    return lint_imports(tmp_path_factory.mktemp("planted"), PLANTED).stdout


def test_imports_run_one_way(tmp_path):
    done = lint_imports(tmp_path)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(("contract", "module", "code", "target"), PLANTED)
def test_a_planted_import_breaks_its_contract(broken, contract, module, code, target):
    assert f"{contract} BROKEN" in broken
    assert target is None or f"gradsmith.{module} -> gradsmith.{target} " in broken


def sources(*folders):
    paths = (path for folder in folders for path in sorted((ROOT / folder).rglob("*.*")))
    return {path: path.read_text("utf-8") for path in paths if path.suffix in (".py", ".jinja")}


# Ops whose names the code needs for something else: Python's, NumPy's, or plain English.
ORDINARY = """abs add all any cast complex empty fill frame is_empty isfinite isnan log matmul max
min mode neg positions pow prod real reshape round shape sign slice split stack sum trace where
zeros"""


def ops_named_in(text, is_template=False):
    if is_template:
        words = set(re.findall(r"[\"'.](\w+)", text))
    else:
        nodes = [n for n in ast.walk(ast.parse(text)) if not _is_numpys(n)]
        fields = ("id", "attr", "name", "value")
        words = {str(getattr(node, field, "")) for node in nodes for field in fields}
    return words.intersection(gs.ops.__all__) - set(ORDINARY.split())


def _is_numpys(node):
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "np"


def test_no_op_is_named_in_the_generator_or_the_runtime():
    for path, text in sources("codegen", "templates", "runtime").items():
        assert not ops_named_in(text, path.suffix == ".jinja"), path


@pytest.mark.parametrize("code", ["name == 'relu'", "x.relu()", "relu(x)", "from a import relu"])
def test_a_planted_op_name_is_found(code):
    assert ops_named_in(code) == {"relu"}
    assert ops_named_in("{% if name == 'topk' %}", is_template=True) == {"topk"}


def fields_read_in(text):
    found = (getattr(node, "attr", getattr(node, "value", 0)) for node in ast.walk(ast.parse(text)))
    return {"_spec", "_data", "_node", "_stamp", "_alias"}.intersection(map(str, found))


def test_only_the_runtime_and_generated_code_know_a_tensors_fields():
    for path, text in sources("api", "tools", "oplib", "examples").items():
        assert path.suffix != ".py" or not fields_read_in(text), path


@pytest.mark.parametrize("code", ["x._spec.shape", "f'{x._spec}'", "getattr(x, '_spec')"])
def test_a_planted_read_of_a_field_is_found(code):
    assert fields_read_in(code) == {"_spec"}
