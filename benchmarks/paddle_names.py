"""Rewrite api/_paddle_names.py: the public names of the installed Paddle that gradsmith lacks."""

from __future__ import annotations

import os
import pkgutil
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import paddle

import gradsmith

FILE = Path(__file__).parents[1] / "api/_paddle_names.py"
HEAD = f'''"""The names of Paddle {paddle.__version__} that gradsmith lacks, \
as benchmarks/paddle_names.py writes them.

A name here counts only while it is missing, so adding a function needs no change to this file.
"""

LEFT_OUT = {{
'''


def public(theirs: Any) -> set[str]:
    """A class's members, or a module's `__all__` and the modules that it has loaded."""
    if isinstance(theirs, type):
        return set(dir(theirs))
    inside = {module.name for module in pkgutil.iter_modules(getattr(theirs, "__path__", []))}
    return {*getattr(theirs, "__all__", ()), *(name for name in inside if hasattr(theirs, name))}


def lacking(path: str, ours: Any, theirs: Any) -> Iterator[tuple[str, list[str]]]:
    names = sorted(name for name in public(theirs) if not name.startswith("_"))
    holder = gradsmith.ones([1, 1]) if ours is gradsmith.Tensor else ours
    yield path, [name for name in names if not hasattr(holder, name)]
    for name in names:
        member = getattr(ours, name, None)
        if (
            getattr(member, "__name__", "") == f"{path}.{name}"
            or f"{path}.{name}" == "gradsmith.Tensor"
        ):
            yield from lacking(f"{path}.{name}", member, getattr(theirs, name))


def main() -> None:
    text = HEAD
    for path, names in lacking("gradsmith", gradsmith, paddle):
        if names:
            lines = textwrap.fill(
                " ".join(names), 100, initial_indent=" " * 8, subsequent_indent=" " * 8
            )
            text += f'    "{path}": """\n{lines}\n    """,\n'
    temporary = FILE.with_suffix(".tmp")
    temporary.write_text(text + "}\n", "utf-8")
    os.replace(temporary, FILE)


if __name__ == "__main__":
    main()
