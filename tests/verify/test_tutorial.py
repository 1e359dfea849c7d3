"""Follow the tutorial in an empty folder: its files, its edits, and its commands' output."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
PROGRAMS = {"gradsmith": [sys.executable, "-m", "gradsmith.cli"], "python": [sys.executable]}


def edit(path, diff):
    old, new = ("".join(line[1:] for line in diff if line[0] != other) for other in "+-")
    text = path.read_text()
    assert text.count(old) == 1, old
    path.write_text(text.replace(old, new))


def run(command, expected, folder):
    program, *args = shlex.split(command)
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [*PROGRAMS[program], *args], cwd=folder, env=env, capture_output=True, text=True
    )
    matches = doctest.OutputChecker().check_output(expected, done.stdout, doctest.ELLIPSIS)
    assert matches, f"{command}\n{done.stdout}{done.stderr}"
    assert done.returncode == (": error: " in expected)


def test_the_tutorial_works_as_shown(tmp_path):
    commands, text = [], PAGE.read_text()
    if find_spec("torch") is None:
        text = text[: text.index("## Use it in PyTorch")]
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        if language == "console":
            for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
                command, _, expected = step.partition("\n")
                run(command, expected, tmp_path)
                commands.append(command)
            continue
        first, *rest = block.splitlines(keepends=True)
        path = tmp_path / first.removeprefix("# ").strip()
        if language == "diff":
            edit(path, rest)
        else:
            path.write_text(block)
    assert "python main.py" in commands
