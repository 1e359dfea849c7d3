"""The rules that keep the layers apart."""

import ast
import re
from pathlib import Path

import pytest

import gradsmith as gs

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "runtime": {"runtime"},
    "codegen": {"codegen", "runtime", "oplib", "templates"},
    "generated": {"generated", "oplib", "runtime"},
    "oplib": {"runtime"},
}


def imported_folders(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in modules if name.startswith("gradsmith."))


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        assert set(imported_folders(path)) <= MAY_IMPORT[folder], path


def test_no_op_is_named_in_the_generator_or_the_engine():
    # Short names such as `sum` and `shape` are ordinary words too, so look for the others.
    names = {name for name in gs.ops.__all__ if "_" in name.rstrip("_")}
    names |= {"matmul", "softmax", "reshape", "concat", "embedding", "dropout", "transpose"}
    folders = ("codegen/emit", "codegen/link", "templates", "runtime/autograd", "runtime/sharding")
    for path in (path for folder in folders for path in (ROOT / folder).glob("*.*")):
        quoted = re.findall(r"[\"'](\w+)[\"']", path.read_text("utf-8"))
        assert not names.intersection(quoted), path
