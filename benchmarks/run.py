"""Run the benchmarks, each in a process of its own, and rewrite their tables in the docs.

Name some of them to run only those.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs/performance.md"
HEAD = "| Work | gradsmith | Beside | Takes | Ratio (quartiles) | Target |\n" + "|---" * 6 + "|\n"
# The page has a pair of marks for each benchmark, and its table goes between them.
SECTION = re.compile(r"(<!-- (\w+)\.py -->\n).*?(<!-- end -->)", re.DOTALL)


def table(name: str) -> str:
    print(f"{name}.py", file=sys.stderr)
    code = f"import {name}; print(*{name}.rows(), sep='\\n')"
    run = subprocess.run(
        [sys.executable, "-c", code],
        cwd=FOLDER,
        check=True,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    )
    rows = "".join(line for line in run.stdout.splitlines(keepends=True) if line.startswith("| "))
    print(rows, flush=True)
    return HEAD + rows


def main(chosen: list[str]) -> None:
    known = [match[2] for match in SECTION.finditer(PAGE.read_text("utf-8"))]
    if unknown := set(chosen) - set(known):
        sys.exit(f"there is no benchmark {unknown.pop()}; choose from {', '.join(known)}")
    for name in chosen or known:
        write(name, table(name))


def write(name: str, text: str) -> None:
    def section(match: re.Match[str]) -> str:
        return f"{match[1]}\n{text}\n{match[3]}" if match[2] == name else match[0]

    temporary = PAGE.with_suffix(".tmp")
    temporary.write_text(SECTION.sub(section, PAGE.read_text("utf-8")), "utf-8")
    os.replace(temporary, PAGE)


if __name__ == "__main__":
    main(sys.argv[1:])
