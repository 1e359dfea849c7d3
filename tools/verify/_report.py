"""What a verification found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from gradsmith.codegen.diagnostics import printable
from gradsmith.codegen.names import counted

Check = Literal[
    "samples",
    "kernel",
    "reference",
    "formula",
    "gradient",
    "inplace",
    "sharding",
    "flops",
    "memory",
    "extremes",
]


@dataclass(frozen=True)
class Finding:
    """An error, or a note that fails nothing. `place` is the entry's `path:line:column`."""

    op: str
    check: Check
    severity: Literal["error", "note"]
    place: str
    message: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        head = f"{self.place}: {self.severity}: {self.op}: {self.message}"
        return "\n    ".join(map(printable, (head, *self.details)))


@dataclass(frozen=True)
class Report:
    """`comparisons` counts, for each op, the results that were held against a reference.

    `skipped` says why each op that `allow_missing` let through was not verified.
    """

    comparisons: dict[str, int]
    findings: tuple[Finding, ...]
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def errors(self) -> list[Finding]:
        return [found for found in self.findings if found.severity == "error"]

    @property
    def notes(self) -> list[Finding]:
        return [found for found in self.findings if found.severity == "note"]

    @property
    def ok(self) -> bool:
        return not self.errors

    def __bool__(self) -> bool:
        return self.ok  # or `assert verify.run(...)` could never fail

    @property
    def summary(self) -> str:
        ops, failed = counted(len(self.comparisons), "op"), len({e.op for e in self.errors})
        verified = f"Verified {ops} in {counted(sum(self.comparisons.values()), 'comparison')}."
        summary = f"{failed} of {ops} failed." if failed else verified
        if self.skipped:
            summary += f" Skipped {counted(len(self.skipped), 'op')} without functions or samples."
        return summary

    def __str__(self) -> str:
        return "\n".join(map(str, (*self.notes, *self.errors, self.summary)))
