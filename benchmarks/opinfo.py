"""Audit every op in PyTorch's OpInfo list, and rewrite the table of docs/audit.md.

This takes a quarter of an hour, so `make bench` leaves it out. Each op's result is stored under
build/, and a run that was stopped goes on where it was. Delete that folder to start again.
"""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import torch

from gradsmith import pytorch

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/audit.md"
FOLDER = ROOT / "build" / f"opinfo-{torch.__version__}"
SAMPLES, CASES = 2, 18
REMARKS = {
    "crashes": "The process crashed during",
    "unconfirmed": "The script ended in another way than by its comparison for",
}
UNDEFINED = re.compile("empty|resize")  # their values are whatever was in memory


def write(path: Path, text: str) -> None:
    temporary = path.with_suffix(".tmp")
    temporary.write_text(text, "utf-8")
    os.replace(temporary, path)


def samples(op: Any) -> list[Any]:
    """The first and the last of the op's small samples, with matrices preferred."""
    supported = op.supported_dtypes("cpu")
    dtype = next((d for d in (torch.float32, torch.int64, torch.complex64) if d in supported), None)
    by_rank: dict[int, list[Any]] = {}
    for sample in op.sample_inputs("cpu", dtype) if dtype else ():
        first = (
            sample.input[0]
            if isinstance(sample.input, list | tuple) and sample.input
            else sample.input
        )
        if torch.is_tensor(first) and first.layout == torch.strided and 2 <= first.numel() <= 2000:
            by_rank.setdefault(min(first.ndim, 2), []).append(sample)
    best = by_rank[max(by_rank)] if by_rank else []
    return best[:1] + best[1:][1 - SAMPLES :]


def audited(op: Any) -> dict[str, Any]:
    function = op.op

    def call(x: Any, args: Any, kwargs: Any) -> Any:
        return function(x, *args, **kwargs)

    result: dict[str, Any] = {"verdict": "not run", "cases": 0}
    for sample in [] if UNDEFINED.search(op.name) else samples(op):
        examples = sample.input, sample.args, sample.kwargs
        try:
            report = pytorch.audit(call, *examples, cases=CASES, timeout=120)
        except Exception as error:
            result["error"] = repr(error)
            continue
        result["cases"] += report.cases
        if not report.ok:
            return result | described(report.findings[0], op.full_name)
        if any(note.startswith("not compared") for note in report.notes):
            result["verdict"] = "random"
        elif report.refused < report.cases:
            result["verdict"] = "agrees"
        elif result["verdict"] == "not run":
            result["verdict"] = "refused"
    return result


def described(finding: pytorch.Finding, name: str) -> dict[str, Any]:
    """A finding counts once its script has failed its comparison on real processes."""
    path = FOLDER / f"{name}.script.py"
    write(path, finding.script)
    run = subprocess.run([sys.executable, "-P", path], capture_output=True, text=True, check=False)
    confirmed = "DTensor:" in run.stdout and "AssertionError" in run.stderr
    return {
        "verdict": "differs" if confirmed else "unconfirmed",
        "kind": finding.kind,
        "where": re.sub(r"\b\w+ (?=\[)", "", str(finding).partition("\n")[0].partition(" on ")[2]),
        "message": finding.message,
        "implicit": "with implicit_replication" in finding.script,
    }


def sweep() -> None:
    from torch.testing._internal.common_methods_invocations import op_db

    torch.set_num_threads(1)
    for op in op_db:
        path = FOLDER / f"{op.full_name}.json"
        if not path.exists():
            write(path, json.dumps({"verdict": "crashes", "cases": 0}))  # unless we get further
            start = time.process_time()
            try:
                result = audited(op)
            except BaseException:
                path.unlink()
                raise
            write(path, json.dumps(result | {"seconds": time.process_time() - start}))
            print(op.full_name, result["verdict"], flush=True)


def table() -> str:
    results = {p.stem: json.loads(p.read_text("utf-8")) for p in sorted(FOLDER.glob("*.json"))}
    count = Counter(result["verdict"] for result in results.values())
    cases = sum(result["cases"] for result in results.values())
    minutes = sum(result.get("seconds", 0) for result in results.values()) / 60
    lines = [
        f"PyTorch {torch.__version__}: {len(results)} entries, {cases:,} cases,"
        f" {minutes:.0f} minutes of CPU time.",
        "",
        "| " + " | ".join(verdict.capitalize() for verdict, _ in count.most_common()) + " |",
        "|---" * len(count) + "|",
        "| " + " | ".join(str(number) for _, number in count.most_common()) + " |",
        "",
        "| Op | Wrong | Mesh, and the inputs' shapes and placements |",
        "|---|---|---|",
    ]
    for name, result in results.items():
        if result["verdict"] == "differs":
            op = f"`{name.replace('nn.functional.', 'F.')}`{' †' * result['implicit']}"
            lines.append(f"| {op} | {result['kind']} | {result['where'].replace(', with', ':')} |")
    for verdict, words in REMARKS.items():
        if names := [f"`{name}`" for name, r in results.items() if r["verdict"] == verdict]:
            lines += ["", f"{words}: {', '.join(names)}."]
    return "\n".join(lines)


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    # A kernel that is handed a wrong shard may take the process down; the next one goes on.
    while (code := subprocess.run([sys.executable, __file__, "sweep"], check=False).returncode) < 0:
        if -code not in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS):
            break
    if code:
        sys.exit("the sweep stopped; run it again to go on")
    before, mark, rest = PAGE.read_text("utf-8").partition("<!-- opinfo.py -->\n")
    write(PAGE, f"{before}{mark}\n{table()}\n\n{rest[rest.index('<!-- end -->'):]}")


if __name__ == "__main__":
    sweep() if sys.argv[1:] == ["sweep"] else main()
