"""Whole `gradsmith generate` commands, each in a fresh process and on a scratch copy.

PADDLE_REGISTRY names a folder with Paddle's YAML files. Without it those rows are skipped.
"""

from __future__ import annotations

import compileall
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import Row

ROOT = Path(__file__).parents[1]
ROUNDS = 5
COPIES = 10
_ENTRY_NAME = re.compile(r"^(- *(?:backward_)?op *: *)(\w+)", re.MULTILINE)
_NAME = re.compile(r"^([- ]+(?:op|backward_op|forward|backward|invoke) *: *)(\w+)", re.MULTILINE)
_DESCRIPTION = re.compile(r"^  description: .*", re.MULTILINE)


def copy_project(scratch: Path) -> Path:
    """Lay the package out as it is installed, with its registry beside `generated`."""
    package, skipped = scratch / "gradsmith", shutil.ignore_patterns("__pycache__")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    for name, folder in project["tool"]["setuptools"]["package-dir"].items():
        shutil.copytree(ROOT / folder, scratch.joinpath(*name.split(".")), ignore=skipped)
    for name in ("ops.yaml", "backward.yaml"):
        shutil.copy(ROOT / name, package)
    compileall.compile_dir(package, quiet=1)
    return package


def generate(scratch: Path, *arguments: str | Path) -> float:
    """The command's seconds. It runs the copy of the generator."""
    command = [sys.executable, "-m", "gradsmith.cli", "generate", *arguments]
    environment = os.environ | {"PYTHONPATH": str(scratch)}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"generating failed:\n{done.stderr}")
    return seconds


def own_registry(scratch: Path, package: Path) -> Iterator[Row]:
    """What `make codegen` runs."""
    ops, out, table = package / "ops.yaml", package / "generated", scratch / "ops.md"
    arguments = (ops, package / "backward.yaml", "--out", out, "--table", table)

    def timed() -> tuple[float, set[Path]]:
        """Also the files that were touched."""
        before = {path: path.stat().st_mtime_ns for path in (*out.glob("*.*"), table)}
        seconds = generate(scratch, *arguments)
        return seconds, {path for path, was in before.items() if path.stat().st_mtime_ns != was}

    generate(scratch, *arguments)
    text, edited, unchanged, whole = ops.read_text("utf-8"), [], [], []
    for number in range(ROUNDS):
        # An entry from another part of the file each time, as its place in the queue matters.
        found = _DESCRIPTION.search(text, len(text) * number // ROUNDS)
        assert found is not None
        text = f"{text[: found.start()]}  description: Edited.{text[found.end() :]}"
        ops.write_text(text, "utf-8")
        seconds, touched = timed()
        assert sum(path.match("_*.py") for path in touched) == 1, touched
        edited.append(seconds)
        seconds, touched = timed()
        assert not touched, touched
        unchanged.append(seconds)
        shutil.rmtree(fresh := scratch / "fresh", ignore_errors=True)
        whole.append(generate(scratch, *arguments[:2], "--no-format", "--out", fresh))
    for work, samples in (("one entry edited", edited), ("nothing changed", unchanged)):
        yield Row(
            f"`make codegen`, {work}", "from nothing, `--no-format`", samples, whole, "s", 0.5
        )


def multiplied(files: Sequence[Path], folder: Path) -> list[Path]:
    """The files, and further copies of them in which every entry has a new name."""
    texts = {path.name: path.read_text("utf-8") for path in files}
    names = {name for text in texts.values() for _, name in _ENTRY_NAME.findall(text)}

    def renamed(text: str, prefix: str) -> str:
        return _NAME.sub(lambda m: m[1] + prefix + m[2] if m[2] in names else m[0], text)

    folder.mkdir()
    for prefix in ("", *(f"copy{number}_" for number in range(1, COPIES))):
        for name, text in texts.items():
            (folder / f"{prefix}{name}").write_text(renamed(text, prefix), "utf-8")
    return sorted(folder.iterdir())


def large_registry(scratch: Path, folder: Path) -> Iterator[Row]:
    files, out = sorted(folder.resolve().glob("*.yaml")), scratch / "out"
    if not files:
        raise FileNotFoundError(f"PADDLE_REGISTRY is {folder}, which holds no .yaml files")

    def timed(registry: Sequence[Path]) -> tuple[float, int]:
        """Also the number of modules."""
        shutil.rmtree(out, ignore_errors=True)
        seconds = generate(scratch, *registry, "--allow-missing", "--no-format", "--out", out)
        return seconds, len(list(out.glob("_[!_]*.py")))

    copies = multiplied(files, scratch / "copies")
    once, many = [], []
    for _ in range(ROUNDS):
        (short, modules), (long, more_modules) = timed(files), timed(copies)
        assert more_modules == COPIES * modules > 0
        once.append(short)
        many.append(long)
    yield Row("Paddle's registry, `--no-format`", "budget", once, [1.3] * ROUNDS, "s", 1.0)
    yield Row("Ten times that registry", "the registry once", many, once, "s", 11.0)


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        scratch = Path(name)
        yield from own_registry(scratch, copy_project(scratch))
        if folder := os.environ.get("PADDLE_REGISTRY"):
            yield from large_registry(scratch, Path(folder))


if __name__ == "__main__":
    print(*rows(), sep="\n")
