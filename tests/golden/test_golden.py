"""Each folder pairs a tiny registry with the code it becomes. `make golden` updates the code."""

import os
from pathlib import Path

import pytest
from packages import registry_of

from gradsmith.codegen import pytorch
from gradsmith.codegen.emit import render_package
from gradsmith.codegen.output import format_code

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/registry.yaml"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_emitted_code(folder):
    files = render_package(registry_of(folder / "registry.yaml", ["user_functions"]))
    # The package's own files differ little, so two folders show them.
    hidden = ["registry.json", *(() if folder.name in ("inplace", "python") else ("__init__.py",))]
    shown = [name for name in files if name not in hidden]
    compare({name: files[name] for name in shown}, folder)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_emitted_torch_code(folder):
    registry = registry_of(folder / "registry.yaml", ["user_functions"])
    target, _ = pytorch.load_target(registry, "my_ops", ["torch_functions"])
    files = {name: text() for name, text in pytorch.package_files(target).items()}
    if folder.name != "inplace":
        del files["__init__.py"]
    compare(files, folder / "pytorch")


def compare(files, folder):
    emitted = {f"{name}.txt": format_code(text) for name, text in files.items()}
    if os.environ.get("UPDATE_GOLDEN"):
        folder.mkdir(exist_ok=True)
        for path in folder.glob("*.py.txt"):
            path.unlink()
        for name, text in emitted.items():
            (folder / name).write_text(text, "utf-8")
    assert emitted == {path.name: path.read_text("utf-8") for path in folder.glob("*.py.txt")}
